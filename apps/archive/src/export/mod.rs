//! Every table of one run as one file.

#[cfg(test)]
mod tests;
mod vehicle_locations;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kstreams::RawRecord;
use kstreams::serdes::Registry;
use rtd_model::Table;
use rtd_service::Shutdown;

use crate::formats::Format;
use crate::rows::{Batches, Decoder, Fields, Value, fields_of, place_of};
use crate::sorting::{Pending, Runs, paths_in};

/// Holds runs and drafts. Being in the folder, it is on the same disk.
const SCRATCH: &str = ".partial";

/// Takes the job's output, and writes `<table>.parquet` or `.csv` when it is finished. Dropping it
/// earlier leaves the folder's files as they were.
pub struct Export {
    folder: PathBuf,
    scratch: PathBuf,
    format: Format,
    decoder: Decoder,
    pending: Pending,
    has_timetable: bool,
    _claim: File,
}

impl Export {
    pub fn create(
        folder: &Path,
        format: Format,
        enriched_topic: &str,
        registry: &Registry,
    ) -> Result<Self> {
        let scratch = folder.join(SCRATCH);
        let claim = || {
            fs::create_dir_all(&scratch)?;
            let claim = File::create(scratch.join("lock"))?;
            claim.try_lock().context("another run is writing there")?;
            // What a killed run has left.
            let left = paths_in(&scratch)?.into_iter().filter(|path| !path.ends_with("lock"));
            left.into_iter().try_for_each(fs::remove_file)?;
            anyhow::Ok(claim)
        };
        Ok(Self {
            _claim: claim().with_context(|| format!("cannot write to {}", folder.display()))?,
            folder: folder.into(),
            scratch,
            format,
            decoder: Decoder::new(&Table::ALL, enriched_topic, registry),
            pending: Pending::default(),
            has_timetable: false,
        })
    }

    /// Passes over records that belong to no table.
    pub fn add(&mut self, records: &[RawRecord]) -> Result<()> {
        for record in records {
            self.decoder.add(record).with_context(|| format!("a record of {}", record.topic))?;
        }
        for (table, rows) in self.decoder.take() {
            self.has_timetable |= table.needs_timetable
                || table == Table::POSITIONS
                    && rows.columns[place_of(&rows.fields, "match")]
                        .iter()
                        .any(|it| it != Value::Null);
            self.pending.add(table, rows);
        }
        if self.pending.is_full() { self.pending.spill(&self.scratch) } else { Ok(()) }
    }

    /// Returns each file with its number of rows. All are complete before any takes its place.
    pub fn finish(mut self, stop: &Shutdown) -> Result<Vec<(PathBuf, usize)>> {
        self.pending.spill(&self.scratch)?;
        let runs = |table| Runs::of(table, &self.scratch)?.rows();
        let mut written = Vec::new();
        for table in Table::ALL.into_iter().filter(|it| self.has_timetable || !it.needs_timetable) {
            written
                .push((table.name, self.draft(table.name, &fields_of(table), runs(table)?, stop)?));
        }
        if self.has_timetable {
            let (name, fields) = (vehicle_locations::NAME, vehicle_locations::fields());
            let rows =
                vehicle_locations::of(runs(Table::POSITIONS)?, runs(Table::TRIPS_PERFORMED)?);
            written.push((name, self.draft(name, &fields, rows, stop)?));
        }

        let path = |name| self.folder.join(self.format.file_name(name));
        let all = Table::ALL.map(|table| (table.name, fields_of(table))).into_iter();
        for (name, fields) in all.chain([(vehicle_locations::NAME, vehicle_locations::fields())]) {
            let replaced = match written.iter().any(|(known, _)| *known == name) {
                true => fs::rename(self.scratch.join(name), path(name)),
                // An earlier run's table would pass for a part of this one.
                false if self.format.is_like_ours(&path(name), &fields) => {
                    fs::remove_file(path(name))
                }
                false => Ok(()),
            };
            replaced.with_context(|| format!("cannot replace {}", path(name).display()))?;
        }
        Ok(written.into_iter().map(|(name, rows)| (path(name), rows)).collect())
    }

    fn draft(&self, name: &str, fields: &Fields, rows: Batches, stop: &Shutdown) -> Result<usize> {
        let mut count = 0;
        let rows = rows.map(|rows| {
            ensure!(!stop.is_requested(), "stopped before the tables were written");
            rows.inspect(|rows| count += rows.len())
        });
        self.format.write(&self.scratch.join(name), name, fields, rows)?;
        Ok(count)
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // The next run removes what this one cannot.
        let _ = fs::remove_dir_all(&self.scratch);
    }
}
