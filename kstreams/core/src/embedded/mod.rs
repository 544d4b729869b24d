//! Running a topology inside one process, with no broker.
//!
//! Every topic has one partition. State in persistent stores survives a restart; records do not.
//! [`Embedded`] runs on the caller's thread, and [`EmbeddedStreams`] on its own, behind a bounded
//! queue.

mod calls;
mod engine;
mod queue;
mod tasks;
mod threaded;
mod time;
mod topics;

pub use engine::{Embedded, reset};
pub(crate) use engine::{FOLDER, Opening};
pub use threaded::{EmbeddedInput, EmbeddedStreams};
pub(crate) use topics::partition_for;
