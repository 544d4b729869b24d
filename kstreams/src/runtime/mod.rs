//! Runs a topology's tasks on a log that several instances share.
//!
//! An [`Instance`] has [`Worker`]s, which own tasks, and a [`Supervisor`], which watches them. Each
//! does a little work in every `step`, and reaches the outside only through the [`ports`]. So the
//! same code runs on threads against Kafka, and in a simulation with no threads at all.

mod batch;
mod bookmark;
mod commit;
mod globals;
mod health;
mod input;
mod instance;
mod layout;
mod locate;
mod output;
mod placement;
pub mod ports;
mod restore;
mod running;
mod starting;
mod steps;
mod supervisor;
mod survey;
mod tasks;
mod topics;
mod turns;
mod worker;

pub use instance::Instance;
pub(crate) use layout::offsets_topic;
pub use supervisor::Supervisor;
pub use worker::Worker;

/// Timers, the cache budget and delivery reports are seen to between batches.
const BYTES_PER_BATCH: usize = 1 << 20;
