//! When a worker does nothing: how long it sleeps while idle, and how it pauses.
//!
//! Whatever brings it work rings its bell. So an idle worker sleeps until a ring or its next timer.

use std::time::Duration;

use super::Worker;
use crate::Result;
use crate::bell::LONGEST_SLEEP;
use crate::runtime::batch::IDLE_WAIT;
use crate::runtime::commit;
use crate::runtime::tasks::Slot;

/// One thing leads to another without a ring, such as a commit to a partition's next turn. So for
/// this long after a ring or a commit, the waits are short.
const ALERT_FOR: Duration = Duration::from_millis(60);
/// However long the commit interval is, a query waits no longer than this for the next commit.
const COMMIT_INTERVAL_FOR_QUERIES: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Rest {
    /// Whether it has been asked to pause, and has committed all that it did before.
    pub is_paused: bool,
    /// The bell's count, and when it was last seen to rise.
    rings: u64,
    rung_at: Duration,
}

impl Worker {
    /// How long the next wait may last, if no task is starting.
    pub(super) fn patience(&mut self) -> Duration {
        let (now, rings) = (self.now(), self.instance.bells[self.index].rings());
        if std::mem::replace(&mut self.rest.rings, rings) != rings {
            self.rest.rung_at = now;
        }
        let is_alert = now < self.rest.rung_at.max(self.committed_at) + ALERT_FOR;
        if is_alert || !self.is_settled() || commit::is_needed(&self.tasks, &self.output) {
            return IDLE_WAIT;
        }
        let (wall, interval) =
            (self.instance.clock.wall(), self.instance.config.checkpoint_interval);
        let running = self.tasks.running().filter(|_| !self.rest.is_paused);
        let timers = running.filter_map(|running| running.task.due_in(wall));
        let save = self.unsaved_since.map(|since| interval.saturating_sub(now - since));
        // An operator that is overdue would otherwise make the worker spin.
        timers.chain(save).fold(LONGEST_SLEEP, Duration::min).max(Duration::from_millis(1))
    }

    /// When the open work is to be committed.
    pub(super) fn commit_at(&self) -> Duration {
        let interval = self.instance.config.commit_interval;
        let due = self.committed_at + interval;
        match self.queries.is_empty() {
            true if (due..self.backlog_commit_at).contains(&self.now())
                && self.feeder.is_behind(&self.tasks) =>
            {
                self.backlog_commit_at
            }
            true => due,
            false => self.committed_at + interval.min(COMMIT_INTERVAL_FOR_QUERIES),
        }
    }

    /// Commits and stops reading if a pause is asked for, and says whether one is.
    pub(super) fn pause_if_asked(&mut self) -> Result<bool> {
        if !self.instance.handle.life.is_pausing() || self.awaits_good_record() {
            self.rest.is_paused = false;
            return Ok(false);
        }
        self.feeder.pause(&mut self.tasks)?;
        self.output.serve()?;
        // Queries fill the caches too.
        let is_full = self.tasks.cached_bytes(Slot::is_running) > self.budget();
        if is_full || self.unsaved_since.is_some() || commit::is_needed(&self.tasks, &self.output) {
            self.commit_and_save()?;
        }
        self.rest.is_paused |= !commit::is_needed(&self.tasks, &self.output);
        Ok(true)
    }
}
