//! Reads a topic's committed records from outside a topology.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use rdkafka::Offset;

use super::cluster::{Cluster, missing, offset_list};
use super::native::Consumer;
use super::{Connection, failure};
use kstreams_core::runtime::{Fetched, Offsets, Partition};
use kstreams_core::{RawRecord, Result};

/// How often a reader looks for added partitions, and how long it waits for the answer.
const GROWTH_CHECK: Duration = Duration::from_secs(30);
const GROWTH_WAIT: Duration = Duration::from_secs(1);

/// Where a [`Reader`] starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the oldest record that the topic still holds.
    Beginning,
    /// After the records that the topic holds now.
    End,
}

/// Reads the committed records of all partitions of a topic. It joins no group and stores no
/// offsets. Partitions that are added later are found within 30 s, and read from their start.
pub struct Reader {
    consumer: Consumer,
    topic: String,
    partitions: i32,
    counted: Instant,
    /// By partition, the end offsets as of opening that are not yet reached.
    backlog: HashMap<i32, i64>,
    /// The partitions in which the last thing read was the end of what is committed.
    at_end: BTreeSet<i32>,
}

impl Reader {
    /// Opens `topic`, which must exist.
    pub fn open(connection: &Connection, topic: &str, start: Start) -> Result<Self> {
        Self::open_at(connection, topic, |_, ends| {
            let from_beginning = ends.keys().map(|partition| (partition.clone(), 0));
            Ok(if start == Start::Beginning { from_beginning.collect() } else { ends.clone() })
        })
    }

    /// Opens `topic` at the first record of each partition that is dated `timestamp` or later.
    pub fn open_since(connection: &Connection, topic: &str, timestamp: i64) -> Result<Self> {
        Self::open_at(connection, topic, |cluster, ends| {
            cluster.first_since(&ends.keys().cloned().collect::<Vec<_>>(), timestamp)
        })
    }

    fn open_at(
        connection: &Connection,
        topic: &str,
        starts: impl FnOnce(&Cluster, &Offsets) -> Result<Offsets>,
    ) -> Result<Self> {
        let cluster = Cluster::new(connection)?;
        let info = cluster.describe(topic)?.ok_or_else(|| missing(topic))?;
        let partitions: Vec<Partition> =
            (0..info.partitions).map(|n| (topic.to_owned(), n)).collect();
        let ends = cluster.ends(&partitions)?;
        let starts = starts(&cluster, &ends)?;
        let offsets = offset_list(ends.iter().map(|(place, end)| match starts[place].min(*end) {
            0 => (topic, place.1, Offset::Beginning),
            start => (topic, place.1, Offset::Offset(start)),
        }))?;
        let consumer = unmanaged_consumer(connection, "kstreams-reader", "earliest")?;
        consumer.read_from(&offsets).map_err(failure::to(format_args!("read {topic}")))?;
        let backlog = ends.into_iter().filter(|(place, end)| starts[place] < *end);
        let backlog = backlog.map(|((_, n), end)| (n, end)).collect();
        let (topic, partitions, counted) = (topic.to_owned(), info.partitions, Instant::now());
        Ok(Self { consumer, topic, partitions, counted, backlog, at_end: BTreeSet::new() })
    }

    fn follow_added_partitions(&mut self) -> Result<()> {
        let topic = &self.topic[..];
        // Without an answer, the next check will find them.
        let found = self.consumer.describe(&[topic], GROWTH_WAIT).unwrap_or_default();
        self.counted = Instant::now();
        let count = found.get(topic).map_or(0, |info| info.partitions);
        if count > self.partitions {
            let added =
                offset_list((self.partitions..count).map(|n| (topic, n, Offset::Beginning)))?;
            self.consumer.read_from(&added).map_err(failure::to(format_args!("read {topic}")))?;
            self.partitions = count;
        }
        Ok(())
    }

    /// The next record, or `None` if `timeout` passes or the reader has just caught up.
    pub fn poll(&mut self, timeout: Duration) -> Result<Option<RawRecord>> {
        let (started, was_caught_up) = (Instant::now(), self.is_caught_up());
        if started.saturating_duration_since(self.counted) >= GROWTH_CHECK {
            self.follow_added_partitions()?;
        }
        loop {
            let wait = timeout.saturating_sub(started.elapsed());
            let event = match self.consumer.poll(wait) {
                Some(event) => event,
                None if wait.is_zero() => break,
                // A log line or a request for a token also ends the consumer's wait.
                None => continue,
            };
            let Some(fetched) = event.fetched()? else { continue };
            let (_, partition, next) = fetched.progress();
            if self.backlog.get(&partition).is_some_and(|end| next >= *end) {
                self.backlog.remove(&partition);
            }
            match fetched {
                Fetched::Record(_) => self.at_end.remove(&partition),
                Fetched::End { .. } => self.at_end.insert(partition),
            };
            match fetched {
                Fetched::Record(record) => return Ok(Some(record.to_raw())),
                Fetched::End { .. } if self.is_caught_up() != was_caught_up => break,
                Fetched::End { .. } => {}
            }
        }
        Ok(None)
    }

    /// Whether every record that was written before the reader opened has been returned.
    pub fn is_caught_up(&self) -> bool {
        self.backlog.is_empty()
    }

    /// The partitions in which a transaction that is still open keeps the reader from catching up.
    /// It is empty while any partition has more to read.
    pub fn held_back(&self) -> Vec<i32> {
        let held =
            Vec::from_iter(self.at_end.iter().copied().filter(|it| self.backlog.contains_key(it)));
        if held.len() == self.backlog.len() { held } else { Vec::new() }
    }
}

/// A consumer of committed records that is assigned by hand. librdkafka wants a group id even so.
pub(super) fn unmanaged_consumer(
    connection: &Connection,
    group: &str,
    reset: &str,
) -> Result<Consumer> {
    let mut config = connection.consumer_config();
    if config.get("group.id").is_none() {
        config.set("group.id", group);
    }
    config.set("auto.offset.reset", reset);
    committed_consumer(config)
}

/// A consumer that sees committed records only, reports each partition's end and commits nothing
/// by itself.
pub(super) fn committed_consumer(mut config: rdkafka::ClientConfig) -> Result<Consumer> {
    config.set("isolation.level", "read_committed").set("enable.partition.eof", "true");
    config.set("enable.auto.commit", "false").set("enable.auto.offset.store", "false");
    Consumer::new(&config)
}
