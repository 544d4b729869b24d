//! Sorts any number of rows in bounded memory, and keeps one version of each record.
//!
//! Rows wait in [`Pending`] until that is full, and then go to a folder as sorted *runs*, which are
//! merged when they are read. Of two versions of a record, the one that knows more is kept, and
//! else the later one.

pub(crate) mod frames;
mod merge;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rtd_model::Table;

pub(crate) use merge::merge;

use crate::rows::{BATCH_ROWS, Batch, Batches, Key, fields_of};

const PENDING_BYTES: usize = 16 << 20;

/// How many runs are read at once.
const FAN_IN: usize = 32;

#[derive(Default)]
pub(crate) struct Pending {
    tables: Vec<(Table, Batch)>,
    /// The number of the last run.
    serial: u64,
}

impl Pending {
    /// For a folder that may have runs already.
    pub fn after(folder: &Path) -> Result<Self> {
        let serials = paths_in(folder)?.into_iter().filter_map(|path| Some(name_of_run(&path)?.1));
        Ok(Self { tables: Vec::new(), serial: serials.max().unwrap_or(0) })
    }

    pub fn add(&mut self, table: Table, rows: Batch) {
        match self.tables.iter_mut().find(|(known, _)| known.name == table.name) {
            Some((_, pending)) => pending.append(&rows),
            None => self.tables.push((table, rows)),
        }
    }

    pub fn is_full(&self) -> bool {
        self.tables.iter().map(|(_, rows)| rows.bytes()).sum::<usize>() >= PENDING_BYTES
    }

    /// Writes a run for each table. After an error it still has what was not written.
    pub fn spill(&mut self, folder: &Path) -> Result<()> {
        while let Some((table, rows)) = self.tables.last() {
            let key = Key::new(*table, &rows.fields);
            let mut order: Vec<_> = (0..rows.len()).rev().collect();
            order.sort_by(|&one, &other| key.rank(rows.row(one), rows.row(other)));
            order.dedup_by(|one, other| key.order(rows.row(*one), rows.row(*other)).is_eq());
            self.serial += 1;
            let path = folder.join(format!("{}.{:012}.run", table.name, self.serial));
            write_run(*table, &path, order.chunks(BATCH_ROWS).map(|it| Ok(rows.select(it))))?;
            sync_folder(folder)?;
            self.tables.pop();
        }
        Ok(())
    }
}

/// The runs that a table had in a folder at one moment.
pub(crate) struct Runs {
    table: Table,
    /// Oldest first.
    paths: Vec<PathBuf>,
}

impl Runs {
    /// Merges them until they are few enough to be read at once.
    pub fn of(table: Table, folder: &Path) -> Result<Self> {
        let mut paths = paths_in(folder)?;
        paths.retain(|path| name_of_run(path).is_some_and(|(name, _)| name == table.name));
        let mut start = 0;
        while paths.len() > FAN_IN {
            let count = FAN_IN.min(paths.len() - FAN_IN + 1);
            start = if start + count > paths.len() { 0 } else { start };
            let mut group = Self { table, paths: paths[start..start + count].into() };
            write_run(table, &group.paths[count - 1], group.rows()?)?;
            sync_folder(folder)?;
            group.paths.pop();
            group.remove()?;
            paths.drain(start..start + count - 1);
            start += 1;
        }
        Ok(Self { table, paths })
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// Each record once, in order.
    pub fn rows(&self) -> Result<Batches> {
        let fields = fields_of(self.table);
        let open = |path: &PathBuf| -> Result<Batches> {
            let (frames, fields) = (frames::read(path)?, fields.clone());
            Ok(Box::new(frames.map(move |frame| Ok(frame?.1.project(&fields)))))
        };
        merge(self.table, &fields, self.paths.iter().map(open).collect::<Result<_>>()?)
    }

    pub fn remove(self) -> Result<()> {
        Ok(self.paths.iter().try_for_each(fs::remove_file)?)
    }
}

/// In the order of their names.
pub(crate) fn paths_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<std::io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Puts the names in a folder on disk.
pub(crate) fn sync_folder(folder: &Path) -> std::io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Its table and its number.
pub(crate) fn name_of_run(path: &Path) -> Option<(&str, u64)> {
    let (table, serial) = path.file_name()?.to_str()?.strip_suffix(".run")?.split_once('.')?;
    Some((table, serial.parse().ok()?))
}

fn write_run(table: Table, path: &Path, rows: impl Iterator<Item = Result<Batch>>) -> Result<()> {
    let draft = tempfile::TempPath::try_from_path(path.with_extension("draft"))?;
    let write = || {
        let mut file = File::create(&draft)?;
        for rows in rows {
            frames::write(&mut file, table, &rows?)?;
        }
        anyhow::Ok(file.sync_data()?)
    };
    write().with_context(|| format!("cannot write {}", draft.display()))?;
    Ok(draft.persist(path)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::testing::{Window, seeded, windows, windows_in};

    proptest! {
        #![proptest_config(seeded(12))]

        #[test]
        fn of_each_record_the_fullest_and_then_the_latest_is_kept(
            runs in prop::collection::vec(prop::collection::vec((0..9i64, 0..3u8, 0..3i64), 1..6), 1..80),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let (mut pending, mut expected, mut version) = (Pending::default(), BTreeMap::new(), 0);
            for run in runs {
                for (time, route, samples) in run {
                    version += 1;
                    let window = Window { time, route, samples, version };
                    let kept = expected.entry((time, route)).or_insert(window);
                    *kept = if samples >= kept.samples { window } else { *kept };
                    pending.add(Table::ROUTE_SPEEDS, windows(&[window]));
                }
                pending.spill(folder.path()).unwrap();
            }
            let runs = Runs::of(Table::ROUTE_SPEEDS, folder.path()).unwrap();
            prop_assert!(paths_in(folder.path()).unwrap().len() <= FAN_IN);
            prop_assert_eq!(windows_in(runs.rows().unwrap()), Vec::from_iter(expected.into_values()));
        }
    }
}
