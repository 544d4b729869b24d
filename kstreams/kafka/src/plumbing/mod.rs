//! Clients for programs that read or write beside a topology, on the runtime's own consumer and
//! producer.
//!
//! It is public for this project's own crates, and is no stable interface.

mod lossy;
mod offsets;
mod subscriber;

pub use lossy::LossyWriter;
pub use offsets::{GroupOffsets, Positions};
pub use subscriber::{Event, Subscriber};
