//! Tells the operator how one feed is doing: in metrics, in health and in the log.

use std::fmt::Display;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts};
use rtd_service::{Health, Monitor};

use super::condition::Condition;
use crate::{EntityOutcome, Snapshot};

pub(super) struct Status {
    pub name: Option<String>,
    /// Among several feeds, a lasting trouble is logged when it begins and ends, not at each poll.
    is_one_of_several: bool,
    condition: Mutex<Condition>,
    last_warnings: Mutex<Vec<String>>,
    polls: IntCounterVec,
    entities: IntCounterVec,
    vehicles: IntGauge,
    snapshot_time: IntGauge,
    frozen: IntGauge,
    healthy: IntGauge,
    dropped: IntCounter,
    pub published: IntCounter,
    pub publish_failures: IntCounter,
    pub backlog: IntGauge,
}

impl Status {
    pub fn register(
        monitor: &Monitor,
        name: Option<String>,
        is_one_of_several: bool,
    ) -> prometheus::Result<Arc<Self>> {
        let labels = || name.iter().map(|name| ("feed".to_owned(), name.clone())).collect();
        let opts = |name: &str, help: &str| Opts::new(name, help).const_labels(labels());
        let counter = |name, help| monitor.register(IntCounter::with_opts(opts(name, help))?);
        let gauge = |name, help| monitor.register(IntGauge::with_opts(opts(name, help))?);
        let by_outcome = |name, help, outcomes: &[&str]| {
            let counters = IntCounterVec::new(opts(name, help), &["outcome"])?;
            // A series that starts at 0 shows its first increase in a rate.
            outcomes.iter().for_each(|outcome| counters.with_label_values(&[outcome]).reset());
            monitor.register(counters)
        };
        let outcomes = EntityOutcome::ALL.map(EntityOutcome::name);
        Ok(Arc::new(Self {
            is_one_of_several,
            condition: Mutex::new(Condition::new(None)),
            last_warnings: Mutex::default(),
            polls: by_outcome("rtd_feed_polls_total", "Polls", &["ok", "not-modified", "failed"])?,
            entities: by_outcome("rtd_feed_entities_total", "Entities read", &outcomes)?,
            vehicles: gauge("rtd_feed_vehicles", "Vehicles in the last snapshot")?,
            snapshot_time: gauge("rtd_feed_snapshot_timestamp_seconds", "Time in the last header")?,
            frozen: gauge("rtd_feed_frozen", "1 while the feed shows nothing new")?,
            healthy: gauge("rtd_feed_healthy", "1 while the feed is healthy")?,
            published: counter("rtd_feed_published_total", "Positions published")?,
            publish_failures: counter(
                "rtd_feed_publish_failures_total",
                "Failed attempts to publish",
            )?,
            dropped: counter("rtd_feed_dropped_total", "Positions dropped from a full backlog")?,
            backlog: gauge("rtd_feed_backlog", "Positions waiting to be published")?,
            name,
        }))
    }

    /// `text`, after the feed's name if it has one.
    pub fn about(&self, text: impl Display) -> String {
        self.name.as_ref().map_or_else(|| text.to_string(), |name| format!("feed {name}: {text}"))
    }

    pub fn health(&self) -> Health {
        self.condition.lock().health()
    }

    /// Not healthy, and not merely waiting for the first poll.
    pub fn is_failing(&self) -> bool {
        let condition = self.condition.lock();
        condition.is_known() && !condition.health().healthy
    }

    /// `frozen_after` is `None` for a replay.
    pub fn opened(&self, frozen_after: Option<Duration>) {
        *self.condition.lock() = Condition::new(frozen_after);
    }

    /// Notes why the feed is polled no more, and returns what to tell the user.
    pub fn give_up(&self, fault: String) -> String {
        self.healthy.set(0);
        self.about(self.condition.lock().fault.insert(fault))
    }

    /// `None` is "not modified".
    pub fn polled(&self, snapshot: Option<&Snapshot>, source: &str) {
        let was_failing = self.is_failing();
        let source = self.about(source);
        match snapshot {
            Some(snapshot) => self.count(snapshot, &source),
            None => {
                self.polls.with_label_values(&["not-modified"]).inc();
                if !self.is_one_of_several {
                    tracing::info!("{source} has not changed");
                }
            }
        }
        let mut condition = self.condition.lock();
        condition.answered(snapshot, Instant::now());
        let (frozen_for, is_healthy) = (condition.frozen_for(), condition.health().healthy);
        drop(condition);
        let was_frozen = self.frozen.get() == 1;
        match frozen_for {
            Some(_) if was_frozen && self.is_one_of_several => {}
            Some(time) => {
                tracing::warn!("{source} is frozen: nothing new for {} s", time.as_secs())
            }
            None if was_frozen => tracing::info!("{source} is moving again"),
            None if was_failing && is_healthy => tracing::info!("{source} is healthy again"),
            None => {}
        }
        self.frozen.set(frozen_for.is_some().into());
        self.healthy.set(is_healthy.into());
    }

    fn count(&self, snapshot: &Snapshot, source: &str) {
        self.polls.with_label_values(&["ok"]).inc();
        for outcome in EntityOutcome::ALL {
            self.entities.with_label_values(&[outcome.name()]).inc_by(snapshot.counts[outcome]);
        }
        self.vehicles.set(snapshot.vehicles as i64);
        self.snapshot_time.set(snapshot.timestamp.unwrap_or(0) / 1000);
        self.warn(snapshot.warnings().map(|warning| format!("{source}: {warning}")).collect());
    }

    pub fn poll_failed(&self, cause: String) {
        self.warn(vec![self.about(format_args!("poll failed: {cause}"))]);
        self.polls.with_label_values(&["failed"]).inc();
        self.condition.lock().failed(cause);
        self.healthy.set(self.health().healthy.into());
    }

    /// Takes all the warnings of one poll.
    fn warn(&self, warnings: Vec<String>) {
        let mut last = self.last_warnings.lock();
        for warning in warnings.iter().filter(|it| !(self.is_one_of_several && last.contains(it))) {
            tracing::warn!("{warning}");
        }
        *last = warnings;
    }

    pub fn dropped(&self, positions: usize) {
        if positions > 0 {
            let text = format!("FEED_BACKLOG is full: dropped the {positions} oldest positions");
            tracing::warn!("{}", self.about(text));
            self.dropped.inc_by(positions as u64);
        }
    }
}
