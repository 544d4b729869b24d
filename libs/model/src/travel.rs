//! Average speed: total metres over total seconds, never a mean of speeds.

use serde::{Deserialize, Serialize};

use crate::miles_per_hour;

/// The sum of some legs. It is in whole numbers, so that it does not depend on their order.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Travel {
    micrometers: i64,
    milliseconds: i64,
    pub legs: i64,
}

impl Travel {
    pub fn leg(meters: f64, seconds: f64) -> Self {
        let (micrometers, milliseconds) =
            ((meters * 1e6).round() as i64, (seconds * 1e3).round() as i64);
        Self { micrometers, milliseconds, legs: 1 }
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        Self {
            micrometers: self.micrometers.saturating_add(other.micrometers),
            milliseconds: self.milliseconds.saturating_add(other.milliseconds),
            legs: self.legs + other.legs,
        }
    }

    /// Metres, seconds and miles per hour.
    pub fn measures(self) -> (f64, f64, f64) {
        let (meters, seconds) = (self.micrometers as f64 / 1e6, self.milliseconds as f64 / 1e3);
        (meters, seconds, miles_per_hour(meters, seconds))
    }
}
