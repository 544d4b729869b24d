use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rtd_model::{EventKind, Headway, Location};

use super::*;

pub const MINUTE: i64 = 60_000;
pub const NOW: i64 = 30_000_000 * MINUTE;
/// The time of a recording.
const THEN: i64 = NOW - 1_000_000 * MINUTE;

pub fn fleet() -> Fleet {
    Fleet::new(10 * MINUTE, Resolution::Eight)
}

pub fn bus(id: &str, timestamp: i64, route: &str, lat: f64) -> BusPositionSpeed {
    let (route_id, location) = (Some(route.into()), Location { lon: -105.0, lat });
    BusPositionSpeed { id: id.into(), timestamp, location, route_id, ..Default::default() }
}

pub fn leg(timestamp: i64, route: &str, meters: f64, seconds: f64) -> BusPositionSpeed {
    let (meters, seconds) = (Some(meters), Some(seconds));
    BusPositionSpeed { meters, seconds, ..bus("bus", timestamp, route, 39.7) }
}

pub fn of_feed(feed: &str, report: BusPositionSpeed) -> BusPositionSpeed {
    BusPositionSpeed { feed: Some(feed.into()), ..report }
}

fn ids(fleet: &mut Fleet, feed: Option<&str>) -> Vec<String> {
    let mut ids: Vec<_> =
        fleet.feed(feed).unwrap().vehicles.keys().map(|id| id.to_string()).collect();
    ids.sort();
    ids
}

/// Metres, seconds and samples of all cells together.
fn travel(fleet: &mut Fleet, time: i64, route: Option<&str>) -> (f64, f64, i64) {
    let cells = fleet.feed(None).unwrap().cells(time, route);
    let total = cells.values().fold(rtd_model::Travel::default(), |sum, it| sum.plus(it.travel));
    (total.measures().0, total.measures().1, total.legs)
}

#[test]
fn a_fast_replay_expires_by_its_own_clock_and_leaves_a_live_feed_alone() {
    let mut fleet = fleet();
    fleet.report(&of_feed("live", bus("gone", NOW, "1", 39.7)), NOW, NOW);
    fleet.report(&of_feed("old", bus("gone", THEN, "1", 39.7)), NOW, NOW);
    for minute in 1..=10 {
        fleet.tick(NOW);
        assert!(ids(&mut fleet, Some("old")).contains(&"gone".into()));
        fleet.report(&of_feed("old", bus("stays", THEN + minute * MINUTE, "1", 39.7)), NOW, NOW);
    }
    fleet.tick(NOW);
    assert_eq!(
        [ids(&mut fleet, Some("old")), ids(&mut fleet, Some("live"))],
        [["stays"], ["gone"]]
    );
    assert_eq!(
        fleet.report(&of_feed("old", bus("gone", THEN, "1", 39.7)), NOW, NOW),
        Outcome::Expired
    );

    fleet.feed(Some("old")).unwrap().clock.end(NOW, NOW);
    fleet.tick(NOW + 10 * MINUTE);
    assert_eq!((ids(&mut fleet, Some("old")).len(), fleet.summary().vehicles), (1, 1));
}

#[test]
fn cells_follow_the_route_of_each_leg_and_leave_out_layovers() {
    let mut fleet = fleet();
    let waiting =
        BusPositionSpeed { layover: Some(true), ..leg(NOW + 2 * MINUTE, "16", 0.0, 60.0) };
    for report in [
        leg(NOW, "15", 100.0, 10.0),
        leg(NOW + MINUTE, "15", 20.0, 60.0),
        waiting,
        leg(NOW + 3 * MINUTE, "16", 7.0, 60.0),
    ] {
        assert_eq!(fleet.report(&report, report.timestamp, report.timestamp), Outcome::Shown);
        assert_eq!(fleet.report(&report, report.timestamp, report.timestamp), Outcome::Repeated);
    }
    let time = NOW + 3 * MINUTE;
    assert_eq!(travel(&mut fleet, time, None), (127.0, 130.0, 3));
    assert_eq!(travel(&mut fleet, time, Some("15")), (120.0, 70.0, 2));
    assert_eq!(travel(&mut fleet, time, Some("16")), (7.0, 60.0, 1));
    assert_eq!(travel(&mut fleet, NOW + 10 * MINUTE, None), (27.0, 120.0, 2));
}

#[test]
fn restored_vehicles_show_at_once_without_making_the_feed_look_live() {
    let mut fleet = fleet();
    for report in [bus("yesterday", THEN - 60 * MINUTE, "1", 39.7), bus("running", THEN, "1", 39.7)]
    {
        fleet.restore(&report, NOW);
    }
    fleet.tick(NOW);
    assert_eq!(ids(&mut fleet, None), ["running"]);
    assert_eq!(fleet.feed(None).unwrap().clock.state(NOW), State::Waiting);
}

