//! The messages that wait for one client, and those that it has yet to acknowledge.
//!
//! Packet ids stay the broker's and only the client acknowledges, so whatever is lost with a
//! connection is still the broker's to send again. `RELAY_DROP_QOS1` is the one exception.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use bytes::{Bytes, BytesMut};
use rumqttc5::{Packet, QoS};

use super::Policy;
use super::answers::Answers;
use super::dialect::Dialect;
use super::frames::{Frame, PUBACK, PUBCOMP, PUBREC, is_failure};
use super::meters::Fate;
use rtd_mqtt::{Lane, PriorityQueue, QueueLimits};

struct Waiting {
    /// As the client will get it.
    bytes: Bytes,
    lane: Lane,
    /// `None` at QoS 0.
    id: Option<u16>,
    /// Its place among the [`Answers`], unless it needs none or they go at once.
    serial: Option<u64>,
    needs_release: bool,
    is_droppable: bool,
    /// When it came and its Message Expiry Interval, if it has one.
    lifetime: Option<(Instant, u32)>,
}

/// Who has the next step of a message that the client was sent.
#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// With its place among the [`Answers`].
    Answer(Option<u64>),
    /// Its PUBREC waits for those of earlier messages.
    Held,
    Release,
    Completion,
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
    in_flight: HashMap<u16, Step>,
    /// How many of those are [`Step::Held`]. They take no place in our own `window`.
    held: usize,
    window: usize,
    /// The client's Receive Maximum.
    client_window: usize,
    answers: Answers,
}

impl Backlog {
    pub fn new(policy: Arc<Policy>, dialect: Dialect, window: u16) -> Self {
        // The limits are applied here, since not every message may be dropped.
        let limits = QueueLimits { total: usize::MAX, per_lane: usize::MAX, relief: None };
        Self {
            window: window.min(policy.limits.relay_in_flight).into(),
            client_window: window.into(),
            held: 0,
            answers: Answers::default(),
            policy,
            dialect,
            queue: PriorityQueue::new(limits),
            droppable: Load::default(),
            kept: Load::default(),
            waiting_ids: HashMap::new(),
            in_flight: HashMap::new(),
        }
    }

    /// Queues a PUBLISH. The broker is told of the QoS 1 messages that are dropped for it.
    pub fn push(&mut self, frame: Frame, now: Instant, for_broker: &mut BytesMut) -> Result<()> {
        let publish = self.dialect.read_publish(&frame)?;
        let lane = self.policy.rules.lane(std::str::from_utf8(&publish.topic)?);
        let id = (publish.qos != QoS::AtMostOnce).then_some(publish.pkid);
        // An MQTT 3 broker may repeat itself on a live connection. Sent after the first one's
        // exchange had ended, the repeat would count as a new message.
        let is_held = |id| self.waiting_ids.contains_key(&id) || self.in_flight.contains_key(&id);
        if self.dialect == Dialect::V3 && publish.dup && id.is_some_and(is_held) {
            self.policy.meters.count(lane, Fate::Duplicate);
            return Ok(());
        }
        let limits = self.policy.limits;
        let is_droppable =
            id.is_none() || (limits.relay_drop_qos1 && publish.qos == QoS::AtLeastOnce);
        let needs_release = publish.qos == QoS::ExactlyOnce;
        let serial = (id.is_some() && !limits.relay_ack_at_once).then(|| self.answers.expect(lane));
        let seconds = publish.properties.and_then(|it| it.message_expiry_interval);
        let lifetime = seconds.map(|seconds| (now, seconds));
        let bytes = self.dialect.for_client(frame)?.map(|it| it.detached()).unwrap_or_default();

        let load = self.load(is_droppable);
        (load.messages, load.bytes) = (load.messages + 1, load.bytes + bytes.len());
        if let Some(id) = id {
            *self.waiting_ids.entry(id).or_default() += 1;
        }
        self.policy.meters.waiting.inc();
        let _never_full = self
            .queue
            .push(lane, Waiting { bytes, lane, id, serial, needs_release, is_droppable, lifetime });

        while self.droppable.messages > limits.relay_queue_messages as usize
            || (self.droppable.bytes > limits.relay_queue_bytes && self.droppable.messages > 1)
        {
            let Some(message) = self.queue.shed(|it| it.is_droppable) else { break };
            self.account(&message, Fate::Dropped);
            if let Some(id) = message.id {
                self.answer(message.serial, Frame::acknowledgement(PUBACK << 4, id), for_broker)?;
            }
        }
        Ok(())
    }

