//! The job's Prometheus metrics and health check, read from the library at each scrape.

use kstreams::{Counts, Handle, Metrics, TaskMetrics};
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, IntCounter, IntCounterVec, Opts};
use rtd_service::{Health, Monitor};

use crate::analytics::{LATE_FINDINGS, SAMPLE_OUTCOMES, WINDOW_DROPS};
use crate::counts::by_feed;
use crate::matching::MATCH_OUTCOMES;
use crate::{Outcome, refusals};

/// The name of the job's health check.
pub const CHECK_NAME: &str = "stream";

/// Adds the metrics and the health of a running job, on Kafka or embedded, to `monitor`.
pub fn watch(monitor: &Monitor, handle: Handle) -> anyhow::Result<()> {
    let descriptions =
        collectors(&Metrics::default())?.iter().flat_map(|c| c.desc()).cloned().collect();
    monitor.registry().register(Box::new(JobMetrics { handle: handle.clone(), descriptions }))?;
    refusals::watch(monitor, handle.clone())?;
    monitor.add_check(CHECK_NAME, move || match handle.health() {
        Ok(()) => {
            let tasks = handle.metrics().tasks;
            let restoring = tasks.values().filter(|task| task.restore_remaining.is_some()).count();
            Health::ok(format!("tasks: {} running, {restoring} restoring", tasks.len() - restoring))
        }
        Err(problem) => Health::failing(problem),
    });
    Ok(())
}

struct JobMetrics {
    handle: Handle,
    descriptions: Vec<Desc>,
}

impl Collector for JobMetrics {
    fn desc(&self) -> Vec<&Desc> {
        self.descriptions.iter().collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        // The same names were accepted at registration.
        collectors(&self.handle.metrics()).iter().flatten().flat_map(|c| c.collect()).collect()
    }
}

fn opts(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("rtd_stream")
}

/// A counter for each feed and outcome. An outcome is the job's counter and its label.
fn by_outcome<const N: usize>(
    opts: Opts,
    counts: &Counts,
    outcomes: [(&str, &str); N],
) -> prometheus::Result<Box<dyn Collector>> {
    let counters = IntCounterVec::new(opts, &["feed", "outcome"])?;
    for (feed, counts) in by_feed(counts, outcomes.map(|(counter, _)| counter)) {
        for ((_, outcome), count) in outcomes.into_iter().zip(counts) {
            counters.with_label_values(&[feed, outcome]).inc_by(count);
        }
    }
    Ok(Box::new(counters))
}

fn collectors(metrics: &Metrics) -> prometheus::Result<Vec<Box<dyn Collector>>> {
    let counts = &metrics.counts;
    let reports = Outcome::ALL.map(|outcome| (outcome.name(), outcome.name()));
    let mut all = vec![
        by_outcome(
            opts("matches_total", "Enriched records, by what the timetable made of them"),
            counts,
            MATCH_OUTCOMES,
        )?,
        by_outcome(
            opts("late_visits_total", "Stop visits that were found too late for a table"),
            counts,
            LATE_FINDINGS,
        )?,
        by_outcome(opts("reports_total", "Input records, by outcome"), counts, reports)?,
        by_outcome(
            opts("speed_samples_total", "Speeds offered to the windows, by outcome"),
            counts,
            SAMPLE_OUTCOMES,
        )?,
        by_outcome(
            opts("window_drops_total", "Counted samples whose window was no longer kept"),
            counts,
            [(WINDOW_DROPS, "")],
        )?,
    ];

    for (name, help, count) in [
        ("lost_input_total", "Input offsets that Kafka deleted unread", metrics.lost_input),
        ("failed_purges_total", "Failed purges of repartition topics", metrics.failed_purges),
        ("commits_total", "Commits", metrics.commits),
        ("aborts_total", "Restarts from the last commit", metrics.aborts),
        (
            "restored_records_total",
            "Changelog records read to restore state",
            metrics.restored_records,
        ),
    ] {
        let counter = IntCounter::with_opts(opts(name, help))?;
        counter.inc_by(count);
        all.push(Box::new(counter));
    }

    type Reading = fn(&TaskMetrics) -> Option<u64>;
    let per_task: [(&str, &str, Reading); 2] = [
        ("lag", "Input offsets not yet committed", |task| task.lag),
        ("restore_remaining", "Changelog offsets left to read", |task| {
            task.restore_remaining.or(Some(0))
        }),
    ];
    for (name, help, read) in per_task {
        let gauge = GaugeVec::new(opts(name, help), &["task"])?;
        for (id, value) in metrics.tasks.iter().filter_map(|(id, task)| Some((id, read(task)?))) {
            gauge.with_label_values(&[id.to_string()]).set(value as f64);
        }
        all.push(Box::new(gauge));
    }
    let gauge =
        GaugeVec::new(opts("standby_lag", "Changelog offsets that a standby lacks"), &["task"])?;
    for (id, &lag) in &metrics.standbys {
        gauge.with_label_values(&[id.to_string()]).set(lag as f64);
    }
    all.push(Box::new(gauge));
    Ok(all)
}
