//! All tasks of a topology on one thread, linked by a queue in place of topics.

use super::tasks::Tasks;
use super::topics::Topics;
use crate::processor::{CallStatus, Order, Progress, Runner, Task};
use crate::query::OpenStore;
use crate::state::{Notes, StateDirectory, StoreSet, trim_caches};
use crate::topology::TopicName;
use crate::{Config, Handle, Metrics, RawRecord, Result, TaskId, Topology, now_millis};

pub(crate) const FOLDER: &str = "embedded";

/// Deletes the state of an embedded application, which must not be running.
pub fn reset(config: &Config) -> Result<()> {
    config.validate()?;
    StateDirectory::lock(config)?.remove(FOLDER)
}

/// A topology that runs on the caller's thread.
///
/// Hand on the output before each [`commit`](Self::commit): a crash between the two then repeats
/// work instead of losing it. After an error, drop it.
///
/// ```
/// # use kstreams::{prelude::*, embedded::Embedded, RawRecord};
/// let builder = StreamsBuilder::new();
/// builder.stream("in", Consumed::with(Utf8, Utf8)).to("out", Produced::with(Utf8, Utf8));
///
/// # let state_dir = tempfile::tempdir().unwrap();
/// let mut job = Embedded::open(&builder.build()?, &Config::new("copy", state_dir.path()))?;
/// job.process(&RawRecord::new("in", "key", "value", kstreams::now_millis()))?;
/// assert_eq!(job.take_output()[0].topic, "out");
/// job.commit()?;
/// # Ok::<(), kstreams::Error>(())
/// ```
pub struct Embedded {
    pub(super) tasks: Tasks,
    topology: Topology,
    /// By partition. The first also has the global stores.
    stores: Vec<StoreSet>,
    /// By source: the last number that was processed, and whether that is yet to be saved.
    numbers: foldhash::HashMap<String, (Option<i64>, bool)>,
    cache_bytes: usize,
    handle: Handle,
    _directory: StateDirectory,
}

/// What the test driver chooses for itself.
pub(crate) struct Opening {
    pub directory: StateDirectory,
    /// Of every topic.
    pub partitions: i32,
    pub now: i64,
    pub first_offset: i64,
    pub runner: Runner,
}

impl Embedded {
    /// Locks the state folder and opens the stores.
    ///
    /// The offsets of output records start at the time of opening, in epoch microseconds, so that
    /// they rise across restarts even when the last run crashed or its state is gone.
    pub fn open(topology: &Topology, config: &Config) -> Result<Self> {
        config.validate()?;
        let (directory, now) = (StateDirectory::lock(config)?, now_millis());
        let runner = Runner::default();
        let opening = Opening { directory, partitions: 1, now, first_offset: now * 1000, runner };
        Self::open_as(topology, config, opening)
    }

    pub(crate) fn open_as(topology: &Topology, config: &Config, opening: Opening) -> Result<Self> {
        let Opening { directory, partitions, now, first_offset, runner } = opening;
        let subs = topology.sub_topologies();
        let open = |partition| {
            let present = subs.iter().filter(|sub| partition == 0 || !sub.is_global());
            let specs: Vec<_> = present.flat_map(|sub| sub.stores.clone()).collect();
            let folder = match partition {
                0 => FOLDER.to_owned(),
                _ => format!("{FOLDER}-{partition}"),
            };
            StoreSet::open(&directory, &folder, &specs)
        };
        let stores = (0..partitions).map(open).collect::<Result<Vec<_>>>()?;

        let order = if partitions == 1 { Order::Total } else { Order::ByPartition };
        let mut tasks = Vec::new();
        for (sub_topology, sub) in subs.iter().enumerate() {
            let count = if sub.is_global() { 1 } else { partitions };
            if count > 1 {
                topology.check_partitionable(sub)?;
            }
            for (partition, own) in (0..count).zip(&stores) {
                let id = TaskId { sub_topology, partition };
                let progress = Progress {
                    stream_time: own.note(&note("stream-time", topology, id))?,
                    numbers: own.note(&note("numbers", topology, id))?.unwrap_or_default(),
                };
                let visible = [own, &stores[0]];
                let task = Task::new(topology, id, &visible, (config, order), progress, now)?;
                let task = task.run_by(&runner);
                tasks.push(if count > 1 { task.one_of(count) } else { task });
            }
        }
        let topics = Topics::new(topology, &config.application_id, partitions, first_offset);
        Ok(Self {
            tasks: Tasks::new(topology, config, tasks, topics, &stores[0]),
            topology: topology.clone(),
            stores,
            numbers: Default::default(),
            cache_bytes: config.cache_bytes,
            handle: Handle::default(),
            _directory: directory,
        })
    }

    /// Runs one record of a source topic through the whole topology.
    pub fn process(&mut self, record: &RawRecord) -> Result<()> {
        self.wait_for_calls(CallStatus::is_full, now_millis)?;
        self.process_at(record, now_millis())
    }

