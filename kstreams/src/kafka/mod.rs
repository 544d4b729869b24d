//! Apache Kafka: [`KafkaStreams`] runs a topology; [`Writer`] and [`Reader`] work beside one.

mod cluster;
mod connection;
mod failure;
mod native;
mod reader;
mod runtime;
mod writer;

pub use cluster::{TopicSpec, create_topics};
pub use connection::Connection;
pub use reader::{Reader, Start};
pub use runtime::KafkaStreams;
pub use writer::Writer;
