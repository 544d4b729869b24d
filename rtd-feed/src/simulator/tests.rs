use std::collections::HashMap;

use rtd_model::{BusPositionFeed, Location, miles_per_hour};

use super::*;
use crate::EntityOutcome;

const START: i64 = 1_700_000_000_000;
const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
const INTERVAL: Duration = Duration::from_secs(30);

#[test]
fn seed_and_time_decide_the_snapshot() {
    let snapshot = |seed, time| Simulator::new(50, seed, INTERVAL).snapshot_at(time);
    assert_eq!(snapshot(1, START), snapshot(1, START));
    assert_ne!(snapshot(1, START).positions, snapshot(2, START).positions);
    assert_ne!(snapshot(1, START).positions, snapshot(1, START + 60_000).positions);
}

#[test]
fn a_fleet_of_any_size_is_listed_in_full_around_denver() {
    for (seed, size) in [0, 1, 9, 2000, 20_001].into_iter().enumerate() {
        let snapshot = Simulator::new(size, seed as u64, INTERVAL).snapshot_at(START);
        assert_eq!(snapshot.counts.total(), size as u64);
        assert_eq!(snapshot.vehicles, snapshot.positions.len());
        for position in snapshot.positions {
            assert!(position.location.meters_to(Location { lon: -104.98, lat: 39.74 }) < 40_000.0);
            assert!(rtd_model::is_simulated(&position.id) && position.timestamp <= START);
        }
    }
}

#[test]
fn the_fleet_drives_like_buses_with_the_faults_of_a_real_feed() {
    let mut previous = HashMap::<String, BusPositionFeed>::new();
    let (mut repeats, mut late, mut teleports, mut no_fix, mut no_bearing) = (0, 0, 0, 0, 0);
    let (mut meters, mut seconds) = (0.0, 0.0);
    for snapshot in Simulator::new(500, 1, INTERVAL).snapshots(START).take(60) {
        no_fix += snapshot.counts[EntityOutcome::InvalidPosition];
        for report in snapshot.positions {
            no_bearing += u64::from(report.bearing.is_none());
            let Some(before) = previous.insert(report.id.clone(), report.clone()) else {
                continue;
            };
            let elapsed = (report.timestamp - before.timestamp) as f64 / 1000.0;
            let distance = before.location.meters_to(report.location);
            if elapsed == 0.0 {
                assert_eq!(report, before);
                repeats += 1;
            } else if elapsed < 0.0 {
                late += 1;
            } else if miles_per_hour(distance, elapsed) > 140.0 {
                teleports += 1;
            } else {
                meters += distance;
                seconds += elapsed;
            }
        }
    }
    // Out of 30,000 reports.
    assert!((1500..6000).contains(&repeats), "{repeats}");
    assert!((500..1500).contains(&no_bearing), "{no_bearing}");
    for rare in [late, teleports, no_fix] {
        assert!((5..120).contains(&rare), "{late} {teleports} {no_fix}");
    }
    let mph = miles_per_hour(meters, seconds);
    assert!((11.0..19.0).contains(&mph), "{mph}");
}

#[test]
fn a_vehicle_drives_one_trip_after_another_at_the_speed_of_a_bus() {
    for (seed, size) in (0..).zip([1, 2, 5, 8, 13, 64]) {
        let fleet = Simulator::new(size, seed, INTERVAL);
        for pair in fleet.true_trips(START..START + 72 * HOUR).windows(2) {
            let [trip, next] = pair else { unreachable!() };
            let times = trip.calls.iter().flat_map(|call| &call.actual);
            assert!(times.flat_map(|at| [at.start, at.end]).is_sorted(), "{trip:?}");
            if trip.vehicle_id == next.vehicle_id {
                assert_ne!(trip.direction_id, next.direction_id);
                assert!(next.span.start - trip.span.end >= 89_999, "{trip:?} {next:?}");
                assert!(next.span.start >= next.calls[0].scheduled);
            }
        }
        for vehicle in fleet.vehicles.iter().step_by(9) {
            let place = |second: i64| {
                let trip = trip::Trip::at(fleet.route_of(vehicle), vehicle, second as f64);
                trip.whereabouts(second as f64).place
            };
            for second in (START / 1000..).step_by(20).take(36 * 180) {
                assert!(place(second).meters_to(place(second + 20)) < 20.0 * 36.0, "{second}");
            }
        }
    }
}

