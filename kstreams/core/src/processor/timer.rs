//! When punctuators fire.

/// The clock that a timer follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PunctuationType {
    /// Fires after the task's first record ever, and then after each record that takes stream time
    /// to or past a multiple of the interval. It stands still without input.
    StreamTime,
    /// Fires one interval after the task starts, and every interval from then on.
    WallClock,
}

/// Tells a processor's timers apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimerId(pub(super) usize);

impl TimerId {
    /// The call that [`Setup::flush_before_commit`](super::Setup::flush_before_commit) asks for.
    pub(crate) const FLUSH: Self = Self(usize::MAX - 1);
}

/// One tick of a timer. Missed ticks collapse into one.
#[derive(Clone, Copy, Debug)]
pub struct Punctuation {
    /// The timer that fired.
    pub timer: TimerId,
    /// The time on its clock, in epoch milliseconds.
    pub timestamp: i64,
}

pub(super) struct Timer {
    pub id: TimerId,
    pub clock: PunctuationType,
    interval: i64,
    pub due: i64,
}

impl Timer {
    /// `now` is on the timer's own clock. A task that resumes skips the ticks that it has had.
    pub fn new(id: TimerId, clock: PunctuationType, interval: i64, now: Option<i64>) -> Self {
        let mut timer = Self { id, clock, interval, due: 0 };
        if let Some(now) = now {
            if clock == PunctuationType::WallClock {
                timer.due = now;
            }
            timer.fires(now);
        }
        timer
    }

    pub fn fires(&mut self, now: i64) -> bool {
        if self.clock == PunctuationType::WallClock {
            // The clock may have been set back.
            self.due = self.due.min(now.saturating_add(self.interval));
        }
        let is_due = now >= self.due;
        if is_due {
            self.due = now.saturating_add(self.interval - (now - self.due) % self.interval);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wall_clock_that_is_set_back_delays_a_timer_by_one_interval_at_most() {
        let mut timer = Timer::new(TimerId(0), PunctuationType::WallClock, 10, Some(5000));
        let ticks = [5009, 5010, 1000, 1009, 1010, 1019, 1020];
        let fired = Vec::from_iter(ticks.into_iter().filter(|now| timer.fires(*now)));
        assert_eq!(fired, [5010, 1010, 1020]);
    }
}
