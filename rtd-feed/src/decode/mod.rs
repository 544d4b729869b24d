//! Turns the bytes of one feed file into a [`Snapshot`]. The format is told from the content,
//! because servers label it carelessly.

pub(crate) mod enums;
mod json;
mod keys;
pub(crate) mod messages;
mod protobuf;
mod scalars;
#[cfg(test)]
pub(crate) mod tests;

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Read};

use flate2::read::MultiGzDecoder;

use crate::rules::SnapshotBuilder;
use crate::snapshot::Snapshot;
use messages::{FeedEntity, FeedHeader};

/// The most entities that a snapshot may hold. New York's buses are about 3,000.
pub const MAX_ENTITIES: usize = 500_000;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// A `.gz` file that a server compresses again has two.
const MAX_GZIP_LAYERS: usize = 2;

/// Why some bytes are not a snapshot.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    #[error("it is empty")]
    Empty,
    #[error("it is larger than FEED_MAX_SIZE ({0} bytes)")]
    TooLarge(usize),
    #[error("it is larger than FEED_MAX_SIZE ({0} bytes) once decompressed")]
    TooLargeDecompressed(usize),
    #[error("it holds more than {MAX_ENTITIES} entities")]
    TooManyEntities,
    #[error("the gzip data is cut off or damaged: {0}")]
    Gzip(io::Error),
    #[error("it is an HTML or XML page, not GTFS-Realtime")]
    Markup,
    #[error("it is a zip archive, perhaps static GTFS, not GTFS-Realtime")]
    Zip,
    #[error("it is not GTFS-Realtime, either as protobuf or as a JSON object in UTF-8")]
    UnknownFormat,
    #[error("it is not GTFS-Realtime: it has neither a header nor vehicles")]
    NotAFeed,
    #[error("the protobuf is cut off or damaged: {0}")]
    Protobuf(String),
    #[error("the JSON is cut off")]
    JsonCutOff,
    #[error("the JSON cannot be read: {0}")]
    Json(String),
    #[error("none of its entities can be read; the first: {0}")]
    AllMalformed(String),
}

/// Decodes protobuf or JSON, gzipped or not, and applies the feed rules. `max_size` bounds the
/// bytes both before and after decompression.
pub fn decode(bytes: &[u8], max_size: usize) -> Result<Snapshot, DecodeError> {
    if bytes.len() > max_size {
        return Err(DecodeError::TooLarge(max_size));
    }
    let mut bytes = Cow::Borrowed(bytes);
    for _ in 0..MAX_GZIP_LAYERS {
        if bytes.starts_with(GZIP_MAGIC) {
            let plain =
                read_up_to(MultiGzDecoder::new(&*bytes), max_size).map_err(DecodeError::Gzip)?;
            bytes = plain.ok_or(DecodeError::TooLargeDecompressed(max_size))?.into();
        }
    }

    let text = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes).trim_ascii_start();
    // Protobuf starts with a line feed and the header's length, which can look like `{` or `<`.
    let as_protobuf = || protobuf::read(&bytes).and_then(Reading::finish);
    match text {
        [] => Err(DecodeError::Empty),
        [b'{', ..] => {
            json::read(text).and_then(Reading::finish).or_else(|error| as_protobuf().or(Err(error)))
        }
        [b'<', ..] => as_protobuf().or(Err(DecodeError::Markup)),
        [b'P', b'K', 3, 4, ..] => Err(DecodeError::Zip),
        _ => as_protobuf(),
    }
}

/// All of `reader`, or `None` as soon as it has given more than `max_size` bytes.
pub(crate) fn read_up_to(reader: impl Read, max_size: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    reader.take((max_size as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= max_size).then_some(bytes))
}

/// A feed message while it is being read, in either rendering.
#[derive(Default)]
struct Reading {
    header: Option<FeedHeader>,
    builder: SnapshotBuilder,
    entities: usize,
    malformed: usize,
    first_fault: Option<String>,
    has_vehicles: bool,
}

impl Reading {
    fn add(&mut self, entity: Result<FeedEntity, impl Display>) -> Result<(), DecodeError> {
        self.entities += 1;
        if self.entities > MAX_ENTITIES {
            return Err(DecodeError::TooManyEntities);
        }
        match entity {
            Ok(entity) => {
                self.has_vehicles |= entity.vehicle.is_some();
                self.builder.add(entity);
            }
            Err(fault) => {
                self.malformed += 1;
                self.builder.add_malformed();
                let number = self.entities;
                self.first_fault
                    .get_or_insert_with(|| format!("entity {number}: {}", brief(fault)));
            }
        }
        Ok(())
    }

    fn is_feed(&self) -> bool {
        self.header.is_some() || self.has_vehicles
    }

    fn finish(self) -> Result<Snapshot, DecodeError> {
        if !self.is_feed() {
            return Err(DecodeError::NotAFeed);
        }
        match self.first_fault {
            Some(fault) if self.malformed == self.entities => Err(DecodeError::AllMalformed(fault)),
            first_fault => {
                let snapshot = self.builder.finish(self.header.and_then(|header| header.timestamp));
                Ok(Snapshot { first_fault, ..snapshot })
            }
        }
    }
}

/// Parsers quote the input that they refuse, however long it is.
fn brief(fault: impl Display) -> String {
    fault.to_string().chars().take(200).collect()
}
