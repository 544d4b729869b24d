//! Running a topology inside one process, with no broker.
//!
//! Every topic has one partition. State in persistent stores survives a restart; records do not.
//! [`Embedded`] runs on the caller's thread, and [`EmbeddedStreams`] on its own, behind a bounded
//! queue.

mod engine;
mod threaded;
mod time;

pub(crate) use engine::FOLDER;
pub use engine::{Embedded, reset};
pub use threaded::{EmbeddedInput, EmbeddedStreams};
