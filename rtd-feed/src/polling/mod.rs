//! The running feeds: each has a thread that polls and a bounded backlog, and the caller's thread
//! publishes from them in turns. Neither a failed poll nor a failed publish ends a feed.

mod backlog;
mod condition;
mod health;
mod poller;
mod publishing;
mod schedule;
#[cfg(test)]
mod several_tests;
mod standstill;
mod status;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, ensure};
use rtd_service::settings::FeedsSettings;
use rtd_service::{Monitor, Shutdown};
use rtd_shelf::Shelf;

use crate::timetable::{self, Supplier, Turns};
use crate::{FeedSettings, Snapshot};
use backlog::Backlogs;
pub use health::FeedsHealth;
use poller::Poller;
use publishing::Publishing;
use status::Status;

/// First polls are spread over the interval, but a few feeds need not wait for that.
const LONGEST_STAGGER: Duration = Duration::from_millis(250);

/// What is known of a feed before it is polled.
#[derive(Clone, Debug)]
pub struct Feed {
    pub name: Option<String>,
    /// What is read and how often, without credentials.
    pub description: String,
    pub is_replay: bool,
    length: Arc<OnceLock<usize>>,
    /// The time between polls, which is zero at full speed.
    pub interval: Duration,
    pub is_simulated: bool,
    /// Where its timetable comes from, without credentials.
    pub timetable: Option<String>,
    /// How many snapshots of the past a simulation starts with.
    pub lead_in: usize,
}

impl Feed {
    /// The number of snapshots in a replay, which is known before the first is published.
    pub fn length(&self) -> Option<usize> {
        self.length.get().copied()
    }
}

/// The feeds of a process, with their metrics and health checks.
pub struct Feeds {
    /// There is at least one.
    pollers: Vec<Poller>,
    /// Why the others could not be opened.
    faults: Vec<String>,
    publishing: Publishing,
    health: FeedsHealth,
    is_congested: Congestion,
    suppliers: Vec<Supplier>,
    shelf: Shelf,
}

type Congestion = Arc<dyn Fn() -> bool + Send + Sync>;

impl Feeds {
    /// Checks the settings and registers with `monitor`. Nothing is polled yet. A source that
    /// cannot be opened is an error only if no other can.
    pub fn open(
        settings: &FeedSettings,
        feeds: &FeedsSettings,
        monitor: &Monitor,
    ) -> anyhow::Result<Self> {
        let each = settings.for_each(feeds)?;
        let (count, backlogs) = (each.len(), Arc::<Backlogs>::default());
        let (mut pollers, mut statuses, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        let mut suppliers = Vec::new();
        for (name, settings) in each {
            let status = Status::register(monitor, name.clone(), count > 1)?;
            let opened = Supplier::open(name.as_deref(), &settings, monitor).and_then(|supplier| {
                let poller = Poller::open(name, &settings, &status, &backlogs, count)?;
                pollers.push(poller.supplied_by(supplier.as_ref()));
                Ok(supplier)
            });
            match opened {
                Ok(supplier) => suppliers.extend(supplier),
                Err(error) => faults.push(status.give_up(format!("{error:#}"))),
            }
            statuses.push(status);
        }
        ensure!(!pollers.is_empty(), faults.join("; "));
        faults.iter().for_each(|fault| tracing::error!("{fault}; the other feeds go on"));
        let polled = pollers.iter().map(|poller| poller.status.clone()).collect();
        let publishing = Publishing::register(monitor, backlogs, polled);
        let health = FeedsHealth::register(monitor, statuses);
        timetable::report(&suppliers, monitor);
        let (is_congested, shelf) = (Arc::new(|| false), Shelf::default());
        Ok(Self { pollers, faults, publishing, health, is_congested, suppliers, shelf })
    }

    /// Those that could be opened.
    pub fn iter(&self) -> impl Iterator<Item = &Feed> {
        self.pollers.iter().map(|poller| &poller.feed)
    }

    pub fn health(&self) -> &FeedsHealth {
        &self.health
    }

    /// Call it before [`run`](Self::run), with the shelf that the job reads.
    pub fn put_timetables_on(&mut self, shelf: &Shelf) {
        self.shelf = shelf.clone();
    }

    /// Makes live simulations start in the past, so that the first poll has speeds and, with a
    /// timetable, headways and alarms.
    pub fn start_simulations_early(&mut self) {
        self.pollers.iter_mut().for_each(Poller::start_simulation_early);
    }

    /// Makes replays wait while `is_congested`, if there is a live feed. Its records would
    /// otherwise queue behind theirs, or be dropped with them.
    pub fn hold_replays_while(&mut self, is_congested: impl Fn() -> bool + Send + Sync + 'static) {
        if self.iter().any(|feed| !feed.is_replay) {
            self.is_congested = Arc::new(is_congested);
        }
    }

    /// Hands the snapshots to `publish`, each feed's in order and at most one of a feed at a time,
    /// until every source has ended or `shutdown` is requested. Those that fail are handed over
    /// again, unless the error is [`kstreams::Error::Stopped`]. [`Snapshot::end`] follows a whole
    /// replay, and a live feed whose time has stopped.
    ///
    /// Fails at the end if files of a replay could not be read, or positions stay unpublished.
    pub fn run(
        self,
        shutdown: &Shutdown,
        publish: impl FnMut(&[Snapshot]) -> kstreams::Result<()>,
    ) -> anyhow::Result<()> {
        let live = self.iter().filter(|feed| !feed.is_replay).count();
        let Self { pollers, mut faults, publishing, is_congested, suppliers, shelf, .. } = self;
        let (stop_polling, mut threads, mut live_before) = (Shutdown::new(), Vec::new(), 0);
        let turns = Arc::<Turns>::default();
        for supplier in suppliers {
            let (shelf, turns, stop) = (shelf.clone(), turns.clone(), stop_polling.clone());
            let thread = std::thread::Builder::new().name("timetable".into());
            let thread = thread.spawn(move || supplier.run(&shelf, &turns, &stop));
            thread.context("cannot start a thread for each timetable")?;
        }
        for poller in pollers {
            let mut delay = Duration::ZERO;
            if !poller.feed.is_replay {
                delay = first_delay(poller.feed.interval, live_before, live as u32);
                live_before += 1;
            }
            let (status, stop) = (poller.status.clone(), stop_polling.clone());
            let is_congested = is_congested.clone();
            let thread = std::thread::Builder::new().name("poller".into());
            let thread = thread.spawn(move || poller.run(delay, &*is_congested, &stop));
            threads.push((status, thread.context("cannot start a thread for each feed")?));
        }

        publishing.run(shutdown, &stop_polling, publish)?;
        // A stop does not wait for the pollers, which may be in the middle of slow requests.
        if shutdown.is_requested() {
            return Ok(());
        }
        for (status, thread) in threads {
            faults.extend(match thread.join() {
                Ok(0) => None,
                Ok(count) => Some(status.about(format!("{count} of the files could not be read"))),
                Err(_) => Some(status.about(status.health().detail)),
            });
        }
        ensure!(faults.is_empty(), faults.join("; "));
        Ok(())
    }
}

/// For the feed at `place` among `live` ones.
fn first_delay(interval: Duration, place: u32, live: u32) -> Duration {
    (interval / live).min(LONGEST_STAGGER) * place
}
