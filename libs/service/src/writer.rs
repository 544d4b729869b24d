//! Writes to Kafka now and then, to topics that may not exist yet.

use std::time::{Duration, Instant};

use kstreams::RawRecord;
use kstreams::kafka::{Connection, TopicSpec, Writer, create_topics};
use parking_lot::Mutex;

/// A producer logs only when it is used, so after a long rest it would tell of outages that are over.
const LONGEST_REST: Duration = Duration::from_secs(3600);

/// It keeps its producer from one write to the next, since rdkafka leaks a queue with each client.
pub struct OccasionalWriter {
    connection: Connection,
    /// With the time of its last write.
    kept: Mutex<Option<(Writer, Instant)>>,
}

impl OccasionalWriter {
    /// It contacts nothing before the first write.
    pub fn new(connection: &Connection) -> Self {
        Self { connection: connection.clone(), kept: Mutex::default() }
    }

    /// Creates those of `topics` that are missing, and returns once Kafka has all of `records`.
    /// After an error some may have arrived.
    pub fn write(&self, topics: &[TopicSpec], records: &[RawRecord]) -> kstreams::Result<()> {
        let mut kept = self.kept.lock();
        let has_topics =
            |it: &Writer| topics.iter().all(|topic| it.partitions(&topic.name).is_ok());
        let mut writer = match kept.take() {
            Some((writer, used)) if used.elapsed() < LONGEST_REST && has_topics(&writer) => writer,
            _ => {
                create_topics(&self.connection, topics)?;
                Writer::new(&self.connection)?
            }
        };
        records.iter().try_for_each(|record| writer.send(record))?;
        writer.flush()?;
        *kept = Some((writer, Instant::now()));
        Ok(())
    }
}
