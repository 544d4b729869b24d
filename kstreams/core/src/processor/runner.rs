//! What the tasks of one instance have in common, and what outlasts them when work is dropped.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::quality::FixedState;
use indexmap::IndexMap;
use tokio::sync::Semaphore;

use crate::TaskId;
use crate::metrics::Shared;
use crate::record::RecordView;

/// Past this many, the oldest is forgotten. Its record then gets its retries once more.
const MAX_SETBACKS: usize = 10_000;

#[derive(Clone)]
pub(crate) struct Runner {
    uptime: Arc<dyn Fn() -> Duration + Send + Sync>,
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
        let (setbacks, permits, barriers) = Default::default();
        Self { uptime: Arc::new(uptime), kind, setbacks, permits, barriers }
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
