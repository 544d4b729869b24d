//! How one feed's timetable stands, and what the operator hears of it.

use std::sync::Arc;

use kstreams::now_millis;
use rtd_service::Health;
use rtd_timetable::Timetable;

use super::editions::{Editions, Tally};
use super::origin::Failure;
use super::unknown::UnknownTrips;
use crate::Snapshot;

const BAD_ROWS_NAMED: usize = 20;

pub(super) struct Standing {
    /// Starts each line of the log.
    label: String,
    pub editions: Editions,
    pub unknown: UnknownTrips,
    /// Of the last attempt to read.
    failure: Option<String>,
    /// The time of the last snapshot.
    clock: Option<i64>,
    was_out_of_date: bool,
}

impl Standing {
    pub fn new(feed: Option<&str>) -> Self {
        Self {
            label: feed.map_or(String::new(), |name| format!("feed {name}: ")),
            editions: Editions::default(),
            unknown: UnknownTrips::default(),
            failure: None,
            clock: None,
            was_out_of_date: false,
        }
    }

    /// Takes `timetable` as the newest.
    pub fn adopt(&mut self, timetable: Arc<Timetable>, origin: &str) {
        self.editions.add(timetable.clone(), self.clock.unwrap_or_else(now_millis));
        let (label, version, warnings) = (&self.label, timetable.version(), timetable.warnings());
        tracing::info!("{label}{}, from {origin}", describe(&timetable));
        for warning in warnings.first.iter().take(BAD_ROWS_NAMED) {
            tracing::warn!("{label}timetable {version}: {warning}");
        }
        if let more @ 1.. = (warnings.total as usize).saturating_sub(BAD_ROWS_NAMED) {
            tracing::warn!("{label}timetable {version}: and {more} more faults");
        }
    }

    pub fn succeeded(&mut self) {
        self.failure = None;
    }

    pub fn failed(&mut self, failure: &Failure, origin: &str) {
        let failure = failure.told(origin);
        if self.failure.as_ref() != Some(&failure) {
            let outlook = match self.editions.newest() {
                Some(newest) => format!("timetable {} stays in use", newest.version()),
                None => "positions flow without a timetable".into(),
            };
            tracing::warn!("{}{failure}; {outlook}", self.label);
        }
        self.failure = Some(failure);
    }

    pub fn stamp(&mut self, snapshot: &mut Snapshot) -> Tally {
        self.clock = snapshot.time.or(self.clock);
        if self.editions.newest().is_none() {
            return Tally::default();
        }
        let (tally, was_high) = (self.editions.stamp(snapshot), self.unknown.is_high);
        self.unknown.add(tally, self.clock.unwrap_or_default());
        match (was_high, self.too_many_unknown()) {
            (false, Some(trouble)) => tracing::warn!("{}{trouble}", self.label),
            (true, None) => tracing::info!("{}the timetable has the trips again", self.label),
            _ => {}
        }
        let out_of_date = self.out_of_date();
        if let Some(trouble) = out_of_date.as_ref().filter(|_| !self.was_out_of_date) {
            tracing::warn!("{}{trouble}", self.label);
        }
        self.was_out_of_date = out_of_date.is_some();
        tally
    }

    /// A failed refresh is no trouble while the last good timetable serves.
    pub fn health(&self) -> Health {
        let (label, failure) = (&self.label, self.failure.as_deref());
        let Some(newest) = self.editions.newest() else {
            return failure.map_or_else(
                || Health::ok(format!("{label}loading the timetable")),
                |failure| Health::failing(format!("{label}no timetable: {failure}")),
            );
        };
        let trouble = self.out_of_date().or_else(|| self.too_many_unknown());
        let healthy = trouble.is_none();
        let state = trouble.unwrap_or_else(|| describe(newest));
        let failure =
            failure.map_or(String::new(), |it| format!("; the last refresh failed: {it}"));
        Health { healthy, detail: format!("{label}{state}{failure}") }
    }

    fn out_of_date(&self) -> Option<String> {
        self.editions.out_of_date(self.clock?)
    }

    fn too_many_unknown(&self) -> Option<String> {
        let percent = 100.0 * self.unknown.share().filter(|_| self.unknown.is_high)?;
        Some(format!(
            "{percent:.0}% of the reported trips are not in timetable {}, which may be outdated \
             or another feed's",
            self.editions.newest()?.version()
        ))
    }
}

fn describe(timetable: &Timetable) -> String {
    let dates = timetable.dates().map(|it| format!(", {} to {}", it.start(), it.end()));
    let (version, trips) = (timetable.version(), timetable.trip_count());
    format!("timetable {version} with {trips} trips{}", dates.unwrap_or_default())
}
