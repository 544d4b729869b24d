//! Writes one JSON record to the metrics topic for each deposit. A deposit never waits for it.

use std::time::Duration;

use anyhow::anyhow;
use kstreams::kafka::{Connection, TopicSpec, create_topics};
use prometheus::IntCounter;
use rdkafka::ClientContext;
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rtd_service::{Monitor, Shutdown, wait_for_kafka};
use serde::Serialize;

const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub depositor_type: &'static str,
    pub message_type: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ode_received_at: Option<i64>,
    pub mec_deposited_at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_ms: Option<i64>,
    pub success: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topics: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mqtt_broker_targets: Option<Vec<&'static str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asn1_hex: Option<String>,
}

struct CountDrops(IntCounter);

impl ClientContext for CountDrops {}

impl ProducerContext for CountDrops {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        if result.is_err() {
            self.0.inc();
        }
    }
}

pub struct Recorder {
    producer: ThreadedProducer<CountDrops>,
    topic: String,
    dropped: IntCounter,
}

impl Recorder {
    pub fn new(
        connection: &Connection,
        topic: TopicSpec,
        monitor: &Monitor,
    ) -> anyhow::Result<Self> {
        let dropped = monitor.register(IntCounter::new(
            "mec_deposit_records_dropped_total",
            "Deposit records that the metrics topic did not take",
        )?)?;
        let mut config = connection.client_config();
        config.set("compression.type", "lz4").set("linger.ms", "50");
        config
            .set("queue.buffering.max.kbytes", "8192")
            .set("queue.buffering.max.messages", "20000");
        // The client's own error could quote a password.
        let producer = (config.create_with_context(CountDrops(dropped.clone())))
            .map_err(|_| anyhow!("cannot create a Kafka producer with these settings"))?;
        let (name, connection) = (topic.name.clone(), connection.clone());
        std::thread::spawn(move || {
            // Deposits do not need the topic, so neither health nor a stop takes notice of this.
            let create = || create_topics(&connection, std::slice::from_ref(&topic));
            if let Err(error) = wait_for_kafka(&Monitor::new(), "", &Shutdown::new(), create) {
                tracing::warn!("METRICS_KAFKA_TOPIC may not exist: {error}");
            }
        });
        Ok(Self { producer, topic: name, dropped })
    }

    pub fn write(&self, report: &Report) {
        let json = serde_json::to_vec(report).expect("a report holds only text and numbers");
        if self.producer.send(BaseRecord::<(), _>::to(&self.topic).payload(&json)).is_err() {
            self.dropped.inc();
        }
    }

    pub fn flush(&self) {
        if self.producer.flush(FLUSH_TIMEOUT).is_err() {
            tracing::warn!("the last deposit records did not reach {}", self.topic);
        }
    }
}
