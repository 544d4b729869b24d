//! The thread that keeps one feed's timetable up to date. A version is on the shelf before the
//! feed's snapshots name it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rtd_service::Shutdown;
use rtd_shelf::{Shelf, Unavailable};

use super::origin::{Failure, Origin};
use super::pace::Pace;
use super::{Readiness, SETTLING, Supply};

pub(super) const TICK: Duration = Duration::from_secs(1);

/// A listing has to be written daily, however rare the readings.
const LIST_EVERY: Duration = Duration::from_secs(3600);

/// Of all feeds together. Each reading holds a zip and the tables that are being parsed.
pub(super) const MOST_READINGS: usize = 4;

/// The turns at reading that the feeds of a process share.
#[derive(Default)]
pub(crate) struct Turns {
    taken: Mutex<usize>,
    is_free: Condvar,
}

struct Turn<'a>(&'a Turns);

impl Turns {
    fn take(&self) -> Turn<'_> {
        let mut taken = self.taken.lock();
        self.is_free.wait_while(&mut taken, |taken| *taken >= MOST_READINGS);
        *taken += 1;
        Turn(self)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        *self.0.taken.lock() -= 1;
        self.0.is_free.notify_one();
    }
}

pub(crate) struct Supplier {
    pub supply: Arc<Supply>,
    pub origin: Origin,
    pace: Pace,
    is_restored: bool,
    has_read: bool,
    /// Of the last attempt.
    failure: Option<Failure>,
    /// What was last listed, and when.
    listed: Option<(Vec<String>, Instant)>,
}

#[derive(PartialEq)]
enum Outcome {
    New,
    Unchanged,
    /// The files are as they were, or are still being written.
    LeftAlone,
    /// There is no timetable yet, and its folder may still be being copied.
    Settling,
}

impl Supplier {
    pub(super) fn new(supply: Arc<Supply>, origin: Origin, refresh: Duration) -> Self {
        let pace = Pace::new(refresh);
        Self {
            supply,
            origin,
            pace,
            is_restored: false,
            has_read: false,
            failure: None,
            listed: None,
        }
    }

    pub fn run(mut self, shelf: &Shelf, turns: &Turns, stop: &Shutdown) {
        loop {
            self.step(shelf, turns, Instant::now());
            if !stop.sleep(TICK) {
                break;
            }
        }
    }

    pub(super) fn step(&mut self, shelf: &Shelf, turns: &Turns, now: Instant) {
        let has_news = self.origin.local().is_some_and(|local| local.has_news(now));
        let is_shelf_failing = matches!(self.failure, Some(Failure::Shelf(_)));
        if (has_news && !is_shelf_failing) || self.pace.is_due(now, self.is_in_a_hurry()) {
            let (started, turn) = (Instant::now(), turns.take());
            let outcome = self.attempt(shelf, now);
            drop(turn);
            self.note(outcome, now + started.elapsed());
        } else if !is_shelf_failing {
            self.list(shelf, now);
        }
    }

    fn is_in_a_hurry(&self) -> bool {
        self.origin.is_download() && self.supply.with(|standing| standing.unknown.is_high)
    }

    fn attempt(&mut self, shelf: &Shelf, now: Instant) -> Result<Outcome, Failure> {
        // Before the origin is read, so that no download is wasted while the shelf is away.
        self.restore(shelf)?;
        self.drop_lost(shelf)?;
        if self.failure.is_some() {
            self.origin.forget();
        }
        // A first start takes a zip as it is, since half of one does not load.
        let is_first = !self.has_read && self.supply.with(|it| it.editions.newest().is_none());
        if is_first && self.origin.is_settling(now) {
            return Ok(Outcome::Settling);
        }
        if !is_first && self.origin.local().is_some_and(|local| !local.has_news(now)) {
            return Ok(Outcome::LeftAlone);
        }
        self.has_read = true;
        let Some(timetable) = self.origin.read(shelf)? else { return Ok(Outcome::Unchanged) };
        let mut versions = self.supply.with(|standing| standing.editions.versions());
        if versions.first().is_some_and(|newest| newest == timetable.version()) {
            return Ok(Outcome::Unchanged);
        }
        // Listed before it is named, so that a restart never goes back to an older one.
        versions.retain(|version| version != timetable.version());
        versions.insert(0, timetable.version().to_owned());
        shelf.list(self.supply.feed.as_deref(), &self.origin.identity, &versions)?;
        self.listed = Some((versions, now));
        let origin = self.origin.description();
        self.supply.with(|standing| standing.adopt(timetable, &origin));
        Ok(Outcome::New)
    }

