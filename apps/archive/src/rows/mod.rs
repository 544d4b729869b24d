//! A table's rows in memory, column by column.

mod batch;
mod column;
mod decode;
mod key;
mod layout;
mod record;

pub(crate) use batch::{BATCH_ROWS, Batches};
pub use batch::{Batch, Row};
pub(crate) use column::{Column, Value};
pub(crate) use decode::Decoder;
pub(crate) use key::Key;
pub(crate) use layout::{Field, Fields, Kind, SNAPSHOT_TIMESTAMP, TIMESTAMP, fields_of, place_of};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

pub(crate) const DAY_MILLIS: i64 = 86_400_000;

/// The date that is so many days after 1970-01-01.
pub(crate) fn date_of(days: i64) -> Option<Date> {
    let midnight = Timestamp::from_millisecond(days.checked_mul(DAY_MILLIS)?).ok()?;
    Some(Offset::UTC.to_datetime(midnight).date())
}

/// The days from 1970-01-01 to a date such as `2024-03-09`.
pub(crate) fn days_of(date: &str) -> Option<i64> {
    let midnight = Offset::UTC.to_timestamp(date.parse::<Date>().ok()?.into()).ok()?;
    Some(midnight.as_millisecond() / DAY_MILLIS)
}
