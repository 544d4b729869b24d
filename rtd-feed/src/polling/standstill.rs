//! Notices when a live feed's time has stopped, so that its last windows need not wait for it.

use std::time::{Duration, Instant};

pub(super) struct Standstill {
    after: Duration,
    time: Option<i64>,
    /// When `time` last changed. `None` during a standstill.
    moved_at: Option<Instant>,
}

impl Standstill {
    pub fn new(after: Duration, now: Instant) -> Self {
        Self { after, time: None, moved_at: Some(now) }
    }

    /// Takes the time that a poll showed, if any, and is true once for each standstill.
    pub fn begins(&mut self, time: Option<i64>, now: Instant) -> bool {
        if time.is_some() && time != self.time {
            (self.time, self.moved_at) = (time, Some(now));
            return false;
        }
        self.moved_at.take_if(|at| now - *at >= self.after).is_some()
    }
}
