//! One sub-topology at one partition: its nodes, clocks and timers. It knows nothing of Kafka, and
//! is the same under the Kafka runtime, the embedded runner and the test driver.

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use super::expiry::Sweeper;
use super::node::{Intake, Node, Punctuated, Source};
use super::progress::{Name, Number, Numbers, Progress, UNKNOWN};
use super::runner::{Barrier, fingerprint};
use super::scope::{InHand, Scope, TaskEnvironment};
use super::timer::Timer;
use super::{
    CallStatus, Collector, Gate, Punctuation, PunctuationType, Runner, Setup, TaskClock, TimerId,
};
use crate::clock::millis;
use crate::record::RecordView;
use crate::state::StoreSet;
use crate::topology::Role;
use crate::{Config, Counts, Error, Result, TaskId, Topology};

/// How the records of different topics reach a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Each partition at its own pace.
    ByPartition,
    /// In the one order in which they were handed in.
    Total,
}

/// A task that was dropped for a retry waits at least this long, so that the others get their turn.
const SHORTEST_BARRIER: Duration = Duration::from_secs(1);

type Owner = Rc<RefCell<dyn Punctuated>>;

pub(crate) struct Task {
    environment: TaskEnvironment,
    /// In the order of the sub-topology's `inputs`.
    sources: Vec<Box<dyn Source>>,
    timers: Vec<(Timer, Owner)>,
    /// The operators that act when time moves, upstream first.
    followers: Vec<Owner>,
    /// Those that keep records back until the commit, upstream first, each with their earliest time.
    holders: Vec<(Owner, Number)>,
    gates: Vec<Rc<Gate>>,
    /// Those of `gates` that write a repartition topic.
    sink_gates: Vec<Rc<Gate>>,
    sweepers: Vec<Sweeper>,
    idle_timeout: Option<i64>,
    /// Where the next `tick` goes on, if the last one ran out of time.
    next_timer: usize,
    barrier: Option<Barrier>,
}

impl Task {
    /// `progress` is what the task had reached at its last commit.
    pub fn new(
        topology: &Topology,
        id: TaskId,
        stores: &[&StoreSet],
        (config, order): (&Config, Order),
        progress: Progress,
        now: i64,
    ) -> Result<Self> {
        let sub_topology = &topology.sub_topologies()[id.sub_topology];
        let numbers = Numbers::new(progress.numbers);
        if let ([only], Some(time)) = (&sub_topology.inputs[..], progress.stream_time) {
            numbers.get(Name::highest(only)).raise(time);
        }
        let (plans, mut planned) = (&topology.time_plan().gates, Vec::new());
        for plan in plans {
            let place = (&config.application_id[..], order);
            let gate = || Rc::new(Gate::new(plan, sub_topology, &planned, &numbers, place));
            planned.push((plan.sub_topology == id.sub_topology).then(gate));
        }
        let gates: Vec<_> =
            plans.iter().zip(planned).filter_map(|(plan, gate)| Some((plan, gate?))).collect();
        let environment = TaskEnvironment {
            id,
            application_id: config.application_id.clone(),
            dead_letter_topic: topology.dead_letter_topic(&config.application_id),
            max_clock_skew: millis(config.max_clock_skew),
            clock: Rc::new(TaskClock::new(progress.stream_time, now, sub_topology.is_global())),
            numbers,
            ..TaskEnvironment::default()
        };

        let (mut sources, mut timers, mut followers) = (Vec::new(), Vec::new(), Vec::new());
        let (mut links, mut swept) = (HashMap::<usize, Box<dyn Any>>::new(), Vec::new());
        let mut holders = Vec::new();
        // Children are added after their parents, so backwards they are ready first.
        for &index in sub_topology.nodes.iter().rev() {
            let spec = topology.node(index);
            let children: Vec<&dyn Any> =
                spec.children.iter().map(|child| &*links[child]).collect();
            let mut setup = Setup::new(&environment, stores, index, &gates);
            setup.name = &spec.name;
            setup.may_hold = order == Order::ByPartition && !topology.time_overtakes(index);
            let node = (spec.factory)(&mut setup, &children);
            if let Some(store) = setup.used_stores.iter().find(|store| !spec.uses(&store.name)) {
                let problem = format!("its supplier asks for {} only sometimes", store.name);
                return Err(Error::topology(&spec.name, problem));
            }
            swept.append(&mut setup.swept_stores);
            match node {
                Node::Source(source) => sources.insert(0, source),
                Node::Inner { link, punctuated } => {
                    followers.splice(0..0, punctuated.clone().filter(|_| setup.follows_time));
                    holders.splice(0..0, punctuated.clone().zip(setup.held_from));
                    let owned = setup.timers.into_iter().zip(punctuated.into_iter().cycle());
                    timers.splice(0..0, owned);
                    links.insert(index, link);
                }
            }
        }
        let unswept = sub_topology.stores.iter().filter(|spec| !swept.contains(&spec.name));
        let sweepers = unswept
            .filter_map(|spec| stores.iter().find_map(|set| set.find(&spec.name)))
            .filter_map(|store| Sweeper::of(store, &environment.numbers, false))
            .collect();
        let sinks =
            gates.iter().filter(|it| matches!(topology.node(it.0.node).role, Role::Sink(..)));
        Ok(Self {
            sink_gates: sinks.map(|(_, gate)| gate.clone()).collect(),
            gates: gates.into_iter().map(|(_, gate)| gate).collect(),
            environment,
            sources,
            timers,
            followers,
            holders,
            sweepers,
            idle_timeout: config.idle_timeout.map(millis),
            next_timer: 0,
            barrier: None,
        })
    }

