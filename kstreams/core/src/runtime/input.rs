//! One input partition of a running task: what has been received, what waits, and what is committed.

use std::rc::Rc;

use super::alignment::Pace;
use super::backlog::Backlog;
use super::ports::{Fetcher, Partition};
use super::tidings::Hearing;
use super::turns::Share;
use crate::Result;
use crate::processor::{Breaker, Number, UNKNOWN};
use crate::record::RecordView;

/// Past this, a partition is paused until half of its buffer is processed.
const MAX_BUFFERED_BYTES: usize = 4 << 20;
/// Of the number that says how far a pack is processed, the low bits count its records.
const INDEX_BITS: u32 = 16;
/// An input with more than this left on the broker has a backlog.
const BACKLOG_OFFSETS: i64 = 1000;
/// An input that is never empty has no backlog if its last record is this recent, in milliseconds.
const CURRENT_WITHIN: i64 = 5000;

pub(super) struct Input {
    pub partition: Partition,
    pub committed: i64,
    /// On equal timestamps a table goes first, so that a record sees the row of its own time.
    pub is_table: bool,
    /// Shared by the worker's partitions of the topic.
    pub breaker: Rc<Breaker>,
    pub has_more_on_broker: bool,
    /// Whether the last thing received was the partition's end. An open transaction can hide more.
    pub is_at_end: bool,
    /// The offset after the last one received.
    received: i64,
    pub backlog: Backlog,
    /// For a repartition topic. A commit can fall inside a pack, and then has the pack's offset and
    /// the count of its processed records here.
    within_pack: Option<Number>,
    pub hearing: Option<Hearing>,
    is_paused: bool,
    /// Whether nothing has been received since the instance paused, so that its end is not known.
    is_out_of_date: bool,
    pace: Pace,
    share: Share,
}

impl Input {
    pub fn new(partition: Partition, offset: i64, is_table: bool, breaker: Rc<Breaker>) -> Self {
        Self {
            partition,
            committed: offset,
            is_table,
            breaker,
            has_more_on_broker: true,
            is_at_end: false,
            received: offset,
            backlog: Backlog::default(),
            within_pack: None,
            hearing: None,
            is_paused: false,
            is_out_of_date: false,
            pace: Pace::default(),
            share: Share::default(),
        }
    }

    /// For a topic whose messages are packs.
    pub fn packed(self, within_pack: Number, hearing: Option<Hearing>) -> Self {
        Self { within_pack: Some(within_pack), hearing, ..self }
    }

    pub fn is_packed(&self) -> bool {
        self.within_pack.is_some()
    }

    /// The first offset that is not yet wholly processed.
    pub fn position(&self) -> i64 {
        self.backlog.head().map_or(self.received, |head| head.offset)
    }

    pub fn is_waiting(&self) -> bool {
        self.backlog.head().is_some()
    }

    /// How many records of the pack at `offset` have been processed.
    pub fn done_in(&self, offset: i64) -> u32 {
        let within = self.within_pack.as_ref().map_or(UNKNOWN, Number::get);
        if within >> INDEX_BITS == offset { (within - (offset << INDEX_BITS)) as u32 } else { 0 }
    }

    /// Notes that everything before this record of a message has been processed or held.
    pub fn reach(&mut self, offset: i64, index: u32) {
        self.received = offset;
        self.note_place((offset, index));
    }

    pub fn drop_head(&mut self) {
        self.backlog.drop_head();
        self.note_place((self.received, 0));
    }

    /// For a message that has been processed or held.
    pub fn pass(&mut self, message: &RecordView<'_>) {
        self.reach(message.offset + 1, 0);
        self.pace.note(message.timestamp);
        (self.is_at_end, self.share.was_served_in_turn) = (false, true);
        self.is_out_of_date = false;
    }

    fn note_place(&self, unless_waiting: (i64, u32)) {
        let Some(within) = &self.within_pack else { return };
        within.set(match self.backlog.head().map_or(unless_waiting, |it| (it.offset, it.index)) {
            (_, 0) => UNKNOWN,
            (offset, index) => (offset << INDEX_BITS) + i64::from(index),
        });
    }

    pub fn reach_end(&mut self, offset: i64) {
        self.received = self.received.max(offset);
        self.backlog.shrink();
        (self.is_at_end, self.share.reached_end_in_turn) = (true, true);
        self.is_out_of_date = false;
    }

    pub fn share(&mut self) -> &mut Share {
        self.share.has_more = self.has_more_on_broker && !self.is_paused;
        &mut self.share
    }

    /// As of the client's last fetch, whether it is far from its end.
    pub fn is_behind(&self, fetcher: &dyn Fetcher) -> bool {
        fetcher
            .known_end(&self.partition)
            .is_some_and(|end| end - self.position() > BACKLOG_OFFSETS)
    }

    pub fn pace(&mut self, fetcher: &dyn Fetcher) -> &mut Pace {
        self.pace.is_behind = !self.is_at_end
            && self.backlog.size() <= MAX_BUFFERED_BYTES / 2
            && fetcher.known_end(&self.partition).is_none_or(|end| self.received < end);
        &mut self.pace
    }

    /// Goes by the client's last fetch.
    pub fn check_lag(&mut self, fetcher: &dyn Fetcher) {
        let end = fetcher.known_end(&self.partition).filter(|_| !self.is_out_of_date);
        self.has_more_on_broker = end.is_none_or(|end| self.received < end);
    }

    /// Whether all that it holds has been processed.
    pub fn is_exhausted(&self) -> bool {
        !self.is_waiting() && self.is_at_end && !self.has_more_on_broker
    }

    pub fn is_drained(&self, now: i64) -> bool {
        let recent = now - CURRENT_WITHIN..now + CURRENT_WITHIN;
        self.is_exhausted() || (!self.is_waiting() && recent.contains(&self.pace.time()))
    }

    /// For as long as the instance pauses.
    pub fn pause(&mut self, fetcher: &mut dyn Fetcher) -> Result<()> {
        (self.is_out_of_date, self.has_more_on_broker, self.is_paused) = (true, true, true);
        fetcher.set_paused(&self.partition, true)
    }

    /// Whether it is ahead of the others, and not yet paused.
    pub fn is_due_to_rest(&self) -> bool {
        self.pace.is_resting() && !self.is_paused
    }

    /// Whether nothing but a full buffer would keep it paused.
    pub fn is_awake(&self) -> bool {
        !self.share.is_resting() && !self.pace.is_resting()
    }

    /// Pauses it if its buffer is full, its turn is over or it is ahead, and resumes it otherwise.
    pub fn apply_backpressure(&mut self, fetcher: &mut dyn Fetcher) -> Result<()> {
        let limit = if self.is_paused { MAX_BUFFERED_BYTES / 2 } else { MAX_BUFFERED_BYTES };
        let is_paused = self.backlog.size() > limit || !self.is_awake();
        match std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            true => Ok(()),
            false => fetcher.set_paused(&self.partition, is_paused),
        }
    }
}
