//! The input: a simulated fleet, replayed at sixty times its speed through the feed's publisher,
//! with a timetable that changes, and poison records among it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kstreams::kafka::TopicSpec;
use kstreams::{RawRecord, now_millis};
use rand::{Rng, RngExt};
use rtd_e2e::Pipeline;
use rtd_feed::{KafkaPublisher, PositionEncoder, Simulator, Snapshot};
use rtd_model::{BusPositionFeed, Location};
use rtd_service::{Shutdown, TopicSettings};
use rtd_shelf::Shelf;

use crate::wait_until;

/// In 2023, so that a run of any length stays in the past.
const START: i64 = 1_700_000_000_000;
const POLL_INTERVAL: Duration = Duration::from_secs(30);
const PACE: Duration = Duration::from_millis(500);
/// Each vehicle is away for one shift in this many, for longer than a layover, and so raises an
/// alarm and recovers.
const SHIFTS: usize = 10;
const POLLS_PER_SHIFT: usize = 65;
/// Enough for a shift to come back, however few the faults.
const FEWEST_POLLS: usize = 2 * POLLS_PER_SHIFT + 2;

/// The other version of the timetable becomes the newest after this many polls.
const POLLS_PER_VERSION: usize = 90;

pub struct Published {
    /// By vehicle and time.
    pub reports: HashSet<(String, i64)>,
    pub timetables: [Vec<u8>; 2],
}

/// Publishes until `is_over`.
pub fn publish(
    pipeline: &Pipeline,
    vehicles: usize,
    seed: u64,
    is_over: &AtomicBool,
) -> Result<Published> {
    let (connection, registry) = (pipeline.servers.connection()?, pipeline.servers.registry()?);
    let topic = TopicSpec::new(&pipeline.positions, pipeline.partitions);
    let mut publisher = KafkaPublisher::new(connection, &registry, topic, &Shutdown::new())?;
    let mut publish = |snapshot: &Snapshot| {
        wait_until("a snapshot is published", || Ok(publisher.publish(snapshot).is_ok()))
    };
    let mut reports = HashSet::new();
    let (fleet, mut versions) = (Simulator::new(vehicles, seed, POLL_INTERVAL), Vec::new());
    let (shelf, zips) = (shelf(pipeline)?, timetables(&fleet)?);
    for (poll, mut snapshot) in fleet.snapshots(START).enumerate() {
        if poll % POLLS_PER_VERSION == 0 {
            let zip = &zips[poll / POLLS_PER_VERSION % zips.len()];
            wait_until("a timetable is published", || Ok(shelf.put(zip).is_ok()))?;
            versions.insert(0, shelf.put(zip)?.version().to_owned());
            versions.truncate(zips.len());
        }
        snapshot.timetables.clone_from(&versions);
        let started = Instant::now();
        send_a_shift_home(&mut snapshot, poll / POLLS_PER_SHIFT % SHIFTS);
        publish(&snapshot)?;
        reports.extend(snapshot.positions.into_iter().map(|it| (it.id, it.timestamp)));
        if !is_over.load(Ordering::Relaxed) {
            std::thread::sleep(PACE.saturating_sub(started.elapsed()));
        } else if poll >= FEWEST_POLLS {
            break;
        }
    }
    publish(&Snapshot::end())?;
    Ok(Published { reports, timetables: zips })
}

pub fn shelf(pipeline: &Pipeline) -> Result<Shelf> {
    let topics = TopicSettings { position_topic: pipeline.positions.clone(), ..Default::default() };
    Ok(Shelf::on_kafka(&pipeline.servers.connection()?, &topics))
}

fn timetables(fleet: &Simulator) -> Result<[Vec<u8>; 2]> {
    let both = fleet.timetable().zip(fleet.revised_timetable());
    both.map(Into::into).context("the fleet is too large for a timetable")
}

fn send_a_shift_home(snapshot: &mut Snapshot, shift: usize) {
    let shift_of = |id: &str| id.bytes().map(usize::from).sum::<usize>() % SHIFTS;
    snapshot.positions.retain(|position| shift_of(&position.id) != shift);
}

/// Writes records that the job has to reject.
pub struct Poisoner<'a> {
    pipeline: &'a Pipeline,
    /// Values that are Avro, but no usable report.
    unusable: Vec<Vec<u8>>,
}

impl<'a> Poisoner<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Result<Self> {
        let snapshot = Simulator::new(10, 1, POLL_INTERVAL).snapshot_at(START);
        let report = || snapshot.positions[0].clone();
        let reports = [
            BusPositionFeed { id: String::new(), ..report() },
            BusPositionFeed { timestamp: i64::MAX, ..report() },
            BusPositionFeed { timestamp: i64::MIN, ..report() },
            BusPositionFeed { location: Location { lon: f64::NAN, lat: 91.0 }, ..report() },
            BusPositionFeed { label: Some("x".repeat(950_000)), ..report() },
        ];
        let mut encoder = PositionEncoder::new(&pipeline.positions, &pipeline.servers.registry()?);
        let encode = |report| Ok(encoder.encode(report, 0)?.value.unwrap_or_default());
        Ok(Self { pipeline, unusable: reports.iter().map(encode).collect::<Result<_>>()? })
    }

    pub fn strike(&self, random: &mut impl Rng) -> Result<String> {
        let avro = &self.unusable[0];
        let broken = [
            [b"not Avro", &random.random::<[u8; 32]>()[..]].concat(),
            avro[..random.random_range(0..avro.len() / 2)].to_vec(),
            [&[0, 1, 0, 0, random.random()], &avro[5..]].concat(),
        ];
        let values = broken.iter().chain(&self.unusable).cloned().map(Some).chain([None]);
        let record = |value| {
            let key = format!("poison-{}", random.random::<u64>());
            RawRecord { value, ..RawRecord::new("", key, "", now_millis()) }
        };
        let records: Vec<_> = values.map(record).collect();
        wait_until("the poison is written", || {
            Ok(self.pipeline.write_positions(&records).is_ok())
        })?;
        Ok(format!("{} records", records.len()))
    }
}