    /// For a sub-topology that has `count` tasks.
    pub fn one_of(mut self, count: i32) -> Self {
        self.environment.task_count = Some(count);
        self
    }

    /// For a task that is one of this runner's.
    pub fn run_by(mut self, runner: &Runner) -> Self {
        let barrier = runner.barriers.lock().swap_remove(&self.id());
        let earliest = runner.uptime() + SHORTEST_BARRIER;
        self.barrier = barrier.map(|it| Barrier { until: it.until.max(earliest), ..it });
        self.environment.runner = runner.clone();
        self
    }

    /// Whether this input record has to wait. Ticks and commits go on meanwhile.
    #[inline]
    pub fn holds_back(&self, record: &RecordView<'_>) -> bool {
        let bars = |barrier: Barrier| barrier.record.is_none_or(|it| it == fingerprint(record));
        self.calls().is_full() || self.barrier.is_some_and(bars)
    }

    pub fn calls(&self) -> &CallStatus {
        &self.environment.clock.calls
    }

    pub fn id(&self) -> TaskId {
        self.environment.id
    }

    pub fn clock(&self) -> &Rc<TaskClock> {
        &self.environment.clock
    }

    pub fn numbers(&self) -> &Numbers {
        &self.environment.numbers
    }

    pub fn progress(&self) -> Progress {
        Progress { stream_time: self.clock().stream_time(), numbers: self.numbers().values() }
    }

