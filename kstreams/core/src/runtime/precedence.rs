//! Lets a worker's short restores go before its long ones.
//!
//! A changelog that fills librdkafka's queue keeps the others waiting until it has been read to its
//! end. So the long restores stand back, but not for good: a short one may be unreadable.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::TaskId;

/// A restore is long if it is this many times the shortest unfinished one, and over a minimum.
const TIMES_LONGER: u64 = 8;
const LEAST_LONG: u64 = 10_000;
/// While the short ones do not advance, the long ones stand back for one in so many seconds.
const ROUND_SECONDS: u64 = 4;

/// In changelog offsets.
pub(super) struct Progress {
    pub task: TaskId,
    pub total: u64,
    pub remaining: u64,
}

#[derive(Default)]
pub(super) struct Precedence {
    /// What the short ones have left, and since when on the clock's uptime.
    short_remaining: u64,
    since: Duration,
}

impl Precedence {
    /// The tasks that have to stand back now.
    pub fn held_back(&mut self, restores: &[Progress], now: Duration) -> BTreeSet<TaskId> {
        let unfinished = restores.iter().filter(|it| it.remaining > 0);
        let shortest = unfinished.clone().map(|it| it.total).min().unwrap_or(0);
        let (long, short): (Vec<&Progress>, _) =
            unfinished.partition(|it| it.total > LEAST_LONG.max(shortest * TIMES_LONGER));
        let short_remaining = short.iter().map(|it| it.remaining).sum();
        if std::mem::replace(&mut self.short_remaining, short_remaining) != short_remaining {
            self.since = now;
        }
        let is_turn_of_short = (now - self.since).as_secs().is_multiple_of(ROUND_SECONDS);
        long.into_iter().filter(|_| is_turn_of_short).map(|it| it.task).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each restore is given by its total and what remains of that.
    fn held_back(precedence: &mut Precedence, restores: &[(u64, u64)], second: u64) -> Vec<i32> {
        let restores = (0..).zip(restores).map(|(partition, &(total, remaining))| Progress {
            task: TaskId { sub_topology: 0, partition },
            total,
            remaining,
        });
        let held = precedence.held_back(&Vec::from_iter(restores), Duration::from_secs(second));
        held.into_iter().map(|task| task.partition).collect()
    }

    #[test]
    fn only_a_restore_that_is_far_longer_than_an_unfinished_one_stands_back() {
        let held = |restores: &[_]| held_back(&mut Precedence::default(), restores, 1);
        assert_eq!(held(&[(900_000, 800_000), (50, 50), (9000, 9000), (20_000, 20_000)]), [0, 3]);
        assert_eq!(held(&[(900_000, 900_000), (500_000, 7), (50, 0)]), [0; 0]);
    }

    #[test]
    fn a_short_restore_that_cannot_be_read_leaves_the_long_one_most_of_the_time() {
        let mut precedence = Precedence::default();
        let mut is_held = |left, second| {
            held_back(&mut precedence, &[(900_000, 900_000), (100, left)], second) == [0]
        };
        assert!((1..10).all(|second| is_held(100 - second, second)));
        assert_eq!(Vec::from_iter((10..20).filter(|&second| is_held(91, second))), [13, 17]);
    }
}
