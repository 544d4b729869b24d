//! A store in a compacted topic. A process follows the topic to know what it holds, and reads a
//! zip again when it needs it.

mod index;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kstreams::kafka::{Connection, Reader, Start, TopicSpec};
use kstreams::{RawRecord, Recovery};
use kstreams_kafka::plumbing::GroupOffsets;
use parking_lot::Mutex;
use rtd_model::topics;
use rtd_service::{OccasionalWriter, TopicSettings};

use super::{Contents, Result, Store};
use crate::Unavailable;
use crate::listing::Listing;
use index::{Copy, Index};

/// How long a read that has not reached the end may get nothing.
const PATIENCE: Duration = Duration::from_secs(10);

/// How long a new zip may take to reach a follower, or a new topic to reach every broker.
const LAG: Duration = Duration::from_secs(1);

/// A follower that gets nothing for this long has most likely caught up.
const QUIET: Duration = Duration::from_millis(200);

/// A follower does not notice what retention or an operator deletes, so it starts again this often.
const FOLLOWER_LIFE: Duration = Duration::from_secs(86_400);
const LOOK_FOR_TOPIC_EVERY: Duration = Duration::from_secs(30);

pub(crate) struct Kafka {
    connection: Connection,
    topic: TopicSpec,
    follower: Mutex<Option<Follower>>,
    writer: OccasionalWriter,
}

struct Follower {
    /// `None` if there was no topic.
    reader: Option<Reader>,
    index: Index,
    opened: Instant,
}

impl From<kstreams::Error> for Unavailable {
    fn from(error: kstreams::Error) -> Self {
        match error.recovery() {
            Recovery::Retry => Self::Away(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

impl Kafka {
    pub fn new(connection: &Connection, settings: &TopicSettings) -> Self {
        let topic = settings.spec(&topics::timetables(&settings.position_topic));
        Self {
            connection: connection.clone(),
            topic: TopicSpec { partitions: 1, ..topic }.set("cleanup.policy", "compact"),
            follower: Mutex::default(),
            writer: OccasionalWriter::new(connection),
        }
    }

    /// Looks at the index, after reading on until nothing has come for `wait`.
    fn look<T>(&self, wait: Duration, at: impl FnOnce(&Index) -> T) -> Result<T> {
        let mut slot = self.follower.lock();
        let is_young = |it: &Follower| {
            it.opened.elapsed() < it.reader.as_ref().map_or(LOOK_FOR_TOPIC_EVERY, |_| FOLLOWER_LIFE)
        };
        let mut follower = slot.take().filter(is_young).map_or_else(|| self.scan(), Ok)?;
        while let Some(reader) = &mut follower.reader
            && let Some(record) = reader.poll(wait)?
        {
            follower.index.add(&record);
        }
        Ok(at(&slot.insert(follower).index))
    }

    /// Reads the whole topic as it is now.
    fn scan(&self) -> Result<Follower> {
        let (topic, opened) = (&self.topic.name, Instant::now());
        let mut follower = Follower { reader: None, index: Index::default(), opened };
        if !GroupOffsets::open(&self.connection, "rtd-shelf")?.partitions(topic)?.is_empty() {
            let mut reader = Reader::open(&self.connection, topic, Start::Beginning)?;
            while let Some(record) = self.next_old_record(&mut reader)? {
                follower.index.add(&record);
            }
            follower.reader = Some(reader);
        }
        Ok(follower)
    }

    /// `None` after those that were there when the reader was opened.
    fn next_old_record(&self, reader: &mut Reader) -> Result<Option<RawRecord>> {
        let record = if reader.is_caught_up() { None } else { reader.poll(PATIENCE)? };
        if record.is_none() && !reader.is_caught_up() {
            return Err(Unavailable::Away(format!("{} gives no records", self.topic.name)));
        }
        Ok(record)
    }

    fn collect(&self, copy: Option<(Copy, i64)>) -> Result<Option<Vec<u8>>> {
        let Some((copy, since)) = copy else { return Ok(None) };
        let mut reader = Reader::open_since(&self.connection, &self.topic.name, since)?;
        let mut chunks = BTreeMap::new();
        while let Some(record) = self.next_old_record(&mut reader)? {
            if let Some((_, number)) = Copy::of(&record).filter(|(other, _)| *other == copy)
                && let Some(value) = &record.value
            {
                chunks.insert(number, index::chunk(value)?.to_vec());
            }
            if chunks.len() == copy.chunks {
                return Ok(Some(chunks.into_values().collect::<Vec<_>>().concat()));
            }
        }
        Ok(None)
    }

    fn send(&self, records: &[RawRecord]) -> Result<()> {
        self.writer.write(std::slice::from_ref(&self.topic), records)?;
        let mut slot = self.follower.lock();
        *slot = slot.take().filter(|follower| follower.reader.is_some());
        // The next look must see them, whether or not they have come back yet.
        if let Some(follower) = &mut *slot {
            records.iter().for_each(|record| follower.index.add(record));
        }
        Ok(())
    }
}

impl Store for Kafka {
    fn has(&self, version: &str) -> Result<bool> {
        self.look(Duration::ZERO, |index| index.whole_copy(version).is_some())
    }

    fn read(&self, version: &str) -> Result<Option<Vec<u8>>> {
        let find = |wait| self.look(wait, |index| index.whole_copy(version));
        let mut copy = find(Duration::ZERO)?;
        if copy.is_none() {
            std::thread::sleep(LAG);
            copy = find(QUIET)?;
        }
        if let Ok(Some(zip)) = self.collect(copy) {
            return Ok(Some(zip));
        }
        // Only a reading that began after the question can say that a version is gone.
        self.follower.lock().take();
        self.collect(find(Duration::ZERO)?)
    }

    fn write(&self, version: &str, zip: &[u8]) -> Result<()> {
        if self.has(version)? {
            return Ok(());
        }
        self.send(&index::zip_records(&self.topic.name, version, zip))
    }

    fn remove(&self, version: &str) -> Result<()> {
        self.send(&self.look(Duration::ZERO, |it| it.tombstones(&self.topic.name, version))?)
    }

    fn listing(&self, feed: &str) -> Result<Option<Listing>> {
        self.look(Duration::ZERO, |index| index.listing(feed))?
    }

    fn write_listing(&self, feed: &str, listing: Option<&Listing>) -> Result<()> {
        self.send(&[index::listing_record(&self.topic.name, feed, listing)])
    }

    fn contents(&self) -> Result<Contents> {
        self.look(QUIET, Index::contents)?
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn shared_listings(&self) -> Result<Vec<Listing>> {
        self.look(Duration::ZERO, Index::listings)
    }
}
