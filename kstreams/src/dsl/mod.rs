//! The typed builder.

mod branch;
mod builder;
mod stateless;
mod stream;
mod topics;

pub use branch::Split;
pub use builder::StreamsBuilder;
pub use stream::KStream;
pub use topics::{Consumed, Produced};
