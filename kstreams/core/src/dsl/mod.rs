//! The typed builder.

mod adder;
mod branch;
mod builder;
mod calls;
mod closures;
mod cogroup;
mod combined;
mod fallible;
mod grouped;
mod grouped_table;
#[allow(dead_code)]
mod held;
mod join;
mod late;
mod merged;
mod parked;
mod plain;
mod rows;
mod shuffle;
mod sinks;
mod sources;
mod stateless;
mod stream;
mod suppress;
mod table;
mod topics;
mod versioned;
mod view;
mod windowed;

pub use crate::processor::Partitions;
pub use branch::Split;
pub use builder::StreamsBuilder;
pub use calls::Calls;
pub use cogroup::{CogroupedStream, SessionCogroupedStream, WindowedCogroupedStream};
pub use combined::{CombinedStream, CombinedWindows};
pub use grouped::KGroupedStream;
pub use grouped_table::KGroupedTable;
pub use join::{JoinGrace, StreamJoined};
pub use plain::ToTable;
pub use stream::KStream;
pub use suppress::Suppressed;
pub use table::{GlobalTable, KTable};
pub use topics::{Consumed, Grouped, Produced, StartAt};
pub use windowed::{SessionStream, WindowedStream};
