//! Deletes the repartition records that have been processed. Nothing else limits those topics.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Instance;
use super::health::{Failures, Position};
use super::ports::Offsets;

const INTERVAL: Duration = Duration::from_secs(30);
/// Until it is clear whether a failure lasts.
const RETRY_INTERVAL: Duration = Duration::from_secs(6);

pub(super) struct Purger {
    purged: Offsets,
    /// On the clock's uptime.
    due_at: Duration,
    failures: Failures,
    /// Whether the topics that could not be purged have no retention either.
    is_growing: bool,
}

impl Purger {
    pub fn new(now: Duration) -> Self {
        let (purged, failures) = Default::default();
        Self { purged, due_at: now + INTERVAL, failures, is_growing: false }
    }

    pub fn step(&mut self, instance: &Instance, positions: &[Position], now: Duration) {
        if now < self.due_at {
            return;
        }
        self.due_at = now + INTERVAL;
        let layout = &instance.layout;
        let is_own = |(sub, input): (usize, usize)| layout.subs[sub].inputs[input].is_repartition;
        let own = positions.iter().filter(|at| layout.reader(&at.partition.0).is_some_and(is_own));
        let processed: Offsets = own.map(|at| (at.partition.clone(), at.committed)).collect();
        let is_needed = processed != self.purged && processed.values().any(|offset| *offset > 0);
        let Err(error) = (if is_needed { instance.log.purge(&processed) } else { Ok(()) }) else {
            self.purged = processed;
            return self.failures.clear();
        };
        if !self.failures.any() {
            tracing::warn!("{error}");
        }
        instance.handle.metrics.lock().failed_purges += 1;
        self.failures.note(&error, now);
        if self.failures.lasting(now).is_none() {
            self.due_at = now + RETRY_INTERVAL;
        }
        let topics = BTreeSet::from_iter(processed.keys().map(|(topic, _)| topic));
        self.is_growing = topics.into_iter().any(|topic| {
            let settings = instance.log.settings(topic).unwrap_or_default();
            let is_unlimited = |limit| settings.get(limit).is_none_or(|value| value == "-1");
            is_unlimited("retention.ms") && is_unlimited("retention.bytes")
        });
    }

    pub fn problem(&self, now: Duration) -> Option<String> {
        let cause = self.failures.lasting(now).filter(|_| self.is_growing)?;
        Some(format!(
            "{cause}; the repartition topics grow for ever, so grant the Delete operation on them, \
             or give them a retention.ms"
        ))
    }
}
