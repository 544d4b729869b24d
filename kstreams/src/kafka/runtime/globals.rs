//! A worker's copy of the global tables.
//!
//! They follow their topics outside the group and its transactions. Each is saved with the offsets
//! that it has reached, and rebuilt under the same conditions as a store with a changelog.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rdkafka::Offset;

use super::Instance;
use super::restore::{describe, why_unusable};
use crate::kafka::cluster::{Partition, missing, offset_list};
use crate::kafka::failure;
use crate::kafka::native::{Consumer, Polled};
use crate::kafka::reader::unmanaged_consumer;
use crate::processor::{Collector, DeadLetter, Task};
use crate::query::OpenStore;
use crate::record::RecordView;
use crate::state::{Checkpoint, StoreSet, trim_caches};
use crate::{Error, Guarantee, Result, TaskId, now_millis};

const RECORDS_PER_STEP: usize = 2000;

pub(super) struct GlobalTables<'a> {
    instance: &'a Instance,
    tables: Vec<Table>,
    /// `None` if the topology has no global table.
    consumer: Option<Consumer>,
    saved_at: Instant,
}

struct Table {
    topic: String,
    task: Task,
    stores: StoreSet,
    /// By partition: how far it is read, and how far it has to be before other work starts.
    progress: Vec<(Checkpoint, i64)>,
}

/// Every thread of every instance reads the same bad record, so it is logged instead of written.
struct LogOnly;

impl Collector for LogOnly {
    fn collect(&mut self, record: RecordView<'_>) -> Result<()> {
        if let Some(DeadLetter { topic, partition, offset, message, .. }) =
            DeadLetter::of(&record.to_raw())
        {
            tracing::warn!(
                "a global table skipped {topic}-{partition} at offset {offset}: {message}"
            );
        }
        Ok(())
    }
}

impl<'a> GlobalTables<'a> {
    pub fn open(instance: &'a Instance, worker: usize) -> Result<Self> {
        let subs = instance
            .topology
            .sub_topologies()
            .iter()
            .enumerate()
            .filter(|(_, sub)| sub.is_global());
        let tables = subs
            .map(|(index, _)| Table::open(instance, worker, index))
            .collect::<Result<Vec<_>>>()?;
        let mut consumer = None;
        if !tables.is_empty() {
            let starts = tables.iter().flat_map(|table| {
                (0..)
                    .zip(&table.progress)
                    .map(|(number, (at, _))| (&table.topic, number, Offset::Offset(at.offset)))
            });
            let consumer = consumer.insert(unmanaged_consumer(
                &instance.connection,
                &instance.config.application_id,
                "error",
            )?);
            consumer.read_from(&offset_list(starts)?).map_err(failure::to("read global tables"))?;
        }
        Ok(Self { instance, tables, consumer, saved_at: Instant::now() })
    }

    /// Whether they have caught up with their topics as of opening.
    pub fn are_loaded(&self) -> bool {
        self.tables
            .iter()
            .flat_map(|table| &table.progress)
            .all(|(at, target)| at.offset >= *target)
    }

    pub fn stores(&self) -> impl Iterator<Item = &StoreSet> + Clone {
        self.tables.iter().map(|table| &table.stores)
    }

    pub fn find(&self, store: &str) -> Option<OpenStore> {
        self.tables
            .iter()
            .find_map(|table| Some((table.stores.find(store)?.clone(), table.task.clock().clone())))
    }

    /// Applies the updates that have arrived, and says whether there were any. After an error they
    /// must be opened again.
    pub fn step(&mut self) -> Result<bool> {
        let Some(consumer) = &self.consumer else { return Ok(false) };
        let (now, mut has_advanced) = (now_millis(), false);
        let mut wait = if self.are_loaded() { Duration::ZERO } else { Duration::from_millis(20) };
        for _ in 0..RECORDS_PER_STEP {
            let Some(event) = consumer.poll(std::mem::take(&mut wait)) else { break };
            let Some((topic, partition, next, record)) = event.progress()? else { continue };
            let Some(table) = self.tables.iter_mut().find(|table| table.topic == topic) else {
                continue;
            };
            if let Some(record) = record {
                table.task.process(0, &record, now, &mut LogOnly)?;
            }
            let (checkpoint, _) = &mut table.progress[partition as usize];
            checkpoint.offset = next;
            if matches!(event, Polled::End { .. }) {
                checkpoint.complete_at = now;
            }
            has_advanced = true;
        }
        let config = &self.instance.config;
        let is_full =
            self.stores().map(StoreSet::cached_bytes).sum::<usize>() > self.instance.cache_budget();
        if is_full || self.saved_at.elapsed() > config.checkpoint_interval {
            self.save()?;
        }
        Ok(has_advanced)
    }

    pub fn save(&mut self) -> Result<()> {
        for table in &self.tables {
            let notes = (0..)
                .zip(&table.progress)
                .map(|(number, (checkpoint, _))| (note(number), *checkpoint));
            table.stores.save_with(&notes.collect::<Vec<_>>())?;
        }
        trim_caches(self.stores(), self.instance.cache_budget());
        self.saved_at = Instant::now();
        Ok(())
    }
}

impl Table {
    fn open(instance: &Instance, worker: usize, index: usize) -> Result<Self> {
        let Instance { topology, config, directory, cluster, .. } = instance;
        let sub_topology = &topology.sub_topologies()[index];
        let (topic, now) = (sub_topology.inputs[0].label(), now_millis());
        let count = cluster.describe(&topic)?.ok_or_else(|| missing(&topic))?.partitions;
        let partitions: Vec<Partition> = (0..count).map(|number| (topic.clone(), number)).collect();
        let logs = describe(instance, partitions.clone())?;

        let folder = PathBuf::from(format!("global-{}-{worker}", sub_topology.stores[0].name));
        let load = || {
            let stores = StoreSet::open(directory, &folder, &sub_topology.stores)?;
            let resume = |partition: &Partition| {
                let log = logs[partition];
                let checkpoint = stores.note(&note(partition.1))?.unwrap_or(log.beginning(now));
                match why_unusable(checkpoint, log, Guarantee::AtLeastOnce, now) {
                    Some(reason) => Err(Error::state(&folder, reason)),
                    None => Ok((checkpoint, log.end)),
                }
            };
            let progress = partitions.iter().map(resume).collect::<Result<Vec<_>>>()?;
            Ok::<_, Error>((stores, progress))
        };
        let (stores, progress) = load().or_else(|error: Error| {
            if error.is_lack_of_room() {
                return Err(error);
            }
            tracing::warn!("rebuilding the global table of {topic}: {error}");
            directory.remove(&folder).and_then(|()| load())
        })?;
        let task = Task::new(
            topology,
            TaskId { sub_topology: index, partition: 0 },
            &[&stores],
            config,
            None,
            now,
        )?;
        Ok(Self { topic, task, stores, progress })
    }
}

fn note(partition: i32) -> String {
    format!("partition {partition}")
}
