//! The `kstreams` runtime on Kafka, apart from the pipeline.

mod backlog;
mod faults;
mod idle;
mod retention;
mod state;
mod tables;

use anyhow::Result;
use kstreams::kafka::{KafkaStreams, TopicSpec, Writer, create_topics};
use kstreams::{Config, RawRecord, Topology};
use rtd_e2e::{Pipeline, wait_until};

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

    /// A topic's committed records as sorted `key value` lines.
    fn lines(&self, topic: &str) -> Result<Vec<String>> {
        let text = |bytes: &Option<Vec<u8>>| {
            String::from_utf8_lossy(bytes.as_deref().unwrap_or_default()).into_owned()
        };
        let records = self.0.committed_records(&self.topic(topic))?;
        let mut lines: Vec<_> = records
            .iter()
            .map(|record| format!("{} {}", text(&record.key), text(&record.value)))
            .collect();
        lines.sort();
        Ok(lines)
    }
}

fn catch_up(streams: &KafkaStreams) -> Result<()> {
    wait_until("the job has caught up", || {
        anyhow::ensure!(!streams.has_stopped(), "{:?}", streams.handle().health());
        Ok(streams.is_caught_up().unwrap_or(false))
    })
}
