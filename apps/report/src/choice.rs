//! What a report is to cover, as the user says it.

use jiff::civil::Date;
use jiff::tz::TimeZone;

const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Choice {
    /// The first day, such as 2026-03-01 [default: the folder's first]
    #[arg(long, value_name = "DATE", value_parser = date)]
    pub(crate) from: Option<Date>,

    /// The last day, which is included [default: the folder's last]
    #[arg(long, value_name = "DATE", value_parser = date)]
    pub(crate) to: Option<Date>,

    /// Days of the week, such as mon-fri or sat,sun
    #[arg(long, value_parser = weekdays)]
    pub(crate) days: Option<Cycle>,

    /// Hours of the day, such as 7-9,16-18. The first of these ends at 09:00
    #[arg(long, value_parser = hours)]
    pub(crate) hours: Option<Cycle>,

    /// Routes, by id or name
    #[arg(long = "route", alias = "routes", value_name = "ROUTE,ROUTE", value_delimiter = ',')]
    pub(crate) routes: Vec<String>,

    /// The feed, if the folder has several
    #[arg(long, alias = "feed-name", value_name = "NAME")]
    pub(crate) feed: Option<String>,

    /// The zone of dates and hours, such as America/Denver [default: where the vehicles are]
    #[arg(long, value_name = "ZONE", value_parser = zone)]
    pub(crate) time_zone: Option<TimeZone>,

    /// The day of the time-distance charts [default: the busiest]
    #[arg(long, value_name = "DATE", value_parser = date)]
    pub(crate) chart_day: Option<Date>,

    /// The routes of the time-distance charts [default: the busiest]
    #[arg(long = "chart-route", value_name = "ROUTE,ROUTE", value_delimiter = ',')]
    pub(crate) chart_routes: Vec<String>,

    /// The page's heading
    #[arg(long, value_name = "TEXT")]
    pub(crate) title: Option<String>,
}

/// Some of the hours of a day, or of the days of a week from Monday, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cycle(u32);

impl Cycle {
    pub fn has(self, member: i8) -> bool {
        self.0 >> member & 1 == 1
    }

    pub fn members(self) -> Vec<i8> {
        (0..24).filter(|&member| self.has(member)).collect()
    }

    /// Reads a list of spans. `ends` gives a span's first and last member, and it may wrap around.
    fn parse(
        text: &str,
        length: usize,
        ends: impl Fn(&str, Option<&str>) -> Option<(usize, usize)>,
    ) -> Option<Self> {
        text.split(',').try_fold(Self(0), |Self(bits), span| {
            let mut words = span.splitn(2, ['-', '–']).map(str::trim);
            let (first, last) = ends(words.next()?, words.next())?;
            let steps = 0..=(last + length - first) % length;
            Some(Self(steps.fold(bits, |bits, step| bits | 1 << ((first + step) % length))))
        })
    }
}

fn hours(text: &str) -> Result<Cycle, &'static str> {
    let hour = |text: &str| text.strip_suffix(":00").unwrap_or(text).parse::<usize>().ok();
    let ends = |start: &str, end: Option<&str>| {
        let start = hour(start).filter(|&start| start < 24)?;
        let end = end.map_or(Some(start + 1), hour).filter(|&end| end <= 24 && end != start)?;
        Some((start, (end + 23) % 24))
    };
    Cycle::parse(text, 24, ends).ok_or("give whole hours from 0 to 24, as in 7-9,16-18 or 22-2")
}

fn weekdays(text: &str) -> Result<Cycle, &'static str> {
    let day = |text: &str| WEEKDAYS.iter().position(|day| text.len() >= 2 && day.starts_with(text));
    let ends = |first: &str, last: Option<&str>| day(first).zip(day(last.unwrap_or(first)));
    Cycle::parse(&text.to_lowercase(), 7, ends).ok_or("give days as in mon-fri or sat,sun")
}

fn date(text: &str) -> Result<Date, &'static str> {
    // A time of day would be parsed, and then silently dropped.
    let date = Some(text.trim()).filter(|text| text.len() <= "2026-03-01".len());
    date.and_then(|text| text.parse().ok()).ok_or("give a day of the calendar, as in 2026-03-01")
}

fn zone(text: &str) -> Result<TimeZone, &'static str> {
    let zone = TimeZone::get(text.trim()).ok().filter(|zone| zone.iana_name().is_some());
    zone.ok_or("give a zone's name, as in America/Denver or UTC")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_of_hours_leaves_out_its_end_and_may_pass_midnight() {
        assert_eq!(hours("7-9, 16:00-18:00").unwrap().members(), [7, 8, 16, 17]);
        assert_eq!(hours("22-2,12").unwrap().members(), [0, 1, 12, 22, 23]);
        assert_eq!(hours("0-24").unwrap().members().len(), 24);
        for text in ["", "7-7", "24", "7-25", "7:30-9", "7-9,", "-3", "7am"] {
            assert!(hours(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_span_of_days_includes_its_end_and_may_pass_sunday() {
        assert_eq!(weekdays("Mon-Wed").unwrap().members(), [0, 1, 2]);
        assert_eq!(weekdays("saturday-mon, thu").unwrap().members(), [0, 3, 5, 6]);
        assert!(weekdays("s").is_err() && weekdays("mon-").is_err());
    }

    #[test]
    fn a_date_has_no_time_of_day() {
        assert_eq!(date("2026-03-01"), Ok(jiff::civil::date(2026, 3, 1)));
        assert!(date("2026-03-01T08:00").is_err() && date("2026-02-30").is_err());
    }
}
