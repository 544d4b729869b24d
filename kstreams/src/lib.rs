//! Kafka Streams for Rust: typed topologies, RocksDB state with changelogs, and exactly-once
//! processing, without a JVM.
//!
//! ```
//! use kstreams::prelude::*;
//! use kstreams::testing::TestDriver;
//!
//! let builder = StreamsBuilder::new();
//! builder
//!     .stream("lines", Consumed::with(Utf8, Utf8))
//!     .filter(|_, line| !line.is_empty())
//!     .map_values(|_, line| line.to_uppercase())
//!     .to("shouts", Produced::with(Utf8, Utf8));
//! let topology = builder.build()?;
//!
//! let driver = TestDriver::new(&topology)?;
//! driver.input("lines", Utf8, Utf8).pipe("ann", "hello")?;
//! assert_eq!(driver.output("shouts", Utf8, Utf8).values()?, ["HELLO"]);
//! # Ok::<(), kstreams::Error>(())
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | [`StreamsBuilder`], [`KStream`], [`KTable`], [`Windows`] | Describe a [`Topology`] |
//! | [`processor`], [`state`] | Steps with their own logic, timers and stores |
//! | [`serdes`] | Bytes to types and back |
//! | [`kafka`] | Run on Apache Kafka |
//! | [`embedded`] | Run in one process, with no broker |
//! | [`testing`] | Run in a test |
//! | [`Handle`] | Metrics, health and queries of a running topology |
//!
//! The Cargo features `rocksdb` (persistent stores) and `avro` (registry Avro) are on by default.
#![warn(missing_docs)]

mod clock;
mod config;
mod dsl;
pub mod embedded;
mod error;
mod handle;
pub mod kafka;
mod metrics;
mod pem;
pub mod processor;
mod query;
mod record;
#[cfg_attr(feature = "simulation", allow(missing_docs))]
mod runtime;
pub mod serdes;
pub mod state;
pub mod testing;
#[cfg(test)]
mod tests;
mod topology;
mod window;

pub use clock::now_millis;
pub use config::{Config, Guarantee, is_legal_name};
pub use dsl::*;
pub use error::{Error, Recovery, Result};
pub use handle::Handle;
pub use metrics::{Counts, Metrics, TaskId, TaskMetrics};
pub use pem::plain_pem;
pub use query::{LocalEntries, QueryError};
pub use record::{Headers, RawRecord, Record};
pub use topology::Topology;
pub use window::{JoinWindows, SessionWindows, Window, Windowed, Windows};

/// The runtime with its clock, log and group left open, for the project's own simulation. It is no
/// stable interface.
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod simulation {
    pub use crate::kafka::partition_of;
    pub use crate::runtime::ports::*;
    pub use crate::runtime::{Instance, Supervisor, Worker};
    pub use crate::state::MemoryDisk;
}

/// What most topologies need, for a glob import.
pub mod prelude {
    pub use crate::dsl::*;
    pub use crate::processor::{Context, Processor, Punctuation, PunctuationType, Setup};
    pub use crate::serdes::{Bytes, Ignored, Json, Long, Nullable, Postcard, Utf8, WindowedKey};
    pub use crate::state::{KeyValueStore, Store, WindowStore, WindowedStore};
    pub use crate::{
        Config, JoinWindows, Record, SessionWindows, Topology, Window, Windowed, Windows,
    };
}

/// Property tests run the same cases every time.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
