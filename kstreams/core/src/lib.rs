//! The part of `kstreams` that needs no Kafka client: the DSL, tasks, state, the embedded runner
//! and the test driver. Most programs depend on `kstreams`, which has all of it at the same paths.
#![warn(missing_docs)]

mod bell;
mod clock;
mod config;
mod dsl;
pub mod embedded;
mod error;
mod facade;
mod failure;
mod handle;
mod life;
mod listeners;
mod metrics;
mod on_error;
mod partitioner;
pub mod processor;
mod query;
mod record;
#[doc(hidden)]
pub mod runtime;
pub mod serdes;
pub mod state;
pub mod testing;
#[cfg(test)]
mod tests;
mod token;
mod topology;
mod window;

pub use clock::now_millis;
pub use config::{Config, Guarantee};
pub use dsl::*;
pub use error::{Error, RecordPlace, Recovery, Result};
pub use failure::Failure;
pub use handle::Handle;
pub use life::RunState;
pub use listeners::{RestoreProgress, RestoreStage};
pub use metrics::{Counts, Metrics, TaskId, TaskMetrics};
pub use on_error::OnError;
pub use processor::TimedOut;
pub use query::{Answer, AnyStore, KeyHosts, LocalEntries, Queries, Query, QueryError};
pub use record::{Headers, RawRecord, Record};
pub use runtime::{Holders, Host};
pub use token::{Token, TokenSource};
pub use topology::Topology;
pub use window::{JoinWindows, SessionWindows, Window, Windowed, Windows};

/// What most topologies need, for a glob import.
pub mod prelude {
    pub use crate::dsl::*;
    pub use crate::processor::{Context, Processor, Punctuation, PunctuationType, Setup};
    pub use crate::serdes::{Bytes, Ignored, Json, Long, Nullable, Postcard, Utf8, WindowedKey};
    pub use crate::state::{
        KeyValueStore, Store, VersionStore, VersionedStore, WindowStore, WindowedStore,
    };
    pub use crate::{
        Config, Failure, JoinWindows, OnError, Record, SessionWindows, Topology, Window, Windowed,
        Windows,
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
