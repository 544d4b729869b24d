//! A worker's running tasks: processing a batch, and the commit protocol.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::consumer::{Consumer as _, ConsumerGroupMetadata};
use rdkafka::{Offset, TopicPartitionList};

use super::Instance;
use super::globals::GlobalTables;
use super::inputs::{FedTask, Input};
use super::output::Output;
use super::owned::OwnedStores;
use super::steps;
use super::supervisor::Position;
use super::times::Times;
use super::turns::Turns;
use crate::kafka::cluster::{Partition, offset_list};
use crate::kafka::failure;
use crate::kafka::native::{Consumer, Polled};
use crate::processor::{Collector, Task, TaskClock};
use crate::record::{NO_HEADERS, RecordView};
use crate::topology::SourceKind;
use crate::{Result, TaskId, now_millis};

/// Timers, the cache budget and delivery reports are seen to between batches.
const RECORDS_PER_BATCH: usize = 500;
pub(super) const BYTES_PER_BATCH: usize = 1 << 20;
/// The clock is read after a batch's first record, which shows if they are slow, and then after
/// every few.
const CLOCK_STRIDE: usize = 8;
const IDLE_WAIT: Duration = Duration::from_millis(25);

/// Where a task stood at its last commit.
#[derive(Default)]
pub(super) struct Committed {
    offsets: BTreeMap<String, Option<i64>>,
    times: Times,
}

/// Asks the group. The answer waits for a commit that is still under way.
pub(super) fn fetch_committed(
    instance: &Instance,
    consumer: &Consumer,
    partitions: &[Partition],
) -> Result<BTreeMap<TaskId, Committed>> {
    let mut tasks: BTreeMap<TaskId, Committed> = BTreeMap::new();
    if partitions.is_empty() {
        return Ok(tasks);
    }
    let request =
        offset_list(partitions.iter().map(|(topic, number)| (topic, *number, Offset::Invalid)))?;
    let reply =
        consumer.client().committed_offsets(request, crate::kafka::cluster::REQUEST_TIMEOUT);
    for element in reply.map_err(failure::to("fetch the committed offsets"))?.elements() {
        let (topic, partition) = (element.topic(), element.partition());
        element
            .error()
            .map_err(failure::to(format_args!("fetch the offset of {topic}-{partition}")))?;
        let task = tasks.entry(instance.layout.task(topic, partition)?).or_default();
        task.offsets
            .insert(topic.to_owned(), element.offset().to_raw().filter(|offset| *offset >= 0));
        task.times.merge(element.metadata());
    }
    Ok(tasks)
}

pub(super) struct ActiveTasks<'a> {
    instance: &'a Instance,
    consumer: &'a Consumer,
    tasks: Vec<FedTask>,
    /// For each topic: its input index, and by partition the index into `tasks`.
    routes: Vec<(&'a str, usize, Vec<Option<usize>>)>,
    last_commit: Instant,
    /// Whether buffered records were ready when the last batch ran out of time.
    has_backlog: bool,
    turns: Turns,
}

impl<'a> ActiveTasks<'a> {
    /// Creates the tasks over restored stores, and starts fetching their input.
    pub fn start(
        instance: &'a Instance,
        consumer: &'a Consumer,
        stores: &OwnedStores<'_>,
        globals: &GlobalTables<'_>,
        committed: BTreeMap<TaskId, Committed>,
    ) -> Result<Self> {
        let Instance { topology, config, layout, .. } = instance;
        let mut routes: Vec<_> = layout
            .sources
            .iter()
            .map(|(name, topic)| (&name[..], topic.input, vec![None; topic.partitions as usize]))
            .collect();
        let (mut tasks, mut starts) = (Vec::new(), Vec::new());
        for (id, Committed { offsets, times }) in committed {
            let visible: Vec<_> = globals.stores().chain([stores.of(id)]).collect();
            let task = Task::new(topology, id, &visible, config, times.stream_time, now_millis())?;
            let task = task.one_of(layout.task_counts[id.sub_topology]);
            let kinds = &topology.sub_topologies()[id.sub_topology].kinds;
            let mut inputs: Vec<_> = kinds.iter().map(|_| None).collect();
            for (topic, input, owners) in &mut routes {
                if let Some(&offset) = offsets.get(*topic) {
                    owners[id.partition as usize] = Some(tasks.len());
                    starts.push((
                        *topic,
                        id.partition,
                        offset.map_or(Offset::Beginning, Offset::Offset),
                    ));
                    inputs[*input] = Some(Input::new(
                        (*topic).to_owned(),
                        offset,
                        kinds[*input] == SourceKind::Table,
                    ));
                }
            }
            times.restore_sinks(&task);
            tasks.push(FedTask::new(task, inputs, layout));
        }
        consumer.client().assign(&offset_list(starts)?).map_err(failure::to("start reading"))?;
        Ok(Self {
            instance,
            consumer,
            tasks,
            routes,
            last_commit: Instant::now(),
            has_backlog: false,
            turns: Turns::default(),
        })
    }

