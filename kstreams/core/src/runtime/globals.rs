//! A worker's copy of the global tables.
//!
//! They follow their topics outside the group and its transactions. Each is saved with the offsets
//! that it has reached, and rebuilt under the same conditions as a store with a changelog.

use std::sync::Arc;
use std::time::Duration;

use super::Instance;
use super::locate::extents;
use super::ports::{Fetched, Fetcher, Partition};
use super::restore::why_unusable;
use crate::processor::{Breaker, Collector, DeadLetter, Order, Task};
use crate::query::OpenStore;
use crate::record::RecordView;
use crate::state::{Checkpoint, Notes, StoreSet, trim_caches};
use crate::{Error, Guarantee, Result, TaskId};

const PROGRESS: &str = "progress";
const RECORDS_PER_STEP: usize = 2000;

pub(super) struct GlobalTables {
    instance: Arc<Instance>,
    tables: Vec<Table>,
    /// `None` if the topology has no global table.
    fetcher: Option<Box<dyn Fetcher>>,
    /// When the oldest change that is not yet saved was made, on the clock's uptime.
    unsaved_since: Option<Duration>,
}

struct Table {
    topic: String,
    task: Task,
    stores: StoreSet,
    breaker: Breaker,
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

impl GlobalTables {
    pub fn open(instance: &Arc<Instance>, worker: usize) -> Result<Self> {
        let subs = instance
            .topology
            .sub_topologies()
            .iter()
            .enumerate()
            .filter(|(_, sub)| sub.is_global());
        let tables = subs
            .map(|(index, _)| Table::open(instance, worker, index))
            .collect::<Result<Vec<_>>>()?;
        let mut fetcher = None;
        if !tables.is_empty() {
            let starts = tables.iter().flat_map(|table| {
                (0..).zip(&table.progress).map(|(n, (at, _))| ((table.topic.clone(), n), at.offset))
            });
            fetcher
                .insert(instance.log.fetcher(false, &instance.bells[worker])?)
                .start(&starts.collect())?;
        }
        Ok(Self { instance: instance.clone(), tables, fetcher, unsaved_since: None })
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
        let wait = if self.are_loaded() { Duration::ZERO } else { Duration::from_millis(20) };
        let Some(fetcher) = &mut self.fetcher else { return Ok(false) };
        let (clock, mut events) = (&self.instance.clock, 0);
        let now = clock.wall();
        fetcher.fetch(wait, &mut |fetched| {
            let table = self.tables.iter_mut().find(|table| table.topic == fetched.progress().0);
            table.map_or(Ok(()), |table| table.apply(fetched, now))?;
            events += 1;
            Ok(events < RECORDS_PER_STEP)
        })?;
        for table in &mut self.tables {
            table.task.tick(now, &mut LogOnly)?;
        }
        let is_loaded = self.are_loaded();
        self.tables.iter().filter(|_| is_loaded).try_for_each(|table| table.breaker.check())?;

        let uptime = clock.uptime();
        if events > 0 || self.stores().flat_map(StoreSet::iter).any(|it| it.borrow().has_unlogged())
        {
            self.unsaved_since.get_or_insert(uptime);
        }
        let is_full =
            self.stores().map(StoreSet::cached_bytes).sum::<usize>() > self.instance.cache_budget();
        let interval = self.instance.config.checkpoint_interval;
        if is_full || self.unsaved_since.is_some_and(|since| uptime - since > interval) {
            self.save()?;
        }
        Ok(events > 0)
    }

    /// A run of refused records.
    pub fn problem(&self) -> Option<String> {
        self.tables.iter().find_map(|table| table.breaker.problem())
    }

    /// A table whose breaker has tripped is left out, so that its records are read again.
    pub fn save(&mut self) -> Result<()> {
        for table in self.tables.iter().filter(|table| !table.breaker.has_tripped()) {
            let mut notes = Notes::default();
            (0..).zip(&table.progress).for_each(|(n, (at, _))| notes.add(note(n), at));
            notes.add(PROGRESS.into(), &table.task.progress());
            table.stores.save_with(&notes)?;
        }
        trim_caches(self.stores(), self.instance.cache_budget());
        self.unsaved_since = None;
        Ok(())
    }
}

impl Table {
    fn apply(&mut self, fetched: Fetched<'_>, now: i64) -> Result<()> {
        let (_, partition, next) = fetched.progress();
        let (checkpoint, _) = &mut self.progress[partition as usize];
        match fetched {
            Fetched::Record(record) => {
                self.breaker.note(self.task.process(0, &record, now, &mut LogOnly)?)
            }
            Fetched::End { .. } => checkpoint.complete_at = now,
        }
        checkpoint.offset = next;
        Ok(())
    }

    fn open(instance: &Instance, worker: usize, index: usize) -> Result<Self> {
        let Instance { topology, config, directory, layout, clock, .. } = instance;
        let sub_topology = &topology.sub_topologies()[index];
        let (topic, now) = (sub_topology.inputs[0].label(), clock.wall());
        let numbers = 0..layout.watched[&topic].partitions;
        let partitions: Vec<Partition> = numbers.map(|number| (topic.clone(), number)).collect();
        let logs = extents(instance, &partitions)?;

        let folder = format!("global-{}-{worker}", sub_topology.stores[0].name);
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
        let (id, rules) =
            (TaskId { sub_topology: index, partition: 0 }, (config, Order::ByPartition));
        let saved = stores.note(PROGRESS)?.unwrap_or_default();
        let task = Task::new(topology, id, &[&stores], rules, saved, now)?;
        Ok(Self { breaker: Breaker::new(&topic, config), topic, task, stores, progress })
    }
}

fn note(partition: i32) -> String {
    format!("partition {partition}")
}
