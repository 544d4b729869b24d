//! The test message: the send time as its payload, and its sender and number as user properties.

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use rumqttc5::PublishProperties;

const SENDER: &str = "sender";
const NUMBER: &str = "sequence";

pub(super) fn now() -> String {
    format!("{:.6}", Timestamp::now())
}

/// `None` if it is no time at all. The original client's times name no zone, and need `assumed`.
pub(super) fn read(payload: &[u8], assumed: Option<Offset>) -> Result<Option<Timestamp>> {
    let Ok(text) = std::str::from_utf8(payload) else { return Ok(None) };
    if let Ok(time) = text.parse() {
        return Ok(Some(time));
    }
    let Ok(local) = text.parse::<DateTime>() else { return Ok(None) };
    let offset = assumed.with_context(|| {
        format!("the time {local} names no zone: give the sender's --utc-offset")
    })?;
    Ok(offset.to_timestamp(local).ok())
}

/// `Z`, `+02:00` and the like.
pub(super) fn offset(text: &str) -> Result<Offset, &'static str> {
    let time = format!("2000-01-01T00:00{text}");
    let offset = Pieces::parse(&time).ok().and_then(|pieces| pieces.to_numeric_offset());
    offset.ok_or("expected an offset such as +02:00, -07:00 or Z")
}

pub(super) fn numbered(sender: &str, number: u32) -> PublishProperties {
    let user_properties = vec![(SENDER.into(), sender.into()), (NUMBER.into(), number.to_string())];
    PublishProperties { user_properties, ..PublishProperties::default() }
}

pub(super) fn sequence(properties: &PublishProperties) -> Option<(String, u64)> {
    let value = |name| Some(&properties.user_properties.iter().find(|pair| pair.0 == name)?.1);
    Some((value(SENDER)?.clone(), value(NUMBER)?.parse::<u32>().ok()?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_without_a_zone_is_read_only_with_an_offset() {
        let denver = offset("-07:00").ok();
        let utc = |text: &str| read(text.as_bytes(), denver).unwrap().map(|it| it.to_string());
        assert_eq!(utc("2021-05-03T11:16:21.123456").unwrap(), "2021-05-03T18:16:21.123456Z");
        assert_eq!(utc("2021-05-03T11:16").unwrap(), "2021-05-03T18:16:00Z");
        assert_eq!(utc("2021-05-03T11:16:21+01:00").unwrap(), "2021-05-03T10:16:21Z");
        assert_eq!(utc("hello"), None);
        assert!(read(b"2021-05-03T11:16", None).unwrap_err().to_string().contains("--utc-offset"));
        assert!(read(now().as_bytes(), None).unwrap().is_some());
    }
}
