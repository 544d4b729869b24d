//! Index names, and the start of document ids, as Confluent's connector makes them behind a
//! `TimestampRouter`.

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Timestamp, ToSpan};

const MAX_INDEX_NAME: usize = 255;
const DAY_FORMAT: &str = "%Y%m%d";

/// The UTC day of a record timestamp, if it is one.
pub fn day(millis: i64) -> Option<Date> {
    let time = Timestamp::from_millisecond(millis).ok().filter(|_| millis >= 0)?;
    Some(Offset::UTC.to_datetime(time).date())
}

/// `<topic>-yyyyMMdd`, which starts the document id.
pub fn routed_topic(topic: &str, day: Date) -> String {
    format!("{topic}-{}", day.strftime(DAY_FORMAT))
}

/// The index of a routed topic, or the start of the indices of a topic.
pub fn index(name: &str) -> String {
    let name = name[..name.floor_char_boundary(MAX_INDEX_NAME)].to_ascii_lowercase();
    name.strip_prefix(['-', '_']).unwrap_or(&name).to_owned()
}

/// The day that `index` holds, if it is one of `topic`'s own.
pub fn day_of_index(topic: &str, index_name: &str) -> Option<Date> {
    let digits = index_name.strip_prefix(&index(topic))?.strip_prefix('-')?;
    let day = Date::strptime(DAY_FORMAT, digits).ok()?;
    (index(&routed_topic(topic, day)) == index_name).then_some(day)
}

/// What the names of a month's days, and of its index, start with.
pub fn month_prefix(topic: &str, day: Date) -> String {
    format!("{}-{}", index(topic), day.strftime("%Y%m"))
}

/// `<topic>-yyyyMM-month`, the index behind the daily names, unless that is too long for a name.
pub fn month_index(topic: &str, day: Date) -> Option<String> {
    Some(month_prefix(topic, day) + "-month").filter(|name| name.len() <= MAX_INDEX_NAME)
}

/// The first day that `index` holds, if it is one of `topic`'s months.
pub fn month_of_index(topic: &str, index_name: &str) -> Option<Date> {
    day_of_index(topic, &format!("{}01", index_name.strip_suffix("-month")?))
}

pub fn days_of_month(day: Date) -> impl Iterator<Item = Date> {
    day.first_of_month().series(1.day()).take_while(move |it| *it <= day.last_of_month())
}

/// The routing value that tells a day's documents from the rest of their month.
pub fn routing(day: Date) -> String {
    day.strftime(DAY_FORMAT).to_string()
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn days_change_at_midnight_utc() {
        assert_eq!(day(1_574_985_599_999), Some(date(2019, 11, 28)));
        assert_eq!(day(1_574_985_600_000), Some(date(2019, 11, 29)));
        assert_eq!((day(-1), day(i64::MAX)), (None, None));
    }

    #[test]
    fn an_index_is_lower_case_and_short_and_starts_legally() {
        assert_eq!(index(&routed_topic("_Bus", date(2019, 1, 2))), "bus-20190102");
        assert_eq!(index(&routed_topic(&"x".repeat(249), date(2019, 1, 2))).len(), 255);
    }

    #[test]
    fn a_month_has_one_index_which_is_no_day() {
        let index = month_index("Bus", date(2020, 2, 17)).unwrap();
        assert_eq!((index.as_str(), day_of_index("Bus", &index)), ("bus-202002-month", None));
        assert_eq!(month_of_index("Bus", &index), Some(date(2020, 2, 1)));
        for other in ["bus-202002", "bus-20200201", "bus-west-202002-month", "bus-202013-month"] {
            assert_eq!(month_of_index("bus", other), None, "{other}");
        }
        assert_eq!(days_of_month(date(2020, 2, 17)).count(), 29);
        assert_eq!(month_index(&"x".repeat(249), date(2020, 2, 17)), None);
    }

    #[test]
    fn only_a_topics_own_daily_indices_have_a_day() {
        assert_eq!(day_of_index("Bus", "bus-20190102"), Some(date(2019, 1, 2)));
        for other in ["bus-2019012", "bus-20190102-copy", "bus-2-20190102", "bus-20191340", "bus"] {
            assert_eq!(day_of_index("bus", other), None, "{other}");
        }
    }
}
