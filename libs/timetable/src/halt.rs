//! Tells when a vehicle has parked a little short of its last stop, and so has arrived.

use serde::{Deserialize, Serialize};

use crate::journey::{Journey, seconds};

/// A vehicle that stays within this distance is standing.
pub(crate) const STANDING_METERS: f64 = 25.0;
/// Longer than a red light.
pub(crate) const PARKED_SECONDS: f64 = 150.0;

/// Where a vehicle came to be where it is now, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Halt(Option<(f32, i64)>);

impl Halt {
    pub fn began_at(&self, time: i64) -> bool {
        self.0.is_some_and(|(_, since)| since == time)
    }

    /// Takes a position, and returns since when the vehicle has been parked, if it has.
    pub fn parked_since(&mut self, journey: &Journey, time: i64, along: f64) -> Option<i64> {
        let last = journey.last();
        let from = journey.along(last) - journey.mode.parking();
        if along <= from.max(journey.exit(last - 1)) {
            self.0 = None;
            return None;
        }
        self.0.take_if(|(stood, _)| along - f64::from(*stood) > STANDING_METERS);
        let (_, since) = *self.0.get_or_insert((along as f32, time));
        (seconds(since, time) >= PARKED_SECONDS).then_some(since)
    }
}
