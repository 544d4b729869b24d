//! A task with its input partitions: which record comes next, and when its time may move.
//!
//! With one input, a record is processed straight from the client's buffer. With several, the one
//! with the lowest timestamp goes first, and the task waits for an empty input only while the
//! broker is known to have more for it.

use std::rc::Rc;

use super::input::Input;
use super::locate::{Location, logged};
use super::output::Output;
use super::pack::unpack;
use super::patterns::{Match, MatchedInputs};
use super::placement::{Placement, find_strays, strays};
use super::ports::Fetcher;
use super::survey::{Fence, Grant, Notice};
use super::tidings::Hearing;
use super::{Instance, first_offsets, tidings, unlogged};
use crate::processor::{Breaker, Collector, Name, Number, Order, Task};
use crate::record::RecordView;
use crate::state::{SharedStore, StoreSet};
use crate::topology::SourceKind;
use crate::{Result, TaskId};

const MAX_FENCES: usize = 256;
/// For how many milliseconds the supervisor's word holds that the tasks upstream have no backlog.
const DRAINED_FOR: i64 = 5000;

pub(super) struct RunningTask {
    pub task: Task,
    /// By the sub-topology's input index. A stateless task may own only some. Those that match a
    /// pattern follow.
    pub inputs: Vec<Option<Input>>,
    pub matched: MatchedInputs,
    pub stores: Vec<SharedStore>,
    /// For each store, the names of its changelog offset and of its mark for strays.
    pub store_names: Vec<[Name; 2]>,
    /// As of the last commit. `None` asks for a commit, whatever has changed.
    pub metadata: Option<String>,
    /// Input offsets that were passed over, until that is committed.
    pub lost: u64,
    placement: Placement,
    fences: Vec<Fence>,
    /// Of the repartition topics that it writes.
    watermarks: Vec<(String, Number)>,
    /// On the wall clock. It is `i64::MAX` if no task feeds this one.
    upstream_drained_until: i64,
}

impl RunningTask {
    /// `stores` are the task's own, restored, and then the global ones.
    pub fn start(
        instance: &Instance,
        id: TaskId,
        location: Location,
        stores: &[&StoreSet],
        breakers: &[Rc<Breaker>],
    ) -> Result<Self> {
        let Instance { topology, config, layout, clock, .. } = instance;
        let (sub, topics) =
            (&topology.sub_topologies()[id.sub_topology], &layout.subs[id.sub_topology]);
        let recorded = location.recorded.unwrap_or_default();
        unlogged::align(instance, id, stores[0], &recorded)?;
        for store in stores[0].iter() {
            find_strays(&mut store.borrow_mut(), &recorded, (id.partition, topics.tasks))?;
        }
        let rules = (config, Order::ByPartition);
        let task = Task::new(topology, id, stores, rules, recorded.progress, clock.wall())?;
        let task = task.one_of(topics.tasks).run_by(&instance.runner);
        let input = |index: usize| {
            let partition = topics.inputs[index].partition(id.partition)?;
            let (offset, is_table) =
                (location.offsets[&partition], sub.kinds[index] == SourceKind::Table);
            let input = Input::new(partition, offset, is_table, breakers[index].clone());
            Some(match topics.inputs[index].is_repartition {
                true => input.packed(
                    task.numbers().get(Name::of("pack", &sub.inputs[index].label())),
                    Hearing::of(instance, &sub.inputs[index]),
                ),
                false => input,
            })
        };
        let matched = location.matches.iter().map(|Match { partition, source, .. }| {
            let offset = location.offsets[partition];
            Some(Input::new(partition.clone(), offset, false, breakers[*source].clone()))
        });
        let inputs: Vec<_> = (0..topics.inputs.len()).map(input).chain(matched).collect();
        first_offsets::note_widths(instance, &task);
        // A partition that does not exist holds nothing back.
        for clock in topology.time_plan().groups.iter().flat_map(|group| &group.clocks) {
            if clock.sub_topology == id.sub_topology && inputs[clock.input].is_none() {
                task.numbers().get(clock.floor).set(i64::MAX);
            }
        }
        let is_fed = topics.inputs.iter().any(|input| input.is_repartition);
        Ok(Self {
            placement: Placement::new(instance, &task),
            matched: MatchedInputs::new(instance, &task, location.matches),
            watermarks: tidings::watermarks(instance, &task),
            task,
            inputs,
            stores: stores[0].iter().cloned().collect(),
            store_names: sub.stores.iter().map(|it| [logged(it), strays(&it.name)]).collect(),
            metadata: None,
            lost: location.lost,
            fences: Vec::new(),
            upstream_drained_until: if is_fed { 0 } else { i64::MAX },
        })
    }

    pub fn owned(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().flatten()
    }

    pub fn owned_mut(&mut self) -> impl Iterator<Item = &mut Input> {
        self.inputs.iter_mut().flatten()
    }

    /// Its partition, and the time before which it has sent `topic` everything, if windows wait
    /// for that.
    pub fn passed(&self, topic: &str) -> Option<(i32, i64)> {
        let (_, watermark) = self.watermarks.iter().find(|(written, _)| written == topic)?;
        Some((self.task.id().partition, watermark.get().min(self.task.held_from())))
    }

