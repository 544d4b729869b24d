//! What a processor can see and do while it handles a record or a tick.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::rc::Rc;

use super::node::Link;
use super::progress::{Numbers, UNKNOWN};
use super::{Data, Gate, dead_letter};
use crate::record::{NO_HEADERS, RecordView};
use crate::serdes::{Codec, Place, SerdeError};
use crate::{Counts, Error, Record, Result, TaskId};

/// Takes a task's output: a Kafka producer, or a queue.
pub(crate) trait Collector {
    fn collect(&mut self, record: RecordView<'_>) -> Result<()>;

    /// Whether long work should stop for now, so that the runtime can commit.
    fn is_overdue(&self) -> bool {
        false
    }
}

/// The time of the record on its way through the task, as it left its source or window.
#[derive(Clone, Copy, Default)]
pub(crate) struct InHand {
    /// `None` in a punctuator.
    pub timestamp: Option<i64>,
    /// The highest timestamp that its source partition had given by then, if that is known.
    pub source_time: i64,
}

#[derive(Default)]
pub(crate) struct TaskClock {
    pub(super) record: Cell<i64>,
    pub(super) stream: Cell<Option<i64>>,
    pub(super) wall: Cell<i64>,
    pub(super) in_hand: Cell<InHand>,
    /// The task has read all that its partitions hold, or is within seconds of it.
    pub is_drained: Cell<bool>,
    /// So have the tasks that feed it.
    pub is_upstream_drained: Cell<bool>,
    /// It reads all partitions of a topic, in no fixed order.
    is_global: bool,
}

impl TaskClock {
    pub(super) fn new(stream_time: Option<i64>, now: i64, is_global: bool) -> Self {
        Self {
            stream: stream_time.into(),
            wall: now.into(),
            is_drained: true.into(),
            is_upstream_drained: true.into(),
            is_global,
            ..Self::default()
        }
    }

    /// The time to store with an entry that has a time to live. A late record must not write one
    /// that has already expired; but in a global table, stream time says nothing of lateness.
    pub fn time_of_write(&self, timestamp: i64) -> i64 {
        self.stream_time().filter(|_| !self.is_global).map_or(timestamp, |now| now.max(timestamp))
    }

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
    /// Whether the operator that has just had a record found it late.
    pub was_late: Cell<bool>,
    pub numbers: Numbers,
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
            return Err(Error::processor("a punctuator has no input record to dead-letter"));
        };
        self.task.counts.borrow_mut().increase(reason, 1);
        self.send_dead_letter(input, reason, message)
    }

    fn send_dead_letter(
        &mut self,
        input: &RecordView<'_>,
        reason: &str,
        message: &dyn Display,
    ) -> Result<()> {
        self.task.counts.borrow_mut().dead_lettered += 1;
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
    /// The nearest gates downstream, if this node may rewrite timestamps.
    pub(super) gates: &'a [Rc<Gate>],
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

    /// Sends a record that this node has made, and not merely passed on.
    pub(super) fn forward_own(
        &mut self,
        record: Record<K, V>,
        in_hand: InHand,
        stored: Option<&RecordView<'_>>,
    ) -> Result<()> {
        let Scope { task, input, .. } = self.scope;
        let outer = task.clock.in_hand.replace(in_hand);
        let scope = Scope { task, collector: self.scope.collector, input: stored.or(input) };
        let result = Context { scope, children: self.children, gates: &[] }.forward(record);
        task.clock.in_hand.set(outer);
        result
    }

    /// Sends a record that comes from a store's entry, whatever input is in hand.
    pub(crate) fn forward_stored(
        &mut self,
        record: Record<K, V>,
        stored: &RecordView<'_>,
    ) -> Result<()> {
        let in_hand = InHand { timestamp: Some(record.timestamp), source_time: UNKNOWN };
        self.forward_own(record, in_hand, Some(stored))
    }

    pub(crate) fn forward_to(&mut self, child: usize, record: Record<K, V>) -> Result<()> {
        self.children[child].borrow_mut().receive(self.scope.reborrow(), record)
    }
}

impl<K, V> Context<'_, K, V> {
    /// Sends the input record, as it was read, to the dead-letter topic, in the same transaction as
    /// all other output. It is counted under `reason`.
    ///
    /// A final window result, an unmatched join record and an expired row have no input record.
    /// The letter then holds the store's key and value, and names its changelog and the offset -1.
    pub fn dead_letter(&mut self, reason: &'static str, message: impl Display) -> Result<()> {
        self.scope.dead_letter(reason, &message)
    }

    /// Adds one to a counter in [`Counts::named`], once this work commits.
    pub fn count(&mut self, name: &'static str) {
        self.scope.task.counts.borrow_mut().increase(name, 1);
    }

    /// Where the current record was read. `None` in a punctuator, and for a record that comes from
    /// a store, such as a final window result.
    pub fn origin(&self) -> Option<Origin<'_>> {
        let RecordView { topic, partition, offset, timestamp, .. } = *self.scope.input?;
        (offset >= 0).then_some(Origin { topic, partition, offset, timestamp })
    }

    /// Moves the time of the windows downstream to `timestamp` without a record, as if one of that
    /// time had been forwarded. For a processor that sets timestamps itself, and knows that nothing
    /// earlier is to come. Time never goes back.
    pub fn advance_time(&mut self, timestamp: i64) {
        self.gates.iter().for_each(|gate| gate.advance(timestamp));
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
        self.clock().is_drained.get()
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

    pub(crate) fn is_overdue(&self) -> bool {
        self.scope.collector.is_overdue()
    }

    /// What a dead letter holds in place of an input, for an entry of the store with `changelog`.
    pub(crate) fn stored<'a>(
        &self,
        changelog: &'a str,
        (key, value): (Option<&'a [u8]>, Option<&'a [u8]>),
        timestamp: i64,
    ) -> RecordView<'a> {
        let (topic, partition, headers) = (changelog, self.task_id().partition, &NO_HEADERS);
        RecordView { topic, partition, offset: -1, key, value, timestamp, headers }
    }

    /// Counts the record in hand as late, and leaves it to the node that feeds the late stream.
    pub(crate) fn leave_late(&mut self) {
        self.count_dropped("late");
        self.scope.task.was_late.set(true);
    }

    pub(crate) fn take_late(&mut self) -> bool {
        self.scope.task.was_late.take()
    }

    /// Counts `record` as late and makes it a dead letter. It may have come a long way from the
    /// input, so the letter holds the record itself, written as for the topic `subject`.
    pub(crate) fn dead_letter_late<LK, LV>(
        &mut self,
        record: &Record<LK, LV>,
        (key, value): (&mut Codec<LK>, &mut Codec<LV>),
        subject: &str,
        now: i64,
    ) -> Result<()> {
        self.count_dropped("late");
        let place = self.scope.input.copied().unwrap_or(self.stored(subject, (None, None), 0));
        let key = key.try_encode(Place::key(subject), &record.key);
        let value = value.try_encode(Place::value(subject), &record.value);
        let letter = match key.and_then(|key| Ok((key, value?))) {
            Ok((key, value)) => RecordView { key, value, headers: &record.headers, ..place },
            // Without a repartition, the serdes of a grouping may be ones that only read.
            Err(SerdeError::Invalid(_)) if self.scope.input.is_some() => place,
            Err(cause) => return Err(Error::Serde { topic: subject.to_owned(), cause }),
        };
        let time = record.timestamp;
        let message = format_args!("its time is {time}, and its window had closed at time {now}");
        self.scope.send_dead_letter(&letter, "late", &message)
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
