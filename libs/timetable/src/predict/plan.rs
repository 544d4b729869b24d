//! What is expected between a stop and the next, by the timetable alone.
//!
//! The numbers here and in `history.rs` were fitted together to four agencies' positions.

use crate::journey::{Journey, after, seconds};
use crate::trip::Timing;

/// Timetables are often rounded to the minute, so times are evened out by this much at most.
const ROUNDING_SECONDS: f64 = 60.0;
/// The time to the last stop is padded, so that a late vehicle can recover.
const LAST_SEGMENT_SHARE: f64 = 0.85;
const DWELL_SHARE: f64 = 0.25;
const MAX_DWELL_SECONDS: f64 = 40.0;
const START_SECONDS: f64 = 10.0;
/// How likely an early vehicle is to wait where the timetable has it stand, and at a timepoint.
const HOLD_AT_STAND: f64 = 0.9;
const HOLD_AT_TIMEPOINT: f64 = 0.7;
/// Drivers leave a timepoint a little before its time.
const TIMEPOINT_LEAD_SECONDS: f64 = 45.0;
/// A late vehicle saves this share of its driving time, in full once it is so many seconds late.
const HURRY: (f64, f64) = (0.1, 45.0);

/// All in seconds, but for `hold`.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    /// The time in the stop's zone, without waiting for the timetable.
    pub dwell: f64,
    /// The share of early vehicles that wait for the timetable.
    pub hold: f64,
    /// How long after its scheduled departure a vehicle that waited leaves.
    pub release: f64,
    /// From the stop's zone to the next one's, at an easy [`pace`].
    pub run: f64,
}

impl Plan {
    pub fn of(journey: &Journey, stop: usize) -> Self {
        let share = if stop + 1 == journey.last() { LAST_SEGMENT_SHARE } else { 1.0 };
        let due = evened_seconds(journey, stop) * share;
        if stop == 0 {
            return Self { dwell: 0.0, hold: 1.0, release: START_SECONDS, run: due };
        }
        let call = journey.trip.calls[stop];
        let (hold, release) = match call.timing {
            _ if call.departure > call.arrival => (HOLD_AT_STAND, 0.0),
            Timing::Estimated => (0.0, 0.0),
            _ if journey.mode.is_rail => (HOLD_AT_STAND, 0.0),
            Timing::Timepoint => (HOLD_AT_TIMEPOINT, -TIMEPOINT_LEAD_SECONDS),
            Timing::Given => (0.0, -TIMEPOINT_LEAD_SECONDS),
        };
        let dwell = (due * DWELL_SHARE).min(MAX_DWELL_SECONDS);
        Self { dwell, hold, release, run: due - dwell }
    }

    /// When a vehicle that reaches the stop at `arrival` leaves it.
    pub fn departure(&self, journey: &Journey, stop: usize, arrival: i64) -> i64 {
        let ready = after(arrival, self.dwell);
        if !journey.has_schedule {
            return if stop == 0 { ready.max(journey.start) } else { ready };
        }
        let slack = (seconds(ready, journey.departure(stop)) + self.release).max(0.0);
        // What most vehicles do is a better guess than the mean of waiting and not waiting.
        let likelihood = if stop == 0 { 1.0 } else { ((self.hold - 0.3) / 0.4).clamp(0.0, 1.0) };
        after(ready, slack * likelihood)
    }
}

/// The scheduled time from a stop to the next, moved towards its share of the three segments around.
fn evened_seconds(journey: &Journey, stop: usize) -> f64 {
    let due = |stop| seconds(journey.departure(stop), journey.arrival(stop + 1));
    let around = stop.saturating_sub(1)..journey.last().min(stop + 2);
    let meters = journey.along(around.end) - journey.along(around.start);
    let share = (journey.along(stop + 1) - journey.along(stop)) / meters.max(1.0);
    let even = around.map(due).sum::<f64>() * share;
    even.clamp(due(stop) - ROUNDING_SECONDS, due(stop) + ROUNDING_SECONDS)
}

/// The share of the easy driving time that a vehicle takes, if it leaves a stop at this time.
pub(super) fn pace(journey: &Journey, stop: usize, departure: i64) -> f64 {
    let late = if journey.has_schedule { seconds(journey.departure(stop), departure) } else { 0.0 };
    1.0 - HURRY.0 * (late / HURRY.1).clamp(0.0, 1.0)
}
