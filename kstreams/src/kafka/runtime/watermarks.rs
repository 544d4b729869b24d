//! Event time across a repartition.
//!
//! A repartition topic interleaves the output of tasks that run at different speeds. If windows
//! closed by the highest timestamp seen, a fast task would make a slow one's records late, and the
//! results would depend on timing. So each upstream task writes marks into every partition of the
//! topic, in line with its records, and a downstream task goes no further than the slowest mark.
//!
//! A task without input says that it is idle, and is left out. It could wake at any moment, so the
//! others' progress counts only once it has repeated that afterwards.

use std::collections::HashMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::processor::{Collector, Horizon, SinkProgress};
use crate::record::RecordView;
use crate::{Headers, Result, TaskId};

/// On a record without a key. Its value is the mark's format number.
const HEADER: &str = "__kstreams.watermark";
const FORMAT: &[u8] = b"1";
/// Times in milliseconds.
const SHORTEST_INTERVAL: i64 = 500;
const LONGEST_INTERVAL: i64 = 5000;
/// Allows for the time that input takes to reach a task, and for clocks that differ.
const CONFIRMATION_DELAY: i64 = 1000;
/// An older claim to be idle comes from a backlog, or from a task that has stopped.
const IDLE_CLAIM_LIFE: i64 = 3 * LONGEST_INTERVAL;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Mark {
    sub_topology: usize,
    partition: i32,
    /// The highest timestamp written, if any.
    highest: Option<i64>,
    is_idle: bool,
    /// On the writer's wall clock.
    at: i64,
}

impl Mark {
    pub fn of(record: &RecordView<'_>) -> Option<Self> {
        if record.key.is_some() || record.headers.last(HEADER) != Some(FORMAT) {
            return None;
        }
        postcard::from_bytes(record.value?).ok()
    }
}

/// Writes one task's marks to one topic.
pub(super) struct Announcer {
    sink: Rc<SinkProgress>,
    partitions: i32,
    last: Option<Mark>,
}

impl Announcer {
    pub fn new(sink: Rc<SinkProgress>, partitions: i32) -> Self {
        Self { sink, partitions, last: None }
    }

    pub fn announce(
        &mut self,
        task: TaskId,
        horizon: Horizon,
        idle_timeout: Option<i64>,
        now: i64,
        output: &mut impl Collector,
    ) -> Result<()> {
        let is_quiet =
            idle_timeout.is_some_and(|timeout| now - self.sink.written_at.get() >= timeout);
        let mark = Mark {
            sub_topology: task.sub_topology,
            partition: task.partition,
            highest: self.sink.highest_timestamp.get().map(|highest| highest.min(horizon.reached)),
            is_idle: is_quiet && horizon.is_drained && horizon.is_upstream_idle,
            at: now,
        };
        let longest =
            idle_timeout.unwrap_or(LONGEST_INTERVAL).clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL);
        let is_due = self.last.is_none_or(|last| {
            let interval = if last.highest == mark.highest { longest } else { SHORTEST_INTERVAL };
            last.is_idle != mark.is_idle || !(0..interval).contains(&(now - last.at))
        });
        if !is_due {
            return Ok(());
        }
        self.last = Some(mark);
        let (value, mut headers) = (postcard::to_stdvec(&mark).ok(), Headers::default());
        headers.add(HEADER, FORMAT);
        (0..self.partitions).try_for_each(|partition| {
            let (topic, value, headers) = (&self.sink.topic[..], value.as_deref(), &headers);
            output.collect(RecordView {
                topic,
                partition,
                offset: 0,
                key: None,
                value,
                timestamp: now,
                headers,
            })
        })
    }
}

/// What one task has heard from those that feed it. After a restart it waits to hear again.
pub(super) struct Upstream {
    /// By input index and writer.
    marks: HashMap<(usize, TaskId), Option<Mark>>,
    reached: i64,
    /// A time that the active tasks had reached, and when, until the idle ones confirm.
    candidate: Option<(i64, i64)>,
    /// While every task is idle: when the oldest of them said so.
    idle_as_of: Option<i64>,
}

