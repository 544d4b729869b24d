//! Apache Kafka: [`KafkaStreams`] runs a topology; [`Writer`] and [`Reader`] work beside one.
#![warn(missing_docs)]

mod cluster;
mod connection;
mod creation;
mod failure;
mod fetcher;
mod group;
mod log;
mod native;
#[doc(hidden)]
pub mod plumbing;
mod reader;
mod reset;
mod streams;
mod tokens;
mod transaction;
mod writer;

pub use cluster::create_topics;
pub use connection::Connection;
pub use kstreams_core::runtime::TopicSpec;
pub use reader::{Reader, Start};
pub use reset::reset;
pub use streams::KafkaStreams;
pub use writer::Writer;
