//! The tasks of an embedded topology, and the flow of records and time between them.

use super::queue::Queue;
use super::time::LocalTime;
use super::topics::Topics;
use crate::processor::{Breaker, Task, check_unwritten};
use crate::record::RecordView;
use crate::state::{SharedStore, StoreSet};
use crate::topology::Reader;
use crate::{Config, Result, Topology};

pub(super) struct Tasks {
    /// By sub-topology, and then by partition. A global sub-topology has one.
    pub all: Vec<Task>,
    pub topics: Topics,
    /// Since the last commit.
    pub has_changed_globals: bool,
    subs: Vec<Sub>,
    time: LocalTime,
    /// By task: whether anything has reached it since it last followed time.
    is_behind: Vec<bool>,
    has_windows: bool,
    /// Takes the place of the queue that is being emptied.
    spare: Queue,
}

struct Sub {
    first_task: usize,
    tasks: usize,
    /// For each input, the run of refused records.
    breakers: Vec<Breaker>,
    /// The global stores that it may only read.
    globals: Vec<SharedStore>,
}

impl Tasks {
    pub fn new(
        topology: &Topology,
        config: &Config,
        all: Vec<Task>,
        topics: Topics,
        globals: &StoreSet,
    ) -> Self {
        let subs = topology.sub_topologies().iter().enumerate().map(|(index, sub)| {
            let names = sub.inputs.iter().map(|topic| topic.resolve(&config.application_id));
            Sub {
                first_task: all.partition_point(|task| task.id().sub_topology < index),
                tasks: all.iter().filter(|task| task.id().sub_topology == index).count(),
                breakers: names.map(|name| Breaker::new(&name, config)).collect(),
                globals: topology
                    .globals_read_by(sub)
                    .filter_map(|it| globals.find(it))
                    .cloned()
                    .collect(),
            }
        });
        Self {
            has_changed_globals: false,
            subs: subs.collect(),
            time: LocalTime::new(topology, config, &all),
            is_behind: vec![true; all.len()],
            has_windows: !topology.time_plan().gates.is_empty(),
            spare: Queue::default(),
            all,
            topics,
        }
    }

    /// The task that reads this partition of the sub-topology's inputs.
    pub fn index_of(&self, sub_topology: usize, partition: i32) -> usize {
        let Sub { first_task, tasks, .. } = self.subs[sub_topology];
        if tasks == 1 { first_task } else { first_task + partition as usize }
    }

    /// A run of refused records, or calls that keep failing.
    pub fn problem(&self) -> Option<String> {
        let refusals = self.subs.iter().flat_map(|sub| &sub.breakers).find_map(Breaker::problem);
        refusals.or_else(|| self.all.iter().find_map(|task| task.calls().problem()))
    }

    /// Runs one record of a source topic through the whole topology.
    pub fn process(&mut self, record: &RecordView<'_>, now: i64) -> Result<()> {
        let reader = self.topics.reader(record.topic)?;
        self.deliver(reader, record, now)?;
        self.follow_time(now)
    }

    pub fn tick(&mut self, now: i64) -> Result<()> {
        let has_calls = self.all.iter().any(|task| task.calls().is_waiting());
        for index in 0..self.all.len() {
            self.all[index].clock().is_upstream_drained.set(!has_calls);
            self.run(index, now, |task, topics| task.tick(now, topics))?;
            self.deliver_looped(now)?;
        }
        self.time.carry_idle_sources(now);
        self.is_behind.fill(true);
        self.follow_time(now)
    }

    /// Lets time flow through the whole topology, behind the records.
    fn follow_time(&mut self, now: i64) -> Result<()> {
        self.deliver_looped(now)?;
        while self.has_windows && self.is_behind.contains(&true) {
            for index in 0..self.all.len() {
                if std::mem::take(&mut self.is_behind[index]) {
                    self.run(index, now, |task, topics| task.follow_time(topics))?;
                }
            }
            self.deliver_looped(now)?;
            self.time.cross_repartitions(&mut self.is_behind);
        }
        Ok(())
    }

    fn deliver(&mut self, reader: Reader, record: &RecordView<'_>, now: i64) -> Result<()> {
        let index = self.index_of(reader.sub_topology, record.partition);
        let intake =
            self.run(index, now, |task, topics| task.process(reader.input, record, now, topics))?;
        self.subs[reader.sub_topology].breakers[reader.input].note(intake);
        self.is_behind[index] = true;
        Ok(())
    }

    /// Lets a task do `work`, and then whatever it wants done before more input.
    fn run<T>(
        &mut self,
        index: usize,
        now: i64,
        work: impl FnOnce(&mut Task, &mut Topics) -> Result<T>,
    ) -> Result<T> {
        let task = &mut self.all[index];
        let globals = &self.subs[task.id().sub_topology].globals;
        // Changes up to here are those of the stores' own tasks.
        for store in globals {
            store.borrow_mut().drain_unlogged(|_, _, _, _| {
                self.has_changed_globals = true;
                Ok(())
            })?;
        }
        let outcome = work(task, &mut self.topics)?;
        while task.is_busy() {
            task.tick(now, &mut self.topics)?;
        }
        check_unwritten(globals).map(|()| outcome)
    }

    fn deliver_looped(&mut self, now: i64) -> Result<()> {
        while !self.topics.looped.is_empty() {
            let mut queue =
                std::mem::replace(&mut self.topics.looped, std::mem::take(&mut self.spare));
            queue.drain(|reader, record| self.deliver(reader, record, now))?;
            self.spare = queue;
        }
        Ok(())
    }
}
