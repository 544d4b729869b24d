//! What the job makes of a fleet with a timetable, against the simulator's truth.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use kstreams::serdes::{Avro, AvroRecord, Nullable, Utf8};
use rtd_feed::{IncidentKind, Simulator, Snapshot};
use rtd_model::{
    Adherence, BusPositionSpeed, EventKind, Headway, Punctuality, RouteSpeed, SegmentSpeed,
    StopVisit, Table, TripPerformed, TripUpdate, VehicleEvent, topics,
};
use serde_json::{Value, json};

use crate::replays::{Feed, replay};
use crate::{Job, START};

const MINUTE: i64 = 60_000;
const LENGTH: i64 = 140 * MINUTE;

fn fleet() -> Simulator {
    Simulator::new(12, 1, Duration::from_secs(30))
}

fn snapshots(job: &Job, length: i64) -> Vec<Snapshot> {
    let timetable = job.shelf.put(&fleet().timetable().unwrap()).unwrap();
    let timetables = vec![timetable.version().to_owned()];
    let named = |snapshot| Snapshot { timetables: timetables.clone(), ..snapshot };
    fleet().snapshots(START).take((length / 30_000) as usize).map(named).collect()
}

struct Tables {
    positions: Vec<BusPositionSpeed>,
    routes: Vec<RouteSpeed>,
    events: Vec<VehicleEvent>,
    visits: Vec<StopVisit>,
    trips: Vec<TripPerformed>,
    segments: Vec<SegmentSpeed>,
    headways: Vec<Headway>,
    punctuality: Vec<Punctuality>,
    updates: Vec<(String, Option<TripUpdate>)>,
}

impl Tables {
    fn of(job: &Job) -> Self {
        let updates = Nullable(Avro::new(&job.registry));
        Self {
            positions: job.enriched(),
            routes: job.read(topics::ROUTE_SPEED),
            events: job.read(topics::VEHICLE_EVENTS),
            visits: job.read(topics::STOP_VISITS),
            trips: job.read(topics::TRIPS_PERFORMED),
            segments: job.read(topics::SEGMENT_SPEEDS),
            headways: job.read(topics::HEADWAYS),
            punctuality: job.read(topics::PUNCTUALITY),
            updates: job.driver.output(topics::TRIP_UPDATES, Utf8, updates).pairs().unwrap(),
        }
    }

    /// As a sink has them: a record that is written again replaces the first.
    fn kept(&self) -> BTreeMap<String, Value> {
        fn keep<T: AvroRecord>(table: Table, records: &[T]) -> Vec<(String, Value)> {
            let entry = |record: Value| {
                let names = table.identity.iter().chain(&["timestamp"]);
                (
                    format!(
                        "{} {}",
                        table.name,
                        json!(Vec::from_iter(names.map(|it| &record[it])))
                    ),
                    record,
                )
            };
            records.iter().map(|record| entry(json!(record))).collect()
        }
        let tables = [
            keep(Table::EVENTS, &self.events),
            keep(Table::STOP_VISITS, &self.visits),
            keep(Table::TRIPS_PERFORMED, &self.trips),
            keep(Table::SEGMENT_SPEEDS, &self.segments),
            keep(Table::HEADWAYS, &self.headways),
            keep(Table::PUNCTUALITY, &self.punctuality),
        ];
        tables.into_iter().flatten().collect()
    }
}

static WHOLE: LazyLock<Tables> = LazyLock::new(|| {
    let job = Job::new(&[]);
    replay(&job, &snapshots(&job, LENGTH));
    Tables::of(&job)
});

#[test]
fn a_feed_that_restarts_with_its_clock_set_back_gives_the_same_tables() {
    let job = Job::new(&[]);
    job.driver.advance_wall_clock(Duration::from_secs(7200)).unwrap();
    let snapshots = snapshots(&job, LENGTH);
    let (before, after) = snapshots.split_at(101);
    Feed::new(&job).publish(before);
    let mut feed = Feed::new(&job);
    feed.lag = 60 * MINUTE;
    feed.publish(after.iter().chain([&Snapshot::end()]));
    assert_eq!(Tables::of(&job).kept(), WHOLE.kept());
}

#[test]
fn layovers_are_no_part_of_a_routes_speed() {
    let legs = |is_layover| {
        let records = WHOLE.positions.iter().filter(|it| it.layover == Some(is_layover));
        records.filter(|record| record.seconds.is_some()).count() as i64
    };
    assert!(legs(true) > 50);
    assert_eq!(WHOLE.routes.iter().map(|route| route.samples).sum::<i64>(), legs(false));
}

