//! Decides what each side of one connection is sent next. It does no I/O and reads no clock.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::BytesMut;
use rumqttc5::{Packet, QoS};

use super::Policy;
use super::backlog::Backlog;
use super::dialect::{Dialect, Opening, as_v5};
use super::frames::*;
use rtd_mqtt::Lane;

/// About one TCP segment. What has been written can no longer be overtaken.
const BATCH_BYTES: usize = 1400;
/// Past this much unwritten output for one side, the other side is not read.
const BUFFER_BYTES: usize = 64 << 10;
/// How many times over its limit the backlog may grow while a PUBREL is looked for behind it.
const OVERDRAFT: usize = 4;

pub(super) struct Session {
    dialect: Dialect,
    queue_bytes: usize,
    overdrawn_bytes: usize,
    backlog: Backlog,
    /// Packets other than PUBLISH, which go before any that waits.
    for_client: BytesMut,
    for_broker: BytesMut,
    intake: Intake,
}

/// Holds an upgraded client to the broker's Receive Maximum, of which it knows nothing.
#[derive(Default)]
struct Intake {
    window: usize,
    unconfirmed: HashSet<u16>,
    /// Each with its id, if it takes a place in the window.
    waiting: VecDeque<(Option<u16>, Frame)>,
    bytes: usize,
}

impl Session {
    pub fn new(policy: Arc<Policy>, opening: &Opening) -> Self {
        let queue_bytes = policy.limits.relay_queue_bytes;
        let overdraft = OVERDRAFT.saturating_mul(queue_bytes.max(BUFFER_BYTES));
        Self {
            dialect: opening.dialect,
            queue_bytes,
            overdrawn_bytes: overdraft.saturating_add(policy.limits.relay_max_packet_bytes),
            backlog: Backlog::new(policy, opening.dialect, opening.window),
            for_client: BytesMut::new(),
            for_broker: BytesMut::new(),
            intake: Intake { window: u16::MAX.into(), ..Intake::default() },
        }
    }

    pub fn hear_broker(&mut self, frame: Frame, now: Instant) -> Result<()> {
        match frame.kind() {
            PUBLISH => {
                ensure!(
                    self.backlog.kept_bytes() <= self.overdrawn_bytes,
                    "the QoS 2 backlog is far over RELAY_QUEUE_BYTES"
                );
                return self.backlog.push(frame, now, &mut self.for_broker);
            }
            CONNACK if self.dialect == Dialect::Upgraded => {
                if let Packet::ConnAck(answer) = frame.to_v5()? {
                    let window = answer.properties.and_then(|it| it.receive_max);
                    self.intake.window = window.unwrap_or(u16::MAX).into();
                }
            }
            PUBREL => self.backlog.release(frame.acknowledges()?.0),
            kind @ (PUBACK | PUBREC | PUBCOMP) => {
                let (id, reason) = frame.acknowledges()?;
                if kind != PUBREC || is_failure(reason) {
                    self.intake.unconfirmed.remove(&id);
                    self.intake.release(&mut self.for_broker);
                }
            }
            _ => {}
        }
        if let Some(frame) = self.dialect.for_client(frame)? {
            self.for_client.extend_from_slice(&frame.0);
        }
        Ok(())
    }

    pub fn hear_client(&mut self, frame: Frame) -> Result<()> {
        match frame.kind() {
            PUBACK | PUBREC | PUBCOMP => {
                return self.backlog.acknowledge(frame, &mut self.for_broker);
            }
            PUBREL | PINGREQ => {}
            _ if self.dialect == Dialect::Upgraded => {
                self.intake.push(frame)?;
                self.intake.release(&mut self.for_broker);
                return Ok(());
            }
            _ => {}
        }
        self.for_broker.extend_from_slice(&frame.0);
        Ok(())
    }

    pub fn can_hear_broker(&self) -> bool {
        self.for_client.len() <= BUFFER_BYTES
            && (self.backlog.kept_bytes() <= self.queue_bytes || self.backlog.awaits_broker())
    }

    pub fn can_hear_client(&self) -> bool {
        self.for_broker.len() <= BUFFER_BYTES && self.intake.bytes <= self.queue_bytes
    }

    pub fn has_for_client(&self) -> bool {
        !self.for_client.is_empty() || self.backlog.next_lane().is_some()
    }

    pub fn has_for_broker(&self) -> bool {
        !self.for_broker.is_empty()
    }

    /// Whether some of what the client sent has yet to be let through.
    pub fn is_withholding(&self) -> bool {
        !self.intake.waiting.is_empty()
    }

    /// The next bytes for the client, and the lane of the messages in them, if any.
    pub fn take_for_client(&mut self, now: Instant) -> Result<(BytesMut, Option<Lane>)> {
        let mut batch = self.for_client.split();
        let lane = self.backlog.next_lane();
        while lane.is_some() && self.backlog.next_lane() == lane && batch.len() < BATCH_BYTES {
            self.backlog.send(&mut batch, now)?;
        }
        Ok((batch, lane))
    }

    pub fn take_for_broker(&mut self) -> BytesMut {
        self.for_broker.split()
    }
}

impl Intake {
    fn push(&mut self, mut frame: Frame) -> Result<()> {
        let mut id = None;
        if matches!(frame.kind(), PUBLISH | SUBSCRIBE | UNSUBSCRIBE) {
            let packet = as_v5(&frame)?;
            if let Packet::Publish(publish) = &packet {
                id = (publish.qos != QoS::AtMostOnce).then_some(publish.pkid);
            }
            frame = Frame::from_v5(&packet)?;
        }
        self.bytes += frame.0.len();
        self.waiting.push_back((id, frame));
        Ok(())
    }

    fn release(&mut self, output: &mut BytesMut) {
        while let Some((id, frame)) = self
            .waiting
            .pop_front_if(|(id, _)| id.is_none() || self.unconfirmed.len() < self.window)
        {
            self.unconfirmed.extend(id);
            self.bytes -= frame.0.len();
            output.extend_from_slice(&frame.0);
        }
    }
}
