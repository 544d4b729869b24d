//! Whole packets as bytes, and the little about them that every MQTT version has in common.

use anyhow::{Context, Result, bail};
use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

const READ_BYTES: usize = 16 << 10;

pub(super) const CONNECT: u8 = 1;
pub(super) const CONNACK: u8 = 2;
pub(super) const PUBLISH: u8 = 3;
pub(super) const PUBACK: u8 = 4;
pub(super) const PUBREC: u8 = 5;
pub(super) const PUBREL: u8 = 6;
pub(super) const PUBCOMP: u8 = 7;
pub(super) const SUBSCRIBE: u8 = 8;
pub(super) const SUBACK: u8 = 9;
pub(super) const UNSUBSCRIBE: u8 = 10;
pub(super) const UNSUBACK: u8 = 11;
pub(super) const PINGREQ: u8 = 12;
pub(super) const DISCONNECT: u8 = 14;

/// One packet, whose fixed header has been checked.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Frame(pub BytesMut);

impl Frame {
    /// Takes the first packet out of `buffer`, if it is all there.
    pub fn take(buffer: &mut BytesMut, limit: usize) -> Result<Option<Self>> {
        match rumqttc::check(buffer.iter(), limit) {
            Ok(header) => Ok(Some(Self(buffer.split_to(header.frame_length())))),
            Err(rumqttc::Error::InsufficientBytes(_)) => Ok(None),
            Err(rumqttc::Error::PayloadSizeLimitExceeded(size)) => {
                bail!("a packet of {size} bytes is over the limit of {limit}")
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn from_v4(packet: &rumqttc::Packet) -> Result<Self> {
        let mut bytes = BytesMut::with_capacity(packet.size());
        packet.write(&mut bytes, usize::MAX)?;
        Ok(Self(bytes))
    }

    pub fn from_v5(packet: &rumqttc5::Packet) -> Result<Self> {
        let mut bytes = BytesMut::with_capacity(packet.size());
        packet.write(&mut bytes, None)?;
        Ok(Self(bytes))
    }

    pub fn to_v4(&self) -> Result<rumqttc::Packet> {
        Ok(rumqttc::Packet::read(&mut self.0.clone(), usize::MAX)?)
    }

    pub fn to_v5(&self) -> Result<rumqttc5::Packet> {
        Ok(rumqttc5::Packet::read(&mut self.0.clone(), None)?)
    }

    pub fn kind(&self) -> u8 {
        self.0[0] >> 4
    }

    /// What follows the fixed header.
    pub fn body(&self) -> &[u8] {
        let length_bytes = 1 + self.0[1..].iter().take_while(|byte| **byte >= 0x80).count();
        &self.0[1 + length_bytes..]
    }

    /// The packet id of an acknowledgement, and its reason code. MQTT 3 has only 0, for success.
    pub fn acknowledges(&self) -> Result<(u16, u8)> {
        let (id, rest) = self.body().split_first_chunk().context("no packet id")?;
        Ok((u16::from_be_bytes(*id), rest.first().copied().unwrap_or(0)))
    }

    /// An acknowledgement of success, which is the same in every version.
    pub fn acknowledgement(first_byte: u8, id: u16) -> Self {
        Self([first_byte, 2].into_iter().chain(id.to_be_bytes()).collect())
    }

    /// An [acknowledgement](Self::acknowledgement) with a reason code, which only MQTT 5 has.
    pub fn with_reason(mut self, reason: u8) -> Self {
        if reason != 0 {
            self.0[1] += 1;
            self.0.extend([reason]);
        }
        self
    }

    /// A copy, so that a message that waits long does not pin the buffer that it was read into.
    pub fn detached(&self) -> Bytes {
        Bytes::copy_from_slice(&self.0)
    }
}

pub(super) fn is_failure(reason: u8) -> bool {
    reason >= 0x80
}

/// Reads more into `buffer`. Returns whether the stream goes on.
pub(super) async fn fill(
    stream: &mut (impl AsyncRead + Unpin),
    buffer: &mut BytesMut,
) -> Result<bool> {
    buffer.reserve(READ_BYTES);
    Ok(stream.take(READ_BYTES as u64).read_buf(buffer).await? > 0)
}
