//! A task with its input partitions: which record comes next, and which offsets to commit.
//!
//! With one input, a record is processed straight from the client's buffer. With several, the one
//! with the lowest timestamp goes first, and the task waits for an empty input only while the
//! broker is known to have more for it.

use std::collections::VecDeque;
use std::ffi::CString;

use rdkafka::Offset;
use rdkafka::consumer::Consumer as _;

use super::layout::Layout;
use super::output::Output;
use super::turns::Share;
use super::watermarks::{Announcer, Mark, Upstream};
use crate::kafka::cluster::offset_list;
use crate::kafka::failure;
use crate::kafka::native::Consumer;
use crate::processor::Task;
use crate::record::RecordView;
use crate::{RawRecord, Result};

/// Past this, a partition is paused until half of its buffer is processed.
const MAX_BUFFERED_BYTES: usize = 4 << 20;
const BUFFERED_RECORD_OVERHEAD: usize = 200;
/// An input that is never empty has no backlog if its last record is this recent, in milliseconds.
const CURRENT_WITHIN: i64 = 5000;

pub(super) struct FedTask {
    pub task: Task,
    /// By the sub-topology's input index. A stateless task may own only some.
    pub inputs: Vec<Option<Input>>,
    upstream: Upstream,
    announcers: Vec<Announcer>,
}

pub(super) struct Input {
    pub topic: String,
    pub committed: Option<i64>,
    c_topic: CString,
    /// The offset after the last one received.
    received: Option<i64>,
    /// Each with its timestamp.
    buffer: VecDeque<(i64, RawRecord)>,
    buffered_bytes: usize,
    has_more_on_broker: bool,
    is_paused: bool,
    /// Whether the last thing received was the partition's end. An open transaction can hide more.
    is_at_end: bool,
    /// The Kafka timestamp of the last record received.
    last_timestamp: i64,
    /// On equal timestamps a table goes first, so that a record sees the row of its own time.
    is_table: bool,
    share: Share,
}

impl Input {
    pub fn new(topic: String, committed: Option<i64>, is_table: bool) -> Self {
        Self {
            c_topic: CString::new(&*topic).unwrap_or_default(),
            topic,
            committed,
            received: committed,
            buffer: VecDeque::new(),
            buffered_bytes: 0,
            has_more_on_broker: true,
            is_paused: false,
            is_at_end: false,
            last_timestamp: 0,
            is_table,
            share: Share::default(),
        }
    }

    /// The first offset that is not yet processed.
    pub fn position(&self) -> Option<i64> {
        self.buffer.front().map(|(_, record)| record.offset).or(self.received)
    }

    pub fn share(&mut self) -> &mut Share {
        self.share.has_more = self.has_more_on_broker && !self.is_paused;
        &mut self.share
    }

    fn check_lag(&mut self, partition: i32, consumer: &Consumer) {
        let known = consumer.known_end(&self.c_topic, partition).zip(self.received);
        self.has_more_on_broker = known.is_none_or(|(end, received)| received < end);
    }

    fn is_drained(&self, now: i64) -> bool {
        let is_current =
            (now - CURRENT_WITHIN..now + CURRENT_WITHIN).contains(&self.last_timestamp);
        self.buffer.is_empty() && (is_current || (self.is_at_end && !self.has_more_on_broker))
    }

    fn set_paused(&mut self, is_paused: bool, partition: i32, consumer: &Consumer) -> Result<()> {
        if std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            return Ok(());
        }
        let list = offset_list([(&self.topic, partition, Offset::Invalid)])?;
        let result = if is_paused {
            consumer.client().pause(&list)
        } else {
            consumer.client().resume(&list)
        };
        result.map_err(failure::to(format_args!("pause or resume {}-{partition}", self.topic)))
    }
}

impl FedTask {
    pub fn new(task: Task, inputs: Vec<Option<Input>>, layout: &Layout) -> Self {
        let read = layout
            .sources
            .iter()
            .filter(|(name, _)| inputs.iter().flatten().any(|input| input.topic == **name));
        let upstream = Upstream::new(
            read.flat_map(|(_, topic)| topic.writers.iter().map(|&writer| (topic.input, writer))),
        );
        let announcers = task.sinks().into_iter().filter_map(|sink| {
            let partitions = layout
                .sources
                .get(&sink.topic)
                .filter(|topic| !topic.writers.is_empty())?
                .partitions;
            Some(Announcer::new(sink, partitions))
        });
        task.clock().horizon.set(upstream.horizon(false, 0));
        Self { announcers: announcers.collect(), task, inputs, upstream }
    }

    pub fn owned(&self) -> impl Iterator<Item = &Input> {
        self.inputs.iter().flatten()
    }

