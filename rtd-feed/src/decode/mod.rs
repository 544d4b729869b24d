//! Turns the bytes of one feed file into a [`Snapshot`].

mod compression;
pub(crate) mod enums;
mod format;
mod json;
mod keys;
pub(crate) mod messages;
mod protobuf;
mod scalars;
#[cfg(test)]
pub(crate) mod tests;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::Display;
use std::io::{self, Read};

use encoding_rs::UTF_8;

use crate::rules::SnapshotBuilder;
use crate::snapshot::Snapshot;
pub(crate) use compression::{Allowance, MAX_LAYERS, Watched, damaged};
pub(crate) use format::{Format, Prefix, START_BYTES};
pub(crate) use json::Quotes;
pub(crate) use keys::is_spelling_of;
use messages::{FeedEntity, FeedHeader};
pub(crate) use protobuf::{CUT_OFF, ENTITY_KEY, HEADER_KEY};

/// The most entities that a snapshot may hold. New York's buses are about 3,000.
pub const MAX_ENTITIES: usize = 500_000;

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
    #[error("{0}")]
    Unpacking(io::Error),
    #[error("it is packed more than {MAX_LAYERS} layers deep")]
    TooDeep,
    #[error("it holds several snapshots; save it and give the file, which is then replayed")]
    Several,
    #[error("it is an HTML or XML page, not GTFS-Realtime")]
    Markup,
    #[error(
        "it is a {0} archive: a timetable belongs in GTFS_URL, and captures must be given as a file"
    )]
    Archive(&'static str),
    #[error("it is {0}, not GTFS-Realtime")]
    Foreign(&'static str),
    #[error("it is protobuf's text form, not GTFS-Realtime; ask for the binary form or for JSON")]
    TextFormat,
    #[error("it is not GTFS-Realtime, either as protobuf or as JSON")]
    UnknownFormat,
    #[error("it is not GTFS-Realtime: it has neither a header nor vehicles")]
    NotAFeed,
    #[error("the protobuf is cut off or damaged: {0}")]
    Protobuf(String),
    #[error("the JSON is cut off")]
    JsonCutOff,
    #[error("the JSON cannot be read: {0}")]
    Json(String),
    #[error("it has no \"entity\", and the list under {0:?} holds no GTFS-Realtime entities")]
    StrangeList(String),
    #[error("it holds vehicles under both {0:?} and {1:?}, and only one can be the feed")]
    SeveralFeeds(String, String),
    #[error("none of its entities can be read; the first: {0}")]
    AllMalformed(String),
}

/// Decodes one snapshot of protobuf or JSON, compressed or not, and applies the feed rules.
/// `max_size` bounds the bytes both before and after decompression.
pub fn decode(bytes: &[u8], max_size: usize) -> Result<Snapshot, DecodeError> {
    if bytes.len() > max_size {
        return Err(DecodeError::TooLarge(max_size));
    }
    let allowance = Allowance::new(max_size);
    allowance.earn(bytes.len());
    let mut bytes = Cow::Borrowed(bytes);
    for _ in 0..MAX_LAYERS {
        let Format::Compressed(compression) = Format::of(&bytes) else { break };
        let plain = compression.reader(&*bytes, &allowance).and_then(|it| read_up_to(it, max_size));
        let plain = plain.map_err(DecodeError::Unpacking)?;
        bytes = plain.ok_or(DecodeError::TooLargeDecompressed(max_size))?.into();
    }
    message(&bytes)
}

/// Decodes one snapshot that is not compressed.
pub(crate) fn message(bytes: &[u8]) -> Result<Snapshot, DecodeError> {
    match Format::of(bytes) {
        Format::Protobuf => protobuf::read(bytes)?.finish(),
        Format::Json => json::read(&UTF_8.decode(bytes).0)?.finish(),
        Format::Delimited(prefix) => {
            let mut rest = bytes;
            match prefix.read(&mut rest).map(|length| length.cmp(&(rest.len() as u64))) {
                Ok(Ordering::Equal) => protobuf::read(rest)?.finish(),
                Ok(Ordering::Less) => Err(DecodeError::Several),
                _ => Err(DecodeError::Protobuf(CUT_OFF.into())),
            }
        }
        Format::Text => Err(match UTF_8.decode(bytes).0.trim_start() {
            "" => DecodeError::Empty,
            text if text.starts_with('<') => DecodeError::Markup,
            text if text.starts_with("header {") => DecodeError::TextFormat,
            _ => DecodeError::UnknownFormat,
        }),
        Format::Compressed(_) => Err(DecodeError::TooDeep),
        Format::Zip => Err(DecodeError::Archive("zip")),
        Format::Tar => Err(DecodeError::Archive("tar")),
        Format::Foreign(what) => Err(DecodeError::Foreign(what)),
    }
}

/// How `bytes` start once decompressed, as text, to show what came in place of a feed.
pub(crate) fn opening(bytes: &[u8]) -> String {
    let mut plain = Vec::new();
    if let Format::Compressed(compression) = Format::of(bytes)
        && let Ok(reader) = compression.reader(bytes, &Allowance::new(START_BYTES))
    {
        // What came before any damage is still worth showing.
        let _ = reader.take(START_BYTES as u64).read_to_end(&mut plain);
    }
    let start = if plain.is_empty() { &bytes[..bytes.len().min(START_BYTES)] } else { &plain };
    UTF_8.decode(start).0.split_whitespace().collect::<Vec<_>>().join(" ")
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
    trip_updates: usize,
    /// Such JSON has a list of entities, where protobuf shows nothing of an empty one.
    is_json: bool,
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
                self.trip_updates += usize::from(entity.trip_update.is_some());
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
        let is_empty_list = self.is_json && self.entities == 0;
        self.header.is_some() || self.has_vehicles || self.trip_updates > 0 || is_empty_list
    }

    fn finish(self) -> Result<Snapshot, DecodeError> {
        let is_feed = self.is_feed();
        match self.first_fault {
            Some(fault) if self.malformed == self.entities && (is_feed || self.is_json) => {
                Err(DecodeError::AllMalformed(fault))
            }
            _ if !is_feed => Err(DecodeError::NotAFeed),
            first_fault => {
                let snapshot = self.builder.finish(self.header.and_then(|header| header.timestamp));
                let is_trip_updates = self.trip_updates > 0 && !self.has_vehicles;
                Ok(Snapshot { first_fault, is_trip_updates, ..snapshot })
            }
        }
    }
}

/// Parsers quote the input that they refuse, however long it is.
fn brief(fault: impl Display) -> String {
    fault.to_string().chars().take(200).collect()
}
