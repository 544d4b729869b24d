//! The versions of one feed's timetable that can still apply.
//!
//! An agency may publish a timetable before its first day, and its feed may go on naming the old
//! trips for a while after it. So an older version stays until neither is the case.

use std::sync::Arc;

use jiff::Timestamp;
use jiff::civil::Date;
use rtd_model::BusPositionFeed;
use rtd_timetable::Timetable;

use crate::Snapshot;

const MOST_NAMED: usize = 3;
const DAY: i64 = 86_400_000;

/// Newest first. Times are epoch milliseconds on the feed's own clock.
#[derive(Default)]
pub(super) struct Editions(Vec<Edition>);

struct Edition {
    timetable: Arc<Timetable>,
    /// When it last had a reported trip or a day to come that no newer one had.
    last_needed: Option<i64>,
}

/// The reports of one snapshot whose trips a timetable should have.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Tally {
    pub known: u64,
    pub unknown: u64,
}

impl Editions {
    pub fn newest(&self) -> Option<&Timetable> {
        self.0.first().map(|edition| &*edition.timetable)
    }

    pub fn versions(&self) -> Vec<String> {
        self.0.iter().map(|edition| edition.timetable.version().to_owned()).collect()
    }

    /// Makes `timetable` the newest.
    pub fn add(&mut self, timetable: Arc<Timetable>, now: i64) {
        self.remove(timetable.version());
        self.0.insert(0, Edition { timetable, last_needed: None });
        if self.0.len() > MOST_NAMED {
            let is_last_in_force = self.in_force(now) == Some(MOST_NAMED);
            self.0.remove(MOST_NAMED - usize::from(is_last_in_force));
        }
    }

    pub fn remove(&mut self, version: &str) {
        self.0.retain(|edition| edition.timetable.version() != version);
    }

    /// Names in `snapshot` the versions that it is to be read by.
    pub fn stamp(&mut self, snapshot: &mut Snapshot) -> Tally {
        let mut tally = Tally::default();
        // The newest is always named.
        let mut is_needed = [true, false, false];
        for trip in snapshot.positions.iter().filter_map(scheduled_trip) {
            match self.0.iter().position(|edition| edition.timetable.knows_trip(trip)) {
                Some(index) => (is_needed[index], tally.known) = (true, tally.known + 1),
                None => tally.unknown += 1,
            }
        }
        if let Some(now) = snapshot.time {
            self.drop_unneeded(is_needed, now);
        }
        snapshot.timetables = self.versions();
        tally
    }

    /// Drops those that have not been needed for a day.
    fn drop_unneeded(&mut self, has_trips: [bool; MOST_NAMED], now: i64) {
        let (mut has_trips, mut covered_from) = (has_trips.into_iter(), Date::MAX);
        self.0.retain_mut(|edition| {
            let first_day = first_day_from(&edition.timetable, now).unwrap_or(Date::MAX);
            if has_trips.next() == Some(true) || first_day < covered_from {
                edition.last_needed = Some(now);
            }
            covered_from = covered_from.min(first_day);
            now - *edition.last_needed.get_or_insert(now) <= DAY
        });
    }

    /// Why no version has service at `now`, if none has.
    pub fn out_of_date(&self, now: i64) -> Option<String> {
        let newest = self.newest().filter(|_| self.in_force(now).is_none())?;
        let (version, today) = (newest.version(), date(newest, now));
        // The last day's trips run on past midnight.
        if self.in_force(now - DAY / 4).is_some() {
            return None;
        }
        Some(match newest.dates() {
            Some(dates) if *dates.end() < today => {
                format!(
                    "timetable {version} expired on {}, and the data is of {today}",
                    dates.end()
                )
            }
            Some(dates) => {
                format!(
                    "timetable {version} begins on {}, and the data is of {today}",
                    dates.start()
                )
            }
            None => format!("timetable {version} has no day of service"),
        })
    }

    /// The index of the newest that covers the day of `now`.
    fn in_force(&self, now: i64) -> Option<usize> {
        self.0.iter().position(|Edition { timetable, .. }| {
            first_day_from(timetable, now) == Some(date(timetable, now))
        })
    }
}

/// The trip of a report, unless the feed says that no timetable has it.
fn scheduled_trip(report: &BusPositionFeed) -> Option<&str> {
    let relationship = report.schedule_relationship.as_deref();
    let is_extra = matches!(relationship, Some("ADDED" | "NEW" | "DUPLICATED" | "UNSCHEDULED"));
    report.trip_id.as_deref().filter(|_| !is_extra)
}

/// The first of the timetable's days that is not over at `now`.
fn first_day_from(timetable: &Timetable, now: i64) -> Option<Date> {
    let (dates, today) = (timetable.dates()?, date(timetable, now));
    (today <= *dates.end()).then(|| today.max(*dates.start()))
}

fn date(timetable: &Timetable, millis: i64) -> Date {
    let time = Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX);
    timetable.time_zone().to_datetime(time).date()
}
