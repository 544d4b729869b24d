//! Finds the partitions that have records waiting and do not move, and whether an open transaction
//! is the reason. Times are the clock's uptime.

use std::collections::BTreeMap;
use std::time::Duration;

use super::health::{FAILURE_TOLERANCE, Position};
use super::ports::{Offsets, Partition};
use crate::{Result, TaskId};

pub(super) struct Stalls {
    /// For how long a partition may stand still behind an open transaction.
    patience: Duration,
    stands: BTreeMap<(TaskId, Partition), Stand>,
    explained_at: Duration,
}

#[derive(Clone, Copy)]
struct Stand {
    offset: i64,
    since: Duration,
    /// Where the open transaction begins that it has run into.
    blocked_at: Option<i64>,
}

impl Stalls {
    pub fn new(patience: Duration) -> Self {
        Self { patience, stands: BTreeMap::new(), explained_at: Duration::ZERO }
    }

    pub fn clear(&mut self) {
        self.stands.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.stands.is_empty()
    }

    pub fn update(&mut self, positions: &[Position], ends: &Offsets, now: Duration) {
        let entry = |position: &Position| {
            let (place, offset) = ((position.task, position.partition.clone()), position.committed);
            let unmoved = self.stands.get(&place).filter(|stand| stand.offset == offset);
            (place, unmoved.copied().unwrap_or(Stand { offset, since: now, blocked_at: None }))
        };
        self.stands = positions.iter().filter(|it| it.lag(ends) > 0).map(entry).collect();
    }

    /// Now and then, asks where the committed records of those that stand still end.
    pub fn explain(
        &mut self,
        stable_ends: impl FnOnce(&[Partition]) -> Result<Offsets>,
        now: Duration,
    ) -> Result<()> {
        let mut still: Vec<_> =
            self.stands.iter_mut().filter(|(_, it)| now - it.since >= FAILURE_TOLERANCE).collect();
        if still.is_empty() || now - self.explained_at < FAILURE_TOLERANCE {
            return Ok(());
        }
        self.explained_at = now;
        let ends = stable_ends(&Vec::from_iter(still.iter().map(|((_, at), _)| at.clone())))?;
        for ((_, partition), stand) in &mut still {
            stand.blocked_at = ends.get(partition).copied().filter(|end| *end <= stand.offset);
        }
        Ok(())
    }

    pub fn blocked(&self, now: Duration) -> Option<String> {
        self.stands.iter().find_map(|((task, (topic, partition)), stand)| {
            let (offset, seconds) = (stand.blocked_at?, (now - stand.since).as_secs());
            (now - stand.since > self.patience).then(|| {
                format!(
                    "task {task} has been blocked for {seconds}s behind an open transaction in \
                     {topic}-{partition} at offset {offset}; if its producer is gone, see \
                     kafka-transactions.sh find-hanging"
                )
            })
        })
    }

    /// One input of a join may wait long for the other to reach its time, so a task counts as
    /// stalled only if none of its partitions that lag has moved.
    pub fn stalled(&self, tolerance: Duration, now: Duration) -> Option<String> {
        let all_stuck = |task: &TaskId| {
            let mut stands = self.stands.iter().filter(|((other, _), _)| other == task);
            stands.all(|(_, stand)| now - stand.since > tolerance)
        };
        let ((_, (topic, partition)), stand) = self.stands.iter().find(|it| all_stuck(&it.0.0))?;
        let seconds = (now - stand.since).as_secs();
        Some(format!("{topic}-{partition} has input waiting but has not moved for {seconds}s"))
    }

    /// For changelogs, which may be read one after the other.
    pub fn all_stalled(&self, tolerance: Duration, now: Duration) -> Option<String> {
        let all_stuck = self.stands.values().all(|stand| now - stand.since > tolerance);
        self.stalled(tolerance, now).filter(|_| all_stuck)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// Partition 3 of these topics, each with its sub-topology and offset. All end at 100.
    fn update(stalls: &mut Stalls, inputs: &[(usize, &str, i64)], now: Duration) {
        let position = |&(sub_topology, topic, committed): &(usize, &str, i64)| Position {
            task: TaskId { sub_topology, partition: 3 },
            partition: (topic.to_owned(), 3),
            committed,
        };
        let positions = Vec::from_iter(inputs.iter().map(position));
        stalls.update(
            &positions,
            &positions.iter().map(|it| (it.partition.clone(), 100)).collect(),
            now,
        );
    }

    #[test]
    fn only_an_input_of_the_same_task_excuses_a_partition_that_stands_still() {
        let beside = |other| {
            let mut stalls = Stalls::new(MINUTE);
            update(&mut stalls, &[(0, "orders", 7)], Duration::ZERO);
            update(&mut stalls, &[(0, "orders", 7), other], 2 * MINUTE);
            stalls.stalled(MINUTE, 2 * MINUTE)
        };
        assert_eq!(beside((0, "payments", 7)), None);
        assert!(beside((1, "repartition", 7)).unwrap().starts_with("orders-3 "));
    }

    #[test]
    fn a_changelog_may_wait_for_as_long_as_that_of_another_task_moves() {
        let mut stalls = Stalls::new(MINUTE);
        update(&mut stalls, &[(0, "first", 7), (1, "second", 7)], Duration::ZERO);
        update(&mut stalls, &[(0, "first", 8), (1, "second", 7)], 2 * MINUTE);
        assert_eq!(stalls.all_stalled(MINUTE, 2 * MINUTE), None);
        assert!(stalls.all_stalled(MINUTE, 4 * MINUTE).unwrap().starts_with("first-3 "));
    }

    #[test]
    fn the_input_behind_an_open_transaction_is_named_until_it_moves() {
        let mut stalls = Stalls::new(MINUTE);
        update(&mut stalls, &[(0, "orders", 7), (0, "payments", 9)], Duration::ZERO);
        let stable = [(("orders".to_owned(), 3), 100), (("payments".to_owned(), 3), 9)];
        stalls.explain(|_| Ok(stable.into()), MINUTE / 2).unwrap();
        assert_eq!(stalls.blocked(MINUTE / 2), None);
        assert!(stalls.blocked(2 * MINUTE).unwrap().contains("in payments-3 at offset 9;"));
        update(&mut stalls, &[(0, "orders", 7), (0, "payments", 10)], 2 * MINUTE);
        assert_eq!(stalls.blocked(4 * MINUTE), None);
    }
}
