//! Scalars as protobuf's JSON mapping allows them: a number may be written as a string.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A string's content or a number's digits. Null and the empty string are `None`.
fn scalar<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    let Some(raw) = Option::<&RawValue>::deserialize(input)? else { return Ok(None) };
    let content = match raw.get().as_bytes().first() {
        Some(b'"') => serde_json::from_str(raw.get()).map_err(D::Error::custom)?,
        Some(b'-' | b'0'..=b'9') => raw.get().to_owned(),
        _ => return Err(D::Error::custom("expected a string or a number")),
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

/// Also takes `1.6e9` and `1669078800.0`, as written by languages with one number type.
pub(super) fn integer<'de, D: Deserializer<'de>>(input: D) -> Result<Option<u64>, D::Error> {
    let parse = |digits: String| match digits.trim().parse::<f64>() {
        // As on the wire, where a producer's -1 for "unknown" arrives as a huge value.
        Ok(number) if number.is_finite() => Ok(number as i64 as u64),
        _ => Err(not_a("whole number", &digits)),
    };
    scalar(input)?.map(parse).transpose()
}

fn not_a<E: Error>(kind: &str, found: &str) -> E {
    E::custom(format_args!("expected a {kind}, found {found:?}"))
}
