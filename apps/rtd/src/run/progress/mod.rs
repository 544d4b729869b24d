//! What `rtd run` shows on standard output: a line after each poll, and a summary at the end.

mod line;
mod several;

use std::sync::Arc;
use std::time::{Duration, Instant};

use kstreams::serdes::{Avro, Registry, Serde, SerdeError};
use kstreams::{Handle, RawRecord};
use parking_lot::Mutex;
use rtd_feed::{Feed, Feeds, Snapshot};
use rtd_model::BusPositionSpeed;
use rtd_service::{Shutdown, Units};
use rtd_stream::Outcome;

use super::job::RunningJob;
use super::stages::Stage;
use crate::totals::{Output, Totals};
use line::{Line, show};
use several::{MOST_FEEDS_LISTED, Several};

/// Faster polls share a line.
const SHORTEST_LINE_INTERVAL: Duration = Duration::from_secs(1);

/// A line waits for the job for half a poll interval, within these bounds. What comes later shows
/// in the next line.
const SHORTEST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

pub struct Progress {
    feeds: Vec<Feed>,
    /// `None` for one feed, whose lines wait for the job.
    several: Option<Arc<Mutex<Several>>>,
    units: Units,
    shutdown: Shutdown,
    output: Arc<Mutex<Output>>,
    totals: Totals,
    /// The totals at the last line.
    shown: Totals,
    shown_at: Option<Instant>,
}

impl Progress {
    pub fn new(feeds: &Feeds, units: Units, shutdown: &Shutdown) -> Self {
        Self {
            feeds: feeds.iter().cloned().collect(),
            several: (feeds.iter().count() > 1).then(|| Several::new(feeds, units)),
            units,
            shutdown: shutdown.clone(),
            output: Arc::default(),
            totals: Totals::default(),
            shown: Totals::default(),
            shown_at: None,
        }
    }

    /// The stage that sums the enriched records.
    pub fn stage(&self, registry: &Registry, enriched_topic: &str) -> impl Stage + use<> {
        let several = self.several.clone();
        summing_stage_with(&self.output, registry, enriched_topic, move |record| {
            several.iter().for_each(|several| several.lock().enriched(record));
        })
    }

    /// Call it once the job runs.
    pub fn watch(&self, job: Handle) -> std::io::Result<()> {
        self.several.as_ref().map_or(Ok(()), |it| Several::watch(Arc::downgrade(it), job))
    }

    pub fn introduce(&self, licence: Option<&str>, job: &str, map: Option<String>) {
        for feed in self.feeds.iter().take(MOST_FEEDS_LISTED) {
            let name = feed.name.as_ref().map_or(String::new(), |name| format!("{name}: "));
            let timetable = feed.timetable.iter().flat_map(|from| [", timetable from ", from]);
            show(format_args!("feed  {name}{}{}", feed.description, String::from_iter(timetable)));
        }
        if self.feeds.len() > MOST_FEEDS_LISTED {
            show(format_args!("      and {} more", self.feeds.len() - MOST_FEEDS_LISTED));
        }
        if let Some(licence) = licence {
            show(format_args!("      by using RTD's feed you accept its licence: {licence}"));
        }
        show(format_args!("job   {job}\n"));
        if let Some(url) = map {
            show(format_args!("map   {url}  <- open this in a browser\n"));
        }
    }

