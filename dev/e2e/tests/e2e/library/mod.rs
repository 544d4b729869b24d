//! The `kstreams` runtime on Kafka, apart from the pipeline.

mod backlog;
mod calls;
mod doubt;
mod failover;
mod failures;
mod faults;
mod foreign_keys;
mod hangs;
mod health;
mod idle;
mod mistakes;
mod packs;
mod patterns;
mod pauses;
mod placement;
mod released;
mod restores;
mod retention;
mod state;
mod steering;
mod stores;
mod tables;
mod topics;

use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::kafka::{KafkaStreams, TopicSpec, Writer, create_topics};
use kstreams::{Config, RawRecord, Topology};
use rdkafka::admin::AdminClient;
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseProducer, Producer};
use rtd_e2e::{Pipeline, wait_until};

const TIMEOUT: Duration = Duration::from_secs(60);

/// An application with topics of its own.
struct App(Pipeline);

impl App {
    /// With these topics, which keep records of any age.
    fn new(name: &str, topics: &[&str]) -> Result<Self> {
        let app = Self(Pipeline::new(name)?);
        topics.iter().try_for_each(|topic| app.create(topic, app.0.partitions))?;
        Ok(app)
    }

    fn create(&self, topic: &str, partitions: i32) -> Result<()> {
        let spec = TopicSpec::new(self.topic(topic), partitions).set("retention.ms", "-1");
        Ok(create_topics(&self.0.servers.connection()?, &[spec])?)
    }

    fn topic(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.0.name)
    }

    fn config(&self, state: &str) -> Config {
        let mut config = Config::new(&self.0.name, self.0.path(state));
        (config.partitions, config.static_membership) = (self.0.partitions, false);
        config
    }

    fn start(&self, topology: &Topology, config: &Config) -> Result<KafkaStreams> {
        Ok(KafkaStreams::start(topology, config, &self.0.servers.connection()?)?)
    }

    fn record(&self, topic: &str, key: &str, value: impl Into<Vec<u8>>, time: i64) -> RawRecord {
        RawRecord::new(self.topic(topic), key, value, time)
    }

    fn write(&self, records: impl IntoIterator<Item = RawRecord>) -> Result<()> {
        let mut writer = Writer::new(&self.0.servers.connection()?)?;
        records.into_iter().try_for_each(|record| writer.send(&record))?;
        Ok(writer.flush()?)
    }

    /// The error with which the job refuses to start, or stops by itself.
    fn refusal(&self, topology: &Topology, config: &Config) -> Result<String> {
        match self.start(topology, config) {
            Ok(streams) => cause_of_stop(streams),
            Err(error) => Ok(error.to_string()),
        }
    }

    fn admin(&self) -> Result<AdminClient<DefaultClientContext>> {
        Ok(self.0.servers.connection()?.client_config().create()?)
    }

    /// Another program's producer, with a transaction begun.
    fn transaction(&self) -> Result<BaseProducer> {
        let mut config = self.0.servers.connection()?.client_config();
        config.set("transaction.timeout.ms", "600000");
        let producer: BaseProducer = config.set("transactional.id", &self.0.name).create()?;
        producer.init_transactions(TIMEOUT)?;
        producer.begin_transaction()?;
        Ok(producer)
    }

    /// A topic's committed records as sorted `key value` lines.
    fn lines(&self, topic: &str) -> Result<Vec<String>> {
        let records = self.0.committed_records(&self.topic(topic))?;
        let mut lines: Vec<_> = records.iter().map(line).collect();
        lines.sort();
        Ok(lines)
    }
}

fn line(record: &RawRecord) -> String {
    let [key, value] = [&record.key, &record.value].map(|it| it.as_deref().unwrap_or_default());
    format!("{} {}", String::from_utf8_lossy(key), String::from_utf8_lossy(value))
}

fn cause_of_stop(streams: KafkaStreams) -> Result<String> {
    wait_until("the job stops", || Ok(streams.has_stopped()))?;
    Ok(streams.wait().err().context("the job stopped without an error")?.to_string())
}

fn catch_up(streams: &KafkaStreams) -> Result<()> {
    wait_until("the job has caught up", || {
        anyhow::ensure!(!streams.has_stopped(), "{:?}", streams.handle().health());
        Ok(streams.is_caught_up().unwrap_or(false))
    })
}