    /// Processes a batch of input and fires timers. It returns early with any other event.
    pub fn process_batch(&mut self, output: &mut Output) -> Result<Option<Polled<'a>>> {
        if let Some(busy) = self.tasks.iter_mut().find(|fed| fed.task.is_busy()) {
            return busy.tick(now_millis(), output).and_then(|()| output.serve()).map(|()| None);
        }
        let interval = self.instance.config.commit_interval;
        let until_commit = interval.saturating_sub(self.last_commit.elapsed());
        let wait = match (self.has_backlog, self.is_dirty(output)) {
            (true, _) => Duration::ZERO,
            (false, true) => IDLE_WAIT.min(until_commit),
            (false, false) => IDLE_WAIT,
        };
        let mut next = self.consumer.poll(wait);
        let is_idle = next.is_none() && wait == IDLE_WAIT;
        let (now, deadline) =
            (now_millis(), Instant::now() + interval.clamp(Duration::from_millis(1), IDLE_WAIT));
        self.tasks.iter_mut().for_each(|task| task.check_lag(self.consumer));

        let (mut records, mut bytes, mut is_busy) = (0, 0, false);
        while let Some(event) = next {
            match &event {
                Polled::Record(fetched) => {
                    let record = fetched.view();
                    if let Some((task, input)) = self.route(record.topic, record.partition) {
                        task.receive(input, &record, now, output)?;
                        is_busy = task.task.is_busy();
                    }
                    (records, bytes) = (records + 1, bytes + record.size());
                }
                Polled::End { topic, partition, offset } => {
                    if let Some((task, input)) = self.route(topic, *partition) {
                        task.reach_end(input, *offset);
                    }
                }
                _ => return Ok(Some(event)),
            }
            let has_room = !is_busy
                && records < RECORDS_PER_BATCH
                && bytes < BYTES_PER_BATCH
                && (records % CLOCK_STRIDE != 1 || Instant::now() < deadline);
            next = if has_room { self.consumer.poll(Duration::ZERO) } else { None };
        }

