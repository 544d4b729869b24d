//! Stop visits, segments and trips.

use crate::bus::{Bus, Seen, assert_near, time};
use crate::gtfs::Gtfs;
use crate::job::Job;

fn east(start: &str) -> Bus {
    Bus::on("east", start, (0.0, 0.0))
}

#[test]
fn a_visit_has_its_times_and_the_reports_around_them() {
    let seen = Bus::on("east2", "08:10", (0.0, 0.0)).passes("C").stands(60).passes("G").in_town();
    let visit = seen.visits()[2];
    assert_near(visit.actual_arrival_time, "08:13:17", 1);
    assert_near(visit.actual_departure_time, "08:14:23", 1);
    assert_eq!((visit.dwell, visit.distance), (Some(66), Some(1000)));
    assert_eq!((visit.trip_stop_sequence, visit.scheduled_stop_sequence), (3, Some(30)));
    assert_eq!(
        (visit.report_before, visit.report_after),
        (Some(time("08:13")), Some(time("08:13:20")))
    );
    let beside: Vec<_> =
        seen.found.visits.iter().map(|it| (it.scheduled_headway, it.is_last_stop)).collect();
    assert_eq!(beside, [&[(Some(600.0), false); 6][..], &[(None, true)]].concat());

    let [trip] = &seen.found.trips[..] else { panic!("one trip") };
    assert_near(trip.actual_trip_start, "08:10", 1);
    assert_near(trip.actual_trip_end, "08:20:57", 1);
    assert_eq!(
        (&trip.trip_id_performed, trip.route_type.as_deref()),
        (&visit.trip_id_performed, Some("Bus"))
    );
    let seconds: Vec<_> = seen.found.segments.iter().map(|it| it.seconds.round()).collect();
    assert_eq!(seconds, [97.0, 100.0, 160.0, 100.0, 100.0, 100.0]);
    assert_eq!(seen.found.withdrawn, ["2026-06-10/east2/"]);
}

#[test]
fn a_layover_is_neither_earliness_nor_dwell_nor_segment_time() {
    let at_the_stop = east("07:45").stands(900);
    let round_the_block =
        east("07:45").drives((350.0, 0.0)).drives((0.0, 200.0)).passes("A").stands(805);
    let further_on = east("07:45").drives((150.0, 0.0)).stands(900);
    for bus in [at_the_stop, round_the_block, further_on] {
        let seen = bus.passes("G").in_town();
        let first = seen.visits()[0];
        assert_near(first.actual_departure_time, "08:00", 15);
        assert_eq!(
            (first.actual_arrival_time, first.dwell, &*seen.stops()),
            (None, None, "ABCDEFG")
        );
        assert!(seen.found.segments[0].seconds < 110.0);
        assert!(
            seen.followed[..44]
                .iter()
                .all(|it| (it.layover, it.delay_seconds) == (Some(true), Some(0.0)))
        );
    }
}

#[test]
fn a_bus_that_really_leaves_early_is_early() {
    let seen = east("07:55").passes("G").in_town();
    assert_eq!(seen.stops(), "ABCDEFG");
    seen.assert_delay(-300.0);
}

#[test]
fn a_bus_that_parks_short_of_the_last_stop_has_arrived() {
    let seen = east("08:00").drives((5880.0, 0.0)).stands(600).passes("G").in_town();
    assert_near(seen.visits()[6].actual_arrival_time, "08:09:50", 15);
    assert_eq!(seen.followed[45].layover, Some(true));
}

#[test]
fn a_bus_that_turns_into_a_bay_beside_the_last_stop_has_arrived() {
    let seen = east("08:00").drives((5880.0, 0.0)).drives((5880.0, 110.0)).stands(60).in_town();
    assert_near(seen.visits()[6].actual_arrival_time, "08:10", 15);
    assert_eq!((seen.detoured(), seen.followed[32].layover), (0, Some(true)));
}

