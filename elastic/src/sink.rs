//! The running sink: its workers, their retries, and what it tells the monitor.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use jiff::civil::Date;
use kstreams::kafka::{Connection, create_topics};
use kstreams::serdes::Registry;
use kstreams::{RawRecord, now_millis};
use parking_lot::Mutex;
use prometheus::{IntCounter, IntCounterVec, Opts};
use rtd_inbox::{Inbox, LONG_WAIT, Start, Subscription};
use rtd_service::{
    ApplicationSettings, Backoff, Health, Monitor, OccasionalWriter, Shutdown, TopicSettings,
    wait_for_kafka,
};

use crate::bulk::{self, Rejection};
use crate::http::Refusal;
use crate::months::Months;
use crate::worker::{Destination, Worker};
use crate::{Client, ElasticSettings, dead_letters, retention, template};

/// Names the consumer group, the health checks and the metrics.
pub const STAGE: &str = "elastic";

const LAST_CHANCE_PAUSE: Duration = Duration::from_millis(200);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);

/// Templates are checked again after this long, since a cluster can be replaced unnoticed between
/// two requests. It also keeps the health check true while no records come.
const TEMPLATE_INTERVAL: Duration = Duration::from_secs(20);

/// Without Kafka nothing keeps the queued records, so a stop waits this long for a failing cluster.
const LAST_CHANCE: Duration = Duration::from_secs(10);

/// What is in each worker's way.
type Problems = Arc<Mutex<BTreeMap<u8, String>>>;

pub struct Sink {
    settings: ElasticSettings,
    names: TopicSettings,
    topics: Vec<String>,
    client: Client,
    registry: Registry,
    kafka: Option<Connection>,
    dead_letters: Option<OccasionalWriter>,
    templates_checked: Mutex<Option<Instant>>,
    months: Months,
    was_admitted: AtomicBool,
    problems: Problems,
    records: IntCounterVec,
    retries: IntCounter,
}

impl Sink {
    /// Checks the settings, and contacts nothing. `kafka` is `None` in an embedded run.
    pub fn new(
        settings: &ElasticSettings,
        names: &TopicSettings,
        kafka: Option<&Connection>,
        registry: &Registry,
        monitor: &Monitor,
    ) -> Result<Self> {
        let problems = Problems::new(Mutex::new([(0, "starting".into())].into()));
        let watched = problems.clone();
        monitor.add_check(STAGE, move || match watched.lock().values().next() {
            Some(problem) => Health::failing(problem),
            None => Health::ok("indexing"),
        });
        let records = Opts::new("rtd_elastic_records_total", "Settled records, by outcome");
        let records = IntCounterVec::new(records, &["outcome"])?;
        // An alert on a rise needs the series from before it.
        for outcome in ["undecodable", "invalid-timestamp", "malformed", "too-large"] {
            records.with_label_values(&[outcome]).reset();
        }
        let retries = IntCounter::new("rtd_elastic_retries_total", "Attempts that failed")?;
        Ok(Self {
            settings: settings.clone(),
            names: names.clone(),
            topics: settings.topics(names),
            client: settings.client()?,
            registry: registry.clone(),
            kafka: kafka.cloned(),
            dead_letters: kafka.map(OccasionalWriter::new),
            templates_checked: Mutex::default(),
            months: Months::default(),
            was_admitted: AtomicBool::new(false),
            problems,
            records: monitor.register(records)?,
            retries: monitor.register(retries)?,
        })
    }

    /// What to give the inbox.
    pub fn subscription(&self, application: &ApplicationSettings) -> Subscription {
        let usual = Subscription::shared(application, STAGE, &self.topics, Start::Beginning);
        let group = self.settings.elasticsearch_group_id.clone().unwrap_or(usual.group);
        Subscription { group, ..usual }
    }

    /// Indexes until the inbox ends or `stop` is requested. Embedded, a stop still waits for the
    /// inbox's end, unless the cluster keeps failing. An error requests `stop` too.
    pub fn run(&self, inbox: &Inbox, stop: &Shutdown) -> Result<()> {
        let has_ended = Shutdown::new();
        inbox.hurry_on(stop);
        std::thread::scope(|scope| {
            if let Some(days) = self.settings.elasticsearch_retention_days {
                let has_ended = &has_ended;
                scope.spawn(move || self.prune_until(days, has_ended));
            }
            let start = |number| {
                scope.spawn(move || self.work(number, inbox, stop).inspect_err(|_| stop.request()))
            };
            let workers: Vec<_> = (0..self.settings.elasticsearch_concurrency).map(start).collect();
            let ends: Vec<_> = workers.into_iter().map(|worker| worker.join()).collect();
            has_ended.request();
            ends.into_iter().try_for_each(|end| end.map_err(|_| anyhow!("a worker panicked"))?)
        })
    }