    pub(super) fn published(&mut self, snapshot: &Snapshot, job: &dyn RunningJob) {
        self.totals.add_snapshot(snapshot);
        if let Some(several) = &self.several {
            return several.lock().published(snapshot);
        }
        let Feed { interval, lead_in, .. } = self.feeds[0];
        let length = self.feeds[0].length();
        let is_too_soon = interval < SHORTEST_LINE_INTERVAL
            && self.shown_at.is_some_and(|at| at.elapsed() < SHORTEST_LINE_INTERVAL);
        let is_last = length.is_some_and(|length| length as u64 == self.totals.snapshots);
        if (is_too_soon && !is_last) || self.totals.snapshots < lead_in as u64 {
            return;
        }
        let patience = (interval / 2).clamp(SHORTEST_WAIT, LONGEST_WAIT);
        let remark =
            if self.wait_for(job, Some(patience)) { "" } else { " (the job is catching up)" };
        let line = Line {
            time: snapshot.timestamp,
            vehicles: snapshot.vehicles,
            length,
            now: &self.totals,
            earlier: &self.shown,
            outcomes: self.totals.outcomes_since(&self.shown),
            units: self.units,
        };
        let name = snapshot.feed.as_ref().map_or(String::new(), |name| format!("{name}  "));
        show(format_args!("{name}{line}{remark}"));
        (self.shown, self.shown_at) = (self.totals.clone(), Some(Instant::now()));
    }

    /// Waits until the job has processed all that was published, unless a stop is requested.
    pub(super) fn await_end(&mut self, job: &dyn RunningJob) {
        if !self.wait_for(job, Some(LONGEST_WAIT)) && !self.shutdown.is_requested() {
            tracing::info!("the feed has ended; waiting for the job to catch up");
            self.wait_for(job, None);
        }
    }

    pub fn summarize(&mut self, job: &Handle, can_resume: bool) {
        self.refresh(job);
        if can_resume {
            self.totals.count_the_rest_as_read_before();
        }
        let mut several = self.several.as_ref().map(|several| several.lock());
        several.iter_mut().flat_map(|several| several.due_lines(job, true)).for_each(show);
        show(format_args!("\n{}", self.totals.summary(self.units)));
        several.iter().flat_map(|several| several.shares()).for_each(show);
    }

    fn wait_for(&mut self, job: &dyn RunningJob, patience: Option<Duration>) -> bool {
        let (mut started, mut is_processed) = (Instant::now(), false);
        loop {
            if !is_processed && job.is_caught_up().unwrap_or(false) {
                // Asking the embedded job takes as long as its work, and the sums follow after it.
                (started, is_processed) = (Instant::now(), true);
            }
            self.refresh(&job.handle());
            let emitted =
                Outcome::tally(&self.totals.job).filter(|(outcome, _)| outcome.is_emitted());
            if is_processed && self.totals.output.records >= emitted.map(|(_, count)| count).sum() {
                return true;
            }
            if patience.is_some_and(|limit| started.elapsed() >= limit)
                || !self.shutdown.sleep(CHECK_INTERVAL)
            {
                return false;
            }
        }
    }

    fn refresh(&mut self, job: &Handle) {
        self.totals.job = job.metrics().counts;
        self.totals.output = *self.output.lock();
    }
}

/// Adds the enriched records to `output`.
pub(super) fn summing_stage(
    output: &Arc<Mutex<Output>>,
    registry: &Registry,
    enriched_topic: &str,
) -> impl Stage + use<> {
    summing_stage_with(output, registry, enriched_topic, |_| {})
}

fn summing_stage_with<F: FnMut(&BusPositionSpeed) + Send + 'static>(
    output: &Arc<Mutex<Output>>,
    registry: &Registry,
    enriched_topic: &str,
    mut also: F,
) -> impl Stage + use<F> {
    let (output, topic) = (output.clone(), enriched_topic.to_owned());
    let mut serde = Avro::<BusPositionSpeed>::new(registry);
    move |batch: &[RawRecord]| {
        let mut sums = *output.lock();
        for record in batch.iter().filter(|record| record.topic == topic) {
            // Another producer's record on the topic is no reason to stop the pipeline.
            match serde.decode_value(record) {
                Ok(enriched) => {
                    sums.add(&enriched);
                    also(&enriched);
                }
                Err(SerdeError::Unavailable(_)) => sums.records += 1,
                Err(SerdeError::Invalid(_)) => {}
            }
        }
        *output.lock() = sums;
        Ok(())
    }
}