    /// Whether it has anything of its own to commit.
    pub fn has_changes(&self) -> bool {
        self.metadata.is_none()
            || self.owned().any(|input| input.position() != input.committed)
            || self.task.is_holding()
            || self.task.numbers().have_changed()
            || self.stores.iter().any(|store| store.borrow().has_unlogged())
    }

    /// Processes the records of a message, or holds them, and says how many there were.
    pub fn receive(
        &mut self,
        index: usize,
        message: &RecordView<'_>,
        now: i64,
        output: &mut Output,
    ) -> Result<usize> {
        let is_in_the_way = |(other, input): (usize, &Option<Input>)| {
            (input.as_ref())
                .is_some_and(|it| it.is_waiting() || (other != index && it.has_more_on_broker))
        };
        let mut must_wait = self.inputs.iter().enumerate().any(is_in_the_way);
        let Self { inputs, task, placement, matched, .. } = self;
        let source = matched.source(index);
        matched.note(index, message, task, now);
        let Some(input) = &mut inputs[index] else { return Ok(0) };
        let (is_packed, done, mut count) = (input.is_packed(), input.done_in(message.offset), 0);
        let mut take = |record: &RecordView<'_>| {
            let number = count;
            count += 1;
            if number < done {
                return Ok(());
            }
            if number > done {
                input.reach(record.offset, number);
                must_wait = must_wait || task.is_busy() || output.is_overdue();
            }
            placement.check(index, record.key)?;
            must_wait = must_wait || task.holds_back(record);
            match must_wait {
                true => input.backlog.push(task.timestamp(source, record, now), number, record),
                false => input.breaker.note(task.process(source, record, now, output)?),
            }
            Ok(())
        };
        if is_packed { unpack(message, take) } else { take(message) }?;
        input.pass(message);
        if let Some(fence) = input.hearing.as_mut().and_then(|it| it.hear(index, message)) {
            self.add_fence(fence);
        }
        Ok(count as usize)
    }

    /// Processes the next buffered record, unless an earlier one may still arrive.
    pub fn process_buffered(&mut self, now: i64, output: &mut Output) -> Result<bool> {
        if self.owned().any(|input| !input.is_waiting() && input.has_more_on_broker) {
            return Ok(false);
        }
        let heads = self.inputs.iter_mut().enumerate().filter_map(|(index, input)| {
            let input = input.as_mut()?;
            Some((input.backlog.head()?.time, index, input))
        });
        let Some((_, index, input)) = heads.min_by_key(|(time, _, input)| (*time, !input.is_table))
        else {
            return Ok(false);
        };
        let source = self.matched.source(index);
        let process = |record: &RecordView<'_>| {
            (!self.task.holds_back(record)).then(|| self.task.process(source, record, now, output))
        };
        let Some(intake) = input.backlog.read_head(&input.partition, process).flatten() else {
            return Ok(false);
        };
        input.breaker.note(intake?);
        input.drop_head();
        Ok(true)
    }

    /// Notes which inputs have more on the broker, where something depends on it.
    pub fn check_lag(&mut self, fetcher: &dyn Fetcher) {
        let merges = self.inputs.len() > 1;
        let inputs = self.owned_mut().filter(|input| merges || input.is_at_end);
        inputs.for_each(|input| input.check_lag(fetcher));
    }

    pub fn take_notice(&mut self, notice: Notice, now: i64) {
        if self.upstream_drained_until < i64::MAX {
            self.upstream_drained_until =
                if notice.is_upstream_drained { now + DRAINED_FOR } else { 0 };
        }
        if notice.is_forgotten {
            self.metadata = None;
        }
        notice.fences.into_iter().for_each(|fence| self.add_fence(fence));
    }

    fn add_fence(&mut self, fence: Fence) {
        if !self.fences.contains(&fence) {
            self.fences.push(fence);
        }
        // Far behind, coarser steps will do, and later surveys renew what is dropped.
        if self.fences.len() > MAX_FENCES {
            self.fences = self.fences.iter().step_by(3).copied().collect();
        }
    }

    /// Lets time move as far as the input has been processed, and fires timers.
    pub fn tick(&mut self, now: i64, output: &mut Output) -> Result<()> {
        self.matched.tick(&self.inputs, now);
        let (inputs, numbers, clock) = (&self.inputs, self.task.numbers(), self.task.clock());
        let is_passed = |fence: &mut Fence| {
            inputs[fence.input].as_ref().is_none_or(|input| input.position() >= fence.offset)
        };
        for Fence { grant: Grant { number, value, unless_moved }, .. } in
            self.fences.extract_if(.., is_passed)
        {
            if unless_moved.is_none_or(|(name, was): (Name, i64)| numbers.get(name).get() == was) {
                numbers.get(number).raise(value);
            }
        }
        clock.is_drained.set(inputs.iter().flatten().all(|input| input.is_drained(now)));
        clock.is_upstream_drained.set(now < self.upstream_drained_until);
        self.task.tick(now, output)
    }
}
