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
    named: Named,
    labelled: BTreeMap<String, Named>,
}

type Named = Vec<(&'static str, u64)>;

/// Labels come from the input, so there has to be an end to them.
const MAX_LABELS: usize = 10_000;

fn increase(counters: &mut Named, name: &'static str, by: u64) {
    match counters.iter_mut().find(|(found, _)| std::ptr::eq(*found, name) || *found == name) {
        Some((_, count)) => *count += by,
        None => counters.push((name, by)),
    }
}

fn find(counters: &Named, name: &str) -> u64 {
    counters.iter().find(|(found, _)| *found == name).map_or(0, |(_, count)| *count)
}

impl Counts {
    /// One of the [`named`](Self::named) counters.
    pub fn get(&self, name: &str) -> u64 {
        find(&self.named, name)
    }

    /// What processors [`count_labelled`](crate::processor::Context::count_labelled).
    pub fn get_labelled(&self, name: &str, label: &str) -> u64 {
        self.labelled.get(label).map_or(0, |counters| find(counters, name))
    }

    /// The labels that have been counted under, in order.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.labelled.keys().map(String::as_str)
    }

    /// The reasons for dead letters and dropped records, and whatever processors
    /// [`count`](crate::processor::Context::count).
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> {
        self.named.iter().copied()
    }

    /// Each label with its counters.
    pub(crate) fn labelled(&self) -> impl Iterator<Item = (&str, &'static str, u64)> {
        let labels = self.labelled.iter();
        labels.flat_map(|(label, all)| all.iter().map(|&(name, count)| (&label[..], name, count)))
    }

    pub(crate) fn increase(&mut self, name: &'static str, by: u64) {
        increase(&mut self.named, name, by);
    }

    pub(crate) fn increase_labelled(&mut self, name: &'static str, label: &str, by: u64) {
        if let Some(counters) = self.labelled.get_mut(label) {
            increase(counters, name, by);
        } else if self.labelled.len() < MAX_LABELS {
            self.labelled.insert(label.to_owned(), vec![(name, by)]);
        }
    }

    fn add(&mut self, other: &Counts) {
        self.consumed += other.consumed;
        self.produced += other.produced;
        self.dead_lettered += other.dead_lettered;
        self.dropped += other.dropped;
        other.named().for_each(|(name, count)| self.increase(name, count));
        for (label, counters) in &other.labelled {
            counters.iter().for_each(|&(name, count)| self.increase_labelled(name, label, count));
        }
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
    /// Times that processed records could not be deleted from the repartition topics.
    pub failed_purges: u64,
    /// The tasks that it owns now.
    pub tasks: BTreeMap<TaskId, TaskMetrics>,
    /// The tasks that it keeps a standby of, each with the changelog offsets that this lacks.
    pub standbys: BTreeMap<TaskId, u64>,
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
