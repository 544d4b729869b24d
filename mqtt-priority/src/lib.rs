//! Publishing to an MQTT broker through a bounded queue that sends the urgent things first.
//!
//! A [`Publisher`] owns one broker's queue, connection and thread, so no broker can hold up
//! another. Every [`Message`] given to it is told its [`Outcome`] exactly once.

mod allowance;
mod connection;
mod endpoint;
mod message;
mod outbox;
mod publisher;
mod queue;
mod topic;

pub use endpoint::{BrokerUrl, Endpoint, Greeting, Link, UrlError, tls_connector};
pub use message::{Message, Outcome};
pub use publisher::{Publisher, PublisherOptions};
pub use queue::{Lane, PriorityQueue, QueueLimits};
pub use rumqttc::QoS;
pub use topic::escape_level;
