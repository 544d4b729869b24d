//! Trips that repeat, and trips that the timetable does not have as they are run.

use rtd_model::Match;

use crate::bus::{Bus, Seen, time};
use crate::gtfs::Gtfs;

fn every_ten_minutes(trip: &str, exact: u8) -> Gtfs {
    let rows = format!(
        "trip_id,start_time,end_time,headway_secs,exact_times\n{trip},12:00:00,14:00:00,600,{exact}"
    );
    Gtfs::town().add("frequencies.txt", &rows)
}

fn marked(trip: &str, start: &str, relationship: &str, start_time: Option<&str>) -> Bus {
    Bus::on(trip, start, (0.0, 0.0)).saying(|report| {
        report.route_id = Some("main".into());
        report.schedule_relationship = Some(relationship.into());
        report.start_time = start_time.map(Into::into);
    })
}

/// How the first trip is described in its table and in its predictions.
fn described(seen: &Seen) -> (&str, &str, Option<&str>) {
    let update = seen.updates[10].as_ref().unwrap();
    (
        &seen.found.trips[0].schedule_relationship,
        &update.schedule_relationship,
        update.start_time.as_deref(),
    )
}

fn has_no_delay(seen: &Seen) -> bool {
    seen.followed.iter().all(|it| it.delay_seconds.is_none())
        && seen
            .visits()
            .iter()
            .all(|it| it.delay_seconds.is_none() && it.schedule_arrival_time.is_none())
}

#[test]
fn a_repeated_trip_with_exact_times_has_a_delay_with_or_without_a_start_time() {
    let gtfs = every_ten_minutes("east", 1);
    for start_time in [Some("12:30:00"), None] {
        let seen =
            marked("east", "12:29", "SCHEDULED", start_time).stands(120).passes("G").in_(&gtfs);
        assert_eq!(described(&seen), ("Scheduled", "SCHEDULED", Some("12:30:00")));
        seen.assert_delay(60.0);
    }
    Bus::on("east", "12:35:30", (2700.0, 0.0)).passes("G").in_(&gtfs).assert_delay(60.0);
    assert_eq!(gtfs.load().scheduled_visits(time("11:00"), time("15:00")).count(), 12 * 7);
}

#[test]
fn a_trip_that_only_keeps_a_headway_has_no_delay() {
    let gtfs = every_ten_minutes("east", 0);
    let seen = marked("east", "12:33", "UNSCHEDULED", Some("12:33:00")).passes("G").in_(&gtfs);
    assert_eq!(described(&seen), ("Unscheduled", "UNSCHEDULED", Some("12:33:00")));
    assert!(has_no_delay(&seen));
    assert_eq!((&*seen.stops(), seen.found.visits[2].scheduled_headway), ("ABCDEFG", Some(600.0)));
    assert_eq!(gtfs.load().scheduled_visits(time("11:00"), time("15:00")).count(), 0);
}

#[test]
fn each_lap_of_a_repeated_loop_is_a_trip() {
    for (exact, layover) in [(0, 0), (0, 200), (1, 200)] {
        let bus =
            Bus::on("loop", "12:00", (0.0, 0.0)).passes("BHIA").stands(layover).passes("BHIA");
        let seen = bus.in_(&every_ten_minutes("loop", exact));
        assert_eq!(
            (&*seen.stops(), seen.found.trips.len()),
            ("ABHIAABHIA", 2),
            "{exact} {layover}"
        );
    }
}

#[test]
fn an_added_trip_borrows_a_pattern_of_its_route_and_has_no_delay() {
    for relationship in ["ADDED", "NEW", "DUPLICATED"] {
        let seen = marked("extra", "08:05", relationship, None).passes("G").in_town();
        assert_eq!((described(&seen), &*seen.stops()), (("Added", "ADDED", None), "ABCDEFG"));
        assert!(has_no_delay(&seen) && seen.found.trips[0].trip_id_scheduled.is_none());
        assert_eq!(seen.found.visits[2].scheduled_headway, Some(600.0));
    }
    let routeless = marked("extra", "08:05", "ADDED", None).saying(|it| it.route_id = None);
    assert_eq!(routeless.passes("B").in_town().count(Match::UnknownTrip), 6);
}

#[test]
fn an_added_trip_first_seen_in_mid_route_finds_its_direction() {
    let bus = Bus::on("extra", "08:05", (4700.0, 0.0)).saying(|report| {
        (report.route_id, report.schedule_relationship) =
            (Some("main".into()), Some("ADDED".into()));
    });
    let seen = bus.passes("A").stands(20).in_town();
    assert_eq!((&*seen.stops(), seen.found.trips.len()), ("EDCBA", 1));
}

#[test]
fn a_duplicated_trip_is_timed_from_its_own_start() {
    let seen = marked("east", "15:01", "DUPLICATED", Some("15:00:00")).passes("G").in_town();
    assert_eq!(described(&seen), ("Duplicated", "DUPLICATED", Some("15:00:00")));
    seen.assert_delay(60.0);
}

#[test]
fn a_replacement_has_no_delay_and_no_predictions() {
    let seen = marked("east", "08:00", "REPLACEMENT", None).passes("G").in_town();
    assert!(
        has_no_delay(&seen)
            && seen.stops() == "ABCDEFG"
            && seen.updates.iter().all(Option::is_none)
    );
}

#[test]
fn a_canceled_trip_makes_no_more_visits() {
    for word in ["CANCELED", "DELETED"] {
        let bus = marked("east", "08:00", "SCHEDULED", None).drives((2400.0, 0.0));
        let seen =
            bus.saying(|it| it.schedule_relationship = Some(word.into())).passes("G").in_town();
        assert_eq!((&*seen.stops(), seen.count(Match::NoTrip)), ("ABC", 18));
        assert!(seen.updates[13..].iter().all(Option::is_none));
    }
}
