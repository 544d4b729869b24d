//! Avro with a schema registry. `kstreams::serdes` has all of it.
#![warn(missing_docs)]

mod agreement;
mod avro;
mod datum;
mod registry;
mod resolution;
mod schema;
mod subject;

pub use avro::{Avro, AvroRecord};
pub use datum::{Datum, Direct};
pub use registry::{Registry, RegistryConfig};
pub use subject::SubjectNaming;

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
