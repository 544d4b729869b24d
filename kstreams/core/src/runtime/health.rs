//! What workers report of themselves, and when that counts as unhealthy. Times are the clock's
//! uptime.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ports::{Offsets, Partition};
use crate::{Error, TaskId};

/// A shorter run of failures is part of normal life, such as a rebalance or a leader change.
const FAILURE_TOLERANCE: Duration = Duration::from_secs(10);
const STALL_TOLERANCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Position {
    pub task: TaskId,
    pub partition: Partition,
    pub committed: i64,
}

impl Position {
    pub fn lag(&self, ends: &Offsets) -> u64 {
        (ends[&self.partition] - self.committed).max(0) as u64
    }
}

/// When the current run of failures began, and the latest of them.
#[derive(Default)]
pub(super) struct Failures(Option<(Duration, String)>);

impl Failures {
    pub fn note(&mut self, error: &Error, now: Duration) {
        self.0 = Some((self.0.take().map_or(now, |(since, _)| since), error.to_string()));
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }

    pub fn lasting(&self, now: Duration) -> Option<String> {
        let (since, cause) = self.0.as_ref()?;
        (now.saturating_sub(*since) > FAILURE_TOLERANCE).then(|| cause.clone())
    }
}

#[derive(Default)]
pub(super) struct WorkerStatus {
    /// Of its running tasks.
    pub positions: Vec<Position>,
    /// Whether it knows which tasks it has.
    pub is_assigned: bool,
    /// Whether all of those run.
    pub is_settled: bool,
    pub failures: Failures,
    /// A run of refused input.
    pub refusals: Option<String>,
    pub advanced_at: Duration,
}

impl WorkerStatus {
    pub fn new(now: Duration) -> Self {
        Self { advanced_at: now, ..Self::default() }
    }

    pub fn problem(&self, index: usize, now: Duration) -> Option<String> {
        let still_for = now.saturating_sub(self.advanced_at);
        let stalled =
            || format!("thread {index} has made no progress for {}s", still_for.as_secs());
        (self.failures.lasting(now).or_else(|| self.refusals.clone()))
            .or_else(|| (still_for > STALL_TOLERANCE).then(stalled))
    }
}

/// For each input with lag: the offset that it stands at, and since when.
#[derive(Default)]
pub(super) struct Lagging(BTreeMap<(TaskId, String), (i64, Duration)>);

impl Lagging {
    pub fn update(&mut self, positions: &[Position], ends: &Offsets, now: Duration) {
        let entry = |position: &Position| {
            let input = (position.task, position.partition.0.clone());
            let unmoved = self.0.get(&input).filter(|(offset, _)| *offset == position.committed);
            (input, unmoved.copied().unwrap_or((position.committed, now)))
        };
        self.0 = positions.iter().filter(|position| position.lag(ends) > 0).map(entry).collect();
    }

    /// One input of a join may wait long for the other to reach its time, so a task counts as
    /// stalled only if none of its inputs that lag has moved.
    pub fn stalled(&self, now: Duration) -> Option<String> {
        let all_stuck = |task: &TaskId| {
            let mut inputs = self.0.iter().filter(|((other, _), _)| other == task);
            inputs.all(|(_, (_, since))| now - *since > STALL_TOLERANCE)
        };
        let ((task, topic), (_, since)) = self.0.iter().find(|((task, _), _)| all_stuck(task))?;
        let (partition, seconds) = (task.partition, (now - *since).as_secs());
        Some(format!("{topic}-{partition} has input waiting but has not moved for {seconds}s"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_input_of_the_same_task_excuses_a_partition_that_stands_still() {
        let now = STALL_TOLERANCE * 2;
        let input = |sub_topology, topic: &str, since| {
            ((TaskId { sub_topology, partition: 3 }, topic.to_owned()), (7, since))
        };
        let beside =
            |other| Lagging([input(0, "orders", Duration::ZERO), other].into()).stalled(now);
        assert_eq!(beside(input(0, "payments", now)), None);
        assert!(beside(input(1, "repartition", now)).unwrap().starts_with("orders-3 "));
    }
}
