//! What a processor can see and do while it handles a record or a tick.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::rc::Rc;

use super::node::Link;
use super::{Data, Horizon, dead_letter};
use crate::record::RecordView;
use crate::{Counts, Record, Result, TaskId};

/// Takes a task's output: a Kafka producer, or a queue.
pub(crate) trait Collector {
    fn collect(&mut self, record: RecordView<'_>) -> Result<()>;
}

#[derive(Default)]
pub(crate) struct TaskClock {
    pub(super) record: Cell<i64>,
    pub(super) stream: Cell<Option<i64>>,
    pub(super) wall: Cell<i64>,
    pub horizon: Cell<Horizon>,
    pub idle_timeout: Option<i64>,
}

impl TaskClock {
    pub fn record_time(&self) -> i64 {
        self.record.get()
    }

    pub fn stream_time(&self) -> Option<i64> {
        self.stream.get()
    }

    /// Whether an entry written at `timestamp` is within its time to live.
    pub fn is_alive(&self, timestamp: i64, time_to_live: Option<i64>) -> bool {
        time_to_live
            .zip(self.stream_time())
            .is_none_or(|(life, now)| now.saturating_sub(timestamp) <= life)
    }
}

/// What a task has written to one sink.
#[derive(Default)]
pub(crate) struct SinkProgress {
    pub topic: String,
    pub highest_timestamp: Cell<Option<i64>>,
    /// On the wall clock. At first, when the task started.
    pub written_at: Cell<i64>,
}

/// The part of a task that its nodes share.
#[derive(Default)]
pub(super) struct TaskEnvironment {
    pub id: TaskId,
    /// `None` where there are no partitions.
    pub task_count: Option<i32>,
    pub application_id: String,
    pub dead_letter_topic: String,
    pub max_clock_skew: i64,
    pub clock: Rc<TaskClock>,
    /// Since the last commit.
    pub counts: RefCell<Counts>,
    /// Whether an operator has work left that should come before more input.
    pub is_busy: Cell<bool>,
    pub sinks: RefCell<Vec<Rc<SinkProgress>>>,
}

/// What is handed down the topology beside each record.
pub(crate) struct Scope<'a> {
    pub(super) task: &'a TaskEnvironment,
    pub(super) collector: &'a mut (dyn Collector + 'static),
    pub(super) input: Option<&'a RecordView<'a>>,
}

impl Scope<'_> {
    pub(super) fn reborrow(&mut self) -> Scope<'_> {
        Scope { task: self.task, collector: self.collector, input: self.input }
    }

    pub(super) fn dead_letter(
        &mut self,
        reason: &'static str,
        message: &dyn Display,
    ) -> Result<()> {
        let Some(input) = self.input else {
            return Err(crate::Error::processor("a punctuator has no input record to dead-letter"));
        };
        let mut counts = self.task.counts.borrow_mut();
        counts.dead_lettered += 1;
        counts.increase(reason, 1);
        let (topic, now) = (&self.task.dead_letter_topic, self.task.clock.wall.get());
        dead_letter::send(self.collector, topic, now, input, reason, message)
    }
}

/// Where the record that is being processed was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    /// The source topic.
    pub topic: &'a str,
    /// Its partition.
    pub partition: i32,
    /// The record's offset.
    pub offset: i64,
    /// The record's Kafka timestamp, whatever a timestamp extractor made of it.
    pub timestamp: i64,
}

/// A processor's link to its task. `K` and `V` are the types that it forwards.
pub struct Context<'a, K, V> {
    pub(super) scope: Scope<'a>,
    pub(super) children: &'a [Link<K, V>],
}

impl<K: Data, V: Data> Context<'_, K, V> {
    /// Sends a record downstream. It has been processed there when the call returns.
    pub fn forward(&mut self, record: Record<K, V>) -> Result<()> {
        let Some((last, others)) = self.children.split_last() else { return Ok(()) };
        for child in others {
            child.borrow_mut().receive(self.scope.reborrow(), record.clone())?;
        }
        last.borrow_mut().receive(self.scope.reborrow(), record)
    }

    pub(crate) fn forward_to(&mut self, child: usize, record: Record<K, V>) -> Result<()> {
        self.children[child].borrow_mut().receive(self.scope.reborrow(), record)
    }
}

impl<K, V> Context<'_, K, V> {
    /// Sends the input record, as it was read, to the dead-letter topic, in the same transaction as
    /// all other output. It is counted under `reason`.
    pub fn dead_letter(&mut self, reason: &'static str, message: impl Display) -> Result<()> {
        self.scope.dead_letter(reason, &message)
    }

    /// Adds one to a counter in [`Counts::named`], once this work commits.
    pub fn count(&mut self, name: &'static str) {
        self.scope.task.counts.borrow_mut().increase(name, 1);
    }

    /// Where the current record was read, or `None` in a punctuator.
    pub fn origin(&self) -> Option<Origin<'_>> {
        let RecordView { topic, partition, offset, timestamp, .. } = *self.scope.input?;
        Some(Origin { topic, partition, offset, timestamp })
    }

    /// The highest timestamp that this task has processed. It survives restarts.
    pub fn stream_time(&self) -> Option<i64> {
        self.scope.task.clock.stream_time()
    }

    /// The wall clock in epoch milliseconds, read once for each batch of records.
    pub fn wall_clock(&self) -> i64 {
        self.scope.task.clock.wall.get()
    }

    /// Whether the task has read all that its partitions hold, or is within seconds of it. A
    /// wall-clock timer can then tell silence from a backlog.
    pub fn is_caught_up(&self) -> bool {
        self.clock().horizon.get().is_drained
    }

    pub(crate) fn clock(&self) -> &TaskClock {
        &self.scope.task.clock
    }

    pub(crate) fn has_children(&self) -> bool {
        !self.children.is_empty()
    }

    pub(crate) fn ask_for_more_time(&mut self) {
        self.scope.task.is_busy.set(true);
    }

    pub(crate) fn drop_late(&mut self) {
        self.count_dropped("late");
    }

    pub(crate) fn drop_null_key(&mut self) -> Result<()> {
        self.count_dropped("null-key");
        Ok(())
    }

    /// As [`count`](Self::count), for a record that is passed over: it also counts in
    /// [`Counts::dropped`].
    pub fn count_dropped(&mut self, reason: &'static str) {
        self.count(reason);
        self.scope.task.counts.borrow_mut().dropped += 1;
    }

    /// The task that this processor belongs to.
    pub fn task_id(&self) -> TaskId {
        self.scope.task.id
    }

    /// How many tasks run this processor, on all instances together. Their partitions count from 0.
    pub fn task_count(&self) -> i32 {
        self.scope.task.task_count.unwrap_or(1)
    }
}
