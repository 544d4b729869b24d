//! Scalars as protobuf's JSON mapping allows them: a number may be written as a string.

use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::keys;

/// A string's content or a number's digits. Null and the empty string are `None`.
fn scalar<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    content(<&RawValue>::deserialize(input)?)
}

fn content<E: Error>(raw: &RawValue) -> Result<Option<String>, E> {
    let content = match raw.get().as_bytes().first() {
        Some(b'"') => serde_json::from_str(raw.get()).map_err(E::custom)?,
        Some(b'-' | b'0'..=b'9') => raw.get().to_owned(),
        Some(b'n') => return Ok(None),
        _ => return Err(E::custom("expected a string or a number")),
    };
    Ok(Some(content).filter(|content| !content.is_empty()))
}

pub(super) fn text<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u8>, D::Error> {
    Ok(scalar(input)?.unwrap_or_default().into_bytes())
}

/// Rounds to protobuf's 32 bits, so that both renderings of a feed give the same records.
pub(super) fn float<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f32>, D::Error> {
    let parse = |digits: String| digits.trim().parse().map_err(|_| not_a("number", &digits));
    scalar(input)?.map(parse).transpose()
}

pub(super) fn integer<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    let parse = |digits: String| whole(&digits).ok_or_else(|| not_a("whole number", &digits));
    scalar(input)?.map(parse).transpose()
}

/// Also takes `1.6e9` and `1669078800.0`, as written by languages with one number type.
fn whole(digits: &str) -> Option<u64> {
    let number = digits.trim().parse::<f64>().ok().filter(|number| number.is_finite())?;
    // As on the wire, where a producer's -1 for "unknown" arrives as a huge value.
    Some(number as i64 as u64)
}

/// A detail that is not worth the position: what is no such number is unknown.
pub(super) fn or_unknown<'de, D: Deserializer<'de>, T: FromStr>(
    input: D,
) -> Result<Option<T>, D::Error> {
    let digits = content::<D::Error>(<&RawValue>::deserialize(input)?).ok().flatten();
    Ok(digits.and_then(|digits| digits.trim().trim_end_matches(".0").parse().ok()))
}

pub(super) fn flag<'de, D: Deserializer<'de>>(input: D) -> Result<Option<bool>, D::Error> {
    let found = <&RawValue>::deserialize(input)?.get().trim_matches('"');
    match found.trim().to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(Some(true)),
        "false" | "0" => Ok(Some(false)),
        "null" | "" => Ok(None),
        _ => Err(not_a("true or false", found)),
    }
}

/// A number, an ISO 8601 time with its offset, or the two halves in which JavaScript keeps 64 bits.
pub(super) fn time<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    #[derive(Deserialize)]
    struct Halves {
        low: i64,
        high: i64,
    }

    let raw = <&RawValue>::deserialize(input)?;
    if raw.get().starts_with('{') {
        let Halves { low, high } = keys::parse(raw.get()).map_err(|_| not_a("time", raw.get()))?;
        return Ok(Some(u64::from(high as u32) << 32 | u64::from(low as u32)));
    }
    let parse = |text: String| {
        let written = || text.trim().parse::<jiff::Timestamp>().ok();
        // .NET writes the year 1 for "unknown", which is 0 here.
        let millis = || written().map(|time| time.as_millisecond().max(0) as u64);
        let kind = "time in epoch seconds, or in ISO 8601 with an offset from UTC";
        whole(&text).or_else(millis).ok_or_else(|| not_a(kind, &text))
    };
    content(raw)?.map(parse).transpose()
}

fn not_a<E: Error>(kind: &str, found: &str) -> E {
    E::custom(format_args!("expected a {kind}, found {found:?}"))
}
