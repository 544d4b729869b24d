//! Writes records to topics from outside a topology.

use std::time::{Duration, Instant};

use rdkafka::producer::Producer as _;

use super::cluster::{REQUEST_TIMEOUT, missing};
use super::native::Producer;
use super::{Connection, failure};
use kstreams_core::runtime::{BY_KEY, RecordView};
use kstreams_core::{RawRecord, Result};

/// How long a record is retried before its delivery fails.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(30);

/// An idempotent producer that partitions by key as Java's does.
///
/// After an error, any record since the last successful [`flush`](Self::flush) may be missing:
/// drop the writer and send them again through a new one.
pub struct Writer(Producer);

impl Writer {
    /// A writer. It connects in the background.
    pub fn new(connection: &Connection) -> Result<Self> {
        let mut config = connection.producer_config();
        config.set("message.timeout.ms", DELIVERY_TIMEOUT.as_millis().to_string());
        Producer::new(config).map(Self)
    }

    /// Queues a record, and waits only while the bounded queue is full.
    pub fn send(&mut self, record: &RawRecord) -> Result<()> {
        self.0.send(RecordView { partition: BY_KEY, ..record.view() })
    }

    /// Queues a copy of the record for every partition of its topic, each behind what was sent there
    /// before. It asks the cluster how many there are. If the topic feeds a join, leave the key
    /// null or empty: one key in several partitions stops the job.
    pub fn send_to_all(&mut self, record: &RawRecord) -> Result<()> {
        (0..self.partitions(&record.topic)?)
            .try_for_each(|partition| self.0.send(RecordView { partition, ..record.view() }))
    }

    /// Asks the cluster how many partitions `topic` has. Keys are spread over as many from then on.
    pub fn partitions(&self, topic: &str) -> Result<i32> {
        let metadata = self.0.client().client().fetch_metadata(Some(topic), REQUEST_TIMEOUT);
        let metadata = metadata.map_err(failure::to(format_args!("look up {topic}")))?;
        match metadata.topics().first().map_or(0, |found| found.partitions().len() as i32) {
            0 => Err(missing(topic)),
            count => Ok(count),
        }
    }

    /// Waits until the cluster has acknowledged everything that was sent.
    pub fn flush(&mut self) -> Result<()> {
        self.flush_unless(|| false)
    }

    /// As [`flush`](Self::flush), but fails as soon as `give_up` returns true, for a process that
    /// has to stop during an outage. It is asked every few milliseconds.
    pub fn flush_unless(&mut self, mut give_up: impl FnMut() -> bool) -> Result<()> {
        let started = Instant::now();
        self.0.flush_unless(|| started.elapsed() > DELIVERY_TIMEOUT * 2 || give_up())
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::*;
    use kstreams_core::Recovery;

    #[test]
    fn a_service_that_refuses_the_compression_stops_the_writer_with_advice() {
        for refusal in [
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE,
            RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT,
        ] {
            let cluster = MockCluster::new(1).unwrap();
            cluster.create_topic("t", 1, 1).unwrap();
            cluster.request_errors(RDKafkaApiKey::Produce, &[refusal]);
            let mut writer = Writer::new(&Connection::new(cluster.bootstrap_servers())).unwrap();
            writer.send(&RawRecord::new("t", "k", "v", 1)).unwrap();
            let error = writer.flush().unwrap_err();
            assert_eq!(error.recovery(), Recovery::Stop, "{error}");
            assert!(error.to_string().contains("compression.type"), "{error}");
        }
    }
}
