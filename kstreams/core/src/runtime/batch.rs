//! Feeds a worker's running tasks, a short batch at a time.
//!
//! The clock is read after every record, result and timer. So however slow they are, a transaction
//! outlasts the commit interval by only one of them.

use std::rc::Rc;
use std::time::Duration;

use super::alignment::Alignment;
use super::input::Input;
use super::output::Output;
use super::patterns::Routes;
use super::ports::{Fetched, Fetcher};
use super::running::RunningTask;
use super::tasks::{Phase, Tasks};
use super::turns::Turns;
use super::{BYTES_PER_BATCH, Bell, Instance};
use crate::processor::{Breaker, Collector};
use crate::{Result, TaskId};

const RECORDS_PER_BATCH: usize = 500;
/// Every task is tended after a batch, so many tasks get longer ones.
const RECORDS_PER_TASK: usize = 12;
/// More than a fetch can add, even with a full pack.
const BUFFERED_PER_BATCH: usize = 8192;
pub(super) const IDLE_WAIT: Duration = Duration::from_millis(25);

pub(super) struct Feeder {
    fetcher: Box<dyn Fetcher>,
    /// By sub-topology and input.
    breakers: Vec<Vec<Rc<Breaker>>>,
    routes: Routes,
    turns: Turns,
    /// For the source topics of a topology with a repartition, by sub-topology and input.
    alignments: Vec<(usize, usize, Alignment)>,
    /// Whether buffered records were ready when the last batch ran out of time.
    has_backlog: bool,
    /// Whether the last fetch brought anything, so that the next will hardly wait.
    has_fetched: bool,
    /// On the clock's uptime.
    fetched_at: Duration,
    /// Since when no fetch has filled a batch.
    hungry_since: Option<Duration>,
    /// Whether the last fetch filled a batch before its time was up.
    is_quick: bool,
    /// How many tasks had been tended when the last batch ran out of time.
    tended: Option<usize>,
}

impl Feeder {
    pub fn new(instance: &Instance, bell: &Bell) -> Result<Self> {
        let breakers = instance.layout.subs.iter().map(|sub| {
            sub.inputs.iter().map(|it| Rc::new(Breaker::new(&it.name, &instance.config))).collect()
        });
        let inputs = instance.layout.subs.iter().enumerate().flat_map(|(number, sub)| {
            sub.inputs.iter().enumerate().map(move |(index, it)| (number, index, it.is_repartition))
        });
        let (repartitions, sources): (Vec<_>, Vec<_>) = inputs.partition(|input| input.2);
        let aligned = sources.into_iter().filter(|_| !repartitions.is_empty());
        Ok(Self {
            alignments: aligned.map(|(sub, input, _)| (sub, input, Alignment::default())).collect(),
            fetcher: instance.log.fetcher(false, bell)?,
            breakers: breakers.collect(),
            routes: Routes::default(),
            turns: Turns::new(instance.clock.uptime()),
            has_backlog: false,
            has_fetched: false,
            fetched_at: instance.clock.uptime(),
            hungry_since: None,
            is_quick: false,
            tended: None,
        })
    }

    pub fn breakers_of(&self, task: TaskId) -> &[Rc<Breaker>] {
        &self.breakers[task.sub_topology]
    }

    pub fn breakers(&self) -> impl Iterator<Item = &Rc<Breaker>> {
        self.breakers.iter().flatten()
    }

