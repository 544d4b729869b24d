//! A table as a file that other tools read.

mod csv;
mod parquet_reader;
mod parquet_writer;

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};

pub(crate) use parquet_reader::ParquetFile;

use crate::rows::{Batch, Batches, Fields};

/// In a Parquet file's metadata. Columns may be added within a format.
const FORMAT_KEY: &str = "rtd.format";
const FORMAT: &str = "1";
const TABLE_KEY: &str = "rtd.table";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Parquet,
    Csv,
}

impl Format {
    pub(crate) const ALL: [Self; 2] = [Self::Parquet, Self::Csv];

    pub(crate) fn file_name(self, table: &str) -> String {
        format!("{table}.{}", self.extension())
    }

    /// By its extension.
    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        Self::ALL.into_iter().find(|format| extension.eq_ignore_ascii_case(format.extension()))
    }

    fn extension(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
        }
    }

    /// The file is on disk when this returns.
    pub(crate) fn write(
        self,
        path: &Path,
        table: &str,
        fields: &Fields,
        rows: impl Iterator<Item = Result<Batch>>,
    ) -> Result<()> {
        let write = || {
            let file = File::create(path)?;
            match self {
                Self::Parquet => parquet_writer::write(&file, table, fields, rows)?,
                Self::Csv => csv::write(&file, fields, rows)?,
            }
            anyhow::Ok(file.sync_data()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Whether it looks like one that we wrote with these `fields` or fewer.
    pub(crate) fn is_like_ours(self, path: &Path, fields: &Fields) -> bool {
        let names = match self {
            Self::Parquet => parquet_reader::names(path),
            Self::Csv => csv::names(path),
        };
        names.is_ok_and(|names| {
            let is_ours = |name: &String| fields.iter().any(|field| field.name == *name);
            names.iter().any(|name| name == "feed") && names.iter().all(is_ours)
        })
    }

    /// At least the rows within `time`. A column that the file lacks is null.
    pub(crate) fn read(self, path: &Path, fields: &Fields, time: &Range<i64>) -> Result<Batches> {
        match self {
            Self::Parquet => Ok(ParquetFile::open(path)?
                .rows(fields, |span| *span.start() < time.end && *span.end() >= time.start)),
            Self::Csv => csv::read(path, fields),
        }
    }
}

/// Repeats `next` until it has no more or fails, and names the file in the error.
fn batches_of(
    path: &Path,
    mut next: impl FnMut() -> Result<Option<Batch>> + Send + 'static,
) -> Batches {
    let (path, mut has_failed) = (path.to_owned(), false);
    Box::new(std::iter::from_fn(move || {
        let batch = if has_failed { Ok(None) } else { next() };
        has_failed |= batch.is_err();
        batch.with_context(|| cannot_read(&path)).transpose()
    }))
}

pub(crate) fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}
