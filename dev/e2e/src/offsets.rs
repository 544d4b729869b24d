//! Watches a topic and a consumer group from outside, with plain rdkafka clients rather than the
//! library under test.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use kstreams::kafka::Connection;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::topic_partition_list::TopicPartitionListElem;
use rdkafka::{Offset, TopicPartitionList};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);

/// The offsets of one topic, summed over its partitions unless a name says otherwise.
pub struct Offsets {
    /// Sees into open transactions, and so never waits for one.
    uncommitted: BaseConsumer,
    committed: BaseConsumer,
    topic: String,
    partitions: i32,
}

impl Offsets {
    /// Watches `topic`, which must exist, and the progress of `group` in it.
    pub fn new(connection: &Connection, topic: &str, group: &str) -> Result<Self> {
        let mut config = connection.client_config();
        config.set("group.id", group).set("enable.auto.commit", "false");
        config.set("enable.auto.offset.store", "false").set("enable.partition.eof", "true");
        let committed = config.set("isolation.level", "read_committed").create()?;
        let uncommitted: BaseConsumer =
            config.set("isolation.level", "read_uncommitted").create()?;
        let metadata = uncommitted.fetch_metadata(Some(topic), TIMEOUT)?;
        let partitions = match metadata.topics() {
            [found] if !found.partitions().is_empty() => found.partitions().len().try_into()?,
            _ => bail!("topic {topic} does not exist"),
        };
        Ok(Self { uncommitted, committed, topic: topic.to_owned(), partitions })
    }

    /// How far the group has committed.
    pub fn consumed(&self) -> Result<i64> {
        Ok(self.consumed_by_partition()?.iter().sum())
    }

    pub fn consumed_by_partition(&self) -> Result<Vec<i64>> {
        self.ask(Offset::Invalid, |list| self.uncommitted.committed_offsets(list, TIMEOUT))
    }

    /// The end of the log, which counts transaction markers too.
    pub fn end(&self) -> Result<i64> {
        Ok(self.end_by_partition()?.iter().sum())
    }

    pub fn end_by_partition(&self) -> Result<Vec<i64>> {
        self.ask(Offset::End, |list| self.uncommitted.offsets_for_times(list, TIMEOUT))
    }

    /// Whether the topic holds records that are neither committed nor aborted.
    pub fn has_open_transaction(&self) -> Result<bool> {
        // The end first: the other way round, a whole transaction could fit between the two.
        let end = self.end()?;
        let stable =
            self.ask(Offset::End, |list| self.committed.offsets_for_times(list, TIMEOUT))?;
        Ok(stable.iter().sum::<i64>() < end)
    }

    /// The number of records in the topic, aborted ones included.
    pub fn count_written(&self) -> Result<usize> {
        self.uncommitted.assign(&self.list(Offset::Beginning)?)?;
        let (mut records, mut finished) = (0, 0);
        while finished < self.partitions {
            match self.uncommitted.poll(TIMEOUT) {
                Some(Ok(_)) => records += 1,
                Some(Err(KafkaError::PartitionEOF(_))) => finished += 1,
                Some(Err(error)) => return Err(error.into()),
                None => bail!("reading {} timed out", self.topic),
            }
        }
        self.uncommitted.unassign()?;
        Ok(records)
    }

    /// A broker that has just started refuses for a moment, until it has its coordinators and leaders.
    fn ask(
        &self,
        offset: Offset,
        request: impl Fn(TopicPartitionList) -> KafkaResult<TopicPartitionList>,
    ) -> Result<Vec<i64>> {
        let started = Instant::now();
        loop {
            match request(self.list(offset)?).map_err(Into::into).and_then(|reply| numbers(&reply))
            {
                Err(_) if started.elapsed() < TIMEOUT => {
                    std::thread::sleep(Duration::from_millis(100))
                }
                answer => return answer,
            }
        }
    }

    fn list(&self, offset: Offset) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for partition in 0..self.partitions {
            list.add_partition_offset(&self.topic, partition, offset)?;
        }
        Ok(list)
    }
}

fn numbers(list: &TopicPartitionList) -> Result<Vec<i64>> {
    let number = |element: &TopicPartitionListElem<'_>| {
        element.error()?;
        Ok(element.offset().to_raw().unwrap_or(0).max(0))
    };
    list.elements().iter().map(number).collect()
}
