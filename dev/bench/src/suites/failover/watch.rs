//! Follows the committed results: which instance makes each partition's, and how long they pause.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kstreams::kafka::{Reader, Start};
use rtd_e2e::Pipeline;
use serde::Serialize;

/// Kafka Streams looks at its warm-ups once a minute.
const PATIENCE: Duration = Duration::from_secs(300);
/// An event is watched for this long after its tasks have moved, for what follows from that.
const AFTERMATH: Duration = Duration::from_secs(2);

pub struct Watch {
    reader: Reader,
    partitions: Vec<Partition>,
    /// By key. Each was counted once before the watch began.
    counts: Vec<i64>,
    /// How far they have risen in all.
    pub counted: u64,
}

#[derive(Clone)]
struct Partition {
    instance: i64,
    heard_at: Instant,
    /// These are since the event began.
    has_moved: bool,
    longest_pause: Duration,
}

/// In seconds.
#[derive(Clone, Copy, Serialize)]
pub struct Pauses {
    /// The longest among the tasks that moved, and among those that stayed. `None` if none did.
    pub moved: Option<f64>,
    pub stayed: Option<f64>,
    /// From the event until the last task had moved.
    pub settled: f64,
}

impl Watch {
    /// While instance 0 has all the tasks.
    pub fn begin(pipeline: &Pipeline, keys: usize) -> Result<Self> {
        let heard_at = Instant::now();
        let partition =
            Partition { instance: 0, heard_at, has_moved: false, longest_pause: Duration::ZERO };
        Ok(Self {
            reader: Reader::open(&pipeline.servers.connection()?, &pipeline.enriched, Start::End)?,
            partitions: vec![partition; pipeline.partitions as usize],
            counts: vec![1; keys],
            counted: 0,
        })
    }

    /// Watches an event that has just begun, until instance 1 has so many partitions.
    pub fn event(&mut self, share: usize) -> Result<Pauses> {
        let began = Instant::now();
        for partition in &mut self.partitions {
            (partition.has_moved, partition.longest_pause) = (false, Duration::ZERO);
        }
        let mut settled_at = None;
        self.until("the tasks have moved", |Self { partitions, .. }| {
            let is_shared = partitions.iter().filter(|it| it.instance == 1).count() == share;
            settled_at = is_shared.then(|| settled_at.unwrap_or_else(Instant::now));
            settled_at.is_some_and(|at| partitions.iter().all(|it| it.heard_at > at + AFTERMATH))
        })?;
        let longest = |has_moved| {
            let partitions = self.partitions.iter().filter(|it| it.has_moved == has_moved);
            partitions.map(|it| it.longest_pause).max().map(|pause| pause.as_secs_f64())
        };
        let settled = (settled_at.unwrap_or(began) - began).as_secs_f64();
        Ok(Pauses { moved: longest(true), stayed: longest(false), settled })
    }

    pub fn until(&mut self, what: &str, mut is_done: impl FnMut(&Self) -> bool) -> Result<()> {
        let began = Instant::now();
        while !is_done(self) {
            ensure!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
            let Some(record) = self.reader.poll(Duration::from_millis(100))? else { continue };
            let [key, value] = [record.key, record.value]
                .map(|bytes| Some(i64::from_be_bytes(bytes?.try_into().ok()?)));
            let (key, value) = key.zip(value).context("a result is garbled")?;
            let (count, instance) = (value / 10, value % 10);
            let known = self.counts.get_mut(key as usize).context("a key was never sent")?;
            ensure!(count > *known, "key {key} has the count {count} after {known}");
            self.counted += (count - std::mem::replace(known, count)) as u64;

            let (partition, now) =
                (&mut self.partitions[record.partition as usize], Instant::now());
            partition.longest_pause = partition.longest_pause.max(now - partition.heard_at);
            partition.has_moved |= partition.instance != instance;
            (partition.instance, partition.heard_at) = (instance, now);
        }
        Ok(())
    }
}
