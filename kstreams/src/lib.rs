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
//! | [`OnError`], [`Calls`] | Functions that can fail, and async calls |
//! | [`processor`], [`state`] | Steps with their own logic, timers and stores |
//! | [`serdes`] | Bytes to types and back |
//! | [`kafka`] | Run on Apache Kafka |
//! | [`embedded`] | Run in one process, with no broker |
//! | [`testing`] | Run in a test |
//! | [`Handle`] | Query, watch, pause and stop a running topology |
//!
//! The Cargo features `rocksdb` (persistent stores) and `avro` (registry Avro) are on by default.
//! `redb` keeps persistent stores in pure Rust, `protobuf` and `json-schema` add those registry
//! serdes, and `kerberos` adds SASL GSSAPI.
#![warn(missing_docs)]

pub use kstreams_core::{Calls, Failure, OnError, RecordPlace, TimedOut, ToTable};
pub use kstreams_core::{
    CogroupedStream, Config, Consumed, Counts, Error, GlobalTable, Grouped, Guarantee, Handle,
    Headers, JoinGrace, JoinWindows, KGroupedStream, KGroupedTable, KStream, KTable, LocalEntries,
    Metrics, Partitions, Produced, QueryError, RawRecord, Record, Recovery, Result,
    SessionCogroupedStream, SessionStream, SessionWindows, Split, StartAt, StreamJoined,
    StreamsBuilder, Suppressed, TaskId, TaskMetrics, Topology, Window, Windowed,
    WindowedCogroupedStream, WindowedStream, Windows, embedded, now_millis, prelude, processor,
    state, testing,
};
pub use kstreams_core::{CombinedStream, CombinedWindows};
// What a handle takes and gives.
pub use kstreams_core::{
    Answer, AnyStore, Holders, Host, KeyHosts, Queries, Query, RestoreProgress, RestoreStage,
    RunState,
};
pub use kstreams_core::{Token, TokenSource};
#[cfg(feature = "avro")]
pub use kstreams_registry::avro_datum;

/// Apache Kafka: [`KafkaStreams`](kafka::KafkaStreams) runs a topology; [`Writer`](kafka::Writer)
/// and [`Reader`](kafka::Reader) work beside one.
pub mod kafka {
    pub use kstreams_kafka::{
        Connection, KafkaStreams, Reader, Start, TopicSpec, Writer, create_topics, reset,
    };
}

/// Conversions between typed keys or values and bytes. [`kstreams_core::serdes`] lists them.
pub mod serdes {
    pub use kstreams_core::serdes::*;
    #[cfg(feature = "protobuf")]
    pub use kstreams_registry::Protobuf;
    #[cfg(feature = "json-schema")]
    pub use kstreams_registry::RegistryJson;
    #[cfg(feature = "avro")]
    pub use kstreams_registry::{
        Avro, AvroRecord, AvroReference, Datum, Direct, Registry, RegistryConfig, SubjectNaming,
    };
}