    /// Runs one record of the input with this index through the nodes. After [`Error::Deferred`]
    /// the task is as it was; after any other error it must be dropped.
    pub fn process(
        &mut self,
        input: usize,
        record: &RecordView<'_>,
        now: i64,
        collector: &mut (impl Collector + 'static),
    ) -> Result<Intake> {
        let task = &self.environment;
        task.clock.wall.set(now);
        let intake =
            self.sources[input].process(Scope { task, collector, input: Some(record) }, record)?;
        task.counts.borrow_mut().consumed += 1;
        if let Some(time) = task.clock.stream_time() {
            for (timer, owner) in &mut self.timers {
                if timer.clock == PunctuationType::StreamTime && timer.fires(time) {
                    punctuate(task, owner, timer.id, time, collector)?;
                }
            }
        }
        Ok(intake)
    }

    /// The time by which inputs are merged. A record that will be refused goes first.
    pub fn timestamp(&mut self, input: usize, record: &RecordView<'_>, now: i64) -> i64 {
        let time = self.sources[input].timestamp(record);
        time.filter(|time| self.environment.is_believable(*time, now)).unwrap_or(i64::MIN)
    }

    /// The work that follows the wall clock, and then [`follow_time`](Self::follow_time). Call it
    /// often.
    pub fn tick(&mut self, now: i64, collector: &mut (impl Collector + 'static)) -> Result<()> {
        let task = &self.environment;
        task.clock.wall.set(now);
        // It has to know the clock before that is set back.
        task.runner.latest(now);
        self.barrier.take_if(|barrier| task.runner.uptime() >= barrier.until);
        task.clock.wake_at.set(None);
        if let Some(Barrier { record, until }) = self.barrier {
            task.clock.wake_by(now + millis(until.saturating_sub(task.runner.uptime())) + 1);
            if record.is_none() {
                return Ok(());
            }
        }
        let first = std::mem::take(&mut self.next_timer);
        for (index, (timer, owner)) in self.timers.iter_mut().enumerate().skip(first) {
            if timer.clock == PunctuationType::WallClock && timer.fires(now) {
                punctuate(task, owner, timer.id, now, collector)?;
                if collector.is_overdue() {
                    self.next_timer = index + 1;
                    task.is_busy.set(true);
                    return Ok(());
                }
            }
        }
        self.sweepers.iter_mut().try_for_each(|sweeper| sweeper.step(&task.clock))?;
        self.follow_time(collector)
    }

    /// Closes the windows that are due, and works out the watermarks for the tasks downstream.
    pub fn follow_time(&mut self, collector: &mut (impl Collector + 'static)) -> Result<()> {
        let task = &self.environment;
        task.is_busy.set(false);
        self.gates.iter().for_each(|gate| gate.tick(&task.clock, self.idle_timeout));
        for owner in &self.followers {
            punctuate(task, owner, TimerId(usize::MAX), task.clock.wall.get(), collector)?;
        }
        self.sink_gates.iter().for_each(|gate| gate.passed.set(gate.watermark()));
        Ok(())
    }

    /// Passes on the records that operators have kept back. It must come before every commit.
    pub fn flush(&mut self, collector: &mut (impl Collector + 'static)) -> Result<()> {
        let task = &self.environment;
        for (owner, _) in self.holders.iter().filter(|(_, from)| from.get() < i64::MAX) {
            punctuate(task, owner, TimerId::FLUSH, task.clock.wall.get(), collector)?;
        }
        Ok(())
    }

    pub fn is_holding(&self) -> bool {
        self.held_from() < i64::MAX
    }

    /// The earliest timestamp among the records that are kept back.
    pub fn held_from(&self) -> i64 {
        self.holders.iter().map(|(_, from)| from.get()).min().unwrap_or(i64::MAX)
    }

    /// How long after `now` it needs its next `tick`, if no input comes.
    pub fn due_in(&self, now: i64) -> Option<Duration> {
        let timers = self.timers.iter().filter(|it| it.0.clock == PunctuationType::WallClock);
        let due = timers.map(|(timer, _)| timer.due).chain(self.clock().wake_at.get()).min()?;
        Some(Duration::from_millis(due.saturating_sub(now).max(0) as u64))
    }

    /// Whether an operator wants another `tick` before more input.
    pub fn is_busy(&self) -> bool {
        self.environment.is_busy.get()
    }

    /// What has been counted since the last call.
    pub fn take_counts(&mut self) -> Counts {
        self.environment.counts.take()
    }
}

fn punctuate(
    task: &TaskEnvironment,
    owner: &Owner,
    timer: TimerId,
    timestamp: i64,
    collector: &mut (impl Collector + 'static),
) -> Result<()> {
    task.clock.in_hand.set(InHand { timestamp: None, source_time: UNKNOWN });
    let scope = Scope { task, collector, input: None };
    task.is_in_tick.set(true);
    owner.borrow_mut().punctuate(scope, Punctuation { timer, timestamp })?;
    task.is_in_tick.set(false);
    Ok(())
}
