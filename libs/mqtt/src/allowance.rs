//! A rate limit.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

/// So many units a second, of which a whole second's can be taken at once. They come back evenly,
/// so after a burst an urgent message waits for one unit rather than for the next second.
pub(crate) struct Allowance {
    unit: Duration,
    burst: Duration,
    /// When everything taken so far will have come back.
    full_at: Instant,
}

impl Allowance {
    pub fn new(per_second: NonZeroU32, now: Instant) -> Self {
        let unit = Duration::from_secs(1) / per_second.get();
        Self { unit, burst: unit * (per_second.get() - 1), full_at: now }
    }

    /// How long until a unit can be taken.
    pub fn wait(&self, now: Instant) -> Duration {
        self.full_at.saturating_duration_since(now).saturating_sub(self.burst)
    }

    /// How long until a unit can be taken that leaves nine tenths of a burst to others.
    pub fn wait_for_spare(&self, now: Instant) -> Duration {
        self.full_at.saturating_duration_since(now).saturating_sub(self.burst / 10)
    }

    pub fn take(&mut self, now: Instant) {
        self.full_at = self.full_at.max(now) + self.unit;
    }
}
