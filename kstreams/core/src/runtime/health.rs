//! What workers report of themselves, and when that counts as unhealthy. Times are the clock's
//! uptime. A cause is named only while it keeps being seen.

use std::time::Duration;

use super::ports::{Offsets, Partition};
use crate::{Error, TaskId};

/// A shorter run of failures is part of normal life, such as a rebalance or a leader change.
pub(super) const FAILURE_TOLERANCE: Duration = Duration::from_secs(10);
pub(super) const STALL_TOLERANCE: Duration = Duration::from_secs(60);
/// A worker tries again well within this, so an error that has not come back by then is over.
const CAUSE_LIFE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(super) struct Position {
    pub task: TaskId,
    pub partition: Partition,
    pub committed: i64,
}

impl Position {
    pub fn lag(&self, ends: &Offsets) -> u64 {
        ends.get(&self.partition).map_or(0, |end| (end - self.committed).max(0) as u64)
    }
}

/// The current run of failures.
#[derive(Default)]
pub(super) struct Failures {
    since: Option<Duration>,
    /// With its time.
    latest: Option<(Duration, String)>,
}

impl Failures {
    pub fn note(&mut self, error: &Error, now: Duration) {
        self.since.get_or_insert(now);
        self.latest = Some((now, error.to_string()));
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn any(&self) -> bool {
        self.since.is_some()
    }

    pub fn forget_old_cause(&mut self, now: Duration) {
        self.latest.take_if(|(at, _)| now.saturating_sub(*at) > CAUSE_LIFE);
    }

    /// The latest cause, if failures have kept coming for long.
    pub fn lasting(&self, now: Duration) -> Option<String> {
        let (since, (at, cause)) = self.since.zip(self.latest.as_ref())?;
        let is_recent = now.saturating_sub(*at) <= STALL_TOLERANCE;
        (is_recent && at.saturating_sub(since) > FAILURE_TOLERANCE).then(|| cause.clone())
    }
}

#[derive(Default)]
pub(super) struct WorkerStatus {
    /// Of its running tasks, in their inputs.
    pub positions: Vec<Position>,
    /// Of its restoring tasks in their changelogs, and of global tables that are still loading.
    pub restores: Vec<Position>,
    /// Each with its lag.
    pub standbys: Vec<(TaskId, u64)>,
    /// Whether it knows which tasks it has.
    pub is_assigned: bool,
    /// Whether all of those run.
    pub is_settled: bool,
    /// What they need for that.
    pub waits_for: Option<String>,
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
        let tolerance = if self.failures.any() { FAILURE_TOLERANCE } else { STALL_TOLERANCE };
        let stalled = || match (&self.waits_for, still_for.as_secs()) {
            (Some(what), seconds) => format!("thread {index} has waited {seconds}s for {what}"),
            (None, seconds) => format!("thread {index} has made no progress for {seconds}s"),
        };
        (self.failures.lasting(now).or_else(|| self.refusals.clone()))
            .or_else(|| (still_for > tolerance).then(stalled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_does_not_come_back_gives_way_to_the_present_cause() {
        let (mut status, second) = (WorkerStatus::default(), Duration::from_secs);
        let outage = Error::Kafka { action: "commit".into(), cause: "no broker".into() };
        status.failures.note(&outage, second(1));
        assert_eq!(status.problem(0, second(2)), None);
        status.failures.note(&outage, second(12));
        assert_eq!(status.problem(0, second(13)), Some(outage.to_string()));
        // As for a worker that hangs in a call, and so reports nothing.
        assert_eq!(status.problem(0, second(90)).unwrap(), "thread 0 has made no progress for 90s");

        status.waits_for = Some("the changelogs of task 0_1".into());
        status.failures.forget_old_cause(second(30));
        let waiting = "thread 0 has waited 30s for the changelogs of task 0_1";
        assert_eq!(status.problem(0, second(30)).unwrap(), waiting);
        status.advanced_at = second(31);
        assert_eq!(status.problem(0, second(32)), None, "a restore that advances is healthy");
    }
}
