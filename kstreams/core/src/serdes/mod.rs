//! Conversions between typed keys or values and bytes.
//!
//! | Serde | Item | Bytes |
//! |---|---|---|
//! | [`Utf8`] | `String` | UTF-8, as Java's `Serdes.String()` |
//! | [`Bytes`] | `Vec<u8>` | unchanged |
//! | [`Long`] | `i64` | big-endian, as Java's `Serdes.Long()` |
//! | [`Json`] | any serde type | JSON |
//! | [`Postcard`] | any serde type | compact binary, for state |
//! | `Avro` | an `AvroRecord` | Avro in the Confluent frame |
//! | `Protobuf` | a `prost` message | Protobuf in the Confluent frame |
//! | `RegistryJson` | any serde type | JSON in the Confluent frame |
//! | [`Nullable`] | `Option` of another serde's item | null for `None` |
//! | [`WindowedKey`] | `Windowed` of another serde's item | as Java's `WindowedSerdes` |
//! | [`Ignored`] | `()` | reads anything, writes null |

mod basic;
mod codec;
mod windowed;

pub use basic::{Bytes, Ignored, Json, Long, Nullable, Postcard, Utf8};
pub(crate) use codec::Codec;
pub use windowed::WindowedKey;

use crate::Headers;

/// Converts one type to and from bytes.
///
/// Every node of every task works on its own clone, so a serde can cache without locks.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a serde",
    note = "pass a value such as `Utf8`, `Long`, `Bytes` or `Json::<YourType>::new()`",
    note = "pass it by value, and clone one that is needed twice"
)]
pub trait Serde: Clone + Send + Sync + 'static {
    /// The type that it converts.
    type Item: 'static;

    /// Appends the bytes of `item` to `out`. Not called for a null item.
    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &Self::Item,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError>;

    /// Reads an item. A serde removes the headers that only describe these bytes, so that they do
    /// not follow the record to an output in another format.
    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<Self::Item, SerdeError>;

    /// The item that a null stands for. Without one, a null is invalid input.
    fn null(&self) -> Option<Self::Item> {
        None
    }

    /// Whether `item` is written as a null.
    fn is_null(&self, _item: &Self::Item) -> bool {
        false
    }

    /// Serializes `item` as a value of `topic`.
    fn encode_value(&mut self, topic: &str, item: &Self::Item) -> Result<Vec<u8>, SerdeError> {
        let mut out = Vec::with_capacity(128);
        self.serialize(Place::value(topic), item, &mut out)?;
        Ok(out)
    }

    /// Deserializes the value of `record`.
    fn decode_value(&mut self, record: &crate::RawRecord) -> Result<Self::Item, SerdeError> {
        let place = Place::value(&record.topic);
        match &record.value {
            Some(bytes) => self.deserialize(place, bytes, &mut record.headers.clone()),
            None => self.null().ok_or_else(|| place.unexpected_null()),
        }
    }
}

/// Where some bytes belong: the key or the value of a record in a topic.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    /// The topic. For a store, its changelog.
    pub topic: &'a str,
    /// Whether the bytes are the key.
    pub is_key: bool,
}

impl<'a> Place<'a> {
    /// A key in `topic`.
    pub fn key(topic: &'a str) -> Self {
        Self { topic, is_key: true }
    }

    /// A value in `topic`.
    pub fn value(topic: &'a str) -> Self {
        Self { topic, is_key: false }
    }

    /// `key` or `value`.
    pub fn part(self) -> &'static str {
        if self.is_key { "key" } else { "value" }
    }

    /// The error for a null that the serde has no item for.
    pub fn unexpected_null(self) -> SerdeError {
        SerdeError::invalid(format_args!("the {} is null", self.part()))
    }
}

/// Why a conversion failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SerdeError {
    /// The data is at fault. An input record goes to the dead-letter topic.
    #[error("{0}")]
    Invalid(String),
    /// Something that the serde depends on is down. The record is tried again.
    #[error("{0}")]
    Unavailable(String),
}

impl SerdeError {
    /// [`SerdeError::Invalid`] with this cause.
    pub fn invalid(cause: impl std::fmt::Display) -> Self {
        Self::Invalid(cause.to_string())
    }
}
