//! Kafka Streams for Rust.
pub mod serdes;
