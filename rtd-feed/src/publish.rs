//! Positions as Kafka records, and their way to the position topic.

use std::time::{Duration, Instant};

use kstreams::kafka::{Connection, TopicSpec, Writer, create_topics};
use kstreams::serdes::{Avro, Registry, Serde};
use kstreams::{Error, RawRecord, Result, now_millis};
use rtd_model::BusPositionFeed;
use rtd_service::Shutdown;

use crate::Snapshot;

/// How long a stop waits for Kafka to acknowledge a snapshot. Docker kills after 10 s.
const LAST_CHANCE: Duration = Duration::from_secs(3);

/// Makes the records of the position topic.
pub struct PositionEncoder {
    topic: String,
    serde: Avro<BusPositionFeed>,
}

impl PositionEncoder {
    pub fn new(topic: &str, registry: &Registry) -> Self {
        Self { topic: topic.to_owned(), serde: Avro::new(registry) }
    }

    /// A record keyed by vehicle id. It is stamped with the time of publishing: with the report's
    /// own time, retention would delete a replayed capture at once, and the job would have no
    /// clock to check the report's against.
    pub fn encode(
        &mut self,
        position: &BusPositionFeed,
        published_millis: i64,
    ) -> Result<RawRecord> {
        let value = self.serde.encode_value(&self.topic, position);
        let value = value.map_err(|cause| Error::Serde { topic: self.topic.clone(), cause })?;
        Ok(RawRecord::new(&self.topic, position.id.as_str(), value, published_millis))
    }
}

/// Writes snapshots to Kafka, and creates the topic if it is missing.
pub struct KafkaPublisher {
    connection: Connection,
    topic: TopicSpec,
    encoder: PositionEncoder,
    /// `None` after a failure, so that the next attempt checks the topic and connects afresh.
    writer: Option<Writer>,
    shutdown: Shutdown,
}

impl KafkaPublisher {
    /// Fails only for settings that the client refuses. Kafka need not be up.
    pub fn new(
        connection: Connection,
        registry: &Registry,
        topic: TopicSpec,
        shutdown: &Shutdown,
    ) -> Result<Self> {
        Writer::new(&connection)?;
        let encoder = PositionEncoder::new(&topic.name, registry);
        Ok(Self { connection, topic, encoder, writer: None, shutdown: shutdown.clone() })
    }

    /// Returns once Kafka has acknowledged every position. After an error some may have arrived;
    /// sending them again is safe, since the job drops repeats.
    pub fn publish(&mut self, snapshot: &Snapshot) -> Result<()> {
        let mut writer = match self.writer.take() {
            Some(writer) => writer,
            None => {
                create_topics(&self.connection, std::slice::from_ref(&self.topic))?;
                Writer::new(&self.connection)?
            }
        };
        let now = now_millis();
        for position in &snapshot.positions {
            writer.send(&self.encoder.encode(position, now)?)?;
        }
        let mut stopping_since = None;
        writer.flush_unless(|| {
            self.shutdown.is_requested()
                && stopping_since.get_or_insert_with(Instant::now).elapsed() >= LAST_CHANCE
        })?;
        self.writer = Some(writer);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_keyed_by_vehicle_and_stamped_when_published() {
        let registry = Registry::in_memory();
        let position = crate::decode(&crate::decode::tests::sample(1), usize::MAX)
            .unwrap()
            .positions
            .remove(0);
        let record =
            PositionEncoder::new("positions", &registry).encode(&position, 77_000).unwrap();
        assert_eq!((record.key.as_deref(), record.timestamp), (Some(&b"bus"[..]), 77_000));
        assert_eq!(
            Avro::<BusPositionFeed>::new(&registry).decode_value(&record).unwrap(),
            position
        );
    }

    #[test]
    fn a_stop_does_not_wait_out_an_outage() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let connection = Connection::new(silent.local_addr().unwrap().to_string());
        let (topic, shutdown) = (TopicSpec::new("positions", 1), Shutdown::new());
        let mut publisher =
            KafkaPublisher::new(connection.clone(), &Registry::in_memory(), topic, &shutdown)
                .unwrap();
        // As after a snapshot that got through.
        publisher.writer = Some(Writer::new(&connection).unwrap());
        shutdown.request();
        let snapshot = Snapshot { positions: vec![Default::default()], ..Snapshot::default() };
        // Waiting it out would end in the record's own timeout instead.
        let error = publisher.publish(&snapshot).unwrap_err().to_string();
        assert!(error.contains("no broker answered"), "{error}");
    }
}
