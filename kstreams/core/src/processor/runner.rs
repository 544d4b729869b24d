//! What the tasks of one instance have in common, and what outlasts them when work is dropped.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::quality::FixedState;
use indexmap::IndexMap;
use tokio::sync::Semaphore;

use crate::TaskId;
use crate::clock::millis;
use crate::metrics::Shared;
use crate::record::RecordView;

/// Past this many, the oldest is forgotten. Its record then gets its retries once more.
const MAX_SETBACKS: usize = 10_000;

#[derive(Clone)]
pub(crate) struct Runner {
    uptime: Arc<dyn Fn() -> Duration + Send + Sync>,
    /// The wall clock at an uptime of zero, as it was first read.
    started_at: Arc<OnceLock<i64>>,
    pub kind: RunnerKind,
    setbacks: Shared<IndexMap<u64, Setback>>,
    /// By the name of an async operator.
    permits: Shared<IndexMap<String, Arc<Semaphore>>>,
    /// For each task that was dropped to wait for a retry.
    pub(super) barriers: Shared<IndexMap<TaskId, Barrier>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RunnerKind {
    /// It can drop uncommitted work, and read the input again.
    Replaying,
    Embedded,
    /// It leaves out the pauses between retries.
    Test,
}

/// How far the retries of one record have come.
#[derive(Clone, Copy, Default)]
pub(super) struct Setback {
    pub retried: u32,
    /// On the uptime.
    pub due: Duration,
}

/// Keeps a task that has started again from coming to its failure too soon.
#[derive(Clone, Copy)]
pub(super) struct Barrier {
    /// The fingerprint of the input record to wait before. With `None` the whole task waits.
    pub record: Option<u64>,
    /// On the uptime.
    pub until: Duration,
}

/// The same each time that a record is read.
pub(super) fn fingerprint(record: &RecordView<'_>) -> u64 {
    let RecordView { topic, offset, key, value, .. } = *record;
    FixedState::default().hash_one((topic, offset, key, value, record.origin().offset))
}

impl Runner {
    pub fn new(kind: RunnerKind, uptime: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        let (started_at, setbacks, permits, barriers) = Default::default();
        Self { uptime: Arc::new(uptime), started_at, kind, setbacks, permits, barriers }
    }

    /// One that goes by the system's clock.
    pub fn local(kind: RunnerKind) -> Self {
        let start = Instant::now();
        Self::new(kind, move || start.elapsed())
    }

    /// Time that never jumps.
    pub fn uptime(&self) -> Duration {
        (self.uptime)()
    }

    /// The latest that it may be when the wall clock says `wall`. If that clock has been set back
    /// since the first call, the records that come in are not from the future for that.
    pub fn latest(&self, wall: i64) -> i64 {
        if self.kind == RunnerKind::Test {
            return wall;
        }
        let uptime = millis(self.uptime());
        wall.max(self.started_at.get_or_init(|| wall - uptime) + uptime)
    }

    /// For the calls of an async operator, of which there may be `count` at once.
    pub(super) fn permits(&self, name: &str, count: usize) -> Arc<Semaphore> {
        let mut permits = self.permits.lock();
        permits.entry(name.to_owned()).or_insert_with(|| Semaphore::new(count).into()).clone()
    }

    pub(super) fn recall(&self, id: u64) -> Option<Setback> {
        self.setbacks.lock().get(&id).copied()
    }

    pub(super) fn remember(&self, id: u64, setback: Setback) {
        if self.kind == RunnerKind::Replaying {
            let mut setbacks = self.setbacks.lock();
            if setbacks.len() >= MAX_SETBACKS {
                setbacks.drain(..MAX_SETBACKS / 10);
            }
            setbacks.insert(id, setback);
        }
    }
}

impl Default for Runner {
    fn default() -> Self {
        Self::local(RunnerKind::Embedded)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;

    #[test]
    fn the_latest_time_follows_a_clock_forward_but_not_back_past_its_own_count() {
        static UPTIME: AtomicU64 = AtomicU64::new(0);
        let uptime = || Duration::from_millis(UPTIME.fetch_add(10, Ordering::Relaxed));
        let runner = Runner::new(RunnerKind::Replaying, uptime);
        let latest = [5000, 5010, 100, 9000, 5040].map(|wall| runner.latest(wall));
        assert_eq!(latest, [5000, 5010, 5020, 9000, 5040]);
    }
}
