//! What holds whatever a feed or a timetable says.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use rtd_model::BusPositionFeed;
use rtd_timetable::Timetable;

use crate::bus::{Bus, Seen};
use crate::gtfs::{Gtfs, places};
use crate::job::Job;

const TRIPS: &[&str] = &["east", "east2", "west", "loop", "loop2", "spur", "extra", ""];

#[derive(Clone, Debug)]
enum Move {
    Drive(f64, f64),
    Stand(i64),
    Claim(&'static str, Option<&'static str>, Option<&'static str>),
    Lose(usize),
}

fn moves() -> impl Strategy<Value = Vec<Move>> {
    let relationship =
        prop::option::weighted(0.3, select(&["ADDED", "CANCELED", "DUPLICATED"][..]));
    let start_time = prop::option::of(select(&["08:10:00", "99:00:00", "x"][..]));
    let one = prop_oneof![
        6 => select(places("ABCDEFGHI")).prop_map(|(east, north)| Move::Drive(east, north)),
        2 => (-200.0..6200.0, -150.0..150.0).prop_map(|(east, north)| Move::Drive(east, north)),
        2 => (0..400_i64).prop_map(Move::Stand),
        3 => (select(TRIPS), relationship, start_time).prop_map(|(a, b, c)| Move::Claim(a, b, c)),
        1 => (1..25_usize).prop_map(Move::Lose),
    ];
    prop::collection::vec(one, 1..25)
}

fn reports(start: &str, moves: &[Move]) -> Vec<BusPositionFeed> {
    let bus = Bus::on("east", start, (0.0, 0.0)).saying(|it| it.route_id = Some("main".into()));
    let make = |mut bus: Bus, next: &Move| match *next {
        Move::Drive(east, north) => bus.drives((east, north)),
        Move::Stand(seconds) => bus.stands(seconds),
        Move::Claim(trip, relationship, start) => bus.then_on(trip).saying(|it| {
            (it.schedule_relationship, it.start_time) =
                (relationship.map(Into::into), start.map(Into::into));
        }),
        Move::Lose(count) => {
            bus.reports.truncate(bus.reports.len().saturating_sub(count));
            bus
        }
    };
    moves.iter().fold(bus, make).reports
}

fn assert_sound(seen: &Seen) {
    for followed in &seen.followed {
        assert!(followed.meters.is_none_or(|meters| meters >= 0.0));
        assert!(
            followed.along_meters.iter().chain(&followed.delay_seconds).all(|it| it.is_finite())
        );
    }
    let trips: HashSet<_> = seen.found.trips.iter().map(|trip| &trip.trip_id_performed).collect();
    assert_eq!(trips.len(), seen.found.trips.len());

    let (mut last, mut identities) = (HashMap::new(), HashSet::new());
    for visit in seen.visits() {
        assert!(trips.contains(&visit.trip_id_performed));
        assert!(identities.insert((
            visit.timestamp,
            &visit.stop_id,
            visit.scheduled_stop_sequence
        )));
        let (number, sequence, time) = last.entry(&visit.trip_id_performed).or_insert((0, None, 0));
        assert!(
            visit.trip_stop_sequence == *number + 1 && visit.scheduled_stop_sequence > *sequence
        );
        (*number, *sequence) = (visit.trip_stop_sequence, visit.scheduled_stop_sequence);
        for next in visit.actual_arrival_time.into_iter().chain(visit.actual_departure_time) {
            assert!(std::mem::replace(time, next) <= next);
        }
        let bracket = visit.report_before.zip(visit.report_after);
        assert!(bracket.is_none_or(|(before, after)| (before..=after).contains(&visit.timestamp)));
    }
    assert!(seen.found.segments.iter().all(|it| it.miles_per_hour.is_normal() && it.seconds > 0.0));

    for update in seen.updates.iter().flatten() {
        assert!(update.stops[0].arrival_time >= update.timestamp);
        assert!(update.stops.iter().all(|stop| stop.arrival_time <= stop.departure_time));
        assert!(update.stops.is_sorted_by(|a, b| {
            a.departure_time < b.arrival_time
                && a.stop_sequence < b.stop_sequence
                && a.stop_id != b.stop_id
        }));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn findings_are_ordered_and_unique_however_a_bus_wanders(
        moves in moves(),
        start in select(&["07:55", "08:15", "08:58", "09:50"][..]),
        has_shapes: bool,
    ) {
        let rows = "trip_id,start_time,end_time,headway_secs,exact_times\n\
                    loop2,8:00:00,12:00:00,600,0\neast2,8:00:00,12:00:00,600,1";
        let gtfs = Gtfs::town().add("frequencies.txt", rows);
        let gtfs = if has_shapes { gtfs } else { gtfs.without("shapes.txt") };
        assert_sound(&Seen::of(&mut Job::new(vec![gtfs.load()]), &reports(start, &moves)));
    }

    #[test]
    fn a_garbled_timetable_is_refused_or_usable(
        edits in prop::collection::vec((any::<Index>(), any::<Index>(), "[,\n\":A-G0-9.-]{0,2}"), 1..12),
        moves in moves(),
    ) {
        let mut gtfs = Gtfs::town();
        for (file, place, new) in edits {
            let text = gtfs.0.get_mut(*file.get(&["stop_times.txt", "stops.txt", "shapes.txt", "trips.txt"])).unwrap();
            let place = place.index(text.len());
            text.replace_range(place..=place, &new);
        }
        if let Ok(timetable) = Timetable::load(&gtfs.zip()) {
            assert_sound(&Seen::of(&mut Job::new(vec![Arc::new(timetable)]), &reports("08:00", &moves)));
        }
    }

    #[test]
    fn no_time_or_place_is_too_odd(
        odd in prop::collection::vec((any::<Index>(), prop::option::of(any::<i64>()), any::<[f64; 2]>()), 1..6),
        moves in moves(),
    ) {
        let mut reports = reports("08:00", &moves);
        for (index, time, [lon, bearing]) in odd.into_iter().take(reports.len()) {
            let report = index.get_mut(&mut reports);
            (report.timestamp, report.bearing) = (time.unwrap_or(report.timestamp), Some(bearing));
            report.location.lon = lon % 180.0;
        }
        assert_sound(&Seen::of(&mut Job::new(vec![Gtfs::town().load()]), &reports));
    }
}
