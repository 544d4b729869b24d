//! How to reach a cluster, and the client settings that the library chooses.

use std::collections::BTreeMap;
use std::fmt;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

/// The address of a Kafka cluster, with any further
/// [librdkafka properties](https://github.com/confluentinc/librdkafka/blob/master/CONFIGURATION.md).
///
/// Properties override the library's tuning, but never the settings that its guarantees rest on.
/// `Debug` shows their names only.
#[derive(Clone)]
pub struct Connection {
    properties: BTreeMap<String, String>,
}

pub(super) const CONSUMER_TUNING: &[(&str, &str)] = &[
    // A full prefetch queue would otherwise stop fetching for a second.
    ("fetch.queue.backoff.ms", "10"),
    ("fetch.wait.max.ms", "100"),
    // Prefetched records are most of a busy process's memory.
    ("queued.min.messages", "10000"),
    ("queued.max.messages.kbytes", "8192"),
    ("max.partition.fetch.bytes", "262144"),
    ("fetch.max.bytes", "1048576"),
];

pub(super) const PRODUCER_TUNING: &[(&str, &str)] = &[
    ("compression.type", "lz4"),
    // A flush does not wait this out.
    ("linger.ms", "100"),
    ("queue.buffering.max.messages", "50000"),
    ("queue.buffering.max.kbytes", "32768"),
    // A new transaction is refused for a few milliseconds, until the last one's markers are written.
    ("retry.backoff.ms", "10"),
];

impl Connection {
    /// A cluster at these comma-separated `host:port` addresses.
    pub fn new(bootstrap_servers: impl Into<String>) -> Self {
        Self { properties: BTreeMap::new() }.set("bootstrap.servers", bootstrap_servers)
    }

    /// Sets a librdkafka property, such as `security.protocol`.
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// The same settings, for an rdkafka client of your own.
    pub fn client_config(&self) -> ClientConfig {
        self.tuned(&[])
    }

    pub(super) fn tuned(&self, tuning: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Warning);
        config.set("socket.nagle.disable", "true").set("allow.auto.create.topics", "false");
        config.set("enable.metrics.push", "false").set("reconnect.backoff.max.ms", "2000");
        for (name, value) in tuning {
            config.set(*name, *value);
        }
        for (name, value) in &self.properties {
            config.set(name, value);
        }
        config
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.properties.keys()).finish()
    }
}