#[test]
fn the_alarms_are_the_incidents_and_none_is_at_a_terminal() {
    let trips = fleet().true_trips(START..START + LENGTH);
    for (incident, alarm) in
        [(IncidentKind::Breakdown, EventKind::Stuck), (IncidentKind::Detour, EventKind::OffRoute)]
    {
        let spans = trips.iter().filter_map(|trip| {
            Some((&trip.vehicle_id, &trip.incident.as_ref().filter(|it| it.kind == incident)?.span))
        });
        let mut alarms = Vec::from_iter(WHOLE.events.iter().filter(|event| event.kind == alarm));
        assert!(!alarms.is_empty(), "{alarm:?}");
        for (id, span) in spans {
            let before = alarms.len();
            alarms.retain(|event| event.id != *id || !span.contains(&event.timestamp));
            let is_seen_whole = span.start > START + MINUTE && span.end < START + LENGTH - MINUTE;
            assert!(!is_seen_whole || before - alarms.len() == 1, "{alarm:?} of {id} in {span:?}");
        }
        assert_eq!(alarms, [] as [&VehicleEvent; 0]);
    }
    let mut stuck = WHOLE.events.iter().filter(|event| event.kind == EventKind::Stuck);
    assert!(stuck.all(|event| (600.0..=660.0).contains(&event.seconds)));
    assert!(WHOLE.events.iter().all(|event| event.kind != EventKind::Silent));
}

#[test]
fn a_silence_raises_an_alarm_after_five_minutes_in_mid_trip_and_never_at_a_terminal() {
    let last_report = |is_layover| {
        let is_fit = |it: &&BusPositionSpeed| {
            it.timestamp > START + MINUTE
                && it.layover == Some(is_layover)
                && (is_layover || it.along_meters < Some(3000.0))
        };
        WHOLE.positions.iter().find(is_fit).unwrap()
    };
    for (last, alarms) in [(last_report(false), 1), (last_report(true), 0)] {
        let job = Job::new(&[]);
        let mut snapshots = snapshots(&job, last.timestamp - START + 40 * MINUTE);
        for snapshot in &mut snapshots {
            snapshot.positions.retain(|it| it.id != last.id || it.timestamp <= last.timestamp);
        }
        replay(&job, &snapshots);
        let tables = Tables::of(&job);
        let silent = Vec::from_iter(tables.events.iter().filter(|it| it.kind == EventKind::Silent));
        assert_eq!(silent.len(), alarms);
        assert!(silent.iter().all(|it| it.id == last.id && (300.0..=360.0).contains(&it.seconds)));
        let standing: BTreeMap<_, _> = tables.updates.into_iter().collect();
        assert!(standing.values().flatten().all(|update| update.vehicle_id != last.id));
        assert!(standing.values().flatten().count() > 5);
    }
}

#[test]
fn a_headway_is_the_time_since_the_departure_before_it() {
    let mut departures = BTreeMap::<_, BTreeSet<_>>::new();
    for visit in WHOLE.visits.iter().filter(|visit| visit.schedule_relationship != "Skipped") {
        let place = departures.entry((&visit.route_id, visit.direction_id, &visit.stop_id));
        place.or_default().insert((visit.timestamp, visit.actual_departure_time));
    }
    let pairs = departures.iter().flat_map(|(place, visits)| {
        let mut visits = Vec::from_iter(visits);
        visits.sort_by_key(|(found, left)| left.unwrap_or(*found));
        let pair = |two: &[&(i64, Option<i64>)]| Some((*place, two[1].1?, two[1].1? - two[0].1?));
        Vec::from_iter(visits.windows(2).filter_map(pair))
    });
    let found = WHOLE.headways.iter().map(|it| {
        (
            (&it.route_id, it.direction_id, &it.stop_id),
            it.departure_time,
            (it.seconds * 1000.0).round() as i64,
        )
    });
    assert!(WHOLE.headways.len() > 200);
    let (found, pairs) = (BTreeSet::from_iter(found), BTreeSet::from_iter(pairs));
    assert_eq!(Vec::from_iter(found.symmetric_difference(&pairs)), [] as [&_; 0]);
    assert!(WHOLE.events.iter().any(|event| event.kind == EventKind::Bunched));
}

#[test]
fn punctuality_sums_the_visits_and_sets_them_against_the_timetable() {
    let sum = |part: fn(&Punctuality) -> i64| WHOLE.punctuality.iter().map(part).sum::<i64>();
    let visits =
        |adherence| WHOLE.visits.iter().filter(|it| it.adherence == Some(adherence)).count() as i64;
    assert_eq!(
        [sum(|it| it.early), sum(|it| it.on_time), sum(|it| it.late)],
        [Adherence::Early, Adherence::OnTime, Adherence::Late].map(visits)
    );
    assert!(sum(|it| it.late) > 0);
    assert_eq!(sum(|it| it.headways), WHOLE.headways.len() as i64);

    let whole_hour =
        WHOLE.punctuality.iter().map(|it| it.timestamp).find(|start| *start >= START).unwrap();
    let hour = whole_hour..whole_hour + 60 * MINUTE;
    let trips = fleet().true_trips(START - LENGTH..START + 2 * LENGTH);
    let due =
        trips.iter().flat_map(|trip| &trip.calls).filter(|call| hour.contains(&call.scheduled));
    let rows = || WHOLE.punctuality.iter().filter(|row| row.timestamp == whole_hour);
    assert_eq!(rows().map(|row| row.scheduled).sum::<i64>(), due.count() as i64);

    let row = rows().max_by_key(|row| row.headways).unwrap();
    let own = Vec::from_iter(WHOLE.headways.iter().filter(|it| {
        (&it.route_id, it.direction_id, &it.stop_id)
            == (&row.route_id, row.direction_id, &row.stop_id)
            && hour.contains(&it.departure_time)
    }));
    let wait = |headway: fn(&Headway) -> f64| {
        own.iter().map(|it| headway(it).powi(2)).sum::<f64>()
            / own.iter().map(|it| 2.0 * headway(it)).sum::<f64>()
    };
    let excess = wait(|it| it.seconds) - wait(|it| it.scheduled_seconds.unwrap());
    assert!((row.excess_wait_seconds.unwrap() - excess).abs() < 1e-6);
}

