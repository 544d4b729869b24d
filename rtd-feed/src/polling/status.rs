//! Tells the operator how the feed is doing: in metrics, in health and in the log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts};
use rtd_service::{Health, Monitor};

use super::condition::Condition;
use crate::{EntityOutcome, Snapshot};

/// The Kafka client keeps trying for much longer before it reports a failure.
const SLOWEST_HEALTHY_PUBLISH: Duration = Duration::from_secs(10);

pub(super) struct Status {
    condition: Mutex<Condition>,
    last_publish: Mutex<Health>,
    publishing_since: Mutex<Option<Instant>>,
    polls: IntCounterVec,
    entities: IntCounterVec,
    vehicles: IntGauge,
    snapshot_time: IntGauge,
    frozen: IntGauge,
    published: IntCounter,
    publish_failures: IntCounter,
    dropped: IntCounter,
    pub backlog: IntGauge,
}

impl Status {
    pub fn register(
        monitor: &Monitor,
        frozen_after: Option<Duration>,
    ) -> prometheus::Result<Arc<Self>> {
        let counter = |name, help| monitor.register(IntCounter::new(name, help)?);
        let gauge = |name, help| monitor.register(IntGauge::new(name, help)?);
        let by_outcome = |name, help, outcomes: &[&str]| {
            let counters = IntCounterVec::new(Opts::new(name, help), &["outcome"])?;
            // A series that starts at 0 shows its first increase in a rate.
            outcomes.iter().for_each(|outcome| counters.with_label_values(&[outcome]).reset());
            monitor.register(counters)
        };
        let outcomes = EntityOutcome::ALL.map(EntityOutcome::name);
        let status = Arc::new(Self {
            condition: Mutex::new(Condition::new(frozen_after)),
            last_publish: Mutex::new(Health::failing("nothing published yet")),
            publishing_since: Mutex::new(None),
            polls: by_outcome("rtd_feed_polls_total", "Polls", &["ok", "not-modified", "failed"])?,
            entities: by_outcome("rtd_feed_entities_total", "Entities read", &outcomes)?,
            vehicles: gauge("rtd_feed_vehicles", "Vehicles in the last snapshot")?,
            snapshot_time: gauge("rtd_feed_snapshot_timestamp_seconds", "Time in the last header")?,
            frozen: gauge("rtd_feed_frozen", "1 while the feed shows nothing new")?,
            published: counter("rtd_feed_published_total", "Positions published")?,
            publish_failures: counter(
                "rtd_feed_publish_failures_total",
                "Failed attempts to publish",
            )?,
            dropped: counter("rtd_feed_dropped_total", "Positions dropped from a full backlog")?,
            backlog: gauge("rtd_feed_backlog", "Positions waiting to be published")?,
        });
        let (feed, publishing) = (status.clone(), status.clone());
        monitor.add_check("feed", move || feed.condition.lock().health());
        monitor.add_check("publishing", move || publishing.publishing_health(Instant::now()));
        Ok(status)
    }

    /// `None` is "not modified".
    pub fn polled(&self, snapshot: Option<&Snapshot>, source: &str) {
        match snapshot {
            Some(snapshot) => self.count(snapshot, source),
            None => {
                self.polls.with_label_values(&["not-modified"]).inc();
                tracing::info!("{source} has not changed");
            }
        }
        let frozen_for = {
            let mut condition = self.condition.lock();
            condition.answered(snapshot, Instant::now());
            condition.frozen_for()
        };
        match frozen_for {
            Some(time) => {
                tracing::warn!("{source} is frozen: nothing new for {} s", time.as_secs())
            }
            None if self.frozen.get() == 1 => tracing::info!("{source} is moving again"),
            None => {}
        }
        self.frozen.set(frozen_for.is_some().into());
    }

    fn count(&self, snapshot: &Snapshot, source: &str) {
        self.polls.with_label_values(&["ok"]).inc();
        for outcome in EntityOutcome::ALL {
            self.entities.with_label_values(&[outcome.name()]).inc_by(snapshot.counts[outcome]);
        }
        self.vehicles.set(snapshot.vehicles as i64);
        self.snapshot_time.set(snapshot.timestamp.unwrap_or(0) / 1000);
        for warning in snapshot.warnings() {
            tracing::warn!("{source}: {warning}");
        }
    }

    pub fn poll_failed(&self, cause: String) {
        tracing::warn!("poll failed: {cause}");
        self.polls.with_label_values(&["failed"]).inc();
        self.condition.lock().failed(cause);
    }

    fn publishing_health(&self, now: Instant) -> Health {
        let last = self.last_publish.lock().clone();
        match self.publishing_since.lock().map(|since| now.saturating_duration_since(since)) {
            Some(waited) if last.healthy && waited > SLOWEST_HEALTHY_PUBLISH => {
                Health::failing(format!("a snapshot has been waiting for {} s", waited.as_secs()))
            }
            _ => last,
        }
    }

    pub fn publishing(&self) {
        *self.publishing_since.lock() = Some(Instant::now());
    }

    pub fn published(&self, positions: usize) {
        *self.publishing_since.lock() = None;
        self.published.inc_by(positions as u64);
        *self.last_publish.lock() =
            Health::ok(format!("{} positions published", self.published.get()));
    }

    pub fn publish_failed(&self, cause: &kstreams::Error) {
        tracing::warn!("publishing failed and will be tried again: {cause}");
        self.publish_failures.inc();
        *self.last_publish.lock() = Health::failing(cause.to_string());
    }

    pub fn dropped(&self, positions: usize) {
        if positions > 0 {
            tracing::warn!("FEED_BACKLOG is full: dropped the {positions} oldest positions");
            self.dropped.inc_by(positions as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_publish_that_hangs_fails_health_before_it_reports_an_error() {
        let status = Status::register(&Monitor::new(), None).unwrap();
        let much_later = Instant::now() + Duration::from_secs(3600);
        status.published(1);
        assert!(status.publishing_health(much_later).healthy);
        status.publishing();
        assert!(!status.publishing_health(much_later).healthy);
    }
}
