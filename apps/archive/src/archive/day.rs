//! One table's folder for one day. Each file in it is sorted and never changes, and no record is in
//! two of them. A writer holds the table's lock while it changes the folder.

use std::fs::File;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use rtd_model::Table;
use rtd_service::Shutdown;
use tempfile::TempPath;

use super::{swap, workspace};
use crate::formats::{Format, ParquetFile};
use crate::history::{DAY_PREFIX, files_in};
use crate::rows::{Batch, Batches, Fields, Key, TIMESTAMP, date_of, fields_of, place_of};
use crate::sorting::merge;

/// How many small files a day may have. Fewer would mean rewriting today's rows more often.
const MOST_FILES_TODAY: usize = 24;
const MOST_FILES_WHEN_OVER: usize = 3;

/// A file of this size is merged no further.
const FULL_BYTES: u64 = 1 << 30;

/// How many files are read at once.
const FAN_IN: usize = 8;

pub(super) struct Day<'a> {
    root: &'a Path,
    table: Table,
    folder: PathBuf,
    scratch: &'a Path,
}

impl<'a> Day<'a> {
    pub fn new(root: &'a Path, table: Table, day: i64, scratch: &'a Path) -> Result<Self> {
        let date = date_of(day).context("a day is out of range")?;
        Ok(Self {
            root,
            table,
            folder: root.join(table.name).join(format!("{DAY_PREFIX}{date}")),
            scratch,
        })
    }

    /// Adds sorted rows as a file. Files that have one of their records are merged into it.
    pub fn add(&self, rows: impl Iterator<Item = Result<Batch>>) -> Result<()> {
        let fields = fields_of(self.table);
        let (time, mut seconds) = (place_of(&fields, TIMESTAMP), Vec::new());
        let rows = rows.inspect(|rows| {
            for row in rows.iter().flat_map(Batch::rows) {
                let second = row.integer(time).unwrap_or_default() / 1000;
                seconds.extend(Some(second).filter(|second| seconds.last() != Some(second)));
            }
        });
        let mut draft = self.draft(&fields, rows)?;

        let _lock = self.lock()?;
        let mut replaced = Vec::new();
        for path in files_in(&self.folder)? {
            if let Some(file) = self.own_file(&path)?
                && self.overlap(file, &draft, &seconds)?
            {
                replaced.push(path);
            }
        }
        for older in replaced.chunks(FAN_IN - 1) {
            draft = self.merged(&[older, &[draft.to_path_buf()]].concat(), &Shutdown::new())?;
        }
        self.install(&draft, &replaced)
    }

    /// Makes one file of some, if there are too many. Returns whether it did.
    pub fn merge_some(&self, is_over: bool, stop: &Shutdown) -> Result<bool> {
        let most = if is_over { MOST_FILES_WHEN_OVER } else { MOST_FILES_TODAY };
        if files_in(&self.folder)?.len() <= most && !swap::is_unfinished(&self.folder) {
            return Ok(false);
        }
        let _lock = self.lock()?;
        let mut small = Vec::new();
        for path in files_in(&self.folder)? {
            let bytes = path.metadata()?.len();
            if bytes < FULL_BYTES && self.own_file(&path)?.is_some() {
                small.push((bytes, path));
            }
        }
        if small.len() <= most {
            return Ok(false);
        }
        small.sort();
        small.truncate(worth_merging(&Vec::from_iter(small.iter().map(|(bytes, _)| *bytes))));
        let paths = Vec::from_iter(small.into_iter().map(|(_, path)| path));
        self.install(&self.merged(&paths, stop)?, &paths)?;
        Ok(true)
    }

    fn lock(&self) -> Result<File> {
        let lock = workspace::lock(self.root, self.table.name)?;
        swap::finish(&self.folder).with_context(|| self.cannot_write())?;
        Ok(lock)
    }

    fn install(&self, draft: &TempPath, replaced: &[PathBuf]) -> Result<()> {
        let name = format!("{}.parquet", draft.file_stem().unwrap_or_default().display());
        let installed = swap::install(&self.folder, draft, &name, replaced, self.scratch);
        installed.with_context(|| self.cannot_write())
    }

    fn cannot_write(&self) -> String {
        format!("cannot write to {}", self.folder.display())
    }

