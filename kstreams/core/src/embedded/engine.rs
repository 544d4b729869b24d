//! All tasks of a topology on one thread, linked by a queue in place of topics.

use std::collections::{HashMap, VecDeque};

use super::time::LocalTime;
use crate::processor::{Breaker, Collector, Order, Progress, Task};
use crate::query::OpenStore;
use crate::record::RecordView;
use crate::state::{Notes, StateDirectory, StoreSet, trim_caches};
use crate::topology::TopicName;
use crate::{Config, Error, Handle, Metrics, RawRecord, Result, TaskId, Topology, now_millis};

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
    tasks: Vec<Task>,
    /// By topic: the task, the index among its inputs, and the run of refused records.
    readers: HashMap<String, (usize, usize, Breaker)>,
    time: LocalTime,
    topics: Topics,
    topology: Topology,
    stores: StoreSet,
    /// By source: the last number that was processed, and whether that is yet to be saved.
    numbers: HashMap<String, (Option<i64>, bool)>,
    cache_bytes: usize,
    handle: Handle,
    _directory: StateDirectory,
}

/// Stands in for the topics that tasks write to.
struct Topics {
    logs: HashMap<String, Log>,
    /// Written, and to be read by a task.
    looped: VecDeque<RawRecord>,
    output: Vec<RawRecord>,
}

#[derive(Default)]
struct Log {
    is_read: bool,
    is_internal: bool,
    next_offset: i64,
}

impl Collector for Topics {
    fn collect(&mut self, record: RecordView<'_>) -> Result<()> {
        let Some(log) = self.logs.get_mut(record.topic) else { return Ok(()) };
        let record = RecordView { partition: 0, offset: log.next_offset, ..record };
        log.next_offset += 1;
        if log.is_read {
            self.looped.push_back(record.to_raw());
        }
        if !log.is_internal {
            self.output.push(record.to_raw());
        }
        Ok(())
    }
}

impl Embedded {
    /// Locks the state folder and opens the stores.
    ///
    /// The offsets of output records start at the time of opening, in epoch microseconds, so that
    /// they rise across restarts even when the last run crashed or its state is gone.
    pub fn open(topology: &Topology, config: &Config) -> Result<Self> {
        let now = now_millis();
        Self::open_at(topology, config, now, now * 1000)
    }

    pub(crate) fn open_at(
        topology: &Topology,
        config: &Config,
        now: i64,
        first_offset: i64,
    ) -> Result<Self> {
        config.validate()?;
        let application_id = &config.application_id;
        let directory = StateDirectory::lock(config)?;
        let specs: Vec<_> =
            topology.sub_topologies().iter().flat_map(|sub| sub.stores.clone()).collect();
        let stores = StoreSet::open(&directory, FOLDER, &specs)?;

        let (mut tasks, mut readers) = (Vec::new(), HashMap::new());
        for (index, sub_topology) in topology.sub_topologies().iter().enumerate() {
            let id = TaskId { sub_topology: index, partition: 0 };
            let stream_time = stores.note(&note("stream-time", topology, id))?;
            let numbers = stores.note(&note("numbers", topology, id))?.unwrap_or_default();
            let (progress, rules) = (Progress { stream_time, numbers }, (config, Order::Total));
            tasks.push(Task::new(topology, id, &[&stores], rules, progress, now)?);
            for (input, topic) in sub_topology.inputs.iter().enumerate() {
                let topic = topic.resolve(application_id);
                readers.insert(topic.clone(), (index, input, Breaker::new(&topic, config)));
            }
        }
        let dead_letters = TopicName::External(topology.dead_letter_topic(application_id));
        let logs = topology.sinks().map(|(topic, _)| topic).chain([&dead_letters]).map(|topic| {
            let name = topic.resolve(application_id);
            let is_internal = matches!(topic, TopicName::Repartition(_));
            let log = Log {
                is_read: readers.contains_key(&name),
                is_internal,
                next_offset: first_offset,
            };
            (name, log)
        });
        Ok(Self {
            topics: Topics { logs: logs.collect(), looped: VecDeque::new(), output: Vec::new() },
            time: LocalTime::new(topology, config, &tasks),
            tasks,
            readers,
            topology: topology.clone(),
            stores,
            numbers: HashMap::new(),
            cache_bytes: config.cache_bytes,
            handle: Handle::default(),
            _directory: directory,
        })
    }

