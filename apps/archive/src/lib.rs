//! Keeps the pipeline's tables as Parquet, and reads them back.
//!
//! A table's columns follow from its Avro schema. Its records are decoded straight into columns
//! (`rows`), sorted on disk by time and identity, which also drops repeats (`sorting`), and written
//! as files (`formats`): by an [`Export`] as one file for each table, and by a [`Sink`] into a
//! folder for each table and day (`archive`). [`History`] reads both.

mod archive;
mod embedded;
mod export;
mod formats;
mod history;
mod positions;
mod rows;
mod settings;
mod sink;
mod sorting;
#[cfg(test)]
mod testing;

pub use embedded::EmbeddedSink;
pub use export::Export;
pub use formats::Format;
pub use history::{ALL_TIME, History};
pub use positions::{PastSnapshot, PastSnapshots};
pub use rows::{Batch, Row};
pub use settings::ArchiveSettings;
pub use sink::{STAGE, Sink};
