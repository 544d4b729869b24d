//! Running on Apache Kafka.

mod cluster;
mod connection;
mod failure;
mod native;
mod reader;
mod writer;

pub use cluster::{TopicSpec, create_topics};
pub use connection::Connection;
pub use reader::{Reader, Start};
pub use writer::Writer;
