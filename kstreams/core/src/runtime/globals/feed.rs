//! Feeds the global stores.
//!
//! They follow their topics outside the group and its transactions. Each is saved with the offsets
//! that it has reached, and rebuilt under the same conditions as a store with a changelog.

use std::sync::Arc;
use std::time::Duration;

use super::Parts;
use super::exchange::Change;
use crate::processor::{Breaker, Collector, DeadLetter, Order, Task};
use crate::record::RecordView;
use crate::runtime::Instance;
use crate::runtime::health::Position;
use crate::runtime::locate::extents;
use crate::runtime::ports::{Fetched, Fetcher, Partition};
use crate::runtime::restore::why_unusable;
use crate::state::{Checkpoint, Databases, Notes, StoreSet, trim_caches};
use crate::topology::SubTopology;
use crate::{Error, Guarantee, Result, TaskId};

const PROGRESS: &str = "progress";
const RECORDS_PER_STEP: usize = 2000;
pub(super) const LOADING_WAIT: Duration = Duration::from_millis(20);

pub(in crate::runtime) struct Feed {
    instance: Arc<Instance>,
    /// In the order of `parts`.
    tables: Vec<Table>,
    pub(super) parts: Parts,
    /// `None` if the topology has no global store.
    fetcher: Option<Box<dyn Fetcher>>,
    generation: u64,
    /// Those that the other workers have yet to be told of.
    changes: Vec<Change>,
    /// When the oldest change that is not yet saved was made, on the clock's uptime.
    unsaved_since: Option<Duration>,
}

struct Table {
    topic: String,
    task: Task,
    breaker: Breaker,
    /// By partition: how far it is read, and how far it has to be before other work starts.
    progress: Vec<(Checkpoint, i64)>,
}

/// Every instance reads the same bad record, so it is logged instead of written.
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

impl Feed {
    pub fn open(instance: &Arc<Instance>, worker: usize) -> Result<Self> {
        let (mut tables, mut parts, mut fetcher) = (Vec::new(), Parts::default(), None);
        instance.globals.lock().retire_if_deleted(&instance.directory)?;
        let generation = instance.globals.lock().generation;
        let subs = instance.topology.sub_topologies().iter().enumerate();
        for (index, _) in subs.filter(|(_, sub)| sub.is_global()) {
            let (table, stores) = Table::open(instance, index)?;
            parts.clocks.push(table.task.clock().clone());
            parts.stores.push(stores);
            tables.push(table);
        }
        if !tables.is_empty() {
            remove_spare_copies(instance)?;
            let starts = tables.iter().flat_map(|table| {
                (0..).zip(&table.progress).map(|(n, (at, _))| ((table.topic.clone(), n), at.offset))
            });
            fetcher
                .insert(instance.log.fetcher(false, &instance.bells[worker])?)
                .start(&starts.collect())?;
        }
        let (instance, changes) = (instance.clone(), Vec::new());
        Ok(Self { instance, tables, parts, fetcher, generation, changes, unsaved_since: None })
    }

    pub fn is_loaded(&self) -> bool {
        let mut partitions = self.tables.iter().flat_map(|table| &table.progress);
        partitions.all(|(at, target)| at.offset >= *target)
    }

    /// How far it has read the partitions that are not loaded yet.
    pub fn loading(&self) -> impl Iterator<Item = Position> {
        self.tables.iter().flat_map(|table| {
            let behind = (0..).zip(&table.progress).filter(|(_, (at, target))| at.offset < *target);
            behind.map(|(number, (at, _))| Position {
                task: table.task.id(),
                partition: (table.topic.clone(), number),
                committed: at.offset,
            })
        })
    }

    pub fn problem(&self) -> Option<String> {
        self.tables.iter().find_map(|table| table.breaker.problem())
    }

    pub fn step(&mut self) -> Result<bool> {
        if self.tables.is_empty() {
            return Ok(false);
        }
        self.parts.check_unwritten()?;
        let has_read = self.read()?;
        let (instance, is_loaded) = (self.instance.clone(), self.is_loaded());
        self.tables.iter().filter(|_| is_loaded).try_for_each(|table| table.breaker.check())?;

        let mut exchange = instance.globals.lock();
        exchange.check_generation(self.generation)?;
        exchange.steps += u64::from(has_read);
        let was_loaded = exchange.is_loaded;
        drop(exchange);
        let uptime = instance.clock.uptime();
        if self.take_changes(was_loaded && instance.config.threads > 1)? || has_read {
            self.unsaved_since.get_or_insert(uptime);
        }
        let cached: usize = self.parts.stores.iter().map(StoreSet::cached_bytes).sum();
        let interval = instance.config.checkpoint_interval;
        let is_due = cached > instance.cache_budget()
            || self.unsaved_since.is_some_and(|since| uptime - since > interval)
            || (is_loaded && !was_loaded);
        if is_due || !self.changes.is_empty() {
            self.save()?;
        }
        if is_due {
            trim_caches(self.parts.stores.iter(), instance.cache_budget());
        }
        Ok(has_read)
    }

    pub fn close(&mut self) -> Result<()> {
        if self.tables.is_empty() {
            return Ok(());
        }
        self.parts.check_unwritten().and_then(|()| self.save())
    }

