//! Tests a topology with no broker, under a clock that the test moves.
//!
//! The driver runs the same tasks, serdes and caches as production. Each piped record is processed
//! and committed before the call returns. The [crate documentation](crate) has an example.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::time::Duration;

use crate::clock::millis;
use crate::embedded::{Embedded, Opening, partition_for};
use crate::processor::{CallStatus, Runner, RunnerKind};
use crate::query::OpenStore;
use crate::serdes::{Codec, Place, Serde};
use crate::state::{
    KeyValueStore, MemoryDisk, StateDirectory, Store, VersionStore, VersionedStore, WindowStore,
    WindowedStore,
};
use crate::{Config, Counts, Error, RawRecord, Record, Result, Topology, now_millis};

/// Runs a topology for a test. It keeps all state in memory, and touches no file.
pub struct TestDriver {
    job: RefCell<Embedded>,
    topology: Topology,
    config: Config,
    disk: MemoryDisk,
    wall_clock: Cell<i64>,
    /// By topic and partition.
    next_offsets: RefCell<HashMap<String, Vec<i64>>>,
    output: RefCell<HashMap<String, Vec<RawRecord>>>,
}

impl TestDriver {
    /// A driver with empty state, whose wall clock stands at the present. Its application id is
    /// `test`, and every topic has one partition.
    pub fn new(topology: &Topology) -> Result<Self> {
        Self::with_config(topology, &Config { partitions: 1, ..Config::new("test", "") })
    }