#[test]
fn a_visit_that_is_hours_late_counts_as_late_in_the_hour_for_which_it_was_due() {
    const DELAY: i64 = 150 * MINUTE;
    let job = Job::new(&[]);
    let mut snapshots = snapshots(&job, DELAY + 20 * MINUTE);
    let id = snapshots[0].positions[0].id.clone();
    let own = |it: &mut Snapshot| Vec::from_iter(it.positions.extract_if(.., |it| it.id == id));
    let reports = Vec::from_iter(snapshots.iter_mut().map(own));
    for (snapshot, mut reports) in snapshots[(DELAY / 30_000) as usize..].iter_mut().zip(reports) {
        reports.iter_mut().for_each(|report| report.timestamp += DELAY);
        snapshot.positions.extend(reports);
    }
    replay(&job, &snapshots);
    let tables = Tables::of(&job);
    let is_hours_late = |visit: &&StopVisit| visit.delay_seconds > Some(7200.0);
    assert!(tables.visits.iter().filter(is_hours_late).count() > 5);
    let rows = tables.kept().into_iter().filter(|(key, _)| key.starts_with("punctuality"));
    let rows = Vec::from_iter(rows.map(|(_, row)| row));
    let sum = |name: &str| rows.iter().map(|row| row[name].as_u64().unwrap()).sum::<u64>();
    let late = tables.visits.iter().filter(|it| it.adherence == Some(Adherence::Late));
    assert_eq!(sum("late"), late.count() as u64);
    let due = fleet().true_trips(START - LENGTH..START + 3 * LENGTH);
    let watched = START..snapshots.last().unwrap().time.unwrap();
    let due = due.iter().flat_map(|trip| &trip.calls).filter(|it| watched.contains(&it.scheduled));
    assert!(sum("scheduled") >= due.count() as u64);
}

#[test]
fn a_vehicle_that_is_never_seen_lowers_the_coverage_and_not_the_share_on_time() {
    let job = Job::new(&[]);
    let mut snapshots = snapshots(&job, 20 * MINUTE);
    let route = snapshots[0].positions[0].route_id.clone();
    snapshots.iter_mut().for_each(|it| it.positions.retain(|position| position.route_id != route));
    replay(&job, &snapshots);
    let mut rows = job.read::<Punctuality>(topics::PUNCTUALITY);
    rows.retain(|row| Some(&row.route_id) == route.as_ref());
    assert!(!rows.is_empty());
    assert!(rows.iter().all(|row| (row.coverage, row.on_time_share) == (Some(0.0), None)));
}

#[test]
fn a_replay_in_parts_with_restarts_gives_the_same_tables_and_predictions() {
    let mut job = Job::new(&[]);
    for part in snapshots(&job, LENGTH).chunks(87) {
        Feed::new(&job).publish(part.iter().chain([&Snapshot::end()]));
        job = job.restart();
    }
    let parts = Tables::of(&job);
    assert!(parts.trips.len() > WHOLE.trips.len());
    let (kept, expected) = (parts.kept(), WHOLE.kept());
    let differing =
        kept.iter().chain(&expected).find(|(key, _)| kept.get(*key) != expected.get(*key));
    assert_eq!(differing, None);
    assert!(parts.updates == WHOLE.updates);
}

#[test]
fn no_prediction_knows_of_a_later_snapshot() {
    let job = Job::new(&[]);
    replay(&job, &snapshots(&job, 25 * MINUTE));
    let updates = Tables::of(&job).updates;
    assert!(updates.len() > 300 && WHOLE.updates.starts_with(&updates));
}

#[test]
fn the_speed_limit_follows_the_routes_type_unless_it_is_set() {
    for (flags, has_timetable, too_fast) in
        [(&[][..], true, 1), (&[], false, 0), (&["--max-speed-mph=140"], true, 0)]
    {
        let job = Job::new(flags);
        let mut snapshots = snapshots(&job, MINUTE);
        let mut leap = snapshots[0].positions[0].clone();
        // 120 mph.
        (leap.timestamp, leap.location.lat) = (leap.timestamp + 30_000, leap.location.lat + 0.0145);
        snapshots[1].positions = vec![leap];
        snapshots.iter_mut().filter(|_| !has_timetable).for_each(|it| it.timetables.clear());
        replay(&job, &snapshots);
        assert_eq!(job.driver.counts().get("too-fast"), too_fast, "{flags:?} {has_timetable}");
    }
}
