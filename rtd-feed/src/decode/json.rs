//! Splits the JSON rendering of a `FeedMessage` into its header and entities.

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
        reading.add(super::keys::parse::<FeedEntity>(entity.get()).map_err(without_place))?;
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
