//! How to reach a cluster, and the client settings that the library chooses.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;

use crate::failure;
use crate::tokens::{self, SourceName};
use kstreams_core::{Error, Result, TokenSource};

/// The address of a Kafka cluster, with any further
/// [librdkafka properties](https://github.com/confluentinc/librdkafka/blob/master/CONFIGURATION.md).
///
/// Properties override the library's tuning, but never the settings that its guarantees rest on.
/// `Debug` shows their names only.
#[derive(Clone)]
pub struct Connection {
    properties: BTreeMap<String, String>,
    tokens: Option<Arc<SourceName>>,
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
        Self { properties: BTreeMap::new(), tokens: None }
            .set("bootstrap.servers", bootstrap_servers)
    }

    /// Sets a librdkafka property, such as `security.protocol`.
    #[must_use]
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        // Given both names of one property, librdkafka would take either value.
        let name = match name.as_str() {
            "compression.codec" => "compression.type".into(),
            "queue.buffering.max.ms" => "linger.ms".into(),
            "sasl.mechanisms" => "sasl.mechanism".into(),
            _ => name,
        };
        self.properties.insert(name, value.into());
        self
    }

    /// Logs every client in with SASL OAUTHBEARER, and renews its token in the background.
    /// `security.protocol` is `SASL_SSL` unless you set it. [`TokenSource`] has an example.
    #[must_use]
    pub fn oauth_bearer(mut self, tokens: &TokenSource) -> Self {
        self.properties.entry("security.protocol".into()).or_insert("SASL_SSL".into());
        self.tokens = Some(Arc::new(SourceName::new(tokens)));
        self.set("sasl.mechanism", "OAUTHBEARER")
    }

    /// Checks the name and the value of each property. Nothing is contacted.
    pub fn check(&self) -> Result<()> {
        let checked = self.client_config().create_native_config();
        let checked = checked.map_err(failure::to("check the properties"))?;
        let value = |name| checked.get(name).unwrap_or_default();
        let uses_sasl = value("security.protocol").starts_with("sasl");
        let problem = match uses_sasl.then(|| value("sasl.mechanisms")).as_deref() {
            Some("OAUTHBEARER") => return Ok(()),
            _ if self.tokens.is_some() => {
                "tokens need security.protocol SASL_SSL or SASL_PLAINTEXT, with OAUTHBEARER"
            }
            Some("GSSAPI") if !value("builtin.features").contains("sasl_gssapi") => {
                "sasl.mechanism is unset or GSSAPI, which needs the Cargo feature `kerberos`"
            }
            _ => return Ok(()),
        };
        Err(Error::Config(problem.into()))
    }

    /// The same settings, for an rdkafka client of your own. It has to get its own OAuth tokens.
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

    pub(crate) fn has(&self, property: &str) -> bool {
        self.properties.contains_key(property)
    }

    fn tuned(&self, tuning: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set_log_level(RDKafkaLogLevel::Warning);
        config.set("socket.nagle.disable", "true").set("allow.auto.create.topics", "false");
        config.set("enable.metrics.push", "false").set("reconnect.backoff.max.ms", "2000");
        // A starting client also waits half of this before each further connection.
        config.set("reconnect.backoff.ms", "20");
        // Load balancers, such as Azure's, drop a quiet connection without a word.
        config.set("socket.keepalive.enable", "true");
        for (name, value) in tuning {
            config.set(*name, *value);
        }
        for (name, value) in &self.properties {
            config.set(name, value);
        }
        if let Some(name) = &self.tokens {
            config.set(tokens::PROPERTY, &name.0);
        }
        config
    }
}

/// A request on a dead connection is not sent again until it has timed out. And librdkafka refuses
/// a producer whose requests may outlast its transaction. The other clients keep the user's value.
pub(super) fn fit_socket_timeout(config: &mut ClientConfig, longest: Duration) {
    let millis = config.get("socket.timeout.ms").and_then(|it| it.parse().ok());
    if millis.is_none_or(|millis| Duration::from_millis(millis) > longest) {
        config.set("socket.timeout.ms", longest.as_millis().to_string());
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
    use crate::transaction::KafkaProducer;

    #[test]
    fn a_long_socket_timeout_does_not_stop_a_transactional_producer() {
        let connection = Connection::new("").set("socket.timeout.ms", "120000");
        let config = kstreams_core::Config::new("app", "state");
        KafkaProducer::new(&connection, &config, "app-0", "topic".into()).unwrap();
    }

    #[test]
    fn tokens_go_over_tls_unless_told_otherwise_and_are_never_left_unused() {
        let source = TokenSource::new(|| Err("not asked".into()));
        let connection = Connection::new("").oauth_bearer(&source);
        let config = connection.producer_config();
        assert_eq!(config.get("security.protocol"), Some("SASL_SSL"));
        connection.check().unwrap();
        for (name, value) in [("security.protocol", "ssl"), ("sasl.mechanism", "PLAIN")] {
            assert!(connection.clone().set(name, value).check().is_err(), "{name}");
        }
        assert!(tokens::source_of(&config).is_some());
        drop(connection);
        assert!(tokens::source_of(&config).is_none());
    }

    #[test]
    fn compression_is_the_users_under_either_name() {
        let config = Connection::new("").set("compression.codec", "none").producer_config();
        assert_eq!(config.get("compression.type"), Some("none"));
        assert_eq!(config.get("compression.codec"), None);
    }

    #[test]
    fn kerberos_needs_its_feature() {
        let checked = Connection::new("").set("security.protocol", "SASL_SSL").check();
        let names_it = checked.is_err_and(|error| error.to_string().contains("`kerberos`"));
        assert_eq!(names_it, cfg!(not(feature = "kerberos")));
    }

    #[test]
    fn a_limit_raised_for_large_records_does_not_stop_a_consumer() {
        let connection = Connection::new("").set("message.max.bytes", "8000000");
        assert_eq!(connection.producer_config().get("message.max.bytes"), Some("8000000"));
        connection.consumer_config().create::<BaseConsumer>().unwrap();
    }
}
