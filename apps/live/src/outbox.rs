//! A connection's outbound queue: by priority, then by arrival, with at most one entry per object.
//!
//! Pushing never waits for the client, and a frame is encoded once and shared by every queue. That
//! is why a slow client costs the others nothing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;

use crate::hub::Address;
use crate::limits;
use crate::wire::{Envelope, Operation};

/// An empty queue gives back memory beyond this many entries.
const IDLE_CAPACITY: usize = 64;

/// An object: where it was published, and its payload id.
pub type ObjectKey = Arc<(Address, String)>;

/// An encoded message.
#[derive(Debug)]
pub struct Frame {
    pub bytes: Bytes,
    /// What it updates or deletes. Replies have none, and are never merged.
    pub object: Option<ObjectKey>,
    priority: i32,
    operation: &'static str,
}

impl Frame {
    pub fn new(message: &Envelope, object: Option<ObjectKey>) -> Arc<Self> {
        let operation = message.kind().map_or("NONE", Operation::name);
        let bytes = message.encode_to_vec().into();
        Arc::new(Self { bytes, object, priority: message.priority, operation })
    }

    pub fn message(&self) -> Envelope {
        Envelope::decode(self.bytes.clone()).expect("a frame holds an encoded message")
    }
}

/// The entries of one priority.
#[derive(Default)]
struct Lane {
    frames: VecDeque<Arc<Frame>>,
    /// The place in line of `frames[0]`.
    first: u64,
    places: HashMap<ObjectKey, u64>,
}

#[derive(Default)]
struct Queue {
    lanes: BTreeMap<i32, Lane>,
    len: usize,
    bytes: usize,
    reply_bytes: usize,
    taken: u64,
    overflowed: bool,
}

impl Queue {
    fn push(&mut self, frame: &Arc<Frame>) {
        let lane = self.lanes.entry(frame.priority).or_default();
        let end = lane.first + lane.frames.len() as u64;
        let place = match &frame.object {
            Some(object) => *lane.places.entry(object.clone()).or_insert(end),
            None => {
                self.reply_bytes += frame.bytes.len();
                end
            }
        };
        self.bytes += frame.bytes.len();
        match lane.frames.get_mut((place - lane.first) as usize) {
            Some(waiting) => self.bytes -= std::mem::replace(waiting, frame.clone()).bytes.len(),
            None => {
                lane.frames.push_back(frame.clone());
                self.len += 1;
            }
        }
    }

    fn pop(&mut self) -> Option<Arc<Frame>> {
        let (&priority, lane) = self.lanes.iter_mut().find(|(_, lane)| !lane.frames.is_empty())?;
        let frame = lane.frames.pop_front()?;
        lane.first += 1;
        match &frame.object {
            Some(object) => drop(lane.places.remove(object)),
            None => self.reply_bytes -= frame.bytes.len(),
        }
        // The lane of updates is kept while it is small, since it is about to be used again.
        let is_spare = frame.object.is_none() || lane.frames.capacity() > IDLE_CAPACITY;
        if lane.frames.is_empty() && is_spare {
            self.lanes.remove(&priority);
        }
        self.len -= 1;
        self.bytes -= frame.bytes.len();
        self.taken += 1;
        Some(frame)
    }
}

/// The queue, shared by the hub that fills it and the connection that empties it.
#[derive(Default)]
pub struct Outbox {
    queue: Mutex<Queue>,
    /// The queue is no longer empty.
    pub filled: Notify,
    /// A reply is waiting.
    pub replied: Notify,
    /// Entries were taken.
    pub drained: Notify,
    /// The queue passed its limits and was dropped, so the connection must end.
    pub overflowed: Notify,
}

impl Outbox {
    /// Queues `frame`, in the place of the waiting frame about the same object if there is one.
    pub fn push(&self, frame: &Arc<Frame>) {
        self.push_all([frame]);
    }

