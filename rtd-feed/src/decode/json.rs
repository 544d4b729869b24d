//! Splits the JSON rendering of a `FeedMessage` into its header and entities, and reads scalars
//! the way protobuf's JSON mapping allows: a number may be written as a string.

use std::fmt;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::messages::{FeedEntity, FeedHeader};
use super::{DecodeError, MAX_ENTITIES, Reading};

#[derive(Deserialize)]
struct FeedMessage<'a> {
    header: Option<FeedHeader>,
    #[serde(borrow, default, deserialize_with = "entities")]
    entity: Vec<&'a RawValue>,
}

pub(super) fn read(bytes: &[u8]) -> Result<Reading, DecodeError> {
    let text = String::from_utf8_lossy(bytes);
    let message: FeedMessage = serde_json::from_str(&text).map_err(|error| {
        if error.is_eof() {
            DecodeError::JsonCutOff
        } else {
            DecodeError::Json(super::brief(error))
        }
    })?;
    let mut reading = Reading { header: message.header, ..Reading::default() };
    for entity in message.entity {
        reading.add(serde_json::from_str::<FeedEntity>(entity.get()).map_err(without_place))?;
    }
    Ok(reading)
}

/// Line and column count from the entity's start, and would mislead as a place in the file.
fn without_place(error: serde_json::Error) -> String {
    let place = format!(" at line {} column {}", error.line(), error.column());
    error.to_string().trim_end_matches(&place).to_owned()
}

/// Leaves each entity as text, so that a bad one fails alone.
fn entities<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<&'de RawValue>, D::Error> {
    struct Entities;

    impl<'de> Visitor<'de> for Entities {
        type Value = Vec<&'de RawValue>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a list of entities")
        }

        fn visit_unit<E>(self) -> Result<Self::Value, E> {
            Ok(Vec::new())
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
            let mut entities = Vec::new();
            while let Some(entity) = list.next_element()? {
                if entities.len() == MAX_ENTITIES {
                    return Err(A::Error::custom(DecodeError::TooManyEntities));
                }
                entities.push(entity);
            }
            Ok(entities)
        }
    }

    input.deserialize_any(Entities)
}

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