    /// Like [`process`](Self::process), for a `source` that is read again after a restart and gives
    /// its records the same rising numbers each time. A record is passed over if the state has its
    /// number or a later one.
    ///
    /// ```
    /// # use kstreams::{prelude::*, embedded::Embedded, RawRecord};
    /// # let builder = StreamsBuilder::new();
    /// # builder.stream("in", Consumed::with(Utf8, Utf8)).to("out", Produced::with(Utf8, Utf8));
    /// # let state_dir = tempfile::tempdir().unwrap();
    /// # let mut job = Embedded::open(&builder.build()?, &Config::new("copy", state_dir.path()))?;
    /// let line = RawRecord::new("in", "key", "value", kstreams::now_millis());
    /// for number in [1, 2, 1, 2, 3] {
    ///     job.process_once("lines.txt", number, &line)?;
    /// }
    /// assert_eq!(job.take_output().len(), 3);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn process_once(&mut self, source: &str, number: i64, record: &RawRecord) -> Result<()> {
        if !self.numbers.contains_key(source) {
            self.numbers.insert(source.into(), (self.stores[0].note(&number_note(source))?, false));
        }
        let Some(last) = self.numbers.get_mut(source).filter(|last| last.0 < Some(number)) else {
            return Ok(());
        };
        *last = (Some(number), true);
        self.process(record)
    }

    pub(crate) fn process_at(&mut self, record: &RawRecord, now: i64) -> Result<()> {
        self.tasks.process(&record.view(), now)
    }

    /// Fires the wall-clock timers that are due, and lets stores delete expired entries.
    pub fn tick(&mut self) -> Result<()> {
        self.tick_at(now_millis())
    }

    pub(crate) fn tick_at(&mut self, now: i64) -> Result<()> {
        self.tasks.tick(now)
    }

    /// The records written to sink topics and to the dead-letter topic since the last call.
    pub fn take_output(&mut self) -> Vec<RawRecord> {
        std::mem::take(&mut self.tasks.topics.output)
    }

    /// Whether the caches are full. Only a commit can shrink them.
    pub fn needs_commit(&self) -> bool {
        self.stores.iter().map(StoreSet::cached_bytes).sum::<usize>() > self.cache_bytes
    }

    /// Saves all state in one atomic write, and updates the metrics.
    pub fn commit(&mut self) -> Result<()> {
        let mut notes: Vec<_> = self.stores.iter().map(|_| Notes::default()).collect();
        for task in &self.tasks.all {
            let Progress { stream_time, numbers } = task.progress();
            let notes = &mut notes[task.id().partition as usize];
            if let Some(time) = stream_time {
                notes.add(note("stream-time", &self.topology, task.id()), &time);
            }
            notes.add(note("numbers", &self.topology, task.id()), &numbers);
        }
        for (source, (number, is_unsaved)) in &mut self.numbers {
            if let Some(number) = number.filter(|_| std::mem::take(is_unsaved)) {
                notes[0].add(number_note(source), &number);
            }
        }
        self.stores.iter().zip(&notes).try_for_each(|(stores, notes)| stores.save_with(notes))?;
        self.tasks.has_changed_globals = false;
        *self.handle.problem.lock() = self.tasks.problem();
        trim_caches(self.stores.iter(), self.cache_bytes);
        let mut metrics = self.handle.metrics.lock();
        metrics.commits += 1;
        for task in &mut self.tasks.all {
            metrics.record_commit(task.id(), &task.take_counts(), task.clock().stream_time());
        }
        Ok(())
    }

    /// The counts as of the last commit.
    pub fn metrics(&self) -> Metrics {
        self.handle.metrics()
    }

    pub(crate) fn find(&self, store: &str) -> Option<OpenStore> {
        self.find_in(store, 0)
    }

    pub(crate) fn find_in(&self, store: &str, partition: i32) -> Option<OpenStore> {
        let task = &self.tasks.all[self.tasks.index_of(self.topology.owner(store)?, partition)];
        let bytes = self.stores[task.id().partition as usize].find(store)?;
        Some((bytes.clone(), task.clock().clone()))
    }

    pub(super) fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// How long until it needs its next `tick`, if no input comes.
    pub(super) fn due_in(&self, now: i64) -> Option<std::time::Duration> {
        self.tasks.all.iter().filter_map(|task| task.due_in(now)).min()
    }

    pub(super) fn has_changes(&self) -> bool {
        self.tasks.has_changed_globals
            || self
                .stores
                .iter()
                .flat_map(StoreSet::iter)
                .any(|store| store.borrow().has_unlogged())
            || *self.handle.problem.lock() != self.tasks.problem()
    }
}

fn number_note(source: &str) -> String {
    format!("last-number {source}")
}

/// Named after a source topic, which stays the same when sub-topologies are renumbered.
fn note(kind: &str, topology: &Topology, task: TaskId) -> String {
    let input = topology.sub_topologies()[task.sub_topology].inputs.first();
    format!("{kind} {}", input.map(TopicName::label).unwrap_or_default())
}
