//! The running feed: one thread polls, the caller's thread publishes, and a bounded backlog lies
//! between them. Neither a failed poll nor a failed publish ends it.

mod backlog;
mod condition;
mod schedule;
mod standstill;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use rtd_service::{Backoff, Monitor, Shutdown};

use crate::{FeedSettings, Sequence, Snapshot};
use backlog::{Backlog, Next, WhenBehind};
use schedule::Schedule;
use standstill::Standstill;
use status::Status;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
const SHUTDOWN_CHECK: Duration = Duration::from_millis(100);

/// A source of snapshots on a schedule, with its metrics and health checks.
pub struct Feed {
    schedule: Schedule,
    backlog: Arc<Backlog>,
    status: Arc<Status>,
    frozen_after: Option<Duration>,
}

impl Feed {
    /// Checks the settings and registers with `monitor`. Nothing is polled yet.
    pub fn open(settings: &FeedSettings, monitor: &Monitor) -> anyhow::Result<Self> {
        let schedule = Schedule::new(settings)?;
        let (when_behind, frozen_after) = match schedule.polls_left() {
            Some(_) => (WhenBehind::Wait, None),
            None => {
                (WhenBehind::DropOldest(settings.feed_backlog), Some(settings.feed_frozen_after))
            }
        };
        let status = Status::register(monitor, frozen_after)?;
        Ok(Self { schedule, backlog: Arc::new(Backlog::new(when_behind)), status, frozen_after })
    }

    /// What is read and how often, without credentials.
    pub fn description(&self) -> &str {
        &self.schedule.description
    }

    /// The number of snapshots in a replay, or `None` for a live feed.
    pub fn length(&self) -> Option<usize> {
        self.schedule.polls_left()
    }

    /// The time between polls, which is zero at full speed.
    pub fn interval(&self) -> Duration {
        self.schedule.interval
    }

    /// Makes a live simulation start one interval ago, so that the first poll has speeds.
    pub fn start_simulation_early(&self) {
        if let Some(snapshot) = self.schedule.previous_simulated() {
            self.status.polled(Some(&snapshot), &self.schedule.polled());
            self.backlog.push(snapshot);
        }
    }

    /// Hands each snapshot to `publish`, in order, until the source ends or `shutdown` is
    /// requested. A snapshot that fails is handed over again, unless the error is
    /// [`kstreams::Error::Stopped`]. [`Snapshot::end`] follows a whole replay, and a live feed whose
    /// time has stopped.
    ///
    /// Fails at the end if files of a replay could not be read, or positions stay unpublished.
    pub fn run(
        self,
        shutdown: &Shutdown,
        mut publish: impl FnMut(&Snapshot) -> kstreams::Result<()>,
    ) -> anyhow::Result<()> {
        let Self { schedule, backlog, status, frozen_after } = self;
        let stop_polling = Shutdown::new();
        let poller = Poller {
            schedule,
            backlog: backlog.clone(),
            status: status.clone(),
            stop: stop_polling.clone(),
            standstill: frozen_after.map(|after| Standstill::new(after, Instant::now())),
        };
        let poller = std::thread::Builder::new().name("poller".into()).spawn(|| poller.run())?;

        let outcome = loop {
            if shutdown.is_requested() {
                stop_polling.request();
                backlog.close();
            }
            let snapshot = match backlog.next(SHUTDOWN_CHECK) {
                Next::Snapshot(snapshot) => snapshot,
                Next::NothingYet => continue,
                Next::Finished => break Ok(()),
            };
            if let Err(error) = deliver(&snapshot, &mut publish, &status, shutdown) {
                let left = snapshot.positions.len() + backlog.positions();
                break Err(
                    anyhow!(error).context(format!("stopped with {left} positions unpublished"))
                );
            }
            status.backlog.set(backlog.positions() as i64);
        };
        stop_polling.request();
        backlog.close();

        // A stop does not wait for the poller, which may be in the middle of a slow request.
        if outcome.is_err() || shutdown.is_requested() {
            return outcome;
        }
        let Ok(failures) = poller.join() else { bail!("the polling thread panicked") };
        ensure!(failures == 0, "{failures} of the files could not be read");
        Ok(())
    }
}

fn deliver(
    snapshot: &Snapshot,
    publish: &mut impl FnMut(&Snapshot) -> kstreams::Result<()>,
    status: &Status,
    shutdown: &Shutdown,
) -> kstreams::Result<()> {
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    status.publishing();
    while let Err(error) = publish(snapshot) {
        if matches!(error, kstreams::Error::Stopped) || shutdown.is_requested() {
            return Err(error);
        }
        status.publish_failed(&error);
        // A stop cuts the pause short and leaves one last attempt.
        shutdown.sleep(backoff.next_delay());
    }
    status.published(snapshot.positions.len());
    Ok(())
}

struct Poller {
    schedule: Schedule,
    backlog: Arc<Backlog>,
    status: Arc<Status>,
    stop: Shutdown,
    /// `None` for a replay.
    standstill: Option<Standstill>,
}

impl Poller {
    /// Returns the number of failed polls.
    fn run(mut self) -> u64 {
        let (mut sequence, mut failures) = (Sequence::default(), 0);
        loop {
            let started = Instant::now();
            let Some(poll) = self.schedule.poll() else { return failures };
            let source = self.schedule.polled();
            let time = poll.as_ref().ok().and_then(|snapshot| snapshot.as_ref()?.time);
            let failure = match poll {
                Ok(mut snapshot) => {
                    snapshot.iter_mut().for_each(|snapshot| sequence.admit(snapshot));
                    self.status.polled(snapshot.as_ref(), &source);
                    self.status.dropped(snapshot.map_or(0, |snapshot| self.backlog.push(snapshot)));
                    self.status.backlog.set(self.backlog.positions() as i64);
                    None
                }
                Err(error) => {
                    self.status.poll_failed(format!("{source}: {error}"));
                    failures += 1;
                    Some(error)
                }
            };
            let has_ended = match &mut self.standstill {
                Some(standstill) => standstill.begins(time, Instant::now()),
                None => self.schedule.polls_left() == Some(0),
            };
            if has_ended {
                self.status.dropped(self.backlog.push(Snapshot::end()));
            }
            let pause = self.schedule.pause(failure.as_ref(), started.elapsed());
            if self.schedule.polls_left() == Some(0) || !self.stop.sleep(pause) {
                return failures;
            }
        }
    }
}

impl Drop for Poller {
    /// Also runs on a panic, which must end the feed and not leave it waiting.
    fn drop(&mut self) {
        self.backlog.close();
    }
}
