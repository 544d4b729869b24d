//! Index names and document ids, as Confluent's connector makes them with `key.ignore` behind a
//! `TimestampRouter`. A record always gets the same pair, so a replay overwrites its own document.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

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
    fn only_a_topics_own_daily_indices_have_a_day() {
        assert_eq!(day_of_index("Bus", "bus-20190102"), Some(date(2019, 1, 2)));
        for other in ["bus-2019012", "bus-20190102-copy", "bus-2-20190102", "bus-20191340", "bus"] {
            assert_eq!(day_of_index("bus", other), None, "{other}");
        }
    }
}
