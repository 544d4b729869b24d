//! The job's Prometheus metrics and health check, read from the library at each scrape.

use kstreams::{Handle, Metrics, TaskMetrics};
use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{GaugeVec, IntCounter, IntCounterVec, Opts};
use rtd_service::{Health, Monitor};

use crate::analytics::{SAMPLE_OUTCOMES, WINDOW_DROPS};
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

fn collectors(metrics: &Metrics) -> prometheus::Result<Vec<Box<dyn Collector>>> {
    let opts = |name: &str, help: &str| Opts::new(name, help).namespace("rtd_stream");
    let mut all: Vec<Box<dyn Collector>> = Vec::new();

    let reports =
        IntCounterVec::new(opts("reports_total", "Input records, by outcome"), &["outcome"])?;
    for (outcome, count) in Outcome::tally(&metrics.counts) {
        reports.with_label_values(&[outcome.name()]).inc_by(count);
    }
    all.push(Box::new(reports));

    let samples = IntCounterVec::new(
        opts("speed_samples_total", "Speeds offered to the windows, by outcome"),
        &["outcome"],
    )?;
    for (counter, outcome) in SAMPLE_OUTCOMES {
        samples.with_label_values(&[outcome]).inc_by(metrics.counts.get(counter));
    }
    all.push(Box::new(samples));

    for (name, help, count) in [
        (
            "window_drops_total",
            "Counted samples whose window was no longer kept",
            metrics.counts.get(WINDOW_DROPS),
        ),
        ("lost_input_total", "Input offsets that Kafka deleted unread", metrics.lost_input),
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
    Ok(all)
}