    fn read(&mut self) -> Result<bool> {
        let wait = if self.is_loaded() { Duration::ZERO } else { LOADING_WAIT };
        let Some(fetcher) = &mut self.fetcher else { return Ok(false) };
        let (now, mut events) = (self.instance.clock.wall(), 0);
        fetcher.fetch(wait, &mut |fetched| {
            let table = self.tables.iter_mut().find(|table| table.topic == fetched.progress().0);
            table.map_or(Ok(()), |table| table.apply(fetched, now))?;
            events += 1;
            Ok(events < RECORDS_PER_STEP)
        })?;
        self.tables.iter_mut().try_for_each(|table| table.task.tick(now, &mut LogOnly))?;
        Ok(events > 0)
    }

    /// Says whether the stores have changed.
    fn take_changes(&mut self, are_mirrored: bool) -> Result<bool> {
        let mut has_any = false;
        for (set, stores) in self.parts.stores.iter().enumerate() {
            for (index, store) in stores.iter().enumerate() {
                store.borrow_mut().drain_unlogged(|_, key, value, timestamp| {
                    has_any = true;
                    if are_mirrored {
                        let (key, value) = (key.to_vec(), value.map(<[u8]>::to_vec));
                        self.changes.push(Change { place: (set, index), key, value, timestamp });
                    }
                    Ok(())
                })?;
            }
        }
        Ok(has_any)
    }

    /// Saves nothing while a breaker has tripped, so that its records are read again.
    fn save(&mut self) -> Result<()> {
        if self.tables.iter().any(|table| table.breaker.has_tripped()) {
            return Ok(());
        }
        let mut exchange = self.instance.globals.lock();
        exchange.check_generation(self.generation)?;
        for (table, stores) in self.tables.iter().zip(&self.parts.stores) {
            let mut notes = Notes::default();
            (0..).zip(&table.progress).for_each(|(n, (at, _))| notes.add(note(n), at));
            notes.add(PROGRESS.into(), &table.task.progress());
            // After a failed write, an engine may take no other until it is opened again.
            stores.save_with(&notes).inspect_err(|_| exchange.retire())?;
        }
        exchange.post(std::mem::take(&mut self.changes));
        exchange.stream_times = self.parts.clocks.iter().map(|it| it.stream_time()).collect();
        exchange.is_loaded |= self.is_loaded();
        drop(exchange);
        self.instance.bells.iter().skip(1).for_each(|bell| bell.ring());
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

    fn open(instance: &Instance, index: usize) -> Result<(Self, StoreSet)> {
        let Instance { topology, config, directory, layout, clock, globals, .. } = instance;
        let sub = &topology.sub_topologies()[index];
        let (topic, folder, now) = (sub.inputs[0].label(), folder(sub), clock.wall());
        let numbers = 0..layout.watched[&topic].partitions;
        let partitions: Vec<Partition> = numbers.map(|number| (topic.clone(), number)).collect();
        let logs = extents(instance, &partitions)?;

        globals.lock().check_released()?;
        let load = |shared: Option<Databases>| {
            let databases =
                shared.map_or_else(|| Databases::open(directory, &folder, &sub.stores), Ok)?;
            let stores = StoreSet::on(databases.clone(), directory, &sub.stores)?;
            let resume = |partition: &Partition| {
                let log = logs[partition];
                let checkpoint = stores.note(&note(partition.1))?.unwrap_or(log.beginning(now));
                match why_unusable(checkpoint, log, Guarantee::AtLeastOnce, now) {
                    Some(reason) => Err(Error::state(&folder, reason)),
                    None => Ok((checkpoint, log.end)),
                }
            };
            let progress = partitions.iter().map(resume).collect::<Result<Vec<_>>>()?;
            globals.lock().databases.insert(folder.clone(), databases);
            Ok::<_, Error>((stores, progress))
        };
        let shared = globals.lock().databases.get(&folder).cloned();
        let is_shared = shared.is_some();
        let (stores, progress) = load(shared).or_else(|error: Error| {
            if is_shared {
                globals.lock().retire();
            }
            if is_shared || error.is_lack_of_room() {
                return Err(error);
            }
            tracing::warn!("rebuilding the global table of {topic}: {error}");
            directory.remove(&folder).and_then(|()| load(None))
        })?;
        let (id, rules) =
            (TaskId { sub_topology: index, partition: 0 }, (config, Order::ByPartition));
        let saved = stores.note(PROGRESS)?.unwrap_or_default();
        let task = Task::new(topology, id, &[&stores], rules, saved, now)?;
        Ok((Self { breaker: Breaker::new(&topic, config), topic, task, progress }, stores))
    }
}

/// The number is that of the worker that feeds it.
pub(super) fn folder(sub: &SubTopology) -> String {
    format!("global-{}-0", sub.stores[0].name)
}

/// Earlier releases kept a copy for each worker.
fn remove_spare_copies(instance: &Instance) -> Result<()> {
    let is_spare = |folder: &&String| folder.starts_with("global-") && !folder.ends_with("-0");
    let folders = instance.directory.folders()?;
    folders.iter().filter(is_spare).try_for_each(|folder| instance.directory.remove(folder))
}

fn note(partition: i32) -> String {
    format!("partition {partition}")
}