    /// A file of another's, or a damaged one, is left as it is.
    fn own_file(&self, path: &Path) -> Result<Option<ParquetFile>> {
        match ParquetFile::open(path) {
            Ok(file) => Ok(Some(file).filter(|file| file.table() == Some(self.table.name))),
            Err(error) if error.is::<std::io::Error>() => Err(error),
            Err(error) => {
                tracing::warn!("{error:#}");
                Ok(None)
            }
        }
    }

    /// Whether `file` has a record of `draft`, which has rows in these `seconds`.
    fn overlap(&self, file: ParquetFile, draft: &Path, seconds: &[i64]) -> Result<bool> {
        let has_new_rows = |span: &RangeInclusive<i64>| {
            let first = seconds.partition_point(|&second| second < span.start() / 1000);
            seconds.get(first).is_some_and(|&second| second <= span.end() / 1000)
        };
        let spans: Vec<_> = file.spans().filter(has_new_rows).collect();
        if spans.is_empty() {
            return Ok(false);
        }
        let meets_old_rows = |span: &RangeInclusive<i64>| {
            spans.iter().any(|old| old.start() <= span.end() && span.start() <= old.end())
        };
        let (keys, given) = (Key::fields(self.table), Arc::new(AtomicUsize::new(0)));
        let counted = |rows: Batches| -> Batches {
            let given = given.clone();
            Box::new(rows.inspect(move |rows| {
                given.fetch_add(rows.as_ref().map_or(0, Batch::len), Ordering::Relaxed);
            }))
        };
        let both =
            [file.rows(&keys, has_new_rows), ParquetFile::open(draft)?.rows(&keys, meets_old_rows)];
        let merged = merge(self.table, &keys, both.map(counted).into())?;
        let different: usize = merged.map(|rows| Ok(rows?.len())).sum::<Result<_>>()?;
        Ok(different < given.load(Ordering::Relaxed))
    }

    /// It keeps the columns that a later release has added.
    fn merged(&self, oldest_first: &[PathBuf], stop: &Shutdown) -> Result<TempPath> {
        let files =
            oldest_first.iter().map(|path| ParquetFile::open(path)).collect::<Result<Vec<_>>>()?;
        let mut fields = fields_of(self.table).to_vec();
        for field in files.iter().flat_map(ParquetFile::fields) {
            if !fields.iter().any(|known| known.name == field.name) {
                fields.push(field.clone());
            }
        }
        let fields = Fields::from(fields);
        let sources = files.into_iter().map(|file| file.rows(&fields, |_| true)).collect();
        let rows = merge(self.table, &fields, sources)?.map(|rows| {
            ensure!(!stop.is_requested(), "stopped");
            rows
        });
        self.draft(&fields, rows)
    }

    fn draft(
        &self,
        fields: &Fields,
        rows: impl Iterator<Item = Result<Batch>>,
    ) -> Result<TempPath> {
        let name = format!("{}.draft", uuid::Uuid::new_v4().simple());
        let draft = TempPath::try_from_path(self.scratch.join(name))?;
        Format::Parquet.write(&draft, self.table.name, fields, rows)?;
        Ok(draft)
    }
}

/// How many of the smallest files to merge. A large file joins only those that come near its size
/// together, so that a row is rewritten a few times and not at every merge.
fn worth_merging(sizes: &[u64]) -> usize {
    let mut sum = sizes[0] + sizes[1];
    let joins = |&&size: &&u64| {
        let joins = sum < FULL_BYTES && size <= sum;
        sum += size;
        joins
    };
    2 + sizes[2..].iter().take(FAN_IN - 2).take_while(joins).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_a_file_a_minute_is_rewritten_only_a_few_times() {
        let (mut sizes, mut rewritten) = (Vec::new(), 0);
        for minute in 0..=1440 {
            sizes.push(1000 + minute % 7);
            while sizes.len() > if minute < 1440 { MOST_FILES_TODAY } else { MOST_FILES_WHEN_OVER }
            {
                sizes.sort();
                let merged: u64 = sizes.drain(..worth_merging(&sizes)).sum();
                sizes.push(merged);
                rewritten += merged;
            }
        }
        let times = rewritten as f64 / sizes.iter().sum::<u64>() as f64;
        assert!(times < 5.0, "{times}");
    }
}
