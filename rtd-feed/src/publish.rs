//! Positions as Kafka records, and their way to the position topic.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use kstreams::kafka::{Connection, TopicSpec, Writer, create_topics};
use kstreams::serdes::{Avro, Registry, Serde, SerdeError};
use kstreams::{Error, RawRecord, Result, now_millis};
use kstreams_core::runtime::partition_of;
use rtd_model::{
    BusPositionFeed, CLOSING_HEADER, OPENING_HEADER, ProgressMark, TIMETABLES_HEADER, topics,
};
use rtd_service::Shutdown;

use crate::Snapshot;
use crate::progress::Progression;

/// How long a stop waits for Kafka to acknowledge a snapshot. Docker kills after 10 s.
const LAST_CHANCE: Duration = Duration::from_secs(3);

/// Makes the records of the position topic.
pub struct PositionEncoder {
    topic: String,
    serde: Avro<BusPositionFeed>,
    feeds: HashMap<Option<String>, FeedProgress>,
}

#[derive(Default)]
struct FeedProgress {
    progression: Progression,
    /// For each partition, the serial of the last snapshot that had a position in it.
    last_serials: Vec<i64>,
}

impl PositionEncoder {
    pub fn new(topic: &str, registry: &Registry) -> Self {
        let (topic, serde) = (topic.to_owned(), Avro::new(registry));
        Self { topic, serde, feeds: HashMap::new() }
    }

    /// A record keyed by feed and vehicle. It is stamped with the time of publishing: with the report's
    /// own time, retention would delete a replayed capture at once, and the job would have no
    /// clock to check the report's against.
    pub fn encode(
        &mut self,
        position: &BusPositionFeed,
        published_millis: i64,
    ) -> Result<RawRecord> {
        let value = self.serde.encode_value(&self.topic, position);
        let value = value.map_err(|cause| Error::Serde { topic: self.topic.clone(), cause })?;
        Ok(RawRecord::new(&self.topic, position.key(), value, published_millis))
    }

    /// Hands the records of a feed's next snapshot to `send`, with that feed's progress in their
    /// headers. If that does not reach each of the topic's `partitions`, it returns the record that
    /// every partition of the progress topic must get afterwards.
    pub fn encode_snapshot(
        &mut self,
        snapshot: &Snapshot,
        partitions: i32,
        published_millis: i64,
        mut send: impl FnMut(RawRecord) -> Result<()>,
    ) -> Result<Option<RawRecord>> {
        let feed = self.feeds.entry(snapshot.feed.clone()).or_default();
        let progress = feed.progression.step(snapshot, published_millis);
        let partition = |it: &BusPositionFeed| partition_of(it.key().as_bytes(), partitions);
        let places: Vec<_> = snapshot.positions.iter().map(|it| partition(it) as usize).collect();
        let mut first_and_last = vec![None; partitions as usize];
        for (index, &place) in places.iter().enumerate() {
            first_and_last[place].get_or_insert([index; 2])[1] = index;
        }
        let header = json(&self.topic, &progress)?;
        for (index, position) in snapshot.positions.iter().enumerate() {
            let mut record = self.encode(position, published_millis)?;
            let ends = first_and_last[places[index]].into_iter().flatten();
            for (name, _) in
                [OPENING_HEADER, CLOSING_HEADER].iter().zip(ends).filter(|it| it.1 == index)
            {
                record.headers.add(*name, header.clone());
                if *name == OPENING_HEADER && !snapshot.timetables.is_empty() {
                    record.headers.add(TIMETABLES_HEADER, snapshot.timetables.join(","));
                }
            }
            if snapshot.restarts.binary_search(&index).is_ok() {
                record.headers.add(rtd_model::RESTART_HEADER, "");
            }
            send(record)?;
        }

        let feed = self.feeds.entry(snapshot.feed.clone()).or_default();
        feed.last_serials.resize(partitions as usize, 0);
        for (serial, ends) in feed.last_serials.iter_mut().zip(&first_and_last) {
            *serial = ends.map_or(*serial, |_| progress.serial);
        }
        if !first_and_last.contains(&None) {
            return Ok(None);
        }
        let topic = topics::progress(&self.topic);
        let (after, feed) = (feed.last_serials.clone(), snapshot.feed.clone());
        let mark = json(&topic, &ProgressMark { progress, after, feed })?;
        Ok(Some(RawRecord { key: None, ..RawRecord::new(topic, "", mark, published_millis) }))
    }
}

