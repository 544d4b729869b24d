//! What a task shares with its nodes, and hands down beside each record.

use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use super::progress::Numbers;
use super::{CallStatus, Runner, dead_letter};
use crate::record::{NO_HEADERS, RecordView};
use crate::{Counts, Error, Record, Result, TaskId};

pub(crate) trait Receiver<K, V> {
    fn receive(&mut self, scope: Scope<'_>, record: Record<K, V>) -> Result<()>;
}

pub(super) type Link<K, V> = Rc<RefCell<dyn Receiver<K, V>>>;

/// Takes a task's output: a Kafka producer, or a queue.
pub(crate) trait Collector {
    fn collect(&mut self, record: RecordView<'_>) -> Result<()>;

    /// How many partitions `topic` has. [`Error::Refused`] if a sink may not write to it.
    fn partitions(&mut self, _topic: &str) -> Result<i32> {
        Ok(1)
    }

    /// Whether long work should stop for now, so that the runtime can commit.
    fn is_overdue(&self) -> bool {
        false
    }

    /// Brings the thread back for another tick.
    fn waker(&self) -> Waker {
        Waker::noop().clone()
    }

    /// Makes way for a record whose refusal is not to end the transaction, or says why Kafka would
    /// refuse it.
    fn admit(&mut self, _record: &RecordView<'_>) -> Result<Result<(), Error>> {
        Ok(Ok(()))
    }

    /// Whether the thread may stand still for `pause`, in the middle of a record whose pauses
    /// then add up to `total`.
    fn may_wait(&self, _total: Duration, _pause: Duration) -> bool {
        true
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
    pub calls: CallStatus,
    /// When an operator wants the next tick at the latest, on the wall clock.
    pub(super) wake_at: Cell<Option<i64>>,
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

    /// Whether the source of the record in hand is more than `grace` past `timestamp`.
    pub fn is_behind(&self, timestamp: i64, grace: i64) -> bool {
        self.in_hand.get().source_time.saturating_sub(timestamp) > grace
    }

    /// Asks for a tick by this time on the wall clock, even if the task is idle. Each tick forgets it.
    pub fn wake_by(&self, time: i64) {
        self.wake_at.update(|asked| Some(asked.map_or(time, |asked| asked.min(time))));
    }

    /// Whether no record is on its way to the task's operators.
    pub fn has_nothing_coming(&self) -> bool {
        self.is_drained.get() && self.is_upstream_drained.get() && !self.calls.is_waiting()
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
    pub runner: Runner,
    /// Whether a timer or time itself is at work, and no record that was just read.
    pub is_in_tick: Cell<bool>,
    /// How many attempts have failed.
    pub failures: Cell<u64>,
    /// The last record that failed, as a hash, and how often it had before.
    pub last_failed: Cell<(u64, u64)>,
}

impl TaskEnvironment {
    /// Whether a record can have this timestamp when the wall clock says `wall`.
    #[inline]
    pub fn is_believable(&self, timestamp: i64, wall: i64) -> bool {
        let is_by = |now| (0..=now + self.max_clock_skew).contains(&timestamp);
        is_by(wall) || is_by(self.runner.latest(wall))
    }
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

    /// What a dead letter holds in place of an input, for an entry of the store with `changelog`.
    pub(super) fn stored<'a>(
        &self,
        changelog: &'a str,
        (key, value): (Option<&'a [u8]>, Option<&'a [u8]>),
        timestamp: i64,
    ) -> RecordView<'a> {
        let (topic, partition, headers) = (changelog, self.task.id.partition, &NO_HEADERS);
        RecordView { topic, partition, offset: -1, key, value, timestamp, headers, source: None }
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

    pub(super) fn send_dead_letter(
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
