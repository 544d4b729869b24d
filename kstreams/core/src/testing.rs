//! Tests a topology with no broker, under a clock that the test moves.
//!
//! The driver runs the same tasks, serdes and stores as production. Each piped record is processed
//! and committed before the call returns. The [crate documentation](crate) has an example.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use tempfile::TempDir;

use crate::clock::millis;
use crate::embedded::Embedded;
use crate::query::OpenStore;
use crate::serdes::{Codec, Place, Serde};
use crate::state::{KeyValueStore, Store, WindowStore, WindowedStore};
use crate::{Config, Counts, Error, RawRecord, Record, Result, Topology, now_millis};

/// Runs a topology for a test. Its application id is `test`.
pub struct TestDriver {
    job: RefCell<Embedded>,
    topology: Topology,
    wall_clock: Cell<i64>,
    next_offsets: RefCell<HashMap<String, i64>>,
    output: RefCell<HashMap<String, Vec<RawRecord>>>,
    state_dir: TempDir,
}

impl TestDriver {
    /// A driver with empty state, whose wall clock stands at the present.
    pub fn new(topology: &Topology) -> Result<Self> {
        let state_dir =
            tempfile::tempdir().map_err(|cause| Error::state(std::env::temp_dir(), cause))?;
        Self::open(topology.clone(), state_dir, now_millis())
    }

    fn open(topology: Topology, state_dir: TempDir, now: i64) -> Result<Self> {
        let job =
            Embedded::open_at(&topology, &Config::new("test", state_dir.path()), now, 0)?.into();
        let (next_offsets, output) = Default::default();
        Ok(Self { job, topology, wall_clock: now.into(), next_offsets, output, state_dir })
    }

    /// Stops and starts the topology, keeping only its persistent stores and unread output.
    pub fn restart(self) -> Result<Self> {
        let Self { job, topology, wall_clock, next_offsets, output, state_dir } = self;
        drop(job);
        Ok(Self { next_offsets, output, ..Self::open(topology, state_dir, wall_clock.get())? })
    }

    /// Writes to a source topic.
    pub fn input<K: 'static, V: 'static>(
        &self,
        topic: &str,
        key: impl Serde<Item = K>,
        value: impl Serde<Item = V>,
    ) -> TestInput<'_, K, V> {
        TestInput {
            driver: self,
            topic: topic.to_owned(),
            key: Codec::new(key),
            value: Codec::new(value),
        }
    }

    /// Reads a sink topic.
    pub fn output<K: 'static, V: 'static>(
        &self,
        topic: &str,
        key: impl Serde<Item = K>,
        value: impl Serde<Item = V>,
    ) -> TestOutput<'_, K, V> {
        TestOutput {
            driver: self,
            topic: topic.to_owned(),
            key: Codec::new(key),
            value: Codec::new(value),
        }
    }

    /// Processes a record given as bytes.
    pub fn pipe_raw(&self, mut record: RawRecord) -> Result<()> {
        let mut next_offsets = self.next_offsets.borrow_mut();
        let next_offset = next_offsets.entry(record.topic.clone()).or_default();
        (record.partition, record.offset) = (0, *next_offset);
        *next_offset += 1;
        self.job.borrow_mut().process_at(&record, self.wall_clock())?;
        self.advance_wall_clock(Duration::ZERO)
    }

    /// Takes the unread records of a sink topic or the dead-letter topic, as bytes.
    pub fn raw_output(&self, topic: &str) -> Vec<RawRecord> {
        self.output.borrow_mut().remove(topic).unwrap_or_default()
    }

    /// The wall clock, in epoch milliseconds.
    pub fn wall_clock(&self) -> i64 {
        self.wall_clock.get()
    }

    /// Moves the wall clock, and fires the timers that follow it.
    pub fn advance_wall_clock(&self, by: Duration) -> Result<()> {
        self.wall_clock.set(self.wall_clock() + millis(by));
        let mut job = self.job.borrow_mut();
        job.tick_at(self.wall_clock())?;
        for record in job.take_output() {
            self.output.borrow_mut().entry(record.topic.clone()).or_default().push(record);
        }
        job.commit()
    }

    /// Direct access to a store of the topology.
    pub fn store<K, V>(&self, store: &Store<K, V>) -> Result<KeyValueStore<K, V>> {
        self.find(store.name()).map(|(bytes, clock)| KeyValueStore::new(store, bytes, clock))
    }

    /// Direct access to a store of windows or sessions.
    pub fn window_store<K, V>(&self, store: &WindowedStore<K, V>) -> Result<WindowStore<K, V>> {
        self.find(store.name()).map(|(bytes, clock)| WindowStore::new(store, bytes, clock))
    }

    fn find(&self, store: &str) -> Result<OpenStore> {
        self.job
            .borrow()
            .find(store)
            .ok_or_else(|| Error::topology(store, "no node uses this store"))
    }

    /// What has been counted since the start or the last restart.
    pub fn counts(&self) -> Counts {
        self.job.borrow().metrics().counts
    }
}

/// A source topic of a [`TestDriver`].
pub struct TestInput<'a, K, V> {
    driver: &'a TestDriver,
    topic: String,
    key: Codec<K>,
    value: Codec<V>,
}

impl<K, V> TestInput<'_, K, V> {
    /// Processes a record dated by the driver's wall clock.
    pub fn pipe(&mut self, key: impl Into<K>, value: impl Into<V>) -> Result<()> {
        self.pipe_at(key, value, self.driver.wall_clock())
    }

    /// Processes a record with this timestamp.
    pub fn pipe_at(
        &mut self,
        key: impl Into<K>,
        value: impl Into<V>,
        timestamp: i64,
    ) -> Result<()> {
        self.pipe_record(Record::new(key.into(), value.into(), timestamp))
    }

    /// Processes a record, headers included.
    pub fn pipe_record(&mut self, record: Record<K, V>) -> Result<()> {
        self.driver.pipe_raw(RawRecord {
            key: self.key.encode(Place::key(&self.topic), &record.key)?.map(<[u8]>::to_vec),
            value: self.value.encode(Place::value(&self.topic), &record.value)?.map(<[u8]>::to_vec),
            topic: self.topic.clone(),
            timestamp: record.timestamp,
            headers: record.headers,
            ..RawRecord::default()
        })
    }
}

/// A sink topic of a [`TestDriver`]. Each call takes the records that are still unread.
pub struct TestOutput<'a, K, V> {
    driver: &'a TestDriver,
    topic: String,
    key: Codec<K>,
    value: Codec<V>,
}

impl<K, V> TestOutput<'_, K, V> {
    /// The records.
    pub fn records(&mut self) -> Result<Vec<Record<K, V>>> {
        let decode = |raw: RawRecord| {
            let key = self.key.decode(Place::key(&self.topic), raw.key.as_deref())?;
            let value = self.value.decode(Place::value(&self.topic), raw.value.as_deref())?;
            Ok(Record { key, value, timestamp: raw.timestamp, headers: raw.headers })
        };
        self.driver.raw_output(&self.topic).into_iter().map(decode).collect()
    }

    /// Their keys and values.
    pub fn pairs(&mut self) -> Result<Vec<(K, V)>> {
        Ok(self.records()?.into_iter().map(|record| (record.key, record.value)).collect())
    }

    /// Their values.
    pub fn values(&mut self) -> Result<Vec<V>> {
        Ok(self.records()?.into_iter().map(|record| record.value).collect())
    }
}