    /// A driver with these settings. Every topic has `config.partitions` partitions, each with its
    /// own tasks, stores and time, as on Kafka. The state folder is not used.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// builder
    ///     .stream("visits", Consumed::with(Utf8, Utf8))
    ///     .select_key(|_, page| page.clone())
    ///     .mark_as_partitioned() // A mistake: the records still lie where their visitor put them.
    ///     .group_by_key(Grouped::with(Utf8, Utf8))
    ///     .count(&Store::persistent("visits", Utf8, Long))
    ///     .to_value_stream()
    ///     .to("counts", Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::with_config(&builder.build()?, &Config::new("visits", "unused"))?;
    /// assert_ne!(driver.partition_of("ann"), driver.partition_of("bob"));
    /// driver.input("visits", Utf8, Utf8).pipe("ann", "/home")?;
    /// driver.input("visits", Utf8, Utf8).pipe("bob", "/home")?;
    /// assert_eq!(driver.output("counts", Utf8, Long).values()?, [1, 1]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn with_config(topology: &Topology, config: &Config) -> Result<Self> {
        config.validate()?;
        Self::open(topology.clone(), config.clone(), MemoryDisk::default(), now_millis())
    }

    fn open(topology: Topology, config: Config, disk: MemoryDisk, now: i64) -> Result<Self> {
        let directory = StateDirectory::on(disk.clone(), &config, "test");
        let (partitions, runner) = (config.partitions, Runner::local(RunnerKind::Test));
        let opening = Opening { directory, partitions, now, first_offset: 0, runner };
        let job = Embedded::open_as(&topology, &config, opening)?.into();
        let (next_offsets, output) = Default::default();
        Ok(Self { job, topology, config, disk, wall_clock: now.into(), next_offsets, output })
    }

    /// Stops and starts the topology, keeping only its persistent stores and unread output.
    pub fn restart(self) -> Result<Self> {
        let Self { job, topology, config, disk, wall_clock, next_offsets, output } = self;
        drop(job);
        Ok(Self { next_offsets, output, ..Self::open(topology, config, disk, wall_clock.get())? })
    }

    /// The partition that a record with this serialized key goes to.
    pub fn partition_of(&self, key: impl AsRef<[u8]>) -> i32 {
        crate::partitioner::partition_of(key.as_ref(), self.config.partitions)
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
            partition: None,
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

    /// Processes a record given as bytes. Its key decides the partition.
    pub fn pipe_raw(&self, record: RawRecord) -> Result<()> {
        self.pipe_to(None, record)
    }

    fn pipe_to(&self, partition: Option<i32>, mut record: RawRecord) -> Result<()> {
        let mut next_offsets = self.next_offsets.borrow_mut();
        let ends = next_offsets.entry(record.topic.clone()).or_default();
        ends.resize(self.config.partitions as usize, 0);
        let partition = partition.unwrap_or_else(|| partition_for(record.key.as_deref(), ends));
        let next_offset = &mut ends[self.existing(partition)? as usize];
        (record.partition, record.offset) = (partition, *next_offset);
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
        job.wait_for_calls(CallStatus::is_waiting, || self.wall_clock())?;
        for record in job.take_output() {
            self.output.borrow_mut().entry(record.topic.clone()).or_default().push(record);
        }
        job.commit()
    }

    /// Direct access to a store of the topology. With several partitions only a global store is
    /// whole; use [`store_in`](Self::store_in) for the others.
    pub fn store<K, V>(&self, store: &Store<K, V>) -> Result<KeyValueStore<K, V>> {
        self.store_in(store, self.only_partition(store.name())?)
    }

    /// Direct access to one partition of a store.
    pub fn store_in<K, V>(
        &self,
        store: &Store<K, V>,
        partition: i32,
    ) -> Result<KeyValueStore<K, V>> {
        let (bytes, clock) = self.find(store.name(), partition)?;
        Ok(KeyValueStore::new(store, bytes, clock))
    }

    /// As [`store`](Self::store), for a store of windows or sessions.
    pub fn window_store<K, V>(&self, store: &WindowedStore<K, V>) -> Result<WindowStore<K, V>> {
        self.window_store_in(store, self.only_partition(store.name())?)
    }

    /// As [`store_in`](Self::store_in), for a store of windows or sessions.
    pub fn window_store_in<K, V>(
        &self,
        store: &WindowedStore<K, V>,
        partition: i32,
    ) -> Result<WindowStore<K, V>> {
        let (bytes, clock) = self.find(store.name(), partition)?;
        Ok(WindowStore::new(store, bytes, clock))
    }

    /// As [`store`](Self::store), for a store with a history.
    pub fn version_store<K, V>(&self, store: &VersionedStore<K, V>) -> Result<VersionStore<K, V>> {
        let (bytes, _) = self.find(store.name(), self.only_partition(store.name())?)?;
        Ok(VersionStore::new(store, bytes))
    }

    pub(crate) fn find(&self, store: &str, partition: i32) -> Result<OpenStore> {
        let found = self.job.borrow().find_in(store, self.existing(partition)?);
        found.ok_or_else(|| Error::topology(store, "no node uses this store"))
    }

    pub(crate) fn only_partition(&self, store: &str) -> Result<i32> {
        let owner = self.topology.owner(store).map(|index| &self.topology.sub_topologies()[index]);
        match self.config.partitions {
            count @ 2.. if owner.is_some_and(|sub| !sub.is_global()) => {
                Err(Error::Config(format!(
                    "{store} has {count} partitions; name one with store_in or window_store_in"
                )))
            }
            _ => Ok(0),
        }
    }

    fn existing(&self, partition: i32) -> Result<i32> {
        let count = self.config.partitions;
        let missing = || Error::Config(format!("there is no partition {partition} among {count}"));
        Some(partition).filter(|it| (0..count).contains(it)).ok_or_else(missing)
    }

    /// What has been counted since the start or the last restart.
    pub fn counts(&self) -> Counts {
        self.job.borrow().metrics().counts
    }
}

/// A source topic of a [`TestDriver`].
pub struct TestInput<'a, K, V> {
    driver: &'a TestDriver,
    partition: Option<i32>,
    topic: String,
    key: Codec<K>,
    value: Codec<V>,
}

impl<K, V> TestInput<'_, K, V> {
    /// Writes to this partition whatever the key, as a producer with its own partitioner would.
    #[must_use]
    pub fn partition(self, partition: i32) -> Self {
        Self { partition: Some(partition), ..self }
    }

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
        self.driver.pipe_to(
            self.partition,
            RawRecord {
                key: self.key.encode(Place::key(&self.topic), &record.key)?.map(<[u8]>::to_vec),
                value: self
                    .value
                    .encode(Place::value(&self.topic), &record.value)?
                    .map(<[u8]>::to_vec),
                topic: self.topic.clone(),
                timestamp: record.timestamp,
                headers: record.headers,
                ..RawRecord::default()
            },
        )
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