fn json(topic: &str, value: &impl serde::Serialize) -> Result<Vec<u8>> {
    let fault = |cause| Error::Serde { topic: topic.to_owned(), cause: SerdeError::invalid(cause) };
    serde_json::to_vec(value).map_err(fault)
}

/// Writes snapshots to Kafka, and creates the position and progress topics if they are missing.
pub struct KafkaPublisher {
    connection: Connection,
    topic: TopicSpec,
    encoder: PositionEncoder,
    /// With the number of partitions. `None` after a failure, so that the next attempt checks the
    /// topics and connects afresh.
    writer: Option<(Writer, i32)>,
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
        self.publish_all(std::slice::from_ref(snapshot))
    }

    /// Like [`Self::publish`] for a snapshot of each of several feeds, with one wait for Kafka.
    pub fn publish_all(&mut self, snapshots: &[Snapshot]) -> Result<()> {
        let (mut writer, partitions) = self.writer.take().map_or_else(|| self.connect(), Ok)?;
        for snapshot in snapshots {
            let send = |record| writer.send(&record);
            if let Some(mark) =
                self.encoder.encode_snapshot(snapshot, partitions, now_millis(), send)?
            {
                writer.send_to_all(&mark)?;
            }
        }
        let mut stopping_since = None;
        writer.flush_unless(|| {
            self.shutdown.is_requested()
                && stopping_since.get_or_insert_with(Instant::now).elapsed() >= LAST_CHANCE
        })?;
        self.writer = Some((writer, partitions));
        Ok(())
    }

    fn connect(&self) -> Result<(Writer, i32)> {
        create_topics(&self.connection, std::slice::from_ref(&self.topic))?;
        let writer = Writer::new(&self.connection)?;
        // The position topic may be older than the setting.
        let (name, partitions) =
            (topics::progress(&self.topic.name), writer.partitions(&self.topic.name)?);
        create_topics(&self.connection, &[TopicSpec { name, partitions, ..self.topic.clone() }])?;
        Ok((writer, partitions))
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
    fn each_feed_has_its_own_keys_partitions_and_progress() {
        let mut encoder = PositionEncoder::new("positions", &Registry::in_memory());
        let mut publish = |feed, second| {
            let snapshot = crate::decode(&crate::decode::tests::sample(second), usize::MAX);
            let (snapshot, mut key) = (snapshot.unwrap().of_feed(Some(feed)), Vec::new());
            let mark = encoder.encode_snapshot(&snapshot, 16, 0, |record| {
                key = record.key.unwrap();
                Ok(())
            });
            let mark = mark.unwrap().unwrap().value.unwrap();
            (key, serde_json::from_slice::<ProgressMark>(&mark).unwrap())
        };
        publish("old", 100);
        publish("new", 1_000_000);
        let (key, ProgressMark { progress, after, feed }) = publish("old", 130);
        assert_eq!((&key[..], feed.as_deref()), (&b"old:bus"[..], Some("old")));
        assert_eq!((progress.time, progress.unbroken_since), (130_000, 100_000));
        let written: Vec<_> = (0..16).filter(|&place| after[place as usize] > 0).collect();
        assert_eq!(written, [partition_of(&key, 16)]);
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
        publisher.writer = Some((Writer::new(&connection).unwrap(), 1));
        shutdown.request();
        let snapshot = Snapshot { positions: vec![Default::default()], ..Snapshot::default() };
        // Waiting it out would end in the record's own timeout instead.
        let error = publisher.publish(&snapshot).unwrap_err().to_string();
        assert!(error.contains("no broker answered"), "{error}");
    }
}
