//! The messages that wait for one client, and those that it has yet to acknowledge.
//!
//! Packet ids stay the broker's and only the client acknowledges, so whatever is lost with a
//! connection is still the broker's to send again. `RELAY_DROP_QOS1` is the one exception.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use rumqttc5::{Packet, QoS};

use super::Policy;
use super::dialect::Dialect;
use super::frames::Frame;
use super::meters::Fate;
use rtd_mqtt::{Lane, PriorityQueue, QueueLimits};

struct Waiting {
    /// As the client will get it.
    bytes: Bytes,
    lane: Lane,
    /// `None` at QoS 0.
    id: Option<u16>,
    is_droppable: bool,
    /// When it came and its Message Expiry Interval, if it has one.
    lifetime: Option<(Instant, u32)>,
}

#[derive(Default)]
struct Load {
    messages: usize,
    bytes: usize,
}

pub(super) struct Backlog {
    policy: Arc<Policy>,
    dialect: Dialect,
    queue: PriorityQueue<Waiting>,
    /// Apart, so that messages that must be kept never cost an urgent QoS 0 one its place.
    droppable: Load,
    kept: Load,
    /// How many waiting messages have each id. A broker's ids can wrap past one that waits long.
    waiting_ids: HashMap<u16, usize>,
    /// With whether the next step is the broker's PUBREL.
    in_flight: HashMap<u16, bool>,
    window: usize,
}

impl Backlog {
    pub fn new(policy: Arc<Policy>, dialect: Dialect, window: u16) -> Self {
        // The limits are applied here, since not every message may be dropped.
        let limits = QueueLimits { total: usize::MAX, per_lane: usize::MAX, relief: None };
        Self {
            window: window.min(policy.limits.relay_in_flight).into(),
            policy,
            dialect,
            queue: PriorityQueue::new(limits),
            droppable: Load::default(),
            kept: Load::default(),
            waiting_ids: HashMap::new(),
            in_flight: HashMap::new(),
        }
    }

    /// Queues a PUBLISH. Returns the ids of the QoS 1 messages that were dropped for it.
    pub fn push(&mut self, frame: Frame, now: Instant) -> Result<Vec<u16>> {
        let publish = self.dialect.read_publish(&frame)?;
        let lane = self.policy.rules.lane(std::str::from_utf8(&publish.topic)?);
        let id = (publish.qos != QoS::AtMostOnce).then_some(publish.pkid);
        // An MQTT 3 broker may repeat itself on a live connection. Sent after the first one's
        // exchange had ended, the repeat would count as a new message.
        let is_held = |id| self.waiting_ids.contains_key(&id) || self.in_flight.contains_key(&id);
        if self.dialect == Dialect::V3 && publish.dup && id.is_some_and(is_held) {
            self.policy.meters.count(lane, Fate::Duplicate);
            return Ok(Vec::new());
        }
        let limits = self.policy.limits;
        let is_droppable =
            id.is_none() || (limits.relay_drop_qos1 && publish.qos == QoS::AtLeastOnce);
        let seconds = publish.properties.and_then(|it| it.message_expiry_interval);
        let lifetime = seconds.map(|seconds| (now, seconds));
        let bytes = self.dialect.for_client(frame)?.map(|it| it.detached()).unwrap_or_default();

        let load = self.load(is_droppable);
        (load.messages, load.bytes) = (load.messages + 1, load.bytes + bytes.len());
        if let Some(id) = id {
            *self.waiting_ids.entry(id).or_default() += 1;
        }
        self.policy.meters.waiting.inc();
        let _never_full =
            self.queue.push(lane, Waiting { bytes, lane, id, is_droppable, lifetime });

        let mut dropped = Vec::new();
        while self.droppable.messages > limits.relay_queue_messages as usize
            || (self.droppable.bytes > limits.relay_queue_bytes && self.droppable.messages > 1)
        {
            let Some(message) = self.queue.shed(|it| it.is_droppable) else { break };
            self.account(&message, Fate::Dropped);
            dropped.extend(message.id);
        }
        Ok(dropped)
    }

    /// The lane of the most urgent message, if the client may be sent that now.
    pub fn next_lane(&self) -> Option<Lane> {
        let has_room = |id| self.in_flight.len() < self.window && !self.in_flight.contains_key(&id);
        self.queue.peek().filter(|next| next.id.is_none_or(has_room)).map(|next| next.lane)
    }

    /// Takes the message that [`Backlog::next_lane`] spoke of, and appends it unless it expired.
    pub fn send(&mut self, output: &mut BytesMut, now: Instant) -> Result<()> {
        let Some(message) = self.queue.take() else { return Ok(()) };
        let waited = |since| u32::try_from(now.duration_since(since).as_secs()).unwrap_or(u32::MAX);
        let left = (message.lifetime.filter(|(since, _)| waited(*since) > 0))
            .map(|(since, seconds)| seconds.saturating_sub(waited(since)));
        // Above QoS 0 the broker has begun a delivery, which must be finished.
        if left == Some(0) && message.id.is_none() {
            self.account(&message, Fate::Expired);
            return Ok(());
        }
        self.account(&message, Fate::Sent);
        self.in_flight.extend(message.id.map(|id| (id, false)));
        if left.is_none() || self.dialect != Dialect::V5 {
            output.extend_from_slice(&message.bytes);
            return Ok(());
        }
        let mut publish = self.dialect.read_publish(&Frame(message.bytes.into()))?;
        publish.properties.get_or_insert_default().message_expiry_interval = left;
        Packet::Publish(publish).write(output, None)?;
        Ok(())
    }

    /// Notes that a QoS 2 exchange now waits for the broker, or no longer does.
    pub fn set_awaits_broker(&mut self, id: u16, awaits: bool) {
        self.in_flight.entry(id).and_modify(|state| *state = awaits);
    }

    pub fn complete(&mut self, id: u16) {
        self.in_flight.remove(&id);
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept.bytes
    }

    /// Whether nothing can be sent until more has been read from the broker.
    pub fn awaits_broker(&self) -> bool {
        self.next_lane().is_none() && self.in_flight.values().all(|awaits| *awaits)
    }

    fn load(&mut self, is_droppable: bool) -> &mut Load {
        if is_droppable { &mut self.droppable } else { &mut self.kept }
    }

    /// For a message that has left the queue.
    fn account(&mut self, message: &Waiting, fate: Fate) {
        let load = self.load(message.is_droppable);
        (load.messages, load.bytes) = (load.messages - 1, load.bytes - message.bytes.len());
        if let Some(Entry::Occupied(mut count)) = message.id.map(|id| self.waiting_ids.entry(id)) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        self.policy.meters.waiting.dec();
        self.policy.meters.count(message.lane, fate);
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        for message in self.queue.trim(|_| true) {
            self.account(&message, Fate::Disconnected);
        }
    }
}
