//! Gets each feed its timetable. The feed alone decides which versions apply, and names them in
//! every snapshot, so that each instance of the job and each replay reads a report by the same ones.

mod download;
mod editions;
mod local;
mod metrics;
mod origin;
mod pace;
mod settings;
mod standing;
mod supplier;
#[cfg(test)]
mod tests;
mod unknown;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use parking_lot::Mutex;
use rtd_service::{Health, Monitor, Shutdown};
use rtd_shelf::Shelf;

use crate::{FeedSettings, FetchSettings, Snapshot};
use metrics::Metrics;
use origin::Origin;
pub use settings::TimetableSettings;
use standing::Standing;
pub(crate) use supplier::{Supplier, Turns};

const CHECK_NAME: &str = "timetable";

/// How long a live feed holds its first poll back.
const LIVE_PATIENCE: Duration = Duration::from_secs(10);
const WAIT_STEP: Duration = Duration::from_millis(20);

const SETTLING: &str =
    "the folder of GTFS_URL has just changed; it is read once it has rested 10 s";

/// Keeps the health check's text short.
const MOST_TROUBLES_TOLD: usize = 3;

/// A timetable that is read once, for a run over files.
pub struct FixedTimetable(Standing);

impl FixedTimetable {
    /// Puts on `shelf` the timetable, if there is one, of the `feed` that is read from `feed_urls`
    /// with `fetch`. No running feed may share the shelf.
    pub fn load(
        feed: Option<&str>,
        settings: &TimetableSettings,
        feed_urls: &[&str],
        fetch: &FetchSettings,
        shelf: &Shelf,
    ) -> anyhow::Result<Self> {
        let mut standing = Standing::new(feed);
        if let Some(mut origin) = Origin::open(settings, feed_urls, fetch)? {
            if origin.is_settling(Instant::now()) {
                tracing::info!("{SETTLING}");
            }
            while origin.is_settling(Instant::now()) {
                std::thread::sleep(supplier::TICK);
            }
            let description = origin.description();
            let read = origin.read(shelf).map_err(|failure| anyhow!(failure.told(&description)))?;
            if let Some(timetable) = read {
                standing.adopt(timetable, &description);
            }
            shelf.list(feed, &origin.identity, &standing.editions.versions())?;
        }
        Ok(Self(standing))
    }

    /// Names it in `snapshot`, and logs a warning if the two do not fit.
    pub fn stamp(&mut self, snapshot: &mut Snapshot) {
        self.0.stamp(snapshot);
    }

    /// Whether it fits the snapshots so far.
    pub fn health(&self) -> Health {
        self.0.health()
    }
}

/// What a running feed's poller and its [`Supplier`] share.
pub(crate) struct Supply {
    feed: Option<String>,
    standing: Mutex<Standing>,
    readiness: Mutex<Readiness>,
    metrics: Metrics,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Readiness {
    Starting,
    /// The folder is not read until it has come to rest.
    Settling,
    /// The last run's versions are in use, or Kafka is away. The origin has not been read.
    Provisional,
    Attempted,
}

impl Supplier {
    /// `None` for a feed without a timetable. Nothing is read yet.
    pub fn open(
        feed: Option<&str>,
        settings: &FeedSettings,
        monitor: &Monitor,
    ) -> anyhow::Result<Option<Self>> {
        let Some(origin) = Origin::of_feed(settings)? else { return Ok(None) };
        let supply = Supply {
            feed: feed.map(str::to_owned),
            standing: Mutex::new(Standing::new(feed)),
            readiness: Mutex::new(Readiness::Starting),
            metrics: Metrics::register(monitor, feed)?,
        };
        Ok(Some(Self::new(Arc::new(supply), origin, settings.gtfs_refresh)))
    }
}

impl Supply {
    /// Holds a feed's first poll back. What loses nothing by waiting waits for the first attempt.
    pub fn await_start(&self, can_wait: bool, stop: &Shutdown) {
        let started = Instant::now();
        let is_ready = || match *self.readiness.lock() {
            Readiness::Attempted => true,
            Readiness::Provisional => !can_wait,
            Readiness::Settling => {
                !can_wait && started.elapsed() >= LIVE_PATIENCE + local::FOLDER_REST
            }
            Readiness::Starting => !can_wait && started.elapsed() >= LIVE_PATIENCE,
        };
        while !is_ready() && stop.sleep(WAIT_STEP) {}
    }

    pub fn stamp(&self, snapshot: &mut Snapshot) {
        let mut standing = self.standing.lock();
        self.metrics.count(standing.stamp(snapshot));
        self.metrics.show(&standing);
    }

    fn with<T>(&self, action: impl FnOnce(&mut Standing) -> T) -> T {
        action(&mut self.standing.lock())
    }

    fn reach(&self, readiness: Readiness) {
        self.metrics.show(&self.standing.lock());
        let mut reached = self.readiness.lock();
        *reached = readiness.max(*reached);
    }
}

/// Adds the `timetable` check, unless no feed has one. Like the `feed` check, it passes while any
/// feed's timetable does, since a restart mends no agency's file.
pub(crate) fn report(suppliers: &[Supplier], monitor: &Monitor) {
    let supplies: Vec<_> = suppliers.iter().map(|supplier| supplier.supply.clone()).collect();
    if supplies.is_empty() {
        return;
    }
    monitor.add_check(CHECK_NAME, move || {
        let mut all: Vec<_> = supplies.iter().map(|it| it.with(|it| it.health())).collect();
        if all.len() == 1 {
            return all.remove(0);
        }
        let healthy = all.iter().filter(|health| health.healthy).count();
        let troubles = all.iter().filter(|health| !health.healthy).take(MOST_TROUBLES_TOLD);
        let troubles: String = troubles.flat_map(|health| ["; ", &health.detail]).collect();
        let detail = format!("{healthy} of {} timetables are healthy{troubles}", all.len());
        Health { healthy: healthy > 0, detail }
    });
}
