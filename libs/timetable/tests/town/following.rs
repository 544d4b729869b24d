//! What each report is given.

use rtd_model::Match;
use rtd_timetable::{Phase, route_type};

use crate::bus::Bus;
use crate::gtfs::{Gtfs, at};

#[test]
fn a_report_gets_its_distance_delay_and_next_stop() {
    let seen = Bus::on("east", "08:02", (0.0, 0.0)).passes("G").in_town();
    let it = &seen.followed[7];
    assert_eq!(
        (it.matching, it.delay_seconds, it.layover),
        (Match::Matched, Some(120.0), Some(false))
    );
    assert_eq!(
        (it.along_meters.map(f64::round), it.meters.map(f64::round)),
        (Some(1400.0), Some(200.0))
    );
    let texts = [&it.next_stop_id, &it.route_id, &it.route_name, &it.headsign, &it.service_date];
    assert_eq!(texts.map(|it| it.as_deref().unwrap()), ["C", "main", "1", "To G", "2026-06-10"]);
    let mut phases: Vec<_> =
        seen.followed.iter().map(|it| it.placement.as_ref().unwrap().phase).collect();
    phases.dedup();
    assert_eq!(phases, [Phase::Waiting, Phase::UnderWay, Phase::Ending, Phase::Finished]);
}

#[test]
fn a_report_without_a_known_trip_keeps_its_routes_name_and_type() {
    let bus = Bus::on("north", "08:00", (0.0, 0.0)).saying(|it| it.route_id = Some("ring".into()));
    let bus = bus.stands(0).then_on("").stands(20);
    assert_eq!(route_type(&[Gtfs::town().load()], &bus.reports[1]), Some(3));
    let seen = bus.in_town();
    let told: Vec<_> = seen
        .followed
        .iter()
        .map(|it| (it.matching, it.route_name.as_deref(), it.layover))
        .collect();
    assert_eq!(told, [Match::UnknownTrip, Match::NoTrip].map(|it| (it, Some("The Ring"), None)));
}

#[test]
fn distance_goes_round_corners_loops_and_dead_ends() {
    for (trip, start, stops) in [("loop", "08:59:50", "ABHIA"), ("spur", "09:59:50", "ABCBA")] {
        let seen = Bus::on(trip, start, (0.0, 0.0)).stands(10).passes(stops).stands(60).in_town();
        assert!((seen.meters() - 4000.0).abs() < 5.0, "{trip}: {}", seen.meters());
        assert_eq!((&*seen.stops(), seen.count(Match::OffRoute)), (stops, 0));
    }
}

#[test]
fn on_first_sight_the_stop_then_the_bearing_then_the_timetable_choose_the_pass() {
    let along = |start, bearing, sequence| {
        let bus = Bus::on("spur", start, (1500.0, 0.0));
        let bus = bus.saying(|it| (it.bearing, it.current_stop_sequence) = (bearing, sequence));
        bus.stands(0).in_town().followed[0].along_meters.unwrap().round()
    };
    assert_eq!((along("10:02:30", None, None), along("10:04:10", None, None)), (1500.0, 2500.0));
    assert_eq!(along("10:04:10", Some(90.0), None), 1500.0);
    assert_eq!(along("10:02:30", Some(90.0), Some(40)), 2500.0);
}

#[test]
fn a_late_bus_at_the_start_of_a_loop_is_not_at_its_end() {
    let bus = Bus::on("loop", "09:07", (0.0, 0.0)).stands(60).passes("BHIA");
    let seen = bus.in_town();
    assert_eq!(seen.stops(), "ABHIA");
    seen.assert_delay(480.0);
}

#[test]
fn noise_backwards_holds_progress() {
    let bus = Bus::on("east", "08:00", (0.0, 0.0)).passes("B").at_speed(2.0).drives((960.0, 0.0));
    let seen = bus.drives((1000.0, 0.0)).at_speed(10.0).passes("G").in_town();
    assert_eq!((seen.followed[6].meters, seen.meters().round()), (Some(0.0), 6000.0));
    assert_eq!(seen.stops(), "ABCDEFG");
}

#[test]
fn one_wild_fix_passes_no_stop() {
    let mut bus = Bus::on("east", "08:00", (0.0, 0.0)).passes("G");
    bus.reports[7].location = at((5500.0, 0.0));
    let seen = bus.in_town();
    assert_eq!((&*seen.stops(), seen.count(Match::OffRoute)), ("ABCDEFG", 1));
    seen.assert_delay(0.0);
}

#[test]
fn a_bad_first_match_is_given_up() {
    for wrong in [100.0, 4500.0] {
        let mut bus = Bus::on("east", "08:04", (2400.0, 0.0)).passes("G");
        bus.reports[0].location = at((wrong, 0.0));
        let seen = bus.in_town();
        assert!(seen.stops().to_uppercase().ends_with("DEFG") && seen.count(Match::OffRoute) <= 2);
        seen.assert_delay(0.0);
    }
}

#[test]
fn a_bus_on_its_way_to_the_first_stop_is_waiting() {
    let by_the_route = Bus::on("east", "07:53", (3000.0, 0.0)).passes("A").stands(120);
    let from_the_garage = Bus::on("east", "07:53", (0.0, -3000.0)).passes("A").stands(120);
    for bus in [by_the_route, from_the_garage] {
        let seen = bus.passes("G").in_town();
        assert!(
            seen.followed[..21]
                .iter()
                .all(|it| (it.layover, it.delay_seconds) == (Some(true), Some(0.0)))
        );
        assert_eq!((&*seen.stops(), seen.detoured(), seen.found.trips.len()), ("ABCDEFG", 0, 1));
        seen.assert_delay(0.0);
    }
}

#[test]
fn a_late_bus_that_drives_against_its_route_to_the_first_stop_makes_no_visits() {
    let seen = Bus::on("east", "08:05", (3000.0, 0.0)).passes("AG").in_town();
    assert_eq!((&*seen.stops(), seen.detoured(), seen.found.trips.len()), ("ABCDEFG", 0, 1));
    seen.assert_delay(600.0);
}

#[test]
fn a_bus_that_drives_on_under_its_old_id_stays_finished() {
    let seen = Bus::on("east", "08:00", (0.0, 0.0)).passes("GAG").in_town();
    assert_eq!((&*seen.stops(), seen.detoured()), ("ABCDEFG", 0));
    assert!(seen.followed[31..].iter().all(|it| it.layover == Some(true)));
}

#[test]
fn without_shapes_the_road_may_stray_from_the_straight_line() {
    let bus = Bus::on("east", "08:00", (0.0, 0.0))
        .passes("B")
        .drives((1500.0, 300.0))
        .passes("CG")
        .stands(20);
    let seen = bus.in_(&Gtfs::town().without("shapes.txt"));
    assert_eq!((&*seen.stops(), seen.count(Match::OffRoute)), ("ABCDEFG", 0));
    assert!(seen.followed.iter().all(|it| it.is_shapeless && it.meters.is_none()));
    assert_eq!(seen.found.trips[0].shape_id, None);
}

#[test]
fn a_train_has_more_room_than_a_bus() {
    let beside = || Bus::on("east", "08:02", (1200.0, 120.0)).drives((2000.0, 120.0));
    assert_eq!(beside().in_town().count(Match::Matched), 0);
    assert_eq!(
        beside().in_(&Gtfs::town().replace("routes.txt", ",3,", ",106,")).count(Match::Matched),
        5
    );
}
