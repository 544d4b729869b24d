//! Clients for programs that read or write beside a topology, on the runtime's own consumer and
//! producer.
//!
//! It is public for this project's own crates, and is no stable interface.

mod inspector;
mod lossy;
mod offsets;
mod subscriber;

pub use inspector::{Inspector, TopicFacts};
pub use kstreams_core::runtime::{Bell, Offsets, Partition};
pub use lossy::LossyWriter;
pub use offsets::GroupOffsets;
pub use subscriber::{Event, Subscriber};
