use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kstreams::serdes::{Avro, AvroRecord, Nullable, Utf8};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rtd_model::{
    BusPositionFeed, CellSpeed, EventKind, RouteSpeed, VehicleEvent, VehicleState, VehicleStatus,
    topics,
};

use crate::{Job, START, report};

const HOUR: i64 = 3600;
/// When a replay publishes its reports.
pub const MUCH_LATER: i64 = 10_000 * HOUR;

pub fn on_route(id: &str, second: i64, north: f64) -> BusPositionFeed {
    BusPositionFeed {
        route_id: Some("15".into()),
        direction_id: Some(1),
        ..report(id, second, north)
    }
}

impl Job {
    pub fn read<T: AvroRecord>(&self, topic: &str) -> Vec<T> {
        self.driver.output(topic, Utf8, Avro::new(&self.registry)).values().unwrap()
    }

    pub fn events(&self) -> Vec<(String, EventKind, i64)> {
        let events = self.read::<VehicleEvent>(topics::VEHICLE_EVENTS).into_iter();
        events.map(|event| (event.id, event.kind, (event.timestamp - START) / 1000)).collect()
    }

    pub fn statuses(&self) -> Vec<Option<VehicleStatus>> {
        let latest = Nullable(Avro::<VehicleState>::new(&self.registry));
        let states = self.driver.output(topics::VEHICLE_LATEST, Utf8, latest).values().unwrap();
        states.into_iter().map(|state| state.map(|state| state.status)).collect()
    }

    pub fn go_idle(&self) {
        self.driver.advance_wall_clock(Duration::from_secs(900)).unwrap();
    }
}

#[test]
fn a_windows_speed_is_total_distance_over_total_time() {
    let job = Job::new(&[]);
    for (id, second, north) in [
        ("fast", 0, 0.0),
        ("slow", 0, 0.0),
        ("fast", 2, 20.0),
        ("fast", 4, 40.0),
        ("slow", 96, 10.0),
    ] {
        job.publish(on_route(id, second, north), second);
    }
    assert!(job.read::<RouteSpeed>(topics::ROUTE_SPEED).is_empty());
    job.go_idle();

    let [route] = &job.read::<RouteSpeed>(topics::ROUTE_SPEED)[..] else {
        panic!("expected one window")
    };
    assert_eq!(
        (&route.route_id[..], route.direction_id, route.samples, route.vehicles),
        ("15", Some(1), 3, 2)
    );
    assert_eq!(
        (route.timestamp, route.end_timestamp, route.meters, route.seconds),
        (START, START + 300_000, 50.0, 100.0)
    );
    assert!((route.miles_per_hour - 1.118_468).abs() < 1e-6, "{route:?}");
    let cells = job.read::<CellSpeed>(topics::CELL_SPEED);
    assert_eq!(
        (cells[0].h3.as_str(), cells.iter().map(|cell| cell.samples).sum()),
        ("89268cd8d17ffff", 3)
    );
}

#[test]
fn one_bad_clock_closes_no_window_and_old_reports_are_counted() {
    for (published, bad_clock, expected_ahead) in
        [(0, 299, 0), (MUCH_LATER, 299, 0), (MUCH_LATER, 24 * HOUR, 19)]
    {
        let job = Job::new(&[]);
        for second in (0..600).step_by(30) {
            for (id, offset) in
                [("a", 0), ("b", 0), ("bad", bad_clock), ("slow", -290), ("old", -3 * HOUR)]
            {
                let vehicle = if matches!(id, "bad" | "old") { report } else { on_route };
                job.publish(vehicle(id, second + offset, second as f64), published + second);
            }
        }
        assert_eq!(job.events(), []);
        job.go_idle();
        let counts = job.driver.counts();
        assert_eq!(
            (counts.get("sample-late"), counts.get("sample-ahead"), counts.get("window-gone")),
            (19, expected_ahead, 0)
        );
        assert_eq!(
            job.read::<RouteSpeed>(topics::ROUTE_SPEED)
                .iter()
                .map(|route| route.samples)
                .sum::<i64>(),
            3 * 19
        );
    }
}

#[test]
fn a_vehicle_goes_silent_and_is_later_deleted_by_the_fleets_clock_alone() {
    let job = Job::new(&[]);
    job.publish(report("a", 0, 0.0), 0);
    let job = job.restart();
    job.driver.advance_wall_clock(Duration::from_secs(48 * HOUR as u64)).unwrap();
    let active = Some(VehicleStatus::Active);
    for (second, expected) in [
        (240, &[active, active][..]),
        (360, &[Some(VehicleStatus::Silent), active]),
        (24 * HOUR + 60, &[None, Some(VehicleStatus::Silent), active]),
    ] {
        job.publish(report("b", second, 0.0), second);
        assert_eq!(job.statuses(), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn route_windows_equal_a_batch_over_the_enriched_records(
        reports in prop::collection::vec((0..5u8, 0..3u8, -240..240i64, 0.0..300.0f64), 0..150),
    ) {
        let job = Job::new(&[]);
        for (published, &(id, route, offset, north)) in (0..).step_by(15).zip(&reports) {
            let position = report(&id.to_string(), published + offset, north);
            job.publish(BusPositionFeed { route_id: Some(route.to_string()), ..position }, published);
        }
        job.go_idle();
        let mut batch: BTreeMap<_, (f64, i64, BTreeSet<String>)> = BTreeMap::new();
        for record in job.enriched().into_iter().filter(|record| record.seconds.is_some()) {
            let window = batch.entry((record.route_id.unwrap(), record.timestamp / 300_000 * 300_000)).or_default();
            (window.0, window.1) = (window.0 + record.seconds.unwrap(), window.1 + 1);
            window.2.insert(record.id);
        }
        let batch: Vec<_> = batch.into_iter().map(|(key, (seconds, samples, ids))| (key, seconds, samples, ids.len() as i64)).collect();
        let mut streamed: Vec<_> = job.read::<RouteSpeed>(topics::ROUTE_SPEED).into_iter().map(|r| ((r.route_id, r.timestamp), r.seconds, r.samples, r.vehicles)).collect();
        streamed.sort_by(|a, b| a.0.cmp(&b.0));
        prop_assert_eq!(streamed, batch);
    }
}