#[test]
fn an_alarm_is_open_until_its_recovery_and_bunching_lapses() {
    let mut fleet = fleet();
    let event = |id: &str, minute: i64, kind| VehicleEvent {
        id: id.into(),
        timestamp: NOW + minute * MINUTE,
        kind,
        location: Location { lon: -105.0, lat: 39.7 },
        route_id: None,
        label: None,
        seconds: 0.0,
        trip_id: None,
        stop_id: None,
        feed: None,
    };
    let open_at = |fleet: &mut Fleet, minute: i64| {
        fleet.tick(NOW + minute * MINUTE);
        let open = fleet.feed(None).unwrap().alarms.open();
        open.map(|it| format!("{} {}", it.id, it.kind.name())).collect::<Vec<_>>()
    };
    fleet.report(&bus("a", NOW, "1", 39.7), NOW, NOW);
    for (id, kind) in [("a", EventKind::Stuck), ("a", EventKind::Bunched), ("b", EventKind::Silent)]
    {
        fleet.add_event(event(id, 0, kind));
    }
    assert_eq!(open_at(&mut fleet, 0), ["a stuck", "a bunched", "b silent"]);

    fleet.add_event(event("a", 1, EventKind::Recovered));
    assert_eq!(fleet.add_event(event("a", 0, EventKind::Stuck)), Outcome::Repeated);
    assert_eq!(open_at(&mut fleet, 1), ["a bunched", "b silent"]);
    assert_eq!(open_at(&mut fleet, 10), ["b silent"]);

    for (id, kind) in [("a", EventKind::Stuck), ("c", EventKind::Silent)] {
        fleet.add_event(event(id, 11, kind));
        fleet.report(
            &bus(id, NOW + 200 * MINUTE, "1", 39.7),
            NOW + 200 * MINUTE,
            NOW + 200 * MINUTE,
        );
    }
    assert_eq!(open_at(&mut fleet, 200), ["a stuck"], "b has gone for good, and c is back");
}

#[test]
fn results_count_once_and_go_when_they_are_too_old() {
    let mut fleet = fleet();
    fleet.report(&bus("a", NOW, "1", 39.7), NOW, NOW);
    let headway = Headway { timestamp: NOW, ..Headway::default() };
    let outcomes = [(); 2].map(|()| fleet.add_result(None, |it| it.add_headway(&headway)));
    assert_eq!(outcomes, [Outcome::Shown, Outcome::Repeated]);
    for (minutes, left) in [(120, 1), (122, 0)] {
        fleet.tick(NOW + minutes * MINUTE);
        assert_eq!(
            (fleet.load.results, fleet.feed(None).unwrap().results.routes.len()),
            (left, left)
        );
    }
}

#[test]
fn impossible_places_bad_names_and_too_many_feeds_are_left_out() {
    let mut fleet = fleet();
    let long = "x".repeat(1025);
    let named = |name: &str| of_feed(name, bus("a", NOW, "1", 39.7));
    for report in [
        bus("a", 1, "1", f64::NAN),
        bus("a", 1, "1", 91.0),
        bus("a", 1, &long, 39.7),
        named("a/b"),
        named(""),
    ] {
        assert_eq!(fleet.report(&report, NOW, NOW), Outcome::Invalid);
    }
    let full = (0..).position(|n| fleet.report(&named(&n.to_string()), NOW, NOW) == Outcome::Full);
    assert_eq!(full, Some(limits::FEEDS));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_cells_of_a_route_hold_exactly_its_legs_in_the_window(
        steps in prop::collection::vec((1..90_000_i64, 0..3_u8, 0..500_u16), 1..150),
    ) {
        let (mut fleet, mut time, mut legs) = (fleet(), THEN, Vec::new());
        for (serial, (step, route, meters)) in steps.into_iter().enumerate() {
            time += step;
            let now = NOW + serial as i64;
            fleet.report(&leg(time, &route.to_string(), meters.into(), 1.0), now, now);
            legs.push((time, route, f64::from(meters)));
        }
        let wanted = legs.iter().filter(|(at, route, _)| *at > time - 10 * MINUTE && *route == 1);
        let (meters, count) = (wanted.clone().map(|it| it.2).sum(), wanted.count());
        prop_assert_eq!(travel(&mut fleet, time, Some("1")), (meters, count as f64, count as i64));
    }

    #[test]
    fn no_times_upset_the_counts(reports in prop::collection::vec(any::<(u8, i64, i64)>(), 0..100)) {
        let mut fleet = fleet();
        for (id, timestamp, published) in reports {
            fleet.report(&bus(&id.to_string(), timestamp, "1", 39.7), published, NOW);
            fleet.tick(NOW);
            let feed = fleet.feed(None).unwrap();
            feed.status(NOW);
            prop_assert_eq!(feed.vehicles.len(), fleet.summary().vehicles);
        }
    }
}