#[test]
fn reports_agree_with_the_truth() {
    let fleet = Simulator::new(40, 3, INTERVAL);
    let trips = fleet.true_trips(START - HOUR..START + 2 * HOUR);
    let mut stopped = 0;
    for report in fleet.snapshots(START).take(120).flat_map(|snapshot| snapshot.positions) {
        let is_named = |trip: &&TrueTrip| {
            (Some(&trip.trip_id), Some(&trip.start_date), Some(&trip.start_time))
                == (report.trip_id.as_ref(), report.start_date.as_ref(), report.start_time.as_ref())
        };
        let trip = trips.iter().find(is_named).unwrap();
        let call = &trip.calls[report.current_stop_sequence.unwrap() as usize - 1];
        assert_eq!((&trip.vehicle_id, Some(&call.stop_id)), (&report.id, report.stop_id.as_ref()));
        let (actual, time) = (call.actual.clone().unwrap(), report.timestamp);
        if report.current_status.as_deref() == Some("IN_TRANSIT_TO") {
            assert!(trip.span.start <= time && time <= actual.start, "{report:?}");
        } else if trip.span.contains(&time) {
            assert!(actual.start <= time && time <= actual.end, "{report:?}");
            stopped += 1;
        }
    }
    assert!(stopped > 300, "{stopped}");
}

#[test]
fn the_usual_fleet_has_each_kind_of_incident_in_any_half_hour() {
    let trips = Simulator::new(400, 1, INTERVAL).true_trips(START..START + 24 * HOUR);
    for kind in [IncidentKind::Breakdown, IncidentKind::Detour, IncidentKind::Crowding] {
        let incidents = trips.iter().flat_map(|trip| &trip.incident).filter(|it| it.kind == kind);
        let mut starts: Vec<_> = incidents.map(|incident| incident.span.start).collect();
        starts.sort_unstable();
        let longest_wait = starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
        assert!(starts.len() > 100 && longest_wait < 30 * MINUTE, "{kind:?} {longest_wait}");
    }
    let calls = trips.iter().flat_map(|trip| &trip.calls);
    let delays: Vec<_> =
        calls.filter_map(|it| Some(it.actual.as_ref()?.start - it.scheduled)).collect();
    let percent = |is: fn(&&i64) -> bool| delays.iter().filter(is).count() * 100 / delays.len();
    let (early, late) = (percent(|it| **it < -MINUTE), percent(|it| **it > 5 * MINUTE));
    assert!((1..10).contains(&early) && (5..25).contains(&late), "{early} {late}");
}

#[test]
fn the_timetable_loads_without_a_fault_and_depends_on_the_fleet_alone() {
    for size in [1, 40, Simulator::LARGEST_TIMETABLED_FLEET] {
        let fleet = Simulator::new(size, 5, INTERVAL);
        let zip = fleet.timetable().unwrap();
        let timetable = rtd_timetable::Timetable::load(&zip).unwrap();
        assert_eq!(timetable.warnings().total, 0, "{}", timetable.warnings());
        for report in fleet.snapshot_at(START).positions {
            assert!(timetable.knows_trip(&report.trip_id.unwrap()));
        }
        assert!(Simulator::new(size, 5, Duration::from_secs(1)).timetable() == Some(zip));
        let revised = rtd_timetable::version_of(&fleet.revised_timetable().unwrap());
        assert_ne!(revised, timetable.version());
    }
    let larger = Simulator::new(Simulator::LARGEST_TIMETABLED_FLEET + 1, 5, INTERVAL);
    assert!(larger.timetable().is_none());
}
