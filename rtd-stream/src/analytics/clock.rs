//! The time of one partition. It comes from the input alone, so that pace changes no result.
//!
//! Our feed says how far it has come, see [`Progress`]. For another producer, the time is that of
//! the reports.

use std::collections::VecDeque;

use rtd_model::{LONGEST_UNBROKEN_STEP, Progress, ProgressMark};
use serde::{Deserialize, Serialize};

use super::report_times::{ReportTimes, TOLERANCE};
use crate::stored::Stored;

/// The positions that a mark waits for carry the time as well, so old marks can be spared.
const MAX_WAITING_MARKS: usize = 64;
/// A feed that is this far ahead of its publishing is not in a wrong time zone, but has no time.
const NONSENSE: i64 = 2 * 86_400_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Activity {
    #[default]
    Running,
    /// The feed has ended with the step of this serial.
    Ended(i64),
    /// No input has come for a while on the wall clock.
    Idle,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Clock {
    /// Epoch milliseconds, as are all times here. It never goes back.
    pub now: i64,
    /// When the last input that it went by was published.
    pub published: i64,
    /// The end of the last break in the input. A silence that began before it proves nothing.
    pub watched_since: i64,
    /// The time at which silent vehicles were last looked for.
    pub swept: i64,
    pub activity: Activity,
    /// Whether the time is the feed's, and not that of the reports.
    pub follows_feed: bool,
    /// Whether some but not all of a snapshot's positions have been read.
    is_in_snapshot: bool,
    /// The serial of the last snapshot that was read whole.
    last_read: i64,
    /// Marks that came before their positions, each with the serial that it waits for.
    waiting: VecDeque<(i64, Progress)>,
    reports: ReportTimes,
    /// The serial of the last snapshot that was opened.
    pub serial: i64,
}

/// A move of the clock.
#[derive(Clone, Copy)]
pub(super) struct Step {
    time: i64,
    /// The end of a break in the input that is news to the clock.
    pub break_until: Option<i64>,
}

impl Clock {
    /// Takes in a step of the feed, which comes before the positions of its snapshot.
    pub fn hear(&mut self, progress: Progress, published: i64) -> Step {
        (self.follows_feed, self.published) = (true, self.published.max(published));
        self.activity = match progress.is_end {
            true => Activity::Ended(progress.serial),
            false => Activity::Running,
        };
        let time = self.time_of(progress, published);
        let since = progress.unbroken_since.min(time);
        let is_break = progress.has_seen_break || self.is_far_behind(since);
        Step { time, break_until: (is_break && since > self.watched_since).then_some(since) }
    }

    /// As much of the feed's time as can be believed.
    pub fn time_of(&self, progress: Progress, published: i64) -> i64 {
        match progress.time.saturating_sub(published) {
            lead if lead <= TOLERANCE => progress.time,
            lead if lead <= NONSENSE => published,
            _ => self.now,
        }
    }

    pub fn open_snapshot(&mut self, serial: i64) {
        (self.is_in_snapshot, self.serial) = (true, serial);
    }

    pub fn close_snapshot(&mut self, serial: i64) {
        (self.is_in_snapshot, self.last_read) = (false, serial);
    }

    pub fn hold(&mut self, mark: &ProgressMark, partition: usize) {
        if self.waiting.len() == MAX_WAITING_MARKS {
            self.waiting.pop_front();
        }
        self.waiting.push_back((mark.after.get(partition).copied().unwrap_or(0), mark.progress));
    }

    /// The next mark whose positions have all been read.
    pub fn release(&mut self) -> Option<Progress> {
        let last_read = self.last_read;
        self.waiting.pop_front_if(|(after, _)| *after <= last_read).map(|(_, progress)| progress)
    }

    /// Whether the feed's progress vouches for a report that was published at this time.
    pub fn covers(&self, published: i64) -> bool {
        let is_feed_running = self.follows_feed && self.activity == Activity::Running;
        (is_feed_running || self.is_in_snapshot)
            && published - self.published <= LONGEST_UNBROKEN_STEP
    }

    /// Takes in another producer's report, and says whether its time can be believed.
    pub fn observe(&mut self, id: &str, time: i64, published: i64) -> (Step, bool) {
        (self.follows_feed, self.is_in_snapshot) = (false, false);
        (self.activity, self.published) = (Activity::Running, self.published.max(published));
        let confirmed = self.reports.confirm(id, time, published);
        let break_until = self.is_far_behind(confirmed).then_some(confirmed);
        (Step { time: confirmed, break_until }, time <= confirmed + TOLERANCE)
    }

    fn is_far_behind(&self, time: i64) -> bool {
        time.saturating_sub(self.now) > LONGEST_UNBROKEN_STEP
    }

    pub fn advance(&mut self, step: Step) {
        self.watched_since = step.break_until.unwrap_or(self.watched_since);
        self.now = self.now.max(step.time);
    }

    /// Whether the input is published about when it happens, and so is no replay.
    pub fn is_live(&self) -> bool {
        self.now > 0 && (self.now - self.published).abs() <= TOLERANCE
    }
}

impl Stored for Clock {
    const FORMAT: u8 = 3;

    fn upgrade(format: u8, bytes: &[u8]) -> Option<Self> {
        if format == 2 {
            // It ends before the serial.
            return postcard::from_bytes(&[bytes, &[0]].concat()).ok();
        }
        let (now, published, _last_sampled, _sweep_period, reports): (_, _, i64, i64, _) =
            postcard::from_bytes(bytes).ok().filter(|_| format == 1)?;
        Some(Self { now, published, reports, ..Self::default() })
    }
}
