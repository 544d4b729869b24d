//! Passes librdkafka's warnings on. In an outage each client warns for each broker, partition and
//! retry, so only so many are let through, and the rest are counted.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(60);
const LINES_PER_PERIOD: u64 = 60;

static ALLOWANCE: Mutex<Allowance> = Mutex::new(Allowance { began: None, lines: 0 });

pub(super) fn warn(facility: &str, line: &str) {
    // One `Connection` serves consumers and producers, so each ignores some of its properties.
    if facility == "CONFWARN" && line.contains("will be ignored by this") {
        return;
    }
    let admitted = ALLOWANCE.lock().unwrap_or_else(PoisonError::into_inner).admit(Instant::now());
    if let Some(left_out) = admitted {
        tracing::warn!(target: "librdkafka", left_out = (left_out > 0).then_some(left_out), "{line}");
    }
}

struct Allowance {
    began: Option<Instant>,
    lines: u64,
}

impl Allowance {
    /// If this line may be logged, how many were left out just before it.
    fn admit(&mut self, now: Instant) -> Option<u64> {
        let mut left_out = 0;
        if self.began.is_none_or(|began| now - began >= PERIOD) {
            left_out = self.lines.saturating_sub(LINES_PER_PERIOD);
            *self = Self { began: Some(now), lines: 0 };
        }
        self.lines += 1;
        (self.lines <= LINES_PER_PERIOD).then_some(left_out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_short_and_the_next_period_tells_by_how_much() {
        let (mut allowance, start) = (Allowance { began: None, lines: 0 }, Instant::now());
        let admitted: Vec<_> = (0..1000).filter_map(|_| allowance.admit(start)).collect();
        assert_eq!(admitted, [0; 60]);
        assert_eq!(allowance.admit(start + PERIOD), Some(940));
        assert_eq!(allowance.admit(start + PERIOD), Some(0));
    }
}
