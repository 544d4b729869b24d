//! Keeps the pipeline's tables as Parquet, and reads them back.
//!
//! A table's columns follow from its Avro schema. Its records are decoded straight into columns
//! (`rows`), sorted on disk by time and identity, which also drops repeats (`sorting`), and written
//! as files (`formats`): by an [`Export`] as one file for each table. [`History`] reads them.

mod export;
mod formats;
mod history;
mod rows;
mod sorting;
#[cfg(test)]
mod testing;

pub use export::Export;
pub use formats::Format;
pub use history::{ALL_TIME, History};
pub use rows::{Batch, Row};
