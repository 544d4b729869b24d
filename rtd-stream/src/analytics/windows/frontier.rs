//! Which windows are complete, by what each partition of the vehicles has said.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::analytics::clock::Activity;
use crate::stored::Stored;

/// How long a written window is kept for an idle partition that may still add to it.
const KEPT_FOR_IDLE: i64 = 86_400_000;

/// How far one partition of the vehicles has come. It follows that partition's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(in crate::analytics) struct Notice {
    pub partition: i32,
    /// It sends no more samples for windows that end by this time.
    pub closed_until: i64,
    pub activity: Activity,
    pub follows_feed: bool,
    /// When its last input was published.
    pub published: i64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Frontier {
    notices: BTreeMap<i32, Notice>,
    /// Every stored window that ends by this time has been written as it is now.
    pub written_until: i64,
    /// No window that ends by this time is stored.
    pub forgotten_until: i64,
}

impl Stored for Frontier {}

/// By the ends of the windows.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Due {
    pub write_until: i64,
    pub forget_until: i64,
}

impl Frontier {
    pub fn hear(&mut self, notice: Notice) {
        self.notices.insert(notice.partition, notice);
    }

    /// Only the feed without a name hears from a partition that has none of its input.
    pub fn due(&self, partitions: i32, is_named: bool) -> Due {
        let notices = || self.notices.values();
        let latest = notices().max_by_key(|notice| (notice.published, notice.follows_feed));
        let have_all_spoken = self.notices.len() >= partitions as usize;
        let Some(latest) = latest.filter(|it| have_all_spoken || (is_named && !it.follows_feed))
        else {
            return Due::default();
        };
        let closed_until = |notice: &Notice| notice.closed_until;
        let closed_by_all =
            notices().map(closed_until).min().filter(|_| have_all_spoken).unwrap_or(0);
        if latest.follows_feed {
            // The feed speaks to every partition, so one that seems idle is only behind.
            let has_ended = matches!(latest.activity, Activity::Ended(_))
                && notices().all(|notice| notice.activity == latest.activity);
            let write_until = if has_ended { i64::MAX } else { closed_by_all };
            return Due { write_until, forget_until: closed_by_all };
        }
        let running = notices().filter(|notice| notice.activity == Activity::Running);
        let closed = running.map(closed_until).min();
        let reached = closed.or(notices().map(closed_until).max()).unwrap_or(0);
        Due {
            write_until: closed.unwrap_or(i64::MAX),
            forget_until: closed_by_all.max(reached - KEPT_FOR_IDLE),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Activity::{Ended, Idle, Running};
    use super::*;

    /// What is written and forgotten when three partitions have said this.
    fn due(follows_feed: bool, notices: &[(i64, Activity)]) -> (i64, i64) {
        let mut frontier = Frontier::default();
        for (partition, &(closed_until, activity)) in (0..).zip(notices) {
            let follows_feed = follows_feed && closed_until > 0;
            let published = closed_until;
            frontier.hear(Notice { partition, closed_until, activity, follows_feed, published });
        }
        let due = frontier.due(3, false);
        (due.write_until, due.forget_until)
    }

    #[test]
    fn the_feeds_windows_wait_for_every_partition_and_for_the_same_end() {
        assert_eq!(due(true, &[(9, Running), (9, Running)]), (0, 0));
        assert_eq!(due(true, &[(9, Running), (9, Running), (0, Idle)]), (0, 0));
        assert_eq!(due(true, &[(9, Idle), (8, Idle), (7, Idle)]), (7, 7));
        assert_eq!(due(true, &[(9, Ended(2)), (9, Ended(2)), (5, Ended(1))]), (5, 5));
        assert_eq!(due(true, &[(9, Ended(2)); 3]), (i64::MAX, 9));
    }

    #[test]
    fn another_producers_named_feed_does_not_wait_for_a_partition_that_never_had_it() {
        let mut frontier = Frontier::default();
        let notice = Notice {
            partition: 0,
            closed_until: 9,
            activity: Running,
            follows_feed: false,
            published: 9,
        };
        frontier.hear(notice);
        assert_eq!(frontier.due(3, true), Due { write_until: 9, forget_until: 0 });
        frontier.hear(Notice { follows_feed: true, ..notice });
        assert_eq!(frontier.due(3, true), Due::default());
    }

    #[test]
    fn another_producers_windows_pass_an_idle_partition_but_are_kept_for_it() {
        assert_eq!(due(false, &[(9, Running), (8, Running), (2, Idle)]), (8, 2));
        assert_eq!(due(false, &[(9, Idle), (8, Idle), (2, Idle)]), (i64::MAX, 2));
        let much_later = KEPT_FOR_IDLE + 5;
        assert_eq!(due(false, &[(much_later, Running), (0, Idle), (0, Idle)]), (much_later, 5));
    }
}