        self.take_turns(is_idle);
        self.has_backlog = false;
        for task in &mut self.tasks {
            task.check_lag(self.consumer);
            let mut budget = 2 * RECORDS_PER_BATCH;
            while task.process_buffered(now, output)? {
                budget -= 1;
                if budget == 0 || task.task.is_busy() || Instant::now() >= deadline {
                    self.has_backlog = true;
                    break;
                }
            }
            task.apply_backpressure(self.consumer)?;
            task.tick(now, output)?;
        }
        output.serve().map(|()| None)
    }

    fn take_turns(&mut self, is_idle: bool) {
        let (now, consumer) = (Instant::now(), self.consumer);
        if is_idle || self.turns.is_over(now) {
            self.tasks.iter_mut().for_each(|fed| fed.check_all_lag(consumer));
            let inputs = self.tasks.iter_mut().flat_map(|fed| fed.inputs.iter_mut().flatten());
            self.turns.advance(now, is_idle, inputs.map(Input::share).collect());
        }
    }

    pub fn is_commit_due(&self) -> bool {
        self.last_commit.elapsed() >= self.instance.config.commit_interval
    }

    /// Makes everything since the last commit durable and visible, and says whether there was any.
    /// After an error the tasks, the caches and `output` must all be dropped.
    pub fn commit(
        &mut self,
        stores: &OwnedStores<'_>,
        output: &mut Output,
        group: &Arc<ConsumerGroupMetadata>,
    ) -> Result<bool> {
        if !self.has_changes(stores, output) {
            return Ok(false);
        }
        let started = Instant::now();
        steps::reached("processed");
        // Without a transaction, state must not get ahead of output: after a crash it would make
        // the replayed input look handled.
        if !output.is_transactional() {
            output.flush()?;
        }
        // 1. Log each changed key once. A crash from here to step 3 leaves an open transaction,
        //    which the next producer with our id, or its timeout, aborts.
        for (TaskId { partition, .. }, store) in stores.iter() {
            store.borrow_mut().drain_unlogged(|topic, key, value, timestamp| {
                let (key, headers) = (Some(key), &NO_HEADERS);
                output.collect(RecordView {
                    topic,
                    partition,
                    offset: 0,
                    key,
                    value,
                    timestamp,
                    headers,
                })
            })?;
        }
        steps::reached("logged");
        // 2. Wait for every delivery, which also gives the changelog offsets.
        output.flush()?;
        steps::reached("delivered");
        // 3. Commit, with the input offsets. A crash after this leaves the saved state behind its
        //    changelog, and the next owner replays the difference.
        output.commit(self.offsets()?, group, self.consumer)?;
        steps::reached("committed");
        // 4. Note how far the caches now reach. That is saved together with them, later.
        let now = now_millis();
        for (task, store) in stores.iter() {
            let store = &mut *store.borrow_mut();
            if let Some(checkpoint) = &mut store.checkpoint {
                let delivered = output.delivered(&store.changelog, task.partition);
                checkpoint.offset = checkpoint.offset.max(delivered.unwrap_or(0));
                checkpoint.complete_at = now;
            }
        }
        let mut metrics = self.instance.handle.metrics.lock();
        metrics.commits += 1;
        for FedTask { task, inputs, .. } in &mut self.tasks {
            inputs.iter_mut().flatten().for_each(|input| input.committed = input.position());
            metrics.record_commit(task.id(), &task.take_counts(), task.clock().stream_time());
        }
        // Input that arrived meanwhile is already waiting, so the next interval has begun. Half of
        // it is left for processing, however slow commits are.
        let half = self.instance.config.commit_interval / 2;
        self.last_commit = started + started.elapsed().saturating_sub(half);
        Ok(true)
    }

    pub fn positions(&self) -> Vec<Position> {
        let of_task = |fed: &FedTask| {
            let task = fed.task.id();
            let position = |input: &Input| Position {
                task,
                topic: input.topic.clone(),
                committed: input.committed,
            };
            fed.owned().map(position).collect::<Vec<_>>()
        };
        self.tasks.iter().flat_map(of_task).collect()
    }

    pub fn clock(&self, task: TaskId) -> Option<Rc<TaskClock>> {
        self.tasks.iter().find(|fed| fed.task.id() == task).map(|fed| fed.task.clock().clone())
    }

    /// Whether anything is uncommitted.
    pub fn has_changes(&self, stores: &OwnedStores<'_>, output: &Output) -> bool {
        self.is_dirty(output) || stores.iter().any(|(_, store)| store.borrow().has_unlogged())
    }

    fn is_dirty(&self, output: &Output) -> bool {
        output.is_open()
            || self
                .tasks
                .iter()
                .flat_map(FedTask::owned)
                .any(|input| input.position() != input.committed)
    }

    /// Of every input, moved or not: a task that only punctuated needs fencing too.
    fn offsets(&self) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for fed in &self.tasks {
            let times = Times::of(&fed.task, &self.instance.layout).to_string();
            for (input, position) in
                fed.owned().filter_map(|input| Some((input, input.position()?)))
            {
                let mut element = list.add_partition(&input.topic, fed.task.id().partition);
                element
                    .set_offset(Offset::Offset(position))
                    .map_err(failure::to("list offsets"))?;
                element.set_metadata(&times);
            }
        }
        Ok(list)
    }

    fn route(&mut self, topic: &str, partition: i32) -> Option<(&mut FedTask, usize)> {
        let (_, input, owners) = self.routes.iter().find(|(name, ..)| *name == topic)?;
        Some((&mut self.tasks[(*owners.get(partition as usize)?)?], *input))
    }
}

impl Drop for ActiveTasks<'_> {
    fn drop(&mut self) {
        for task in &mut self.tasks {
            if let Err(error) = task.resume_all(self.consumer) {
                tracing::warn!("{error}");
            }
        }
    }
}
