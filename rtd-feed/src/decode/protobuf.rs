//! Splits a protobuf `FeedMessage` into its header and entities.
//!
//! Entities are decoded one at a time: two bytes of input can stand for hundreds in memory.

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, skip_field};

use super::messages::{FeedEntity, FeedHeader};
use super::{DecodeError, Reading};

const HEADER_TAG: u32 = 1;
const ENTITY_TAG: u32 = 2;

/// The first byte of the header's field, and of an entity's.
pub(crate) const HEADER_KEY: u8 = (HEADER_TAG as u8) << 3 | WireType::LengthDelimited as u8;
pub(crate) const ENTITY_KEY: u8 = (ENTITY_TAG as u8) << 3 | WireType::LengthDelimited as u8;

pub(crate) const CUT_OFF: &str = "it ends in the middle of an entry";

pub(super) fn read(mut rest: &[u8]) -> Result<Reading, DecodeError> {
    let mut reading = Reading::default();
    let is_header_last = rest.first() == Some(&ENTITY_KEY);
    while !rest.is_empty() {
        if let Err(error) = read_field(&mut rest, &mut reading, is_header_last) {
            let is_another_format = matches!(error, DecodeError::Protobuf(_)) && !reading.is_feed();
            return Err(if is_another_format { DecodeError::UnknownFormat } else { error });
        }
    }
    Ok(reading)
}

fn read_field(
    rest: &mut &[u8],
    reading: &mut Reading,
    is_header_last: bool,
) -> Result<(), DecodeError> {
    match decode_key(rest).map_err(damaged)? {
        (HEADER_TAG, WireType::LengthDelimited) => {
            let header = FeedHeader::decode(delimited(rest)?).map_err(damaged)?;
            // A server may join several messages. Each dates its own vehicles.
            let ended = if is_header_last { Some(&header) } else { reading.header.as_ref() };
            if let Some(ended) = ended {
                reading.builder.date_by_header(ended.timestamp);
            }
            reading.header = Some(header);
            Ok(())
        }
        (ENTITY_TAG, WireType::LengthDelimited) => {
            reading.add(FeedEntity::decode(delimited(rest)?))
        }
        (tag, wire_type) => {
            skip_field(wire_type, tag, rest, DecodeContext::default()).map_err(damaged)
        }
    }
}

fn delimited<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], DecodeError> {
    let length = prost::decode_length_delimiter(&mut *rest).map_err(damaged)?;
    rest.split_off(..length).ok_or_else(|| damaged(CUT_OFF))
}

fn damaged(cause: impl ToString) -> DecodeError {
    DecodeError::Protobuf(cause.to_string())
}
