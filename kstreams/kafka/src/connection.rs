//! How to reach a cluster, and the client settings that the library chooses.

use std::collections::BTreeMap;
use std::fmt;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use crate::failure;
use kstreams_core::Result;

/// The address of a Kafka cluster, with any further
/// [librdkafka properties](https://github.com/confluentinc/librdkafka/blob/master/CONFIGURATION.md).
///
/// Properties override the library's tuning, but never the settings that its guarantees rest on.
/// `Debug` shows their names only.
#[derive(Clone)]
pub struct Connection {
    properties: BTreeMap<String, String>,
}

/// Of one fetch from one broker, which allows 13 MB/s of compressed records over a 20 ms round trip.
/// A larger batch still arrives, by itself.
const FETCH_BYTES: &str = "262144";

// librdkafka adds several hundred bytes to each record that it queues, so these bounds decide how
// much memory a busy process takes.
const CONSUMER_TUNING: &[(&str, &str)] = &[
    ("fetch.max.bytes", FETCH_BYTES),
    ("max.partition.fetch.bytes", FETCH_BYTES),
    ("fetch.wait.max.ms", "100"),
    ("queued.min.messages", "5000"),
    ("queued.max.messages.kbytes", "4096"),
    // A full prefetch queue would otherwise stop fetching for a second.
    ("fetch.queue.backoff.ms", "5"),
];

const PRODUCER_TUNING: &[(&str, &str)] = &[
    ("compression.type", "lz4"),
    // A flush does not wait this out.
    ("linger.ms", "100"),
    // Five batches are in flight to each broker: 250,000 records/s over a 20 ms round trip.
    ("batch.num.messages", "1000"),
    ("queue.buffering.max.messages", "10000"),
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

    /// Checks the name and the value of each property. Nothing is contacted.
    pub fn check(&self) -> Result<()> {
        let checked = self.client_config().create_native_config();
        checked.map(drop).map_err(failure::to("check the properties"))
    }

    /// The same settings, for an rdkafka client of your own.
    pub fn client_config(&self) -> ClientConfig {
        self.tuned(&[])
    }

    /// As [`client_config`](Self::client_config), with the library's tuning for consumers.
    pub fn consumer_config(&self) -> ClientConfig {
        let mut config = self.tuned(CONSUMER_TUNING);
        // It limits nothing that a consumer reads, but librdkafka refuses to fetch less than this.
        config.set("message.max.bytes", FETCH_BYTES);
        config
    }

    /// As [`client_config`](Self::client_config), with the library's tuning for producers.
    pub fn producer_config(&self) -> ClientConfig {
        self.tuned(PRODUCER_TUNING)
    }

    fn tuned(&self, tuning: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Warning);
        config.set("socket.nagle.disable", "true").set("allow.auto.create.topics", "false");
        config.set("enable.metrics.push", "false").set("reconnect.backoff.max.ms", "2000");
        // A starting client also waits half of this before each further connection.
        config.set("reconnect.backoff.ms", "20");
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

#[cfg(test)]
mod tests {
    use rdkafka::consumer::BaseConsumer;

    use super::*;

    #[test]
    fn a_limit_raised_for_large_records_does_not_stop_a_consumer() {
        let connection = Connection::new("").set("message.max.bytes", "8000000");
        assert_eq!(connection.producer_config().get("message.max.bytes"), Some("8000000"));
        connection.consumer_config().create::<BaseConsumer>().unwrap();
    }
}
