//! Service days: when each begins, and which services run on it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::{Date, date};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub(crate) const DAY_SECONDS: i32 = 86_400;
const EPOCH: Date = date(1970, 1, 1);

/// A service date, in days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Day(i32);

impl Day {
    /// Reads `YYYYMMDD` or `YYYY-MM-DD`.
    pub fn parse(text: &str) -> Option<Self> {
        let date: Date = text.parse().ok()?;
        Some(Self((date.duration_since(EPOCH).as_secs() / i64::from(DAY_SECONDS)) as i32))
    }

    pub fn date(self) -> Date {
        EPOCH.saturating_add(SignedDuration::from_hours(i64::from(self.0) * 24))
    }

    /// Monday is 0.
    fn weekday(self) -> usize {
        (self.0 + 3).rem_euclid(7) as usize
    }
}

#[derive(Default)]
pub(crate) struct Service {
    /// The weekdays from Monday, and the dates between which they apply.
    pub weekly: Option<([bool; 7], RangeInclusive<Day>)>,
    /// Whether it runs, whatever the weekday.
    pub exceptions: BTreeMap<Day, bool>,
}

pub(crate) struct Calendar {
    pub zone: TimeZone,
    pub services: Vec<Service>,
}

impl Calendar {
    pub fn runs(&self, service: u32, day: Day) -> bool {
        let Service { weekly, exceptions } = &self.services[service as usize];
        exceptions.get(&day).copied().unwrap_or_else(|| {
            weekly.as_ref().is_some_and(|(on, days)| on[day.weekday()] && days.contains(&day))
        })
    }

    /// The epoch milliseconds from which a day's times count. That is twelve hours before noon,
    /// which is not midnight when the clocks change.
    pub fn origin(&self, day: Day) -> Option<i64> {
        let noon = self.zone.to_timestamp(day.date().at(12, 0, 0, 0)).ok()?;
        Some(noon.as_millisecond() - i64::from(DAY_SECONDS) * 500)
    }

    /// With its origin, each day that begins between these instants, and a day or so either side.
    pub fn days_around(&self, from: i64, until: i64) -> impl Iterator<Item = (Day, i64)> {
        // The years that a date can have bound the walk.
        let utc_day = |millis: i64| (millis / 1000 / i64::from(DAY_SECONDS)).clamp(0, 2_900_000);
        (utc_day(from) - 1..=utc_day(until) + 1)
            .map(|day| Day(day as i32))
            .filter_map(|day| Some((day, self.origin(day)?)))
    }

    pub fn dates(&self) -> Option<RangeInclusive<Date>> {
        let days = self.services.iter().flat_map(|Service { weekly, exceptions }| {
            let weekly = weekly.iter().filter(|(on, _)| on.contains(&true));
            let added = exceptions.iter().filter(|(_, runs)| **runs).map(|(day, _)| *day);
            weekly.flat_map(|(_, days)| [*days.start(), *days.end()]).chain(added)
        });
        Some(days.clone().min()?.date()..=days.max()?.date())
    }
}