    /// Queues many frames at the cost of one lock, so that they also leave in few, large writes.
    pub fn push_all<'a>(&self, frames: impl IntoIterator<Item = &'a Arc<Frame>>) {
        let mut queue = self.queue.lock();
        if queue.overflowed {
            return;
        }
        let (was_empty, reply_bytes) = (queue.len == 0, queue.reply_bytes);
        frames.into_iter().for_each(|frame| queue.push(frame));
        let (is_filled, is_replied) = (was_empty && queue.len > 0, queue.reply_bytes > reply_bytes);
        if queue.len > limits::QUEUE_ENTRIES || queue.bytes > limits::QUEUE_BYTES {
            *queue = Queue { overflowed: true, ..Queue::default() };
            self.overflowed.notify_one();
        }
        drop(queue);
        if is_filled {
            self.filled.notify_one();
        }
        if is_replied {
            self.replied.notify_one();
        }
    }

    /// The next frames to send, until they add up to `bytes`.
    pub fn take(&self, bytes: usize) -> Vec<Arc<Frame>> {
        let mut queue = self.queue.lock();
        let rest = queue.bytes.saturating_sub(bytes);
        let frames = std::iter::from_fn(|| if queue.bytes > rest { queue.pop() } else { None });
        let frames = frames.collect();
        self.drained.notify_one();
        frames
    }

    pub fn len(&self) -> usize {
        self.queue.lock().len
    }

    pub fn bytes(&self) -> usize {
        self.queue.lock().bytes
    }

    pub fn reply_bytes(&self) -> usize {
        self.queue.lock().reply_bytes
    }

    /// Describes the first `limit` entries, in sending order.
    pub fn describe(&self, limit: usize) -> Vec<String> {
        let queue = self.queue.lock();
        let frames: Vec<_> =
            queue.lanes.values().flat_map(|lane| &lane.frames).take(limit).cloned().collect();
        let numbers = queue.taken + 1..;
        drop(queue);
        let describe = |(frame, number): (&Arc<Frame>, u64)| {
            format!("seqNum-{number}, priority-{}, operation-{}", frame.priority, frame.operation)
        };
        frames.iter().zip(numbers).map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::wire::LOW;

    fn frame(serial: usize, priority: i32, object: Option<usize>) -> Arc<Frame> {
        let message = Envelope { id: serial.to_string(), priority, ..Envelope::default() };
        let key = |id: usize| Arc::new((Address::Channel("a".into()), id.to_string()));
        Frame::new(&message, object.map(key))
    }

    #[test]
    fn a_queue_past_its_limit_is_dropped_and_stays_empty() {
        let outbox = Outbox::default();
        (0..limits::QUEUE_ENTRIES).for_each(|n| outbox.push(&frame(n, LOW, Some(n))));
        assert_eq!(outbox.len(), limits::QUEUE_ENTRIES);
        outbox.push(&frame(0, LOW, None));
        outbox.push(&frame(0, LOW, Some(0)));
        assert_eq!(outbox.len(), 0);
        assert!(futures_util::FutureExt::now_or_never(outbox.overflowed.notified()).is_some());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_sends_what_a_sorted_list_with_replacement_would(
            steps in prop::collection::vec((0..4, 0..6usize), 0..200),
        ) {
            let outbox = Outbox::default();
            let mut model: Vec<Arc<Frame>> = Vec::new();
            for (serial, (action, n)) in steps.into_iter().enumerate() {
                if action == 0 {
                    let expected = (!model.is_empty()).then(|| model.remove(0).bytes.clone());
                    prop_assert_eq!(outbox.take(1).first().map(|f| f.bytes.clone()), expected);
                    continue;
                }
                let new = match action {
                    1 => frame(serial, n as i32 * 25, None),
                    _ => frame(serial, LOW, Some(n)),
                };
                outbox.push(&new);
                match model.iter_mut().find(|old| new.object.is_some() && old.object == new.object) {
                    Some(old) => *old = new,
                    None => model.push(new),
                }
                model.sort_by_key(|frame| frame.priority);
                prop_assert_eq!(outbox.len(), model.len());
            }
            prop_assert_eq!(outbox.take(usize::MAX).len(), model.len());
            prop_assert_eq!(outbox.reply_bytes(), 0);
        }
    }
}
