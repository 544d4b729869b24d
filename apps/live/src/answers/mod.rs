//! The bodies of the HTTP API, which docs/live-api.md describes. Each is worked out when it is
//! asked for, from a feed, its timetable and a time on the feed's own clock.

pub mod departures;
pub mod network;
pub mod past;
pub mod route;
pub mod speeds;
#[cfg(test)]
mod tests;
pub mod trip_updates;
pub mod vehicles;

use std::ops::RangeInclusive;

/// The `length` milliseconds that end at `to`. The start itself is left out.
#[derive(Clone, Copy)]
pub struct Period {
    pub from: i64,
    pub to: i64,
}

impl Period {
    pub fn before(to: i64, length: i64) -> Self {
        Self { from: to.saturating_sub(length), to }
    }

    /// The part of it from `earliest` on.
    fn since(self, earliest: Option<i64>) -> Self {
        let from = earliest.map_or(self.from, |earliest| earliest.saturating_sub(1));
        Self { from: from.clamp(self.from, self.to), ..self }
    }

    fn span(self) -> RangeInclusive<i64> {
        self.from.saturating_add(1)..=self.to
    }
}

/// Null where there is nothing to divide by.
fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

fn seconds_between(from: i64, to: i64) -> f64 {
    to.saturating_sub(from) as f64 / 1000.0
}
