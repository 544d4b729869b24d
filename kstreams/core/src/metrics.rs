//! What a running topology reports about itself.
//!
//! Work is counted when it commits, so a record that is processed again after an abort counts once.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// One sub-topology at one partition number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskId {
    /// As numbered by [`Topology::describe`](crate::Topology::describe).
    pub sub_topology: usize,
    /// The partition of each of its source topics.
    pub partition: i32,
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.sub_topology, self.partition)
    }
}

/// Counts of committed work.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Records read from source topics, repartition topics included.
    pub consumed: u64,
    /// Records written to sink topics, repartition topics included.
    pub produced: u64,
    /// Records sent to the dead-letter topic.
    pub dead_lettered: u64,
    /// Records that an operator passed over: too late for their window, or without a key. Late ones
    /// are dead letters too, unless the topology takes them as a stream.
    pub dropped: u64,
    named: Vec<(&'static str, u64)>,
}

impl Counts {
    /// One of the [`named`](Self::named) counters.
    pub fn get(&self, name: &str) -> u64 {
        self.named().find(|(found, _)| *found == name).map_or(0, |(_, count)| count)
    }

    /// The reasons for dead letters and dropped records, and whatever processors
    /// [`count`](crate::processor::Context::count).
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.named.iter().copied()
    }

    pub(crate) fn increase(&mut self, name: &'static str, by: u64) {
        match self.named.iter_mut().find(|(found, _)| std::ptr::eq(*found, name) || *found == name)
        {
            Some((_, count)) => *count += by,
            None => self.named.push((name, by)),
        }
    }

    fn add(&mut self, other: &Counts) {
        self.consumed += other.consumed;
        self.produced += other.produced;
        self.dead_lettered += other.dead_lettered;
        self.dropped += other.dropped;
        other.named().for_each(|(name, count)| self.increase(name, count));
    }
}

/// A task that this instance owns.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TaskMetrics {
    /// Since the task was assigned.
    pub counts: Counts,
    /// While it restores: the changelog offsets that are left to read. `None` once it runs.
    pub restore_remaining: Option<u64>,
    /// Input offsets not yet committed, as of the last check. `None` before the first.
    pub lag: Option<u64>,
    /// The highest timestamp that it has processed.
    pub stream_time: Option<i64>,
}

/// A snapshot of one instance.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Metrics {
    /// Since the instance started.
    pub counts: Counts,
    /// Commits.
    pub commits: u64,
    /// Times that uncommitted work was dropped, to start again from the last commit.
    pub aborts: u64,
    /// Changelog records that were read to restore state.
    pub restored_records: u64,
    /// Input offsets that were deleted before they were read. See
    /// [`Config::skip_lost_input`](crate::Config::skip_lost_input).
    pub lost_input: u64,
    /// The tasks that it owns now.
    pub tasks: BTreeMap<TaskId, TaskMetrics>,
}

impl Metrics {
    pub(crate) fn record_commit(
        &mut self,
        task: TaskId,
        counts: &Counts,
        stream_time: Option<i64>,
    ) {
        self.counts.add(counts);
        let task = self.tasks.entry(task).or_default();
        task.counts.add(counts);
        task.stream_time = stream_time;
    }
}

/// A value that a runtime's threads update and its handle reads.
#[derive(Default)]
pub struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    #[doc(hidden)]
    pub fn new(value: T) -> Self {
        Self(Arc::new(Mutex::new(value)))
    }

    #[doc(hidden)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