#[test]
fn a_trip_is_closed_wherever_its_id_changes() {
    for switch in [4200.0, 5800.0, 6000.0] {
        let bus = east("08:00").drives((switch, 0.0)).then_on("west").passes("G").stands(600);
        let seen = bus.passes("A").in_town();
        assert_eq!((&*seen.stops(), seen.found.trips.len()), ("ABCDEFGGFEDCBA", 2), "{switch}");
        seen.assert_delay(0.0);
    }
    let after_leaving = east("08:00").passes("G").stands(600).then_on("west").passes("A");
    assert_eq!(after_leaving.in_town().stops(), "ABCDEFGGFEDCBA");
    let switched_off = east("08:00").drives((5500.0, 0.0)).then_on("").passes("G");
    assert_eq!(switched_off.in_town().stops(), "ABCDEFG");
}

#[test]
fn the_end_of_one_lap_under_the_next_laps_id_is_not_that_lap() {
    let bus = Bus::on("loop", "09:00", (0.0, 0.0)).passes("BH").then_on("loop2").passes("IA");
    let seen = bus.stands(200).passes("BHIA").in_town();
    assert_eq!((&*seen.stops(), seen.found.trips.len()), ("ABHIAABHIA", 2));
    seen.assert_delay(0.0);
}

#[test]
fn stops_bypassed_on_a_detour_are_skipped_without_times() {
    let bus = east("08:00").drives((1400.0, 0.0)).drives((1400.0, 400.0)).drives((3600.0, 400.0));
    let seen = bus.drives((3600.0, 0.0)).passes("G").in_town();
    assert_eq!((&*seen.stops(), seen.detoured()), ("ABcdEFG", 14));
    assert_eq!(
        (&*seen.visits()[2].schedule_relationship, seen.visits()[2].delay_seconds),
        ("Skipped", None)
    );
    let segments: String = seen.found.segments.iter().map(|it| &*it.from_stop_id).collect();
    assert_eq!(segments, "AEF");
    assert!(seen.followed[8..23].iter().all(|it| it.meters.is_none()));
}

#[test]
fn stops_passed_in_a_long_silence_are_missing() {
    let mut bus = east("08:00").passes("G");
    bus.reports.drain(7..24);
    let seen = bus.in_town();
    assert_eq!((&*seen.stops(), &*seen.visits()[2].schedule_relationship), ("ABcdeFG", "Missing"));
}

#[test]
fn a_trip_id_that_drops_out_for_a_moment_is_one_trip() {
    for meanwhile in ["", "unknown"] {
        let bus = east("08:00").drives((1800.0, 0.0)).then_on(meanwhile).drives((2200.0, 0.0));
        let seen = bus.then_on("east").passes("G").in_town();
        assert_eq!((&*seen.stops(), seen.found.trips.len()), ("ABCDEFG", 1));
    }
}

#[test]
fn two_vehicles_on_one_trip_and_one_that_returns_to_it_each_perform_their_own() {
    let returning = east("08:00").drives((1400.0, 0.0)).then_on("other").drives((3400.0, 0.0));
    let mut reports = returning.then_on("east").passes("G").reports;
    reports.extend(east("08:00").saying(|it| it.id = "spare".into()).passes("G").reports);
    let gtfs = Gtfs::town().trip("other", "main", 481, "ABCDEFG");
    let seen = Seen::of(&mut Job::new(vec![gtfs.load()]), &reports);
    let ids: std::collections::HashSet<_> =
        seen.found.trips.iter().map(|it| &it.trip_id_performed).collect();
    assert_eq!((ids.len(), &*seen.stops()), (4, "ABCDEFGABCDEFG"));
}

#[test]
fn a_bus_that_vanishes_at_a_stop_has_arrived_and_not_left() {
    let seen = east("08:00").passes("C").stands(40).in_town();
    assert_eq!((&*seen.stops(), seen.visits()[2].actual_departure_time), ("ABC", None));
    assert_eq!((seen.found.trips[0].actual_trip_end, seen.found.trips[0].reports), (None, 13));
}

#[test]
fn a_bus_that_never_leaves_performs_no_trip() {
    let seen = east("07:50").stands(1200).in_town();
    assert!(seen.found.trips.is_empty() && seen.found.visits.is_empty());
    assert_eq!(seen.followed[60].delay_seconds, Some(600.0));
}
