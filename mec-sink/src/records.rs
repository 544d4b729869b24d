//! Writes one JSON record to the metrics topic for each deposit. A deposit never waits for it.

use std::time::Duration;

use kstreams::kafka::{Connection, TopicSpec, create_topics};
use kstreams_kafka::plumbing::LossyWriter;
use prometheus::IntCounter;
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

pub struct Recorder {
    writer: LossyWriter,
    topic: String,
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
        let writer = LossyWriter::new(connection, &topic.name, move |lost| dropped.inc_by(lost))?;
        let (name, connection) = (topic.name.clone(), connection.clone());
        std::thread::spawn(move || {
            // Deposits do not need the topic, so neither health nor a stop takes notice of this.
            let create = || create_topics(&connection, std::slice::from_ref(&topic));
            if let Err(error) = wait_for_kafka(&Monitor::new(), "", &Shutdown::new(), create) {
                tracing::warn!("METRICS_KAFKA_TOPIC may not exist: {error}");
            }
        });
        Ok(Self { writer, topic: name })
    }

    pub fn write(&self, report: &Report) {
        let json = serde_json::to_vec(report).expect("a report holds only text and numbers");
        self.writer.send(&json);
    }

    pub fn flush(&self) {
        if !self.writer.flush(FLUSH_TIMEOUT) {
            tracing::warn!("the last deposit records did not reach {}", self.topic);
        }
    }
}
