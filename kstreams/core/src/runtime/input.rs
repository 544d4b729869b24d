//! One input partition of a running task: what has been received, what waits, and what is committed.

use std::collections::VecDeque;
use std::rc::Rc;

use super::ports::{Fetcher, Partition};
use super::turns::Share;
use crate::processor::Breaker;
use crate::record::RecordView;
use crate::{RawRecord, Result};

/// Past this, a partition is paused until half of its buffer is processed.
const MAX_BUFFERED_BYTES: usize = 4 << 20;
const BUFFERED_RECORD_OVERHEAD: usize = 200;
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
    /// Each with its timestamp.
    buffer: VecDeque<(i64, RawRecord)>,
    buffered_bytes: usize,
    is_paused: bool,
    /// The Kafka timestamp of the last record received.
    last_timestamp: i64,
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
            buffer: VecDeque::new(),
            buffered_bytes: 0,
            is_paused: false,
            last_timestamp: 0,
            share: Share::default(),
        }
    }

    /// The first offset that is not yet processed.
    pub fn position(&self) -> i64 {
        self.head().map_or(self.received, |(_, record)| record.offset)
    }

    /// The first record that waits, with its timestamp.
    pub fn head(&self) -> Option<&(i64, RawRecord)> {
        self.buffer.front()
    }

    pub fn hold(&mut self, timestamp: i64, record: &RecordView<'_>) {
        self.buffered_bytes += record.size() + BUFFERED_RECORD_OVERHEAD;
        self.buffer.push_back((timestamp, record.to_raw()));
    }

    pub fn drop_head(&mut self) {
        if let Some((_, record)) = self.buffer.pop_front() {
            self.buffered_bytes -= record.size() + BUFFERED_RECORD_OVERHEAD;
        }
    }

    /// For a record that has been processed or held.
    pub fn pass(&mut self, record: &RecordView<'_>) {
        (self.received, self.last_timestamp) = (record.offset + 1, record.timestamp);
        (self.is_at_end, self.share.was_served_in_turn) = (false, true);
    }

    pub fn reach_end(&mut self, offset: i64) {
        self.received = self.received.max(offset);
        (self.is_at_end, self.share.reached_end_in_turn) = (true, true);
    }

    pub fn share(&mut self) -> &mut Share {
        self.share.has_more = self.has_more_on_broker && !self.is_paused;
        &mut self.share
    }

    /// Goes by the client's last fetch.
    pub fn check_lag(&mut self, fetcher: &dyn Fetcher) {
        let end = fetcher.known_end(&self.partition);
        self.has_more_on_broker = end.is_none_or(|end| self.received < end);
    }

    /// Whether all that it holds has been processed.
    pub fn is_exhausted(&self) -> bool {
        self.buffer.is_empty() && self.is_at_end && !self.has_more_on_broker
    }

    pub fn is_drained(&self, now: i64) -> bool {
        let recent = now - CURRENT_WITHIN..now + CURRENT_WITHIN;
        self.is_exhausted() || (self.buffer.is_empty() && recent.contains(&self.last_timestamp))
    }

    /// Pauses it if its buffer is full or its turn is over, and resumes it otherwise.
    pub fn apply_backpressure(&mut self, fetcher: &mut dyn Fetcher) -> Result<()> {
        let limit = if self.is_paused { MAX_BUFFERED_BYTES / 2 } else { MAX_BUFFERED_BYTES };
        let is_paused = self.buffered_bytes > limit || self.share.is_resting();
        match std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            true => Ok(()),
            false => fetcher.set_paused(&self.partition, is_paused),
        }
    }
}
