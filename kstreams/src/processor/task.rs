//! One sub-topology at one partition: its nodes, clocks and timers. It knows nothing of Kafka, and
//! is the same under the Kafka runtime, the embedded runner and the test driver.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::context::{Scope, TaskEnvironment};
use super::expiry::Sweeper;
use super::node::{Node, Punctuated};
use super::source::Source;
use super::timer::Timer;
use super::{Collector, Punctuation, PunctuationType, Setup, SinkProgress, TaskClock};
use crate::clock::millis;
use crate::record::RecordView;
use crate::state::StoreSet;
use crate::{Config, Counts, Error, Result, TaskId, Topology};

pub(crate) struct Task {
    environment: TaskEnvironment,
    /// In the order of the sub-topology's `inputs`.
    sources: Vec<Box<dyn Source>>,
    timers: Vec<(Timer, Rc<RefCell<dyn Punctuated>>)>,
    sweepers: Vec<Sweeper>,
}

impl Task {
    /// `stream_time` is what the task had reached at its last commit.
    pub fn new(
        topology: &Topology,
        id: TaskId,
        stores: &[&StoreSet],
        config: &Config,
        stream_time: Option<i64>,
        now: i64,
    ) -> Result<Self> {
        let environment = TaskEnvironment {
            id,
            application_id: config.application_id.clone(),
            dead_letter_topic: topology.dead_letter_topic(&config.application_id),
            max_clock_skew: millis(config.max_clock_skew),
            clock: Rc::new(TaskClock {
                record: 0.into(),
                stream: stream_time.into(),
                wall: now.into(),
                horizon: Default::default(),
                idle_timeout: config.idle_timeout.map(millis),
            }),
            ..TaskEnvironment::default()
        };
        let sub_topology = &topology.sub_topologies()[id.sub_topology];
        let (mut sources, mut timers) = (Vec::new(), Vec::new());
        let mut links: HashMap<usize, Box<dyn Any>> = HashMap::new();
        // Children are added after their parents, so backwards they are ready first.
        for &index in sub_topology.nodes.iter().rev() {
            let spec = topology.node(index);
            let children: Vec<&dyn Any> =
                spec.children.iter().map(|child| &*links[child]).collect();
            let mut setup = Setup::new(&environment, stores);
            let node = (spec.factory)(&mut setup, &children);
            if let Some(store) = setup.used_stores.iter().find(|store| !spec.uses(&store.name)) {
                let problem = format!("its supplier asks for {} only sometimes", store.name);
                return Err(Error::topology(&spec.name, problem));
            }
            match node {
                Node::Source(source) => sources.insert(0, source),
                Node::Inner { link, punctuated } => {
                    let owned = setup.timers.into_iter().zip(punctuated.into_iter().cycle());
                    timers.splice(0..0, owned);
                    links.insert(index, link);
                }
            }
        }
        let own_stores = sub_topology
            .stores
            .iter()
            .filter_map(|spec| stores.iter().find_map(|set| set.find(&spec.name)));
        let sweepers = own_stores.filter_map(Sweeper::of).collect();
        Ok(Self { environment, sources, timers, sweepers })
    }

    /// For a sub-topology that has `count` tasks.
    pub fn one_of(mut self, count: i32) -> Self {
        self.environment.task_count = Some(count);
        self
    }

    pub fn id(&self) -> TaskId {
        self.environment.id
    }

    pub fn clock(&self) -> &Rc<TaskClock> {
        &self.environment.clock
    }

    /// Runs one record of the input with this index through the nodes. After [`Error::Deferred`]
    /// the task is as it was; after any other error it must be dropped.
    pub fn process(
        &mut self,
        input: usize,
        record: &RecordView<'_>,
        now: i64,
        collector: &mut (impl Collector + 'static),
    ) -> Result<()> {
        let task = &self.environment;
        task.clock.wall.set(now);
        self.sources[input].process(Scope { task, collector, input: Some(record) }, record)?;
        task.counts.borrow_mut().consumed += 1;
        match task.clock.stream_time() {
            Some(time) => self.fire(PunctuationType::StreamTime, time, collector),
            None => Ok(()),
        }
    }

    /// The time by which inputs are merged. A record that will be refused goes first.
    pub fn timestamp(&mut self, input: usize, record: &RecordView<'_>, now: i64) -> i64 {
        let latest = now + self.environment.max_clock_skew;
        self.sources[input].timestamp(record).filter(|time| *time <= latest).unwrap_or(i64::MIN)
    }

    /// The work that follows the wall clock. Call it often.
    pub fn tick(&mut self, now: i64, collector: &mut (impl Collector + 'static)) -> Result<()> {
        self.environment.is_busy.set(false);
        self.environment.clock.wall.set(now);
        self.fire(PunctuationType::WallClock, now, collector)?;
        self.sweepers.iter_mut().try_for_each(|sweeper| sweeper.step(&self.environment.clock))
    }

    /// Whether an operator wants another `tick` before more input.
    pub fn is_busy(&self) -> bool {
        self.environment.is_busy.get()
    }

    pub fn sinks(&self) -> Vec<Rc<SinkProgress>> {
        self.environment.sinks.borrow().clone()
    }

    /// What has been counted since the last call.
    pub fn take_counts(&mut self) -> Counts {
        self.environment.counts.take()
    }

    fn fire(
        &mut self,
        clock: PunctuationType,
        timestamp: i64,
        collector: &mut (impl Collector + 'static),
    ) -> Result<()> {
        for (timer, owner) in &mut self.timers {
            if timer.clock == clock && timer.fires(timestamp) {
                let scope = Scope { task: &self.environment, collector, input: None };
                owner.borrow_mut().punctuate(scope, Punctuation { timer: timer.id, timestamp })?;
            }
        }
        Ok(())
    }
}
