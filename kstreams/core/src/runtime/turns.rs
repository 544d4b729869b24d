//! Shares a busy worker among its partitions.
//!
//! Whenever its queue has been full, librdkafka asks for partitions in the same order, and one with
//! a backlog fills the whole answer. Those behind it would get nothing until it has caught up. So
//! while some are starved, the ones that have been served are paused, a turn at a time.

use std::time::Duration;

/// A pause throws away what was fetched ahead, so turns are long.
const TURN: Duration = Duration::from_secs(1);

/// One partition's part in it. A round lasts until every partition with a backlog has had a turn.
#[derive(Default)]
pub(super) struct Share {
    pub has_more: bool,
    pub was_served_in_turn: bool,
    pub reached_end_in_turn: bool,
    was_served_in_round: bool,
    is_resting: bool,
}

impl Share {
    pub fn is_resting(&self) -> bool {
        self.is_resting
    }
}

pub(super) struct Turns {
    /// On the clock's uptime.
    began: Duration,
}

impl Turns {
    pub fn new(now: Duration) -> Self {
        Self { began: now }
    }

    pub fn is_over(&self, now: Duration) -> bool {
        now - self.began >= TURN
    }

    /// `is_idle` says that the partitions that are awake have nothing to give just now.
    pub fn advance(&mut self, now: Duration, is_idle: bool, mut shares: Vec<&mut Share>) {
        if self.is_over(now) {
            self.began = now;
            // Without the first test, a partition that cannot be read would keep the round open.
            let goes_on = shares.iter().any(|it| it.was_served_in_turn && !it.was_served_in_round)
                && shares
                    .iter()
                    .any(|it| it.has_more && !it.was_served_in_turn && !it.was_served_in_round);
            for share in &mut shares {
                share.was_served_in_round =
                    goes_on && (share.was_served_in_round || share.was_served_in_turn);
                // One that keeps up takes nothing from the others, and must not be delayed.
                share.is_resting = share.was_served_in_round && !share.reached_end_in_turn;
                (share.was_served_in_turn, share.reached_end_in_turn) = (false, false);
            }
        } else if is_idle {
            shares.iter_mut().for_each(|share| share.is_resting = false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which partition is served in each turn, if the first one that is awake takes everything.
    fn served(is_blocked: [bool; 3]) -> Vec<Option<usize>> {
        let mut turns = Turns::new(Duration::ZERO);
        let mut shares = [(); 3].map(|()| Share { has_more: true, ..Share::default() });
        let turn = |_| {
            let first = (0..3).find(|&index| !shares[index].is_resting() && !is_blocked[index]);
            first.inspect(|&index| shares[index].was_served_in_turn = true);
            turns.advance(turns.began + TURN, false, shares.iter_mut().collect());
            first
        };
        (0..6).map(turn).collect()
    }

    #[test]
    fn each_backlog_gets_a_turn_even_beside_a_partition_that_cannot_be_read() {
        assert_eq!(served([false; 3]), [0, 1, 2, 0, 1, 2].map(Some));
        assert_eq!(served([false, true, false]), [Some(0), Some(2), None, Some(0), Some(2), None]);
    }

    #[test]
    fn a_partition_that_keeps_up_never_rests_and_idleness_wakes_the_others() {
        let mut turns = Turns::new(Duration::ZERO);
        let share = |was_served_in_turn, reached_end_in_turn| Share {
            has_more: true,
            was_served_in_turn,
            reached_end_in_turn,
            ..Share::default()
        };
        let mut shares = [share(true, true), share(true, false), share(false, false)];
        turns.advance(turns.began + TURN, false, shares.iter_mut().collect());
        assert_eq!(shares.each_ref().map(Share::is_resting), [false, true, false]);
        turns.advance(turns.began, true, shares.iter_mut().collect());
        assert!(!shares.iter().any(Share::is_resting));
    }
}
