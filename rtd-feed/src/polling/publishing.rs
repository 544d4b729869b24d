//! Takes the feeds' backlogs to the publisher, and tries again for as long as that fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use rtd_service::{Backoff, Health, Monitor, Shutdown};

use super::backlog::{Backlogs, Batch};
use super::status::Status;
use crate::Snapshot;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// A snapshot and a stop both cut it short.
const IDLE_WAIT: Duration = Duration::from_secs(3600);

/// The Kafka client keeps trying for much longer before it reports a failure.
const SLOWEST_HEALTHY_PUBLISH: Duration = Duration::from_secs(10);

pub(super) struct Publishing {
    backlogs: Arc<Backlogs>,
    /// By the number of the backlog.
    statuses: Vec<Arc<Status>>,
    attempts: Arc<Mutex<Attempts>>,
}

#[derive(Default)]
struct Attempts {
    /// `None` before the first batch.
    published: Option<usize>,
    failure: Option<String>,
    waiting_since: Option<Instant>,
}

impl Publishing {
    pub fn register(
        monitor: &Monitor,
        backlogs: Arc<Backlogs>,
        statuses: Vec<Arc<Status>>,
    ) -> Self {
        let attempts = Arc::<Mutex<Attempts>>::default();
        let watched = attempts.clone();
        monitor.add_check("publishing", move || watched.lock().health(Instant::now()));
        Self { backlogs, statuses, attempts }
    }

    /// Returns when the backlogs have ended, or are empty after `shutdown`.
    pub fn run(
        &self,
        shutdown: &Shutdown,
        stop_polling: &Shutdown,
        mut publish: impl FnMut(&[Snapshot]) -> kstreams::Result<()>,
    ) -> anyhow::Result<()> {
        let (polling, backlogs) = (stop_polling.clone(), self.backlogs.clone());
        let stop = move || {
            polling.request();
            backlogs.close();
        };
        shutdown.on_request(stop.clone());
        while let Some(batch) = self.backlogs.next(IDLE_WAIT) {
            if !batch.snapshots.is_empty() {
                self.deliver(&batch, &mut publish, shutdown).with_context(|| {
                    stop();
                    let queued = (0..self.statuses.len()).map(|feed| self.backlogs.positions(feed));
                    let taken = batch.snapshots.iter().map(|snapshot| snapshot.positions.len());
                    let left: usize = queued.chain(taken).sum();
                    format!("stopped with {left} positions unpublished")
                })?;
            }
        }
        Ok(())
    }

    fn deliver(
        &self,
        batch: &Batch,
        publish: &mut impl FnMut(&[Snapshot]) -> kstreams::Result<()>,
        shutdown: &Shutdown,
    ) -> kstreams::Result<()> {
        let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
        self.attempts.lock().waiting_since = Some(Instant::now());
        while let Err(error) = publish(&batch.snapshots) {
            if matches!(error, kstreams::Error::Stopped) || shutdown.is_requested() {
                return Err(error);
            }
            tracing::warn!("publishing failed and will be tried again: {error}");
            batch.feeds.iter().for_each(|&feed| self.statuses[feed].publish_failures.inc());
            self.attempts.lock().failure = Some(error.to_string());
            // A stop cuts the pause short and leaves one last attempt.
            shutdown.sleep(backoff.next_delay());
        }
        let mut published = self.attempts.lock().published.unwrap_or(0);
        for (&feed, snapshot) in batch.feeds.iter().zip(&batch.snapshots) {
            published += snapshot.positions.len();
            self.statuses[feed].published.inc_by(snapshot.positions.len() as u64);
            self.statuses[feed].backlog.set(self.backlogs.positions(feed) as i64);
        }
        *self.attempts.lock() = Attempts { published: Some(published), ..Attempts::default() };
        Ok(())
    }
}

impl Attempts {
    fn health(&self, now: Instant) -> Health {
        let waited = self.waiting_since.map(|since| now.saturating_duration_since(since));
        match (&self.failure, self.published, waited) {
            (Some(failure), ..) => Health::failing(failure),
            (_, None, _) => Health::failing("nothing published yet"),
            (.., Some(waited)) if waited > SLOWEST_HEALTHY_PUBLISH => {
                Health::failing(format!("a snapshot has been waiting for {} s", waited.as_secs()))
            }
            (_, Some(count), _) => Health::ok(format!("{count} positions published")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_publish_that_hangs_fails_health_before_it_reports_an_error() {
        let mut attempts = Attempts { published: Some(1), ..Attempts::default() };
        let much_later = Instant::now() + Duration::from_secs(3600);
        assert!(attempts.health(much_later).healthy);
        attempts.waiting_since = Some(Instant::now());
        assert!(!attempts.health(much_later).healthy);
    }
}
