//! The handle that other threads give messages to, and what it shares with its connection.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rumqttc::QoS;
use tokio::sync::Notify;

use crate::outbox::Outbox;
use crate::{Lane, Link, Message, QueueLimits, sending};

#[derive(Clone, Debug)]
pub struct PublisherOptions {
    /// For logs and the thread.
    pub name: String,
    pub qos: QoS,
    /// Publishes that may await confirmation. These can no longer be overtaken. It must be less
    /// than the queue's limits.
    pub in_flight: u16,
    /// Publishes a second.
    pub rate: Option<NonZeroU32>,
    pub queue: QueueLimits,
    /// Whether packets carry the DSCP value of their message's [`Lane::class`].
    pub marks_packets: bool,
}

pub(crate) struct Shared<M> {
    pub options: PublisherOptions,
    outbox: Mutex<Outbox<M>>,
    /// Wakes the connection for a new message or a stop.
    pub wake: Notify,
    /// Why there is no connection.
    problem: Mutex<Option<String>>,
    pub published: AtomicU64,
    /// When to stop, even if messages still wait.
    pub stop_by: OnceLock<Instant>,
}

impl<M: Message> Shared<M> {
    /// Changes the outbox, then tells the messages that ended.
    pub fn with_outbox<T>(&self, change: impl FnOnce(&mut Outbox<M>) -> T) -> T {
        let mut outbox = self.outbox.lock();
        let result = change(&mut outbox);
        let ended = std::mem::take(&mut outbox.ended);
        drop(outbox);
        ended.into_iter().for_each(|(message, outcome)| message.finish(outcome));
        result
    }

    /// Returns whether this is news.
    pub fn set_problem(&self, problem: Option<String>) -> bool {
        std::mem::replace(&mut *self.problem.lock(), problem.clone()) != problem
    }
}

/// Sends to one broker over MQTT 3.1.1, with a clean session, and reconnects for ever.
pub struct Publisher<M: Message> {
    shared: Arc<Shared<M>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl<M: Message> Publisher<M> {
    /// Connects in the background.
    pub fn start(options: PublisherOptions, mut link: impl Link) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = std::thread::Builder::new().name(format!("mqtt-{}", options.name));
        let shared = Arc::new(Shared {
            outbox: Mutex::new(Outbox::new(options.queue, options.rate, Instant::now())),
            options,
            wake: Notify::new(),
            problem: Mutex::new(Some("connecting".into())),
            published: AtomicU64::new(0),
            stop_by: OnceLock::new(),
        });
        let theirs = Arc::clone(&shared);
        let thread = thread.spawn(move || {
            runtime.block_on(sending::maintain(&theirs, &mut link));
            // A host name look-up cannot be cancelled, and is not worth waiting for.
            runtime.shutdown_background();
        })?;
        Ok(Self { shared, thread: Mutex::new(Some(thread)) })
    }

    /// Queues a message without waiting. If the queue is full, one that is not kept is dropped.
    pub fn send(&self, message: M) {
        self.shared.with_outbox(|outbox| outbox.push(message));
        self.shared.wake.notify_one();
    }

    /// Whether one more message fits. A lone sender that checks this first loses nothing.
    pub fn has_room(&self, lane: Lane) -> bool {
        self.shared.with_outbox(|outbox| outbox.has_room(lane, self.shared.options.in_flight))
    }

    /// Like [`Publisher::has_room`], for a message whose lane is not known yet.
    pub fn has_room_in_every_lane(&self) -> bool {
        let in_flight = self.shared.options.in_flight;
        self.shared.with_outbox(|outbox| outbox.has_room_in_every_lane(in_flight))
    }

    /// The number of messages that wait.
    pub fn queued(&self) -> usize {
        self.shared.with_outbox(|outbox| outbox.len())
    }

    /// The number of publishes confirmed so far, one for each topic.
    pub fn published(&self) -> u64 {
        self.shared.published.load(Ordering::Relaxed)
    }

    /// Why nothing can be sent now, if that is so.
    pub fn problem(&self) -> Option<String> {
        self.shared.problem.lock().clone()
    }

    /// Gives a working connection up to `grace` to send what waits. See [`Publisher::join`].
    pub fn stop(&self, grace: Duration) {
        self.shared.stop_by.get_or_init(|| Instant::now() + grace);
        self.shared.wake.notify_one();
    }

    /// After [`Publisher::stop`], waits until every message has its outcome.
    pub fn join(&self) {
        if self.thread.lock().take().is_some_and(|thread| thread.join().is_err()) {
            self.shared.with_outbox(Outbox::close);
        }
    }
}

impl<M: Message> Drop for Publisher<M> {
    fn drop(&mut self) {
        self.stop(Duration::ZERO);
    }
}
