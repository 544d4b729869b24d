//! RocksDB as an engine. All databases of an instance share one memory budget.

use std::io;
use std::sync::Arc;

use rocksdb::{
    BlockBasedOptions, Cache, DB, DBCompressionType, IngestExternalFileOptions, LogLevel, Options,
    ReadOptions, SstFileWriter, WriteBatch, WriteBufferManager,
};

use super::engine::{Database, Engine, Opener, Put, Visit};
use crate::error::TOO_MANY_OPEN_FILES;
use crate::{Error, Failure, Result};

/// The default engine.
#[derive(Clone, Copy, Debug)]
pub struct RocksDb;

struct Rocks(DB, Options);

impl Engine for RocksDb {
    fn name(&self) -> &str {
        super::directory::ROCKSDB
    }

    fn opener(&self, memory: usize) -> Opener {
        opener(shared_options(memory, &|_, _| {}))
    }
}

type Tuning = dyn Fn(&mut Options, &mut BlockBasedOptions) + Send + Sync;

struct Tuned(Box<Tuning>);

impl RocksDb {
    /// RocksDB with options of your own, for [`Config::engine`](crate::Config::engine). `tune` runs
    /// once at the start, after the library has set its own, and holds for all of an instance's
    /// stores. Leave the order of keys and the write-ahead log as they are, and delete nothing by a
    /// compaction filter: the stores rely on those.
    ///
    /// ```
    /// use kstreams::state::{RocksDb, rocksdb::DBCompressionType};
    ///
    /// let mut config = kstreams::Config::new("word-count", "state");
    /// config.engine = Some(RocksDb::tuned(|options, table| {
    ///     options.set_compression_type(DBCompressionType::None);
    ///     table.set_block_size(16 << 10);
    /// }));
    /// ```
    pub fn tuned(
        tune: impl Fn(&mut Options, &mut BlockBasedOptions) + Send + Sync + 'static,
    ) -> Arc<dyn Engine> {
        Arc::new(Tuned(Box::new(tune)))
    }
}

impl std::fmt::Debug for Tuned {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("RocksDb::tuned(..)")
    }
}

impl Engine for Tuned {
    fn name(&self) -> &str {
        RocksDb.name()
    }

    fn opener(&self, memory: usize) -> Opener {
        opener(shared_options(memory, &*self.0))
    }
}

fn opener(options: Options) -> Opener {
    Box::new(move |folder| match DB::open(&options, folder) {
        Ok(database) => Ok(Arc::new(Rocks(database, options.clone()))),
        Err(cause) => Err(Error::state(folder, typed(cause))),
    })
}

fn shared_options(budget: usize, tune: &Tuning) -> Options {
    // The rest is for what no cache accounts for: table readers, flush and compaction buffers, and
    // what the allocator keeps of freed write buffers.
    let budget = budget / 2;
    let cache = Cache::new_lru_cache(budget);
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&cache);
    table.set_bloom_filter(10.0, false);
    // Indexes and filters grow with the state. Partitioned and cached, they stay in the budget.
    table.set_cache_index_and_filter_blocks(true);
    table.set_index_type(rocksdb::BlockBasedIndexType::TwoLevelIndexSearch);
    table.set_partition_filters(true);
    table.set_pin_top_level_index_and_filter(true);

    // Otherwise a cut manifest opens without the tables that it no longer lists, but with the
    // newest log, and so with a checkpoint that promises them.
    let mut options = Options::default()
        .get_options_from_string("track_and_verify_wals=true")
        .expect("the pinned RocksDB has this option");
    options.create_if_missing(true);
    let write_buffers =
        WriteBufferManager::new_write_buffer_manager_with_cache(budget / 2, false, cache);
    options.set_write_buffer_manager(&write_buffers);
    options.set_write_buffer_size(budget / 4);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    // With write buffers this small, levels would write each entry several times as often.
    options.set_compaction_style(rocksdb::DBCompactionStyle::Universal);
    options.set_level_zero_file_num_compaction_trigger(8);
    options.set_arena_block_size(64 << 10);
    options.set_compaction_readahead_size(256 << 10);
    options.set_writable_file_max_buffer_size(256 << 10);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_max_open_files(128);
    options.set_max_file_opening_threads(1);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    tune(&mut options, &mut table);
    options.set_block_based_table_factory(&table);
    options
}

/// RocksDB's C interface gives the system's error only as text.
fn typed(cause: rocksdb::Error) -> Failure {
    let says = |text| cause.kind() == rocksdb::ErrorKind::IOError && cause.as_ref().contains(text);
    match () {
        () if says("No space left on device") => {
            io::Error::new(io::ErrorKind::StorageFull, cause).into()
        }
        () if says("quota exceeded") => io::Error::new(io::ErrorKind::QuotaExceeded, cause).into(),
        () if says("Too many open files") => {
            io::Error::from_raw_os_error(TOO_MANY_OPEN_FILES[0]).into()
        }
        () => cause.into(),
    }
}

impl Rocks {
    fn failure(&self, cause: rocksdb::Error) -> Error {
        Error::state(self.0.path(), typed(cause))
    }
}

impl Database for Rocks {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.0.get(key).map_err(|cause| self.failure(cause))
    }

    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<()> {
        let mut bounds = ReadOptions::default();
        bounds.set_iterate_range(from..to);
        let mut cursor = self.0.raw_iterator_opt(bounds);
        if reverse {
            cursor.seek_to_last()
        } else {
            cursor.seek_to_first()
        }
        while cursor.item().is_some_and(|(key, value)| visit(key, value)) {
            if reverse { cursor.prev() } else { cursor.next() }
        }
        cursor.status().map_err(|cause| self.failure(cause))
    }

    /// The log is written but not synced: a power cut loses whole batches from the end, which the
    /// changelog then supplies.
    fn write(&self, fill: &mut dyn FnMut(Put<'_>)) -> Result<()> {
        let mut batch = WriteBatch::default();
        fill(&mut |key, value| match value {
            Some(value) => batch.put(key, value),
            None => batch.delete(key),
        });
        self.0.write(batch).map_err(|cause| self.failure(cause))
    }

    /// Writes a table directly, which spares the log and the write buffer.
    fn load(&self, fill: &mut dyn FnMut(Put<'_>)) -> Result<()> {
        let (path, mut table) = (self.0.path().join("load.tmp"), SstFileWriter::create(&self.1));
        // What a crash has left may be a second link to a table that is in use.
        match std::fs::remove_file(&path) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                return Err(Error::state(self.0.path(), cause));
            }
            _ => {}
        }
        let mut outcome = table.open(&path);
        fill(&mut |key, value| match value {
            _ if outcome.is_err() => {}
            Some(value) => outcome = table.put(key, value),
            None => outcome = table.delete(key),
        });
        let mut moving = IngestExternalFileOptions::default();
        moving.set_move_files(true);
        (outcome.and_then(|()| table.finish()))
            .and_then(|()| self.0.ingest_external_file_opts(&moving, vec![&path]))
            .map_err(|cause| self.failure(cause))
    }
}
