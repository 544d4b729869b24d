//! Hands an instance's metrics to the recorder of the `metrics` crate. It works from snapshots, so
//! no record pays for it.

use std::collections::BTreeSet;
use std::time::Duration;

use ::metrics::{Label, counter, describe_counter, describe_gauge, gauge};

use crate::{Handle, Metrics, TaskId};

const INTERVAL: Duration = Duration::from_secs(1);

type Total = fn(&Metrics) -> u64;
type OfTask = fn(&Metrics, TaskId) -> Option<f64>;

const TOTALS: [(&str, &str, Total); 9] = [
    ("kstreams_consumed_total", "Records read", |it| it.counts.consumed),
    ("kstreams_produced_total", "Records written", |it| it.counts.produced),
    ("kstreams_dead_lettered_total", "Dead letters", |it| it.counts.dead_lettered),
    ("kstreams_dropped_total", "Records that an operator passed over", |it| it.counts.dropped),
    ("kstreams_commits_total", "Commits", |it| it.commits),
    ("kstreams_aborts_total", "Restarts from the last commit", |it| it.aborts),
    ("kstreams_restored_records_total", "Changelog records restored", |it| it.restored_records),
    ("kstreams_lost_input_total", "Input offsets that were deleted unread", |it| it.lost_input),
    ("kstreams_failed_purges_total", "Failed purges of repartition topics", |it| it.failed_purges),
];

const OF_TASKS: [(&str, &str, OfTask); 4] = [
    ("kstreams_lag", "Input offsets not yet committed", |it, id| {
        Some(it.tasks.get(&id)?.lag? as f64)
    }),
    ("kstreams_restore_remaining", "Changelog offsets left to read", |it, id| {
        Some(it.tasks.get(&id)?.restore_remaining.unwrap_or(0) as f64)
    }),
    ("kstreams_stream_time_seconds", "The highest timestamp processed", |it, id| {
        Some(it.tasks.get(&id)?.stream_time? as f64 / 1000.0)
    }),
    ("kstreams_standby_lag", "Changelog offsets that a standby lacks", |it, id| {
        Some(*it.standbys.get(&id)? as f64)
    }),
];

const NAMED: &str = "kstreams_counted_total";
const LABELLED: &str = "kstreams_counted_by_label_total";
const HEALTHY: &str = "kstreams_healthy";

pub(crate) struct Facade {
    application: Label,
    /// Counters rise by the difference, so that they outlast a restart within the process.
    published: Metrics,
    due_at: Duration,
}

impl Facade {
    pub fn new(application_id: &str) -> Self {
        TOTALS.into_iter().for_each(|(name, help, _)| describe_counter!(name, help));
        OF_TASKS.into_iter().for_each(|(name, help, _)| describe_gauge!(name, help));
        describe_counter!(
            NAMED,
            "Dead letters and dropped records by reason, and what processors count"
        );
        describe_counter!(LABELLED, "What processors count under a label");
        describe_gauge!(HEALTHY, "1 while nothing keeps the instance from its work");
        let application = Label::new("application", application_id.to_owned());
        Self { application, published: Metrics::default(), due_at: Duration::ZERO }
    }

    /// Publishes at most once a second. `now` is on any clock that does not jump.
    pub fn tick(&mut self, handle: &Handle, now: Duration) {
        if now >= self.due_at {
            self.due_at = now + INTERVAL;
            self.publish(handle.metrics(), handle.health().is_ok());
        }
    }

    /// The last counts of an instance that stops.
    pub fn close(&mut self, handle: &Handle) {
        let (tasks, standbys) = Default::default();
        // A recorder that panics must not keep the instance from ending.
        let _ = crate::error::catch_panic(|| {
            self.publish(Metrics { tasks, standbys, ..handle.metrics() }, false);
            Ok(())
        });
    }

    fn publish(&mut self, new: Metrics, is_healthy: bool) {
        let old = &self.published;
        let labels = |more: &[(&'static str, &str)]| {
            let more = more.iter().map(|&(name, value)| Label::new(name, value.to_owned()));
            Vec::from_iter([self.application.clone()].into_iter().chain(more))
        };
        gauge!(HEALTHY, labels(&[])).set(u8::from(is_healthy));
        for (name, _, read) in TOTALS {
            counter!(name, labels(&[])).increment(read(&new) - read(old));
        }
        for (name, count) in new.counts.named() {
            counter!(NAMED, labels(&[("name", name)])).increment(count - old.counts.get(name));
        }
        for (label, name, count) in new.counts.labelled() {
            let more = count - old.counts.get_labelled(name, label);
            if more > 0 {
                counter!(LABELLED, labels(&[("name", name), ("label", label)])).increment(more);
            }
        }
        let tasks =
            [old, &new].into_iter().flat_map(|it| it.tasks.keys().chain(it.standbys.keys()));
        for &task in BTreeSet::from_iter(tasks) {
            for (name, _, read) in OF_TASKS {
                // The facade cannot remove a gauge, so one that no longer has a value becomes NaN.
                if let Some(value) = read(&new, task).or(read(old, task).and(Some(f64::NAN))) {
                    gauge!(name, labels(&[("task", &task.to_string())])).set(value);
                }
            }
        }
        self.published = new;
    }
}
