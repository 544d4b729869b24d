//! What a publisher sends, and how that can end.

use std::time::Instant;

use bytes::Bytes;

use crate::Lane;

/// One payload for one or more topics.
pub trait Message: Send + 'static {
    fn lane(&self) -> Lane;

    /// At least 1.
    fn topic_count(&self) -> usize;

    fn topic(&self, index: usize) -> String;

    fn payload(&self) -> Bytes;

    /// When it is no longer worth sending.
    fn deadline(&self) -> Option<Instant>;

    /// How often to send it again when the connection breaks before it is confirmed.
    fn retries(&self) -> u32;

    /// Whether it must arrive. It then never loses its place in the queue, so its sender must limit
    /// how many it has waiting, and give them lanes of their own. A retry is used up only by a
    /// connection that had no other such message on it.
    fn is_kept(&self) -> bool {
        false
    }

    /// Called exactly once, on any thread. It must not block.
    fn finish(self, outcome: Outcome);
}

/// Either `Sent`, or what was in the way when a message expired or lost its place in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Every topic was acknowledged or, at QoS 0, written to the socket. For a kept message the
    /// broker has also answered a later request.
    Sent,
    /// There was no connection, or it broke.
    Offline,
    /// The broker had not sent its [`Greeting`](crate::Greeting).
    NoGreeting,
    RateLimited,
    /// The broker or the network was too slow.
    Backlog,
    /// The publisher stopped.
    Stopped,
}
