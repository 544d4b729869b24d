//! A session without sockets, for `dev/fuzz`. Not a stable interface.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use anyhow::{Context, Result};
use bytes::BytesMut;
use rtd_service::Monitor;

use super::dialect::Opening;
use super::frames::Frame;
use super::session::Session;
use super::{Limits, Meters, Policy};
use rtd_mqtt::{Class, Rule, Rules};

/// Small, so that short inputs reach them.
const LIMITS: Limits = Limits {
    relay_queue_messages: 3,
    relay_queue_bytes: 200,
    relay_drop_qos1: false,
    relay_ack_at_once: false,
    relay_in_flight: 2,
    relay_max_packet_bytes: 1000,
};

static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
    let urgent = Rule { filter: "F".parse().expect("a filter"), class: Class::Flash, number: 0 };
    let meters = Meters::new(&Monitor::new()).expect("the monitor is new");
    Arc::new(Policy { rules: Rules::from_iter([urgent]), limits: LIMITS, meters })
});

pub struct Conversation {
    session: Session,
    /// From the client, and from the broker.
    unread: [BytesMut; 2],
}

impl Conversation {
    pub fn open(connect: &[u8]) -> Result<Self> {
        let connect = Frame::take(&mut connect.into(), LIMITS.relay_max_packet_bytes)?;
        let opening = Opening::new(&connect.context("CONNECT is cut off")?)?;
        Ok(Self { session: Session::new(POLICY.clone(), &opening), unread: Default::default() })
    }

    /// Takes bytes from one side, and gives what the client and the broker are then sent.
    pub fn hear(&mut self, is_broker: bool, bytes: &[u8]) -> Result<[BytesMut; 2]> {
        let (unread, now) = (&mut self.unread[usize::from(is_broker)], Instant::now());
        unread.extend_from_slice(bytes);
        while let Some(frame) = Frame::take(unread, LIMITS.relay_max_packet_bytes)? {
            match is_broker {
                true => self.session.hear_broker(frame, now)?,
                false => self.session.hear_client(frame)?,
            }
        }
        let mut for_client = BytesMut::new();
        while self.session.has_for_client() {
            for_client.unsplit(self.session.take_for_client(now)?.0);
        }
        Ok([for_client, self.session.take_for_broker()])
    }
}

/// Removes the whole packets at the start of `bytes`.
pub fn whole_packets(bytes: &mut BytesMut, limit: usize) -> Result<()> {
    while Frame::take(bytes, limit)?.is_some() {}
    Ok(())
}