    pub fn receive(
        &mut self,
        index: usize,
        record: &RecordView<'_>,
        now: i64,
        output: &mut Output,
    ) -> Result<()> {
        let is_in_the_way = |(other, input): (usize, &Option<Input>)| {
            input.as_ref().is_some_and(|input| {
                !input.buffer.is_empty() || (other != index && input.has_more_on_broker)
            })
        };
        let must_wait = self.inputs.iter().enumerate().any(is_in_the_way);
        let Some(input) = &mut self.inputs[index] else { return Ok(()) };
        let mark = Mark::of(record);
        if must_wait {
            input.buffered_bytes += record.size() + BUFFERED_RECORD_OVERHEAD;
            let time =
                if mark.is_some() { i64::MIN } else { self.task.timestamp(index, record, now) };
            input.buffer.push_back((time, record.to_raw()));
        } else if mark.is_none() {
            self.task.process(index, record, now, output)?;
        }
        input.received = Some(record.offset + 1);
        input.is_at_end &= mark.is_some();
        input.last_timestamp = record.timestamp;
        input.share.was_served_in_turn = true;
        mark.filter(|_| !must_wait).map_or(Ok(()), |mark| self.hear(index, mark, now, output))
    }

    fn hear(&mut self, index: usize, mark: Mark, now: i64, output: &mut Output) -> Result<()> {
        self.upstream.hear(index, mark);
        self.tick(now, output)
    }

    /// Fires timers, closes the windows that are due, and tells the tasks downstream how far this
    /// one is.
    pub fn tick(&mut self, now: i64, output: &mut Output) -> Result<()> {
        // Only committed offsets fence a task, so one without any must not write yet.
        if self.owned().all(|input| input.position().is_none()) {
            return Ok(());
        }
        let is_drained = self.owned().all(|input| input.is_drained(now));
        let horizon = self.upstream.horizon(is_drained, now);
        self.task.clock().horizon.set(horizon);
        self.task.tick(now, output)?;
        let (id, idle_timeout) = (self.task.id(), self.task.clock().idle_timeout);
        match self.task.is_busy() {
            true => Ok(()),
            false => self
                .announcers
                .iter_mut()
                .try_for_each(|to| to.announce(id, horizon, idle_timeout, now, output)),
        }
    }

    pub fn reach_end(&mut self, index: usize, offset: i64) {
        if let Some(input) = &mut self.inputs[index] {
            (input.received, input.is_at_end) = (Some(offset), true);
            input.share.reached_end_in_turn = true;
        }
    }

    /// Notes which inputs have more on the broker, going by the client's last fetch.
    pub fn check_lag(&mut self, consumer: &Consumer) {
        let (merges, partition) = (self.inputs.len() > 1, self.task.id().partition);
        for input in self.inputs.iter_mut().flatten().filter(|input| merges || input.is_at_end) {
            input.check_lag(partition, consumer);
        }
    }

    /// As `check_lag`, even where no order of records depends on it.
    pub fn check_all_lag(&mut self, consumer: &Consumer) {
        let partition = self.task.id().partition;
        self.inputs.iter_mut().flatten().for_each(|input| input.check_lag(partition, consumer));
    }

    /// Processes the next buffered record, unless an earlier one may still arrive.
    pub fn process_buffered(&mut self, now: i64, output: &mut Output) -> Result<bool> {
        if self.owned().any(|input| input.buffer.is_empty() && input.has_more_on_broker) {
            return Ok(false);
        }
        let heads = self.inputs.iter_mut().enumerate().filter_map(|(index, input)| {
            let input = input.as_mut()?;
            Some((input.buffer.front()?.0, index, input))
        });
        let Some((_, index, input)) = heads.min_by_key(|(time, _, input)| (*time, !input.is_table))
        else {
            return Ok(false);
        };
        let record = input.buffer[0].1.view();
        let mark = Mark::of(&record);
        if mark.is_none() {
            self.task.process(index, &record, now, output)?;
        }
        input.buffered_bytes -= record.size() + BUFFERED_RECORD_OVERHEAD;
        input.buffer.pop_front();
        mark.map_or(Ok(()), |mark| self.hear(index, mark, now, output)).map(|()| true)
    }

    /// Pauses the partitions whose buffers are full or whose turn is over, and resumes the others.
    pub fn apply_backpressure(&mut self, consumer: &Consumer) -> Result<()> {
        for input in self.inputs.iter_mut().flatten() {
            let limit = if input.is_paused { MAX_BUFFERED_BYTES / 2 } else { MAX_BUFFERED_BYTES };
            let is_paused = input.buffered_bytes > limit || input.share.is_resting();
            input.set_paused(is_paused, self.task.id().partition, consumer)?;
        }
        Ok(())
    }

    /// The client would remember a pause beyond this assignment.
    pub fn resume_all(&mut self, consumer: &Consumer) -> Result<()> {
        let partition = self.task.id().partition;
        self.inputs
            .iter_mut()
            .flatten()
            .try_for_each(|input| input.set_paused(false, partition, consumer))
    }
}