    fn note(&mut self, outcome: Result<Outcome, Failure>, now: Instant) {
        if matches!(outcome, Ok(Outcome::Settling)) {
            tracing::info!("{SETTLING}");
        }
        let readiness = match &outcome {
            // Without Kafka, positions cannot be published either.
            Ok(Outcome::LeftAlone) | Err(Failure::Shelf(Unavailable::Away(_))) => {
                Readiness::Provisional
            }
            Ok(Outcome::Settling) => Readiness::Settling,
            _ => Readiness::Attempted,
        };
        match &outcome {
            Ok(Outcome::LeftAlone | Outcome::Settling) => self.pace.succeeded(now, false),
            Ok(read) => {
                self.pace.succeeded(now, self.is_in_a_hurry());
                self.supply.metrics.read(if *read == Outcome::New { "new" } else { "unchanged" });
                self.supply.with(|standing| standing.succeeded());
            }
            Err(failure) => {
                self.pace.failed(now, failure);
                self.supply.metrics.read("failed");
                let origin = self.origin.description();
                self.supply.with(|standing| standing.failed(failure, &origin));
            }
        }
        self.failure = outcome.err();
        self.supply.reach(readiness);
    }

    /// Takes up the versions that this feed named before the process started.
    fn restore(&mut self, shelf: &Shelf) -> Result<(), Failure> {
        if !self.is_restored {
            let versions = shelf.listed(self.supply.feed.as_deref(), &self.origin.identity)?;
            let kept = versions.iter().rev().filter_map(|it| shelf.wait_for(it).transpose());
            for timetable in kept.collect::<Result<Vec<_>, _>>()? {
                self.supply.with(|standing| standing.adopt(timetable, "the last run"));
            }
            if self.supply.with(|standing| standing.editions.newest().is_some()) {
                self.supply.reach(Readiness::Provisional);
            }
            self.is_restored = true;
        }
        Ok(())
    }

    /// No other process could get a version that somebody has deleted from the shelf.
    fn drop_lost(&mut self, shelf: &Shelf) -> Result<(), Failure> {
        for version in self.supply.with(|standing| standing.editions.versions()) {
            if !shelf.has(&version)? {
                self.supply.with(|standing| standing.editions.remove(&version));
                self.origin.forget();
            }
        }
        Ok(())
    }

    /// Notes versions that were dropped, and that the feed still runs.
    fn list(&mut self, shelf: &Shelf, now: Instant) {
        let versions = self.supply.with(|standing| standing.editions.versions());
        let is_listed = self.listed.as_ref().is_some_and(|(listed, at)| {
            *listed == versions && now.duration_since(*at) < LIST_EVERY
        });
        if !is_listed && !versions.is_empty() {
            match shelf.list(self.supply.feed.as_deref(), &self.origin.identity, &versions) {
                Ok(()) => self.listed = Some((versions, now)),
                Err(error) => tracing::debug!("cannot list the timetables: {error}"),
            }
        }
    }
}

impl Drop for Supplier {
    /// Also runs on a panic, which must not leave a replay waiting.
    fn drop(&mut self) {
        self.supply.reach(Readiness::Attempted);
    }
}
