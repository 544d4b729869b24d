//! Time as the library counts it: epoch milliseconds in an `i64`, as Kafka does.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The wall clock, in epoch milliseconds.
pub fn now_millis() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, millis)
}

/// Saturates far enough below `i64::MAX` that a few durations can be added to a timestamp.
pub(crate) fn millis(duration: Duration) -> i64 {
    duration.as_millis().min(i64::MAX as u128 / 16) as i64
}
