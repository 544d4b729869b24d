//! The feed's snapshots with their progress: results follow from them, and not from their pace.

use std::collections::BTreeMap;
use std::time::Duration;

use kstreams::RawRecord;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rtd_feed::{PositionEncoder, Simulator, Snapshot};
use rtd_model::{BusPositionFeed, CellSpeed, EventKind, RouteSpeed, VehicleEvent, topics};

use crate::analytics::on_route;
use crate::{Job, START};

const POLL: Duration = Duration::from_secs(30);
const POLLS_PER_MINUTE: usize = 2;

/// One process of the feed.
pub struct Feed<'a> {
    job: &'a Job,
    encoder: PositionEncoder,
    /// How many milliseconds its clock is behind.
    pub lag: i64,
}

impl<'a> Feed<'a> {
    pub fn new(job: &'a Job) -> Self {
        // As when a process starts, so that its serials are new.
        job.driver.advance_wall_clock(Duration::from_secs(1)).unwrap();
        Self { job, encoder: PositionEncoder::new(topics::POSITION, &job.registry), lag: 0 }
    }

    /// The snapshot's positions, and then its mark if it has one.
    fn encode(&mut self, snapshot: &Snapshot) -> Vec<RawRecord> {
        // Serials rise with real time, so the next process's clock must have seen that pass too.
        let passed = self.job.started.elapsed().as_millis() as i64;
        let (mut records, now) = (Vec::new(), self.job.driver.wall_clock() + passed - self.lag);
        let mark = self.encoder.encode_snapshot(snapshot, 1, now, |record| {
            records.push(record);
            Ok(())
        });
        records.extend(mark.unwrap());
        records
    }

    pub fn publish<'s>(&mut self, snapshots: impl IntoIterator<Item = &'s Snapshot>) {
        for snapshot in snapshots {
            self.encode(snapshot).into_iter().for_each(|it| self.job.driver.pipe_raw(it).unwrap());
        }
    }
}

pub fn replay(job: &Job, snapshots: &[Snapshot]) {
    Feed::new(job).publish(snapshots.iter().chain([&Snapshot::end()]));
}

pub fn snapshot(second: i64, positions: Vec<BusPositionFeed>) -> Snapshot {
    Snapshot { time: Some(START + second * 1000), positions, ..Snapshot::default() }
}

/// 50 minutes of a simulated fleet. After ten, `sim-1` stops dead and `sim-2` is no longer heard.
pub fn fleet_with_breakdowns(seed: u64) -> Vec<Snapshot> {
    let mut snapshots: Vec<_> =
        Simulator::new(6, seed, POLL).snapshots(START).take(50 * POLLS_PER_MINUTE).collect();
    let mut place = None;
    for snapshot in &mut snapshots[10 * POLLS_PER_MINUTE..] {
        snapshot.positions.retain(|position| position.id != "sim-2");
        for position in snapshot.positions.iter_mut().filter(|position| position.id == "sim-1") {
            position.location = *place.get_or_insert(position.location);
        }
    }
    snapshots
}

/// As a sink has them: a window that is written again replaces the first.
#[derive(Clone, Debug, PartialEq)]
pub struct Results {
    cells: BTreeMap<(Option<String>, String, i64), CellSpeed>,
    pub routes: BTreeMap<(Option<String>, String, Option<i32>, i64), RouteSpeed>,
    pub events: Vec<VehicleEvent>,
}

impl Results {
    /// Also gives the number of window records.
    pub fn of(job: &Job) -> (Self, usize) {
        let cells = job.read::<CellSpeed>(topics::CELL_SPEED);
        let routes = job.read::<RouteSpeed>(topics::ROUTE_SPEED);
        let records = cells.len() + routes.len();
        let cell = |it: CellSpeed| ((it.feed.clone(), it.h3.clone(), it.timestamp), it);
        let route = |it: RouteSpeed| {
            ((it.feed.clone(), it.route_id.clone(), it.direction_id, it.timestamp), it)
        };
        let (cells, routes) = (cells.into_iter().map(cell), routes.into_iter().map(route));
        let mut events = job.read::<VehicleEvent>(topics::VEHICLE_EVENTS);
        events.sort_by_key(|event| (event.id.clone(), event.timestamp));
        (Self { cells: cells.collect(), routes: routes.collect(), events }, records)
    }

    pub fn of_feed(&self, feed: Option<&str>) -> Self {
        let mut own = self.clone();
        own.cells.retain(|_, it| it.feed.as_deref() == feed);
        own.routes.retain(|_, it| it.feed.as_deref() == feed);
        own.events.retain(|it| it.feed.as_deref() == feed);
        own
    }
}

