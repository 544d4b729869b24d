//! Apache Kafka and the system's clock, behind the runtime's ports.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::cluster::{Cluster, stable_ends};
use super::fetcher::KafkaFetcher;
use super::group::KafkaMembership;
use super::transaction::KafkaProducer;
use super::{Connection, TopicSpec};
use kstreams_core::runtime::offsets_topic;
use kstreams_core::runtime::{
    Bell, Clock, Commits, Fetcher, Log, Membership, Offsets, Partition, Producer, TopicInfo,
};
use kstreams_core::{Config, Error, Result};

/// A restore takes records several times as fast as processing does, so it fetches further ahead.
const RESTORE_TUNING: &[(&str, &str)] = &[
    ("fetch.max.bytes", "524288"),
    ("max.partition.fetch.bytes", "524288"),
    ("queued.min.messages", "20000"),
    ("fetch.queue.backoff.ms", "2"),
];

pub(super) struct SystemClock(pub Instant);

impl Clock for SystemClock {
    fn wall(&self) -> i64 {
        kstreams_core::now_millis()
    }

    fn uptime(&self) -> Duration {
        self.0.elapsed()
    }

    fn rough_uptime(&self) -> Duration {
        coarsetime::Duration::from_ticks(coarsetime::Instant::now_without_cache_update().as_ticks())
            .into()
    }
}

pub(super) struct KafkaLog {
    connection: Connection,
    config: Config,
    cluster: Cluster,
}

impl KafkaLog {
    pub fn new(connection: &Connection, config: &Config) -> Result<Self> {
        let cluster = Cluster::watching(connection, Some(&config.application_id))?;
        Ok(Self { connection: connection.clone(), config: config.clone(), cluster })
    }

    /// With the milliseconds that a fetch waits at the end of its partitions.
    fn for_changelogs(&self, wait: &str) -> Connection {
        let given = self.connection.client_config();
        let tuning = RESTORE_TUNING.iter().filter(|(name, _)| given.get(name).is_none());
        let connection = self.connection.clone().set("fetch.wait.max.ms", wait);
        tuning.fold(connection, |connection, (name, value)| connection.set(*name, *value))
    }
}

impl Log for KafkaLog {
    fn describe(&self, topic: &str) -> Result<Option<TopicInfo>> {
        self.cluster.describe(topic)
    }

    fn topics(&self, is_wanted: &dyn Fn(&str) -> bool) -> Result<BTreeMap<String, TopicInfo>> {
        self.cluster.topics(is_wanted)
    }

    fn settings(&self, topic: &str) -> Result<BTreeMap<String, String>> {
        self.cluster.settings(topic)
    }

    fn create(&self, topics: &[TopicSpec]) -> Result<Vec<TopicInfo>> {
        self.cluster.create(topics)
    }

    fn starts(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.cluster.starts(partitions)
    }

    fn ends(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.cluster.ends(partitions)
    }

    fn stable_ends(&self, partitions: &[Partition]) -> Result<Offsets> {
        stable_ends(&self.connection, partitions)
    }

    fn first_since(&self, partitions: &[Partition], timestamp: i64) -> Result<Offsets> {
        self.cluster.first_since(partitions, timestamp)
    }

    fn commits(&self, partitions: &[Partition]) -> Result<Commits> {
        self.cluster.commits(partitions)
    }

    fn purge(&self, offsets: &Offsets) -> Result<()> {
        self.cluster.purge(offsets)
    }

    fn fetcher(&self, is_brief: bool, bell: &Bell) -> Result<Box<dyn Fetcher>> {
        let connection = if is_brief { self.for_changelogs("10") } else { self.connection.clone() };
        Ok(Box::new(KafkaFetcher::new(&connection, &self.config.application_id, bell)?))
    }

    fn follower(&self, bell: &Bell) -> Result<Box<dyn Fetcher>> {
        let connection = self.for_changelogs("1000");
        Ok(Box::new(KafkaFetcher::new(&connection, &self.config.application_id, bell)?))
    }

    fn producer(&self, name: &str) -> Result<Box<dyn Producer>> {
        let any_topic = offsets_topic(&self.config.application_id);
        Ok(Box::new(KafkaProducer::new(&self.connection, &self.config, name, any_topic)?))
    }

    fn join(
        &self,
        name: Option<String>,
        topic: String,
        bell: &Bell,
    ) -> Result<Box<dyn Membership>> {
        Ok(Box::new(KafkaMembership::join(&self.connection, &self.config, name, topic, bell)?))
    }

    fn aside(&self, job: Box<dyn FnOnce() + Send>) -> Result<()> {
        let thread = std::thread::Builder::new().name("kstreams-ask".into());
        thread.spawn(job).map(drop).map_err(Error::processor)
    }
}