    pub fn start_reading<'a>(
        &mut self,
        tasks: impl Iterator<Item = &'a RunningTask>,
    ) -> Result<()> {
        let inputs = tasks.inspect(|it| self.routes.add(it)).flat_map(RunningTask::owned);
        self.fetcher.start(&inputs.map(|it| (it.partition.clone(), it.position())).collect())
    }

    pub fn stop_reading(&mut self, instance: &Instance, task: TaskId) -> Result<()> {
        self.fetcher.stop(&Vec::from_iter(
            instance.layout.named_inputs(task).chain(self.routes.remove(task)),
        ))
    }

    /// Whether some input is far from its end.
    pub fn is_behind(&self, tasks: &Tasks) -> bool {
        tasks.running().flat_map(RunningTask::owned).any(|it| it.is_behind(&*self.fetcher))
    }

    /// Stops fetching until the next `run`.
    pub fn pause(&mut self, tasks: &mut Tasks) -> Result<()> {
        let mut inputs = tasks.running_mut().flat_map(RunningTask::owned_mut);
        inputs.try_for_each(|input| input.pause(&mut *self.fetcher))
    }

    /// Processes what arrives within `wait`, and fires timers.
    pub fn run(
        &mut self,
        instance: &Instance,
        tasks: &mut Tasks,
        output: &mut Output,
        wait: Duration,
    ) -> Result<()> {
        output.begin_batch();
        if let Some(busy) = tasks.running_mut().find(|running| running.task.is_busy()) {
            busy.tick(instance.clock.wall(), output)?;
            return output.serve();
        }
        if self.tended.is_none() {
            let wait = if std::mem::take(&mut self.has_backlog) { Duration::ZERO } else { wait };
            self.has_fetched = self.fetch(instance, tasks, output, wait)?;
            self.take_turns(instance, tasks);
            self.align(instance, tasks)?;
            if !self.has_fetched {
                output.begin_batch();
            }
        }
        let (now, first) = (instance.clock.wall(), self.tended.take().unwrap_or(0));
        for (index, running) in tasks.running_mut().enumerate().skip(first) {
            if output.is_overdue() {
                self.tended = Some(index);
                break;
            }
            self.tend(running, now, output)?;
        }
        output.note_time(tasks);
        output.serve()
    }

    fn fetch(
        &mut self,
        instance: &Instance,
        tasks: &mut Tasks,
        output: &mut Output,
        wait: Duration,
    ) -> Result<bool> {
        let (mut records, mut bytes, mut now, mut goes_on) = (0, 0, None, true);
        let limit =
            (RECORDS_PER_TASK * tasks.0.len()).clamp(RECORDS_PER_BATCH, BUFFERED_PER_BATCH / 2);
        // What was known before the wait says nothing of a partition that has been written since.
        let merging = tasks.running_mut().filter(|it| it.inputs.len() > 1 && !self.has_fetched);
        merging.flat_map(RunningTask::owned_mut).for_each(|input| input.has_more_on_broker = true);
        self.fetcher.fetch(wait, &mut |fetched| {
            let now = *now.get_or_insert_with(|| {
                output.begin_batch();
                instance.clock.wall()
            });
            let (topic, partition, next) = fetched.progress();
            let named = instance.layout.reader(topic);
            let named =
                named.map(|(sub_topology, index)| (TaskId { sub_topology, partition }, index));
            let Some((TaskId { sub_topology, partition }, index)) =
                named.or_else(|| self.routes.find(topic, partition))
            else {
                return Ok(true);
            };
            let Some(Phase::Running(running)) = tasks.phase_mut(sub_topology, partition) else {
                return Ok(true);
            };
            let Fetched::Record(record) = fetched else {
                running.inputs[index].iter_mut().for_each(|input| input.reach_end(next));
                return Ok(true);
            };
            records += running.receive(index, &record, now, output)?;
            bytes += record.size();
            let is_full = records >= limit || bytes >= BYTES_PER_BATCH;
            goes_on = !is_full && !running.task.is_busy() && !output.is_overdue();
            Ok(goes_on)
        })?;
        self.is_quick = records >= limit;
        self.hungry_since = goes_on.then(|| self.hungry_since.unwrap_or(instance.clock.uptime()));
        Ok(now.is_some())
    }

    /// Processes a task's buffered records, and lets its time move.
    fn tend(&mut self, running: &mut RunningTask, now: i64, output: &mut Output) -> Result<()> {
        running.check_lag(&*self.fetcher);
        running.tick(now, output)?;
        let mut budget = BUFFERED_PER_BATCH;
        while !running.task.is_busy() && running.process_buffered(now, output)? {
            budget -= 1;
            self.has_backlog = true;
            if budget == 0 || output.is_overdue() {
                break;
            }
        }
        running.owned_mut().try_for_each(|input| input.apply_backpressure(&mut *self.fetcher))
    }

    fn align(&mut self, instance: &Instance, tasks: &mut Tasks) -> Result<()> {
        let now = instance.clock.uptime();
        let is_starved = self.hungry_since.take_if(|since| now - *since >= IDLE_WAIT).is_some();
        for (sub_topology, input, alignment) in &mut self.alignments {
            let own = tasks.running_mut().filter(|it| it.task.id().sub_topology == *sub_topology);
            let mut inputs = Vec::from_iter(own.filter_map(|it| it.inputs[*input].as_mut()));
            let mut paces = Vec::from_iter(inputs.iter_mut().map(|it| it.pace(&*self.fetcher)));
            alignment.advance(now, is_starved, &mut paces);
            // Before any is paused, or the client could begin a long wait for the idle ones alone.
            let mut awake = inputs.iter_mut().filter(|input| input.is_awake());
            awake.try_for_each(|input| input.apply_backpressure(&mut *self.fetcher))?;
            for input in inputs.into_iter().filter(|input| input.is_due_to_rest()) {
                // To a slow job, fetching again costs little, and all that is kept would delay a turn.
                if self.is_quick {
                    self.fetcher.keep_fetched();
                }
                input.apply_backpressure(&mut *self.fetcher)?;
            }
        }
        Ok(())
    }

    fn take_turns(&mut self, instance: &Instance, tasks: &mut Tasks) {
        let now = instance.clock.uptime();
        if self.has_fetched {
            self.fetched_at = now;
        }
        let is_idle = now - self.fetched_at >= IDLE_WAIT;
        if is_idle || self.turns.is_over(now) {
            let inputs = tasks.running_mut().flat_map(RunningTask::owned_mut).map(|input| {
                input.check_lag(&*self.fetcher);
                Input::share(input)
            });
            self.turns.advance(now, is_idle, inputs.collect());
        }
    }
}
