//! Takes a hand-assigned consumer's records from the client many at a time, which saves two locks
//! and three readings of the clock for each.

use std::collections::VecDeque;
use std::ptr::{self, NonNull};
use std::time::Duration;

use rdkafka::bindings as sys;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;

use super::consumer::{Consumer, classify, error_event, read_headers, view};
use super::event::{Queue, bytes, text};
use kstreams_core::Result;
use kstreams_core::runtime::{Bell, Fetched, Partition};

const BATCH: usize = 256;
/// About what the client fetches ahead.
const MOST_TAKEN_BYTES: usize = 6 << 20;
/// The client's own memory for a message.
const MESSAGE_OVERHEAD: usize = 400;

pub(crate) struct Batches {
    // Declared first, so that they are dropped before the client.
    /// The client counts these as delivered, so a pause does not take them back.
    taken: VecDeque<Message>,
    /// Log lines and failed connections, which the call for a batch would swallow.
    others: Queue,
    consumer: Consumer,
    bell: Bell,
}

struct Message(NonNull<sys::rd_kafka_message_t>);

impl Message {
    fn get(&self) -> &sys::rd_kafka_message_t {
        // SAFETY: we own the message.
        unsafe { self.0.as_ref() }
    }

    fn bytes(&self) -> usize {
        MESSAGE_OVERHEAD + self.get().key_len + self.get().len
    }

    /// Empty for an error of no partition.
    fn topic(&self) -> String {
        // SAFETY: the message keeps its topic alive.
        let name = |topic: NonNull<_>| unsafe { text(sys::rd_kafka_topic_name(topic.as_ptr())) };
        NonNull::new(self.get().rkt).map(name).unwrap_or_default().into_owned()
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // SAFETY: we own the message.
        unsafe { sys::rd_kafka_message_destroy(self.0.as_ptr()) }
    }
}

impl Drop for Batches {
    /// While it closes, the client empties only the consumer's queue. An event that is left in the
    /// other can hold on to a broker's thread, which the client then waits for without end.
    fn drop(&mut self) {
        // SAFETY: both queues are live.
        unsafe { sys::rd_kafka_queue_forward(self.others.ptr(), self.consumer.queue.ptr()) }
    }
}

impl Batches {
    /// `consumer` has a group id, and subscribes to nothing. It rings `bell` and waits on it.
    pub fn new(consumer: Consumer, bell: &Bell) -> Self {
        // SAFETY: the client is live. Forwarding to null ends the forwarding to the consumer's queue.
        let mut others = unsafe {
            let main = sys::rd_kafka_queue_get_main(consumer.client().client().native_ptr());
            sys::rd_kafka_queue_forward(main, ptr::null_mut());
            Queue::new(main)
        };
        others.ring(bell);
        let (consumer, bell) = (consumer.ringing(bell), bell.clone());
        Self { taken: VecDeque::new(), others, consumer, bell }
    }

    pub fn consumer(&self) -> &Consumer {
        &self.consumer
    }

    /// For partitions that are no longer read.
    pub fn forget(&mut self, partitions: &[Partition]) {
        self.taken.retain(|it| !partitions.contains(&(it.topic(), it.get().partition)));
    }

    /// Hands over what has arrived while `take` says to go on, waiting up to `wait` for the first.
    pub fn fetch(
        &mut self,
        wait: Duration,
        take: &mut dyn FnMut(Fetched<'_>) -> Result<bool>,
    ) -> Result<()> {
        while let Some(event) = self.others.poll(Duration::ZERO) {
            if event.kind() == sys::RD_KAFKA_EVENT_ERROR {
                error_event(&event).fetched()?;
            }
        }
        if !self.has_message() && !wait.is_zero() {
            self.bell.wait(wait);
        }
        // A message of the topic is kept, so that its handle cannot come to mean another.
        let (mut topic, mut named) = (String::new(), None::<Message>);
        while self.has_message()
            && let Some(message) = self.taken.pop_front()
        {
            let native = message.get();
            let is_new_topic = named.as_ref().is_none_or(|it| it.get().rkt != native.rkt);
            if is_new_topic {
                topic = message.topic();
            }
            let goes_on = match Code::from(native.err) {
                Code::NoError => {
                    take(Fetched::Record(view(native, &topic, &read_headers(native))))?
                }
                code => {
                    // SAFETY: the payload of an error is its text, which the message owns.
                    let cause = unsafe { bytes(native.payload, native.len) }.unwrap_or_default();
                    let cause = String::from_utf8_lossy(cause).into_owned();
                    let place = (topic.clone(), native.partition, native.offset);
                    let place = Some(place).filter(|_| !topic.is_empty());
                    let polled = classify(code, place, code == Code::Fatal, cause);
                    polled.fetched()?.map_or(Ok(true), &mut *take)?
                }
            };
            if !goes_on {
                break;
            }
            if is_new_topic {
                named = Some(message);
            }
        }
        Ok(())
    }

    /// Takes what the client has fetched ahead, which a pause would throw away.
    pub fn take_fetched(&mut self) {
        let mut bytes: usize = self.taken.iter().map(Message::bytes).sum();
        while bytes < MOST_TAKEN_BYTES && self.take_batch() == BATCH {
            bytes += self.taken.iter().rev().take(BATCH).map(Message::bytes).sum::<usize>();
        }
    }

    fn has_message(&mut self) -> bool {
        if self.taken.is_empty() {
            self.take_batch();
        }
        !self.taken.is_empty()
    }

    fn take_batch(&mut self) -> usize {
        let (queue, mut batch) = (self.consumer.queue.ptr(), [ptr::null_mut(); BATCH]);
        // SAFETY: the queue is live, and the call gives us at most `BATCH` messages.
        let count =
            unsafe { sys::rd_kafka_consume_batch_queue(queue, 0, batch.as_mut_ptr(), BATCH) };
        let count = count.try_into().unwrap_or(0);
        // Past the count it can leave messages that it has destroyed, as outdated by a pause.
        self.taken.extend(batch.into_iter().take(count).filter_map(NonNull::new).map(Message));
        count
    }
}