    /// Runs one record of a source topic through the whole topology.
    pub fn process(&mut self, record: &RawRecord) -> Result<()> {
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
            self.numbers.insert(source.into(), (self.stores.note(&number_note(source))?, false));
        }
        let Some(last) = self.numbers.get_mut(source).filter(|last| last.0 < Some(number)) else {
            return Ok(());
        };
        *last = (Some(number), true);
        self.process(record)
    }

    pub(crate) fn process_at(&mut self, record: &RawRecord, now: i64) -> Result<()> {
        self.deliver(record, now)?;
        self.follow_time(now)
    }

    /// Fires the wall-clock timers that are due, and lets stores delete expired entries.
    pub fn tick(&mut self) -> Result<()> {
        self.tick_at(now_millis())
    }

    pub(crate) fn tick_at(&mut self, now: i64) -> Result<()> {
        for index in 0..self.tasks.len() {
            self.tasks[index].tick(now, &mut self.topics)?;
            self.finish(index, now)?;
            self.deliver_looped(now)?;
        }
        self.time.carry_idle_sources(now);
        self.follow_time(now)
    }

    /// Lets time flow through the whole topology, behind the records.
    fn follow_time(&mut self, now: i64) -> Result<()> {
        self.deliver_looped(now)?;
        let mut has_moved = !self.topology.time_plan().gates.is_empty();
        while has_moved {
            for index in 0..self.tasks.len() {
                self.tasks[index].follow_time(&mut self.topics)?;
                self.finish(index, now)?;
            }
            has_moved = !self.topics.looped.is_empty();
            self.deliver_looped(now)?;
            has_moved |= self.time.cross_repartitions();
        }
        Ok(())
    }

    /// The records written to sink topics and to the dead-letter topic since the last call.
    pub fn take_output(&mut self) -> Vec<RawRecord> {
        std::mem::take(&mut self.topics.output)
    }

    /// Whether the caches are full. Only a commit can shrink them.
    pub fn needs_commit(&self) -> bool {
        self.stores.cached_bytes() > self.cache_bytes
    }

    /// Saves all state in one atomic write, and updates the metrics.
    pub fn commit(&mut self) -> Result<()> {
        let mut notes = Notes::default();
        for task in &self.tasks {
            let Progress { stream_time, numbers } = task.progress();
            if let Some(time) = stream_time {
                notes.add(note("stream-time", &self.topology, task.id()), &time);
            }
            notes.add(note("numbers", &self.topology, task.id()), &numbers);
        }
        for (source, (number, is_unsaved)) in &mut self.numbers {
            if let Some(number) = number.filter(|_| std::mem::take(is_unsaved)) {
                notes.add(number_note(source), &number);
            }
        }
        self.stores.save_with(&notes)?;
        *self.handle.problem.lock() = self.readers.values().find_map(|(.., it)| it.problem());
        trim_caches([&self.stores].into_iter(), self.cache_bytes);
        let mut metrics = self.handle.metrics.lock();
        metrics.commits += 1;
        for task in &mut self.tasks {
            metrics.record_commit(task.id(), &task.take_counts(), task.clock().stream_time());
        }
        Ok(())
    }

    /// The counts as of the last commit.
    pub fn metrics(&self) -> Metrics {
        self.handle.metrics()
    }

    pub(crate) fn find(&self, store: &str) -> Option<OpenStore> {
        Some((
            self.stores.find(store)?.clone(),
            self.tasks[self.topology.owner(store)?].clock().clone(),
        ))
    }

    pub(super) fn handle(&self) -> Handle {
        self.handle.clone()
    }

    pub(super) fn has_changes(&self) -> bool {
        self.stores.iter().any(|store| store.borrow().has_unlogged())
    }

    fn deliver(&mut self, record: &RawRecord, now: i64) -> Result<()> {
        let Some(&(task, input, ref breaker)) = self.readers.get(&record.topic) else {
            return Err(Error::Config(format!("the topology does not read {}", record.topic)));
        };
        breaker.note(self.tasks[task].process(input, &record.view(), now, &mut self.topics)?);
        self.finish(task, now)
    }

    fn finish(&mut self, task: usize, now: i64) -> Result<()> {
        while self.tasks[task].is_busy() {
            self.tasks[task].tick(now, &mut self.topics)?;
        }
        Ok(())
    }

    fn deliver_looped(&mut self, now: i64) -> Result<()> {
        while let Some(record) = self.topics.looped.pop_front() {
            self.deliver(&record, now)?;
        }
        Ok(())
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