impl Upstream {
    pub fn new(writers: impl Iterator<Item = (usize, TaskId)>) -> Self {
        Self {
            marks: writers.map(|writer| (writer, None)).collect(),
            reached: -1,
            candidate: None,
            idle_as_of: None,
        }
    }

    pub fn horizon(&self, is_drained: bool, now: i64) -> Horizon {
        if self.marks.is_empty() {
            return Horizon { is_drained, ..Horizon::default() };
        }
        let is_upstream_idle = self.idle_as_of.is_some_and(|at| now - at < IDLE_CLAIM_LIFE);
        Horizon { reached: self.reached, is_upstream_idle, is_drained }
    }

    pub fn hear(&mut self, input: usize, mark: Mark) {
        let writer = TaskId { sub_topology: mark.sub_topology, partition: mark.partition };
        let Some(known) = self.marks.get_mut(&(input, writer)) else { return };
        *known =
            Some(Mark { highest: mark.highest.max(known.and_then(|known| known.highest)), ..mark });
        if self.marks.values().any(Option::is_none) {
            return;
        }
        let marks = |is_idle: bool| {
            self.marks.values().flatten().filter(move |mark| mark.is_idle == is_idle)
        };
        let confirmed_at = marks(true).map(|mark| mark.at).min();
        let Some(slowest) = marks(false).map(|mark| mark.highest.unwrap_or(-1)).min() else {
            self.reached = marks(true).filter_map(|mark| mark.highest).fold(self.reached, i64::max);
            (self.candidate, self.idle_as_of) = (None, confirmed_at);
            return;
        };
        self.idle_as_of = None;
        let current = (slowest, marks(false).map(|mark| mark.at).max().unwrap_or(mark.at));
        let (time, at) = self.candidate.filter(|_| confirmed_at.is_some()).unwrap_or(current);
        if confirmed_at.is_none_or(|confirmed_at| confirmed_at >= at + CONFIRMATION_DELAY) {
            self.reached = self.reached.max(time.min(slowest));
            self.candidate = Some(current);
        } else {
            self.candidate = Some((time, at));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_writers() -> Upstream {
        Upstream::new((0..2).map(|partition| (0, TaskId { sub_topology: 0, partition })))
    }

    /// The time reached after hearing this mark.
    fn hear(upstream: &mut Upstream, partition: i32, highest: i64, is_idle: bool, at: i64) -> i64 {
        upstream.hear(0, Mark { sub_topology: 0, partition, highest: Some(highest), is_idle, at });
        upstream.horizon(true, at).reached
    }

    #[test]
    fn time_follows_the_slowest_writer() {
        let upstream = &mut two_writers();
        assert_eq!(hear(upstream, 0, 900, false, 0), -1);
        assert_eq!(hear(upstream, 1, 100, false, 0), 100);
        assert_eq!(hear(upstream, 1, 950, false, 1), 900);
    }

    #[test]
    fn an_idle_writer_is_passed_only_after_it_confirms() {
        let upstream = &mut two_writers();
        hear(upstream, 1, 100, true, 0);
        assert_eq!(hear(upstream, 0, 900, false, 10), -1);
        assert_eq!(hear(upstream, 1, 100, true, 5000), 900);
        assert_eq!(hear(upstream, 0, 2000, false, 5500), 900);
        assert_eq!(hear(upstream, 1, 950, false, 5600), 950, "it woke up instead");
    }

    #[test]
    fn only_fresh_claims_make_the_upstream_idle() {
        let upstream = &mut two_writers();
        hear(upstream, 0, 900, true, 0);
        assert_eq!(hear(upstream, 1, 100, true, 0), 900);
        assert!(upstream.horizon(true, 1000).is_upstream_idle);
        assert!(!upstream.horizon(true, IDLE_CLAIM_LIFE).is_upstream_idle);
    }
}
