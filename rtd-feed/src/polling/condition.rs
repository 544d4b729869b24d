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
    /// Why most vehicles of the last snapshot were left out, and in how many in a row they were.
    refusal: Option<(String, u32)>,
    /// Why the feed is not polled at all.
    pub fault: Option<String>,
}

struct Content {
    fingerprint: u64,
    vehicles: usize,
    first_seen: Instant,
    last_seen: Instant,
}

impl Condition {
    pub fn new(frozen_after: Option<Duration>) -> Self {
        let last_failure = String::new();
        Self {
            frozen_after,
            failures_in_a_row: 0,
            last_failure,
            content: None,
            refusal: None,
            fault: None,
        }
    }

    pub fn failed(&mut self, cause: String) {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        self.last_failure = cause;
    }

    /// `None` is "not modified".
    pub fn answered(&mut self, snapshot: Option<&Snapshot>, now: Instant) {
        self.failures_in_a_row = 0;
        if let Some(snapshot) = snapshot {
            // A feed that has never been usable gets no benefit of the doubt.
            let earlier = match (&self.refusal, &self.content) {
                (Some((_, in_a_row)), _) => *in_a_row,
                (None, Some(_)) => 0,
                (None, None) => FAILURES_UNTIL_UNHEALTHY,
            };
            self.refusal = snapshot.counts.refusal().map(|why| (why, earlier.saturating_add(1)));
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

    /// False while the first poll is awaited.
    pub fn is_known(&self) -> bool {
        self.content.is_some() || self.failures_in_a_row > 0 || self.fault.is_some()
    }

    /// For how long a frozen feed has shown nothing new.
    pub fn frozen_for(&self) -> Option<Duration> {
        let content = self.content.as_ref()?;
        let unchanged = content.last_seen - content.first_seen;
        (unchanged >= self.frozen_after?).then_some(unchanged)
    }

    pub fn health(&self) -> Health {
        if let Some(fault) = &self.fault {
            return Health::failing(fault);
        }
        if let Some((why, FAILURES_UNTIL_UNHEALTHY..)) = &self.refusal {
            return Health::failing(why);
        }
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
    fn health_fails_while_most_vehicles_are_left_out() {
        let mut refused = snapshot(1, &[]);
        refused.counts.count(crate::EntityOutcome::NoId);
        let (usable, mut condition) = (snapshot(1, &[1]), Condition::new(None));
        let healthy = [&refused, &usable, &refused, &refused, &refused].map(|snapshot| {
            condition.answered(Some(snapshot), Instant::now());
            condition.health().healthy
        });
        assert_eq!(healthy, [false, true, true, true, false]);
        assert!(condition.health().detail.starts_with("1 of 1 vehicles are no-id"));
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
