//! redb as an engine: one file for each database, and nothing to build but Rust.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use redb::{ReadableDatabase, ReadableTable, TableDefinition};

use super::engine::{Database, Engine, Opener, Put, Visit};
use crate::{Error, Result};

const TABLE: TableDefinition<&[u8], &[u8]> = TableDefinition::new("state");
/// Databases cannot share a cache, so each gets this part of the memory.
const SHARES: usize = 16;

/// The pure-Rust engine. Each save waits for the disk, and opening reads the whole file once.
#[derive(Clone, Copy, Debug)]
pub struct Redb;

struct File {
    database: redb::Database,
    folder: PathBuf,
}

impl Engine for Redb {
    fn name(&self) -> &str {
        "redb"
    }

    fn opener(&self, memory: usize) -> Opener {
        Box::new(move |folder| {
            let database = open(folder, memory / SHARES).map_err(|cause| failure(folder, cause))?;
            Ok(Arc::new(File { database, folder: folder.into() }))
        })
    }
}

fn open(folder: &Path, cache: usize) -> Result<redb::Database, redb::Error> {
    let mut builder = redb::Builder::new();
    // Reads do not check what they read.
    builder.set_cache_size(cache).set_check_integrity_on_open(true);
    let database = builder.create(folder.join("state.redb"))?;
    let transaction = database.begin_write()?;
    transaction.open_table(TABLE)?;
    transaction.commit()?;
    Ok(database)
}

/// redb does not give the system's error as its source.
fn failure(folder: &Path, cause: redb::Error) -> Error {
    match cause {
        redb::Error::Io(cause) => Error::state(folder, cause),
        cause => Error::state(folder, cause),
    }
}

impl File {
    fn run<T>(&self, work: impl FnOnce(&redb::Database) -> Result<T, redb::Error>) -> Result<T> {
        work(&self.database).map_err(|cause| failure(&self.folder, cause))
    }
}

impl Database for File {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.run(|database| {
            let table = database.begin_read()?.open_table(TABLE)?;
            Ok(table.get(key)?.map(|value| value.value().to_vec()))
        })
    }

    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<()> {
        self.run(|database| {
            let table = database.begin_read()?.open_table(TABLE)?;
            let mut range = table.range(from..to)?;
            while let Some(entry) = if reverse { range.next_back() } else { range.next() } {
                let (key, value) = entry?;
                if !visit(key.value(), value.value()) {
                    break;
                }
            }
            Ok(())
        })
    }

    fn write(&self, fill: &mut dyn FnMut(Put<'_>)) -> Result<()> {
        self.run(|database| {
            let transaction = database.begin_write()?;
            let (mut table, mut outcome) = (transaction.open_table(TABLE)?, Ok(()));
            fill(&mut |key, value| match value {
                _ if outcome.is_err() => {}
                Some(value) => outcome = table.insert(key, value).map(drop),
                None => outcome = table.remove(key).map(drop),
            });
            outcome?;
            drop(table);
            Ok(transaction.commit()?)
        })
    }
}
