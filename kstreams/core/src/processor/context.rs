//! What a processor can see and do while it handles a record or a tick.

use std::fmt::Display;
use std::rc::Rc;

use super::progress::UNKNOWN;
use super::scope::{InHand, Link, Scope, TaskClock};
use super::{Data, Gate};
use crate::record::RecordView;
use crate::serdes::{Codec, Place, SerdeError};
use crate::{Error, Record, Result, TaskId};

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

    /// Sends a record that has got a later time from another input. A gate downstream would take
    /// that for the work of the application's code, and let it move the watermark.
    pub(crate) fn forward_redated(&mut self, record: Record<K, V>) -> Result<()> {
        let in_hand = InHand { timestamp: Some(record.timestamp), ..self.clock().in_hand.get() };
        self.forward_own(record, in_hand, None)
    }

    /// Sends a record that was kept back for a flush. It may stand for several inputs.
    pub(crate) fn forward_held(&mut self, record: Record<K, V>) -> Result<()> {
        let in_hand = InHand { timestamp: Some(record.timestamp), source_time: UNKNOWN };
        let (Scope { task, .. }, children) = (&self.scope, self.children);
        let scope = Scope { task, collector: self.scope.collector, input: None };
        Context { scope, children, gates: &[] }.forward_own(record, in_hand, None)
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

    /// Adds one to a counter in [`Counts::named`](crate::Counts::named), once this work commits.
    pub fn count(&mut self, name: &'static str) {
        self.scope.task.counts.borrow_mut().increase(name, 1);
    }

    /// As [`count`](Self::count), with a counter for each `label`, such as a tenant. They are read
    /// with [`Counts::get_labelled`](crate::Counts::get_labelled). Only the first 10,000 labels count.
    pub fn count_labelled(&mut self, name: &'static str, label: &str) {
        self.scope.task.counts.borrow_mut().increase_labelled(name, label, 1);
    }

    /// Where the current record was read, before any repartition. `None` in a punctuator, and for a record that comes from
    /// a store, such as a final window result.
    pub fn origin(&self) -> Option<Origin<'_>> {
        Some(self.scope.input?.origin()).filter(|origin| origin.offset >= 0)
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
        bytes: (Option<&'a [u8]>, Option<&'a [u8]>),
        timestamp: i64,
    ) -> RecordView<'a> {
        self.scope.stored(changelog, bytes, timestamp)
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
            // Without a repartition, a grouping may have no serdes, or ones that only read.
            Err(SerdeError::Invalid(_)) => place,
            Err(cause) => return Err(Error::Serde { topic: subject.to_owned(), cause }),
        };
        let time = record.timestamp;
        let message = format_args!("its time is {time}, and its window had closed at time {now}");
        self.scope.send_dead_letter(&letter, "late", &message)
    }

    /// Counts the record in hand as late, and makes its input a dead letter. If it has none, the
    /// letter names `subject`.
    pub(crate) fn refuse_as_late(&mut self, subject: &str, message: impl Display) -> Result<()> {
        self.count_dropped("late");
        let input = self.scope.input.copied().unwrap_or(self.stored(subject, (None, None), 0));
        self.scope.send_dead_letter(&input, "late", &message)
    }

    pub(crate) fn drop_null_key(&mut self) -> Result<()> {
        self.count_dropped("null-key");
        Ok(())
    }

    /// As [`count`](Self::count), for a record that is passed over: it also counts in
    /// [`Counts::dropped`](crate::Counts::dropped).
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
