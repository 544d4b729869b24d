//! Avro, Protobuf and JSON Schema with a schema registry. `kstreams::serdes` has all of it.
#![warn(missing_docs)]

mod agreement;
mod avro;
mod datum;
mod frame;
#[cfg(feature = "json-schema")]
mod json;
#[cfg(feature = "protobuf")]
mod protobuf;
mod registry;
mod resolution;
mod schema;
mod subject;

pub use avro::{Avro, AvroRecord, AvroReference};
pub use datum::{Datum, Direct};
#[cfg(feature = "json-schema")]
pub use json::RegistryJson;
#[cfg(feature = "protobuf")]
pub use protobuf::Protobuf;
pub use registry::{Registry, RegistryConfig};
pub use subject::SubjectNaming;

/// A parser quotes the text that it refuses, and a dead letter must hold both record and cause.
const MAX_CAUSE_CHARS: usize = 300;
/// How many schemas, and how many topics, one serde remembers without asking the shared cache.
const MAX_REMEMBERED: usize = 64;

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
