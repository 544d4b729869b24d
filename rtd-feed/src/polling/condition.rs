//! Judges a feed by its recent polls: is it answering, and is it still moving?

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use rtd_service::Health;

use crate::Snapshot;

/// Real feeds fail a poll now and then, and nobody should be woken for that.
const FAILURES_UNTIL_UNHEALTHY: u32 = 3;

pub(super) struct Condition {
    /// `None` for a replay, which cannot freeze.
    frozen_after: Option<Duration>,
    failures_in_a_row: u32,
    last_failure: String,
    content: Option<Content>,
}

struct Content {
    fingerprint: u64,
    vehicles: usize,
    first_seen: Instant,
    last_seen: Instant,
}

impl Condition {
    pub fn new(frozen_after: Option<Duration>) -> Self {
        Self { frozen_after, failures_in_a_row: 0, last_failure: String::new(), content: None }
    }

    pub fn failed(&mut self, cause: String) {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.last_failure = cause;
    }

    /// `None` is "not modified".
    pub fn answered(&mut self, snapshot: Option<&Snapshot>, now: Instant) {
        self.failures_in_a_row = 0;
        if let Some(snapshot) = snapshot {
            let fingerprint = fingerprint(snapshot);
            if self.content.as_ref().is_none_or(|content| content.fingerprint != fingerprint) {
                let vehicles = snapshot.vehicles;
                self.content =
                    Some(Content { fingerprint, vehicles, first_seen: now, last_seen: now });
            }
        }
        if let Some(content) = &mut self.content {
            content.last_seen = now;
        }
    }

    /// For how long a frozen feed has shown nothing new.
    pub fn frozen_for(&self) -> Option<Duration> {
        let content = self.content.as_ref()?;
        let unchanged = content.last_seen - content.first_seen;
        (unchanged >= self.frozen_after?).then_some(unchanged)
    }

    pub fn health(&self) -> Health {
        match (&self.content, self.failures_in_a_row, self.frozen_for()) {
            (None, 0, _) => Health::failing("waiting for the first poll"),
            (content, failures @ 1.., frozen) => Health {
                healthy: content.is_some()
                    && failures < FAILURES_UNTIL_UNHEALTHY
                    && frozen.is_none(),
                detail: format!(
                    "failed polls in a row: {failures}; the last: {}",
                    self.last_failure
                ),
            },
            (_, _, Some(time)) => {
                Health::failing(format!("frozen: nothing new for {} s", time.as_secs()))
            }
            (Some(content), ..) => {
                Health::ok(format!("{} vehicles in the last snapshot", content.vehicles))
            }
        }
    }
}

/// A stuck feed often keeps renewing its header, so that counts only while no vehicle is out.
fn fingerprint(snapshot: &Snapshot) -> u64 {
    let hasher = foldhash::quality::FixedState::default();
    let reports =
        snapshot.positions.iter().map(|report| hasher.hash_one((&report.id, report.timestamp)));
    reports.reduce(u64::wrapping_add).unwrap_or_else(|| hasher.hash_one(snapshot.timestamp))
}

#[cfg(test)]
mod tests {
    use rtd_model::BusPositionFeed;

    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn snapshot(header: i64, reports: &[i64]) -> Snapshot {
        let report = |&timestamp| BusPositionFeed { timestamp, ..BusPositionFeed::default() };
        Snapshot {
            timestamp: Some(header),
            positions: reports.iter().map(report).collect(),
            ..Snapshot::default()
        }
    }

    #[test]
    fn a_feed_is_frozen_until_a_vehicle_reports_again() {
        let (mut condition, start) = (Condition::new(Some(5 * MINUTE)), Instant::now());
        condition.answered(Some(&snapshot(1, &[1, 2])), start);
        condition.answered(Some(&snapshot(2, &[2, 1])), start + 4 * MINUTE);
        assert!(condition.health().healthy);
        condition.answered(None, start + 5 * MINUTE);
        assert_eq!(condition.health(), Health::failing("frozen: nothing new for 300 s"));
        condition.answered(Some(&snapshot(2, &[1, 3])), start + 6 * MINUTE);
        assert!(condition.health().healthy);
    }

    #[test]
    fn an_empty_feed_is_alive_while_its_header_moves() {
        let (mut condition, start) = (Condition::new(Some(MINUTE)), Instant::now());
        condition.answered(Some(&snapshot(1, &[])), start);
        condition.answered(Some(&snapshot(2, &[])), start + MINUTE);
        assert_eq!(condition.frozen_for(), None);
        condition.answered(Some(&snapshot(2, &[])), start + 2 * MINUTE);
        assert_eq!(condition.frozen_for(), Some(MINUTE));
    }

    #[test]
    fn health_fails_before_the_first_snapshot_and_after_three_failures() {
        let mut condition = Condition::new(None);
        condition.failed("401".into());
        assert!(!condition.health().healthy);
        condition.answered(Some(&snapshot(1, &[1])), Instant::now());
        for healthy in [true, true, false] {
            condition.failed("503".into());
            assert_eq!(condition.health().healthy, healthy);
        }
        assert!(condition.health().detail.ends_with("503"));
    }
}
