//! Watches the workers from outside, with a connection of its own: it measures lag, decides health,
//! and deletes the repartition records that have been processed.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use rdkafka::Offset;

use super::Instance;
use crate::kafka::cluster::{Partition, admin_options, offset_list};
use crate::kafka::failure;
use crate::{Error, Result, TaskId};

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const PURGE_INTERVAL: Duration = Duration::from_secs(30);
/// A shorter run of failures is part of normal life, such as a rebalance or a leader change.
const FAILURE_TOLERANCE: Duration = Duration::from_secs(10);
const STALL_TOLERANCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Position {
    pub task: TaskId,
    pub topic: String,
    pub committed: Option<i64>,
}

impl Position {
    fn partition(&self) -> Partition {
        (self.topic.clone(), self.task.partition)
    }
}

pub(super) struct WorkerStatus {
    /// `None` while the worker's tasks are not running.
    pub positions: Option<Vec<Position>>,
    /// When the current run of failures began, and the latest of them.
    pub failure: Option<(Instant, String)>,
    advanced_at: Instant,
}

impl Default for WorkerStatus {
    fn default() -> Self {
        Self { positions: None, failure: None, advanced_at: Instant::now() }
    }
}

impl WorkerStatus {
    pub fn advance(&mut self) {
        self.advanced_at = Instant::now();
    }

    pub fn fail(&mut self, error: &Error) {
        note_failure(&mut self.failure, error);
        self.positions = None;
    }

    fn problem(&self, index: usize) -> Option<String> {
        let stalled = || {
            format!(
                "thread {index} has made no progress for {}s",
                self.advanced_at.elapsed().as_secs()
            )
        };
        lasting(&self.failure)
            .or_else(|| (self.advanced_at.elapsed() > STALL_TOLERANCE).then(stalled))
    }
}

fn note_failure(failure: &mut Option<(Instant, String)>, error: &Error) {
    *failure =
        Some((failure.take().map_or_else(Instant::now, |(since, _)| since), error.to_string()));
}

fn lasting(failure: &Option<(Instant, String)>) -> Option<String> {
    failure
        .as_ref()
        .filter(|(since, _)| since.elapsed() > FAILURE_TOLERANCE)
        .map(|(_, cause)| cause.clone())
}

/// For each task's inputs with lag: the offset that it stands at, and since when.
type Waiting = HashMap<(TaskId, String), (Option<i64>, Instant)>;

pub(super) fn run(instance: &Instance) -> Result<()> {
    let (mut waiting, mut unreachable) = (Waiting::new(), None);
    let mut purged_at = Instant::now();
    loop {
        std::thread::park_timeout(CHECK_INTERVAL);
        if instance.is_stopping() {
            return Ok(());
        }
        let positions: Vec<_> =
            instance.workers.iter().flat_map(|w| w.lock().positions.clone()).flatten().collect();
        match measure_lag(instance, &positions) {
            Ok(lags) => (waiting, unreachable) = (still_waiting(&waiting, &positions, &lags), None),
            Err(error) => note_failure(&mut unreachable, &error),
        }
        let workers = instance
            .workers
            .iter()
            .enumerate()
            .find_map(|(index, status)| status.lock().problem(index));
        let found =
            workers.or_else(|| lasting(&unreachable)).or_else(|| stalled_partition(&waiting));
        let mut problem = instance.handle.problem.lock();
        if !instance.is_stopping() {
            match (&*problem, &found) {
                (None, Some(cause)) => tracing::warn!("unhealthy: {cause}"),
                (Some(_), None) => tracing::info!("healthy again"),
                _ => {}
            }
            *problem = found;
        }
        drop(problem);
        if purged_at.elapsed() > PURGE_INTERVAL && unreachable.is_none() {
            purged_at = Instant::now();
            purge(instance, &positions).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }
}

/// Positions are read before the end offsets, so that what one task wrote for another is covered.
pub(super) fn is_caught_up(instance: &Instance) -> Result<bool> {
    let positions: Option<Vec<_>> =
        instance.workers.iter().map(|worker| worker.lock().positions.clone()).collect();
    let Some(positions) = positions else { return Ok(false) };
    Ok(measure_lag(instance, &positions.concat())?.iter().all(|lag| *lag == 0))
}

/// The lag at each position, which it also puts in the metrics.
fn measure_lag(instance: &Instance, positions: &[Position]) -> Result<Vec<u64>> {
    let ends =
        instance.cluster.ends(&positions.iter().map(Position::partition).collect::<Vec<_>>())?;
    let lag = |position: &Position| {
        (ends[&position.partition()] - position.committed.unwrap_or(0)).max(0) as u64
    };
    let lags: Vec<u64> = positions.iter().map(lag).collect();
    let mut by_task = BTreeMap::new();
    for (position, lag) in positions.iter().zip(&lags) {
        *by_task.entry(position.task).or_default() += lag;
    }
    let mut metrics = instance.handle.metrics.lock();
    metrics.tasks.iter_mut().for_each(|(id, task)| task.lag = by_task.get(id).copied());
    Ok(lags)
}

fn still_waiting(before: &Waiting, positions: &[Position], lags: &[u64]) -> Waiting {
    let lagging = positions.iter().zip(lags).filter(|(_, lag)| **lag > 0);
    let entry = |(position, _): (&Position, _)| {
        let input = (position.task, position.topic.clone());
        let unmoved = before.get(&input).filter(|(offset, _)| *offset == position.committed);
        (input, unmoved.copied().unwrap_or((position.committed, Instant::now())))
    };
    lagging.map(entry).collect()
}

/// One input of a join may wait long for the other to reach its time, so a task counts as stalled
/// only if none of its inputs that lag has moved.
fn stalled_partition(waiting: &Waiting) -> Option<String> {
    let all_stuck = |task: &TaskId| {
        let mut inputs = waiting.iter().filter(|((other, _), _)| other == task);
        inputs.all(|(_, (_, since))| since.elapsed() > STALL_TOLERANCE)
    };
    let ((task, topic), (_, since)) = waiting.iter().find(|((task, _), _)| all_stuck(task))?;
    Some(format!(
        "{topic}-{} has input waiting but has not moved for {}s",
        task.partition,
        since.elapsed().as_secs()
    ))
}

fn purge(instance: &Instance, positions: &[Position]) -> Result<()> {
    let internal =
        positions.iter().filter(|position| instance.layout.sources[&position.topic].is_repartition);
    let processed = internal
        .filter_map(|at| Some((&at.topic, at.task.partition, Offset::Offset(at.committed?))));
    let offsets = offset_list(processed)?;
    if offsets.count() > 0 {
        let admin = instance.cluster.admin()?;
        futures_executor::block_on(admin.delete_records(&offsets, &admin_options()))
            .map_err(failure::to("purge repartition topics"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_input_of_the_same_task_excuses_a_partition_that_stands_still() {
        let input = |sub_topology, topic: &str, waited: Duration| {
            let task = TaskId { sub_topology, partition: 3 };
            ((task, topic.to_owned()), (Some(7), Instant::now() - waited))
        };
        let stuck = || input(0, "orders", STALL_TOLERANCE + CHECK_INTERVAL);
        let beside = |other| stalled_partition(&[stuck(), other].into());
        assert_eq!(beside(input(0, "payments", Duration::ZERO)), None);
        assert!(beside(input(1, "repartition", Duration::ZERO)).unwrap().starts_with("orders-3 "));
    }
}