    /// The lane of the next message, if the client may be sent that now.
    ///
    /// That is the most urgent, with one exception. A QoS 2 exchange cannot end before the earlier
    /// messages are answered, so the client's last place is kept for the earliest.
    pub fn next_lane(&self) -> Option<Lane> {
        let urgent = self.queue.peek()?;
        let overtakes = urgent.serial.is_some_and(|serial| !self.answers.is_first(serial));
        let takes_last_place =
            urgent.needs_release && self.in_flight.len() + 1 >= self.client_window;
        let awaits_its_id =
            urgent.id.is_some_and(|id| self.in_flight.get(&id) == Some(&Step::Held));
        let next = match overtakes && (takes_last_place || awaits_its_id || self.answers.is_full())
        {
            true => self.queue.first_of(self.answers.holdup()?)?,
            false => urgent,
        };
        let has_room = |id| {
            self.in_flight.len() - self.held < self.window
                && self.in_flight.len() < self.client_window
                && !self.in_flight.contains_key(&id)
        };
        next.id.is_none_or(has_room).then_some(next.lane)
    }

    /// Takes the message that [`Backlog::next_lane`] spoke of, and appends it unless it expired.
    pub fn send(&mut self, output: &mut BytesMut, now: Instant) -> Result<()> {
        let Some(message) = self.next_lane().and_then(|lane| self.queue.take_from(lane)) else {
            return Ok(());
        };
        let waited = |since| u32::try_from(now.duration_since(since).as_secs()).unwrap_or(u32::MAX);
        let left = (message.lifetime.filter(|(since, _)| waited(*since) > 0))
            .map(|(since, seconds)| seconds.saturating_sub(waited(since)));
        // Above QoS 0 the broker has begun a delivery, which must be finished.
        if left == Some(0) && message.id.is_none() {
            self.account(&message, Fate::Expired);
            return Ok(());
        }
        self.account(&message, Fate::Sent);
        self.in_flight.extend(message.id.map(|id| (id, Step::Answer(message.serial))));
        message.serial.inspect(|serial| self.answers.note_sent(*serial));
        if left.is_none() || self.dialect != Dialect::V5 {
            output.extend_from_slice(&message.bytes);
            return Ok(());
        }
        let mut publish = self.dialect.read_publish(&Frame(message.bytes.into()))?;
        publish.properties.get_or_insert_default().message_expiry_interval = left;
        Packet::Publish(publish).write(output, None)?;
        Ok(())
    }

    /// Notes the broker's PUBREL.
    pub fn release(&mut self, id: u16) {
        if let Some(step @ Step::Release) = self.in_flight.get_mut(&id) {
            *step = Step::Completion;
        }
    }

    /// Takes the client's PUBACK, PUBREC or PUBCOMP, and passes on those whose turn has come.
    pub fn acknowledge(&mut self, frame: Frame, for_broker: &mut BytesMut) -> Result<()> {
        let (id, reason) = frame.acknowledges()?;
        let goes_on = frame.kind() == PUBREC && !is_failure(reason);
        let serial = match (self.in_flight.get(&id).copied(), frame.kind()) {
            (Some(Step::Held), PUBREC) => return Ok(()),
            (Some(Step::Held), _) | (Some(Step::Answer(Some(_))), PUBCOMP) => {
                bail!("the client acknowledged a message out of turn")
            }
            (Some(Step::Answer(serial)), _) => serial,
            _ => None,
        };
        match (goes_on, serial) {
            (false, _) => drop(self.in_flight.remove(&id)),
            (true, None) => drop(self.in_flight.entry(id).and_modify(|step| *step = Step::Release)),
            (true, Some(_)) => {
                self.in_flight.insert(id, Step::Held);
                self.held += 1;
            }
        }
        self.answer(serial, frame, for_broker)
    }

    fn answer(
        &mut self,
        serial: Option<u64>,
        frame: Frame,
        for_broker: &mut BytesMut,
    ) -> Result<()> {
        let Some(serial) = serial else {
            for_broker.extend_from_slice(&frame.0);
            return Ok(());
        };
        // What waits keeps only its id and reason, so that a client cannot make it large.
        let (id, reason) = frame.acknowledges()?;
        self.answers.give(serial, Frame::acknowledgement(frame.0[0], id).with_reason(reason));
        while let Some(answer) = self.answers.take() {
            let (id, reason) = answer.acknowledges()?;
            if answer.kind() == PUBREC
                && !is_failure(reason)
                && let Some(step @ Step::Held) = self.in_flight.get_mut(&id)
            {
                (*step, self.held) = (Step::Release, self.held - 1);
            }
            for_broker.extend_from_slice(&answer.0);
        }
        Ok(())
    }

    pub fn kept_bytes(&self) -> usize {
        self.kept.bytes
    }

    /// Whether nothing can be sent until more has been read from the broker.
    pub fn awaits_broker(&self) -> bool {
        self.next_lane().is_none()
            && self.in_flight.values().all(|step| matches!(step, Step::Held | Step::Release))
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
