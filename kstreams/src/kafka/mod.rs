//! Apache Kafka: [`KafkaStreams`] runs a topology; [`Writer`] and [`Reader`] work beside one.

mod cluster;
mod connection;
mod failure;
mod fetcher;
mod group;
mod log;
mod native;
mod reader;
mod reset;
mod streams;
mod transaction;
mod writer;

pub use cluster::{TopicSpec, create_topics};
pub use connection::Connection;
pub(crate) use native::Partitioner;
pub use reader::{Reader, Start};
pub use reset::reset;
pub use streams::KafkaStreams;
pub use writer::{Writer, partition_of};