#[test]
fn a_replay_holds_every_sample_and_finds_the_breakdowns_and_nothing_else() {
    let job = Job::new(&[]);
    replay(&job, &fleet_with_breakdowns(1));
    let (results, records) = Results::of(&job);
    let samples = job.enriched().iter().filter(|record| record.seconds.is_some()).count() as i64;
    assert_eq!(results.cells.values().map(|cell| cell.samples).sum::<i64>(), samples);
    assert_eq!(results.routes.values().map(|route| route.samples).sum::<i64>(), samples);
    assert_eq!(records, results.cells.len() + results.routes.len());
    let events: Vec<_> = results.events.iter().map(|event| (&*event.id, event.kind)).collect();
    assert_eq!(events, [("sim-1", EventKind::Stuck), ("sim-2", EventKind::Silent)]);
}

#[test]
fn a_feed_with_no_vehicles_still_closes_its_windows() {
    let job = Job::new(&[]);
    let evening = [0, 30].map(|at| snapshot(at, vec![on_route("last", at, at as f64)]));
    Feed::new(&job).publish(&evening);
    let mut restarted = Feed::new(&job);
    for (second, windows) in [(450, 0), (899, 0), (900, 1), (1200, 0)] {
        restarted.publish([&snapshot(second, Vec::new())]);
        assert_eq!(job.read::<RouteSpeed>(topics::ROUTE_SPEED).len(), windows, "{second}");
    }
}

#[test]
fn a_break_in_the_feed_is_no_silence_of_its_vehicles() {
    let job = Job::new(&[]);
    let before = snapshot(0, ["back", "gone home"].map(|id| on_route(id, 0, 0.0)).into());
    let after =
        (3600..7200).step_by(60).map(|at| snapshot(at, vec![on_route("back", at, at as f64)]));
    replay(&job, &[before].into_iter().chain(after).collect::<Vec<_>>());
    assert_eq!((job.events(), job.enriched().len()), (vec![], 62));
}

#[test]
fn a_fleet_that_falls_silent_at_once_raises_no_alarms_but_a_lone_vehicle_does() {
    for (ids, alarms) in [(&["a", "b", "c"][..], 0), (&["a"], 1)] {
        for stays_listed in [true, false] {
            let job = Job::new(&[]);
            let last = |at| ids.iter().filter(move |_| at == 0 || stays_listed);
            let poll = |at| snapshot(at, last(at).map(|id| on_route(id, 0, 0.0)).collect());
            replay(&job, &(0..3600).step_by(120).map(poll).collect::<Vec<_>>());
            assert_eq!(job.events().len(), alarms);
        }
    }
}

#[test]
fn marks_that_overtake_their_positions_wait_for_them() {
    let mut snapshots = fleet_with_breakdowns(2);
    snapshots[70..].iter_mut().for_each(|snapshot| snapshot.positions.clear());
    let (in_order, overtaken) = (Job::new(&[]), Job::new(&[]));
    replay(&in_order, &snapshots);
    let mut feed = Feed::new(&overtaken);
    let end = [Snapshot::end()];
    let mut records: Vec<_> = snapshots.iter().chain(&end).flat_map(|it| feed.encode(it)).collect();
    records.sort_by_key(|record| record.topic == topics::POSITION);
    records.into_iter().for_each(|record| overtaken.driver.pipe_raw(record).unwrap());
    assert_eq!(Results::of(&overtaken), Results::of(&in_order));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 6, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn pauses_chunks_and_a_second_replay_change_nothing(seed: u64, cut in 1..100usize, pause in 60..7200u64) {
        let snapshots = fleet_with_breakdowns(seed);
        let (first, second) = snapshots.split_at(cut);
        let whole = Job::new(&[]);
        replay(&whole, &snapshots);
        let expected = Results::of(&whole);

        replay(&whole, &snapshots);
        let (again, records) = Results::of(&whole);
        prop_assert_eq!((records, again.events.len()), (0, 0));

        let paused = Job::new(&[]);
        let mut feed = Feed::new(&paused);
        feed.publish(first);
        paused.driver.advance_wall_clock(Duration::from_secs(pause)).unwrap();
        feed.publish(second.iter().chain([&Snapshot::end()]));
        prop_assert_eq!(&Results::of(&paused), &expected);

        let chunked = Job::new(&[]);
        replay(&chunked, first);
        let chunked = chunked.restart();
        replay(&chunked, second);
        prop_assert_eq!(Results::of(&chunked).0, expected.0);
    }
}
