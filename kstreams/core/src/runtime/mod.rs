//! Runs a topology's tasks on a log that several instances share.
//!
//! An [`Instance`] has [`Worker`]s, which own tasks, a [`Steward`], which gets those from the group,
//! and a [`Supervisor`], which watches them. Each does a little work in every `step`, and reaches the
//! outside only through the [`Clock`], the [`Log`] and the [`Membership`]. So the same code runs on
//! threads against Kafka, and in a simulation with no threads at all.
//!
//! It is public for this project's own crates, and is no stable interface.
#![allow(missing_docs)]

mod alignment;
mod assignment;
mod backlog;
mod batch;
mod bookmark;
mod commit;
mod destinations;
mod first_offsets;
mod globals;
mod health;
mod hosts;
mod input;
mod instance;
mod layout;
mod limits;
mod locate;
mod output;
mod pack;
mod patterns;
mod placement;
mod ports;
mod precedence;
mod purge;
mod reset;
mod restore;
mod running;
mod shuffle;
mod stalls;
mod standby;
mod starting;
mod steps;
mod supervisor;
mod survey;
mod tasks;
mod tidings;
mod topics;
mod turns;
mod unlogged;
mod worker;

pub use assignment::{Steward, members_topic};
pub use hosts::{Holders, Host, Hosts};
pub use instance::Instance;
pub use layout::offsets_topic;
pub use pack::{Pack, unpack};
pub use ports::*;
pub use reset::Reset;
pub use supervisor::Supervisor;
pub use worker::Worker;

pub use crate::bell::Bell;
pub use crate::config::is_legal_name;
pub use crate::error::catch_panic;
pub use crate::metrics::Shared;
pub use crate::partitioner::{Partitioner, partition_of};
pub use crate::record::BY_KEY;
pub use crate::state::MemoryDisk;

/// Timers, the cache budget and delivery reports are seen to between batches.
const BYTES_PER_BATCH: usize = 1 << 20;