    /// Creates the missing topics, so that a job which does not write one of them does not leave
    /// the sink waiting for it. It waits for a Kafka that is not up yet.
    pub fn create_topics(&self, monitor: &Monitor, stop: &Shutdown) -> Result<()> {
        let Some(connection) = &self.kafka else { return Ok(()) };
        let specs: Vec<_> = self.topics.iter().map(|topic| self.names.spec(topic)).collect();
        // The inbox's own check takes over under this name.
        let check = format!("{STAGE}-input");
        wait_for_kafka(monitor, &check, stop, || create_topics(connection, &specs))?;
        Ok(())
    }

    fn work(&self, number: u8, inbox: &Inbox, stop: &Shutdown) -> Result<()> {
        let mut worker = Worker::new(&self.registry, &self.names);
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));
        // No wait before the templates are in place, since health fails until then.
        let (mut stuck_since, mut wait) = (None, Duration::ZERO);
        while !(self.kafka.is_some() && stop.is_requested()) {
            if worker.unsettled() == 0 {
                match inbox.receive(self.settings.elasticsearch_batch_size.into(), wait)? {
                    Some(batch) => worker.accept(batch),
                    None => break,
                }
            }
            let before = worker.unsettled();
            let outcome = self.check_templates().and_then(|()| worker.advance(self));
            wait = if outcome.is_ok() { LONG_WAIT } else { Duration::ZERO };
            if outcome.is_ok() || worker.unsettled() < before {
                backoff.reset();
                stuck_since = None;
            }
            self.report(number, outcome.as_ref().err().map(|error| format!("{error:#}")));
            let Err(error) = outcome else { continue };

            // Credentials that have worked may work again, after a restart or a rotation.
            let is_refused = matches!(Refusal::status_of(&error), Some(401 | 403));
            // Embedded, a cluster that comes up late must not end a run that others rely on by now.
            let may_end = self.kafka.is_some() || self.retries.get() == 0;
            if is_refused && may_end && !self.was_admitted.load(Ordering::Relaxed) {
                return Err(error.context("check the ELASTICSEARCH_ credentials and their role"));
            }
            self.retries.inc();
            if !stop.sleep(backoff.next_delay()) && self.kafka.is_none() && worker.unsettled() > 0 {
                if stuck_since.get_or_insert_with(Instant::now).elapsed() >= LAST_CHANCE {
                    let left = worker.unsettled();
                    return Err(error.context(format!("stopped with {left} records not indexed")));
                }
                std::thread::sleep(LAST_CHANCE_PAUSE);
            }
        }
        Ok(())
    }

    /// An index that is created without its template keeps the wrong types for the whole month.
    fn check_templates(&self) -> Result<()> {
        let mut checked = self.templates_checked.lock();
        let is_due = checked.is_none_or(|at| at.elapsed() >= TEMPLATE_INTERVAL);
        if is_due && !self.settings.elasticsearch_skip_template {
            template::install(&self.client, &self.topics)?;
            self.was_admitted.store(true, Ordering::Relaxed);
            *checked = Some(Instant::now());
        }
        Ok(())
    }

    fn prune_until(&self, days: u16, end: &Shutdown) {
        loop {
            let pruned = retention::prune(&self.client, &self.topics, days, now_millis());
            if let Err(error) = &pruned {
                tracing::warn!("cannot apply the retention: {error:#}");
            }
            if !end.sleep(if pruned.is_ok() { PRUNE_INTERVAL } else { PRUNE_INTERVAL / 60 }) {
                return;
            }
        }
    }

    /// Logs only what is new, so that a long outage takes few lines.
    fn report(&self, worker: u8, problem: Option<String>) {
        let mut problems = self.problems.lock();
        match problem {
            Some(problem) => {
                if !problems.values().any(|known| *known == problem) {
                    tracing::warn!("indexing is paused: {problem}");
                }
                problems.insert(worker, problem);
            }
            None if problems.remove(&worker).is_some() && problems.is_empty() => {
                tracing::info!("indexing {}", self.topics.join(", "));
            }
            None => {}
        }
    }
}

impl Destination for Sink {
    fn prepare(&self, topic: &str, day: Date) -> Result<()> {
        if self.settings.elasticsearch_daily_indices {
            return Ok(());
        }
        let prepared = self.months.prepare(&self.client, topic, day);
        prepared.inspect_err(|_| *self.templates_checked.lock() = None)
    }

    fn bulk(&self, body: &[u8]) -> Result<Vec<u8>> {
        let reply = self.client.call("POST", bulk::PATH, "application/x-ndjson", body);
        match reply {
            Ok(_) => self.was_admitted.store(true, Ordering::Relaxed),
            Err(_) => *self.templates_checked.lock() = None,
        }
        reply
    }

    fn dead_letter(&self, rejected: &[(&RawRecord, &Rejection)]) -> Result<()> {
        dead_letters::send(self.dead_letters.as_ref(), &self.names, rejected)
    }

    fn count(&self, outcome: &str, records: usize) {
        self.records.with_label_values(&[outcome]).inc_by(records as u64);
    }
}
