//! Fetches, decodes and checks GTFS-Realtime vehicle positions.

mod decode;
mod rules;
mod simulator;
mod snapshot;

pub use decode::{DecodeError, MAX_ENTITIES, decode};
pub use simulator::Simulator;
pub use snapshot::{EntityCounts, EntityOutcome, Snapshot};
