//! Apache Kafka: [`KafkaStreams`] runs a topology; [`Writer`] and [`Reader`] work beside one.

mod cluster;
mod connection;
mod failure;
mod native;
mod reader;
mod reset;
mod runtime;
mod writer;

pub use cluster::{TopicSpec, create_topics};
pub use connection::Connection;
pub use native::partition_of;
pub use reader::{Reader, Start};
pub use reset::reset;
pub use runtime::KafkaStreams;
pub use writer::Writer;
