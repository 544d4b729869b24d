//! The chosen dates and hours, in local time.

use std::ops::{Range, RangeInclusive};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::choice::{Choice, Cycle};

pub const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;

#[derive(Clone)]
pub struct Calendar {
    zone: TimeZone,
    dates: RangeInclusive<Date>,
    days: Option<Cycle>,
    hours: Option<Cycle>,
    /// The minute last asked about, since rows come nearly in order.
    last: Option<(i64, Option<Local>)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Local {
    pub date: Date,
    pub hour: i8,
}

impl Calendar {
    pub fn new(choice: &Choice, zone: TimeZone) -> Self {
        Self { zone, dates: dates_of(choice), days: choice.days, hours: choice.hours, last: None }
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// The local date and hour of an instant, if it is chosen.
    #[inline]
    pub fn chosen(&mut self, time: i64) -> Option<Local> {
        let minute = time.div_euclid(MINUTE);
        match self.last {
            Some((known, local)) if known == minute => local,
            _ => self.last.insert((minute, self.look_up(time))).1,
        }
    }

    fn look_up(&self, time: i64) -> Option<Local> {
        let local = self.zone.to_datetime(Timestamp::from_millisecond(time).ok()?);
        let (date, hour) = (local.date(), local.hour());
        let is_chosen = self.dates.contains(&date)
            && self.days.is_none_or(|days| days.has(date.weekday().to_monday_zero_offset()))
            && self.hours.is_none_or(|hours| hours.has(hour));
        is_chosen.then_some(Local { date, hour })
    }

    /// The instants of some local dates.
    pub fn times_of(&self, dates: &RangeInclusive<Date>) -> Range<i64> {
        let start = |date: Date| Some(date.to_zoned(self.zone.clone()).ok()?.timestamp());
        let end = dates.end().tomorrow().ok().and_then(start);
        start(*dates.start()).map_or(i64::MIN, Timestamp::as_millisecond)
            ..end.map_or(i64::MAX, Timestamp::as_millisecond)
    }

    pub fn times(&self) -> Range<i64> {
        self.times_of(&self.dates)
    }

    /// The instants that are on a chosen date in any zone.
    pub fn times_anywhere(choice: &Choice) -> Range<i64> {
        let Range { start, end } = Self::new(choice, TimeZone::UTC).times();
        start.saturating_sub(14 * HOUR)..end.saturating_add(12 * HOUR)
    }
}

fn dates_of(choice: &Choice) -> RangeInclusive<Date> {
    choice.from.unwrap_or(Date::MIN)..=choice.to.unwrap_or(Date::MAX)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_day_on_which_the_clocks_go_back_has_an_hour_twice() {
        let day = Some(date(2026, 11, 1));
        let choice = Choice { from: day, to: day, ..Choice::default() };
        let mut calendar = Calendar::new(&choice, TimeZone::get("America/Denver").unwrap());
        let Range { start, end } = calendar.times();
        assert_eq!(end - start, 25 * HOUR);
        let times = [start - 1, start, start + HOUR, start + 2 * HOUR, end - 1, end];
        let hours = times.map(|time| calendar.chosen(time).map(|local| local.hour));
        assert_eq!(hours, [None, Some(0), Some(1), Some(1), Some(23), None]);
    }
}
