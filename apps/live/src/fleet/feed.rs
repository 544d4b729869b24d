//! All that the map knows of one feed. Everything in it ages by the feed's own clock.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use h3o::{CellIndex, Resolution};
use rtd_model::BusPositionSpeed;
use serde::Serialize;

use super::Outcome;
use super::alarms::Alarms;
use super::cells::{Cell, CellFinder};
use super::clock::{Clock, State};
use super::results::Results;
use super::vehicle::{Keep, Vehicle};
use crate::limits;

/// Old results are dropped in steps of this length.
const TRIM_MILLIS: i64 = 60_000;

pub struct Feed {
    pub name: Option<String>,
    /// This process polls it.
    pub is_expected: bool,
    pub clock: Clock,
    pub vehicles: HashMap<Arc<str>, Vehicle>,
    pub alarms: Alarms,
    pub results: Results,
    /// Rises whenever a vehicle or a result comes or goes.
    pub revision: u64,
    /// How long a vehicle stays, and how far back the cells' speeds go.
    pub window: i64,
    /// The version to go by while no vehicle names one.
    timetable: Option<String>,
    cells: CellFinder,
}

/// A feed as `rtd/feeds` lists it, less what only the running gateway knows.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FeedStatus {
    pub name: Option<String>,
    state: State,
    clock: Option<i64>,
    last_published: Option<i64>,
    behind_seconds: Option<i64>,
    interval_seconds: Option<i64>,
    vehicles: usize,
    simulated: usize,
    /// South, west, north and east.
    bounds: Option<[f64; 4]>,
    window_seconds: i64,
    pub timetable: Option<String>,
    alarms: usize,
}

impl Feed {
    pub(super) fn new(name: Option<&str>, window: i64, cells: Resolution) -> Self {
        Self {
            name: name.map(Into::into),
            is_expected: false,
            clock: Clock::default(),
            vehicles: HashMap::default(),
            alarms: Alarms::default(),
            results: Results::default(),
            revision: 0,
            window,
            timetable: None,
            cells: CellFinder::new(cells),
        }
    }

    /// Moves the clock by a report. When that sets it back, what the feed had shown is gone.
    pub(super) fn observe(&mut self, report: i64, published: i64, now: i64) {
        if self.clock.observe(report, published, now, self.vehicles.len(), self.window) {
            (self.vehicles, self.alarms, self.results) = Default::default();
        }
    }

    /// Shows a report, in a fleet of `everyone` vehicles.
    pub(super) fn show(
        &mut self,
        report: &BusPositionSpeed,
        published: i64,
        now: i64,
        everyone: usize,
    ) -> Outcome {
        let after = self.clock.at(now).map_or(i64::MIN, |time| time.saturating_sub(self.window));
        if report.timestamp <= after {
            return Outcome::Expired;
        }
        let vehicle = match self.vehicles.get_mut(report.id.as_str()) {
            // Records are read again after a failure.
            Some(old) if report.timestamp <= old.timestamp && published <= old.published => {
                return Outcome::Repeated;
            }
            Some(old) => old,
            None if everyone >= limits::VEHICLES => return Outcome::Full,
            None => self.vehicles.entry(report.id.as_str().into()).or_default(),
        };
        let last = if everyone <= limits::VEHICLES_WITH_LONG_TRAILS { limits::TRAIL } else { 2 };
        vehicle.update(report, Keep { after, last, most: limits::POSITIONS / everyone.max(1000) });
        self.revision += 1;
        (vehicle.published, vehicle.revision) = (published, self.revision);
        if self.timetable.is_none() {
            self.timetable.clone_from(&report.timetable);
        }
        Outcome::Shown
    }

    /// Drops what has grown too old. Results are kept for `horizon`.
    pub(super) fn expire(&mut self, now: i64, horizon: i64) {
        let Some(time) = self.clock.at(now) else { return };
        let before = (self.vehicles.len(), self.results.len());
        let (after, unheard) = (time.saturating_sub(self.window), now - self.window);
        // A report that is dated far ahead must not stay until its time comes.
        let is_stray = |it: &Vehicle| it.timestamp > time && it.published <= unheard;
        let is_over = self.clock.is_over();
        self.vehicles.retain(|_, it| {
            let stays = it.timestamp > after && (is_over || !is_stray(it));
            if !stays && it.timetable.is_some() {
                self.timetable = it.timetable.take();
            }
            stays
        });
        self.alarms.lapse(time, |id| self.vehicles.get(id).map(|it| it.timestamp));
        let oldest = time.saturating_sub(horizon);
        if self.results.kept_from().is_none_or(|from| oldest.saturating_sub(from) >= TRIM_MILLIS) {
            self.results.keep_from(oldest);
        }
        self.revision += u64::from(before != (self.vehicles.len(), self.results.len()));
    }

    /// The version of the timetable that most of its vehicles run by.
    pub fn timetable(&self) -> Option<&str> {
        let mut counts = BTreeMap::<&str, usize>::new();
        for version in self.vehicles.values().filter_map(|it| it.timetable.as_deref()) {
            *counts.entry(version).or_default() += 1;
        }
        let commonest = counts.into_iter().max_by_key(|(_, count)| *count);
        commonest.map(|(version, _)| version).or(self.timetable.as_deref())
    }

    pub fn offer_timetable(&mut self, version: &str) {
        self.timetable.get_or_insert_with(|| version.into());
    }

    pub fn has_timetable(&self) -> bool {
        self.timetable.is_some()
    }

    /// The cells' speeds over the window that ends at `time`.
    pub fn cells(&mut self, time: i64, route: Option<&str>) -> BTreeMap<CellIndex, Cell<'_>> {
        let after = time.saturating_sub(self.window);
        self.cells.sum(self.vehicles.values().flat_map(|it| it.legs_after(after)), route)
    }

    pub fn simulated(&self) -> usize {
        self.vehicles.keys().filter(|id| rtd_model::is_simulated(id)).count()
    }

    pub fn status(&self, now: i64) -> FeedStatus {
        let seconds = |millis: i64| millis.saturating_add(500) / 1000;
        let places = || self.vehicles.values().map(|vehicle| vehicle.location);
        let extents = extent(places().map(|at| at.lat)).zip(extent(places().map(|at| at.lon)));
        FeedStatus {
            name: self.name.clone(),
            state: self.clock.state(now),
            clock: self.clock.time(),
            last_published: self.clock.published(),
            behind_seconds: self.clock.behind().map(seconds),
            interval_seconds: self.clock.interval().map(seconds),
            vehicles: self.vehicles.len(),
            simulated: self.simulated(),
            bounds: extents.map(|([south, north], [west, east])| [south, west, north, east]),
            window_seconds: self.window / 1000,
            timetable: self.timetable().map(Into::into),
            alarms: self.alarms.open().count(),
        }
    }
}

/// The range of the values that are near the middle nine tenths.
fn extent(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    let mut values: Vec<_> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    let outer = values.len() / 20;
    let (low, high) = (*values.get(outer)?, values[values.len() - 1 - outer]);
    let reach = (high - low) / 3.0;
    values.retain(|value| (low - reach..=high + reach).contains(value));
    Some([*values.first()?, *values.last()?])
}
