//! The typed builder.

mod adder;
mod branch;
mod builder;
mod closures;
mod combined;
mod fallible;
mod grouped;
mod grouped_table;
#[allow(dead_code)]
mod held;
mod join;
mod late;
mod plain;
mod rows;
mod shuffle;
mod sinks;
mod stateless;
mod stream;
mod table;
mod topics;
mod windowed;

pub use crate::processor::Partitions;
pub use branch::Split;
pub use builder::StreamsBuilder;
pub use combined::{CombinedStream, CombinedWindows};
pub use grouped::KGroupedStream;
pub use grouped_table::KGroupedTable;
pub use join::StreamJoined;
pub use plain::ToTable;
pub use stream::KStream;
pub use table::{GlobalTable, KTable};
pub use topics::{Consumed, Grouped, Produced};
pub use windowed::{SessionStream, WindowedStream};
