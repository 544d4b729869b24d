//! Gives a new group its first offsets before anybody joins it.
//!
//! A group that starts "at the end" also jumps there when retention overtakes it, and so skips its
//! whole backlog. One that was placed here can read with [`Start::Beginning`](crate::Start) instead.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kstreams::kafka::Connection;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};

use crate::probe::by_partition;

const TIMEOUT: Duration = Duration::from_secs(5);

/// Whether `group` has read `topic`, as far as this account may know.
pub fn has_offsets(connection: &Connection, topic: &str, group: &str) -> Result<bool> {
    let group = Group::open(connection, topic, group)?;
    match group.committed() {
        Err(error) if error.rdkafka_error_code() == Some(Code::GroupAuthorizationFailed) => {
            Ok(false)
        }
        offsets => Ok(!offsets?.is_empty()),
    }
}

/// If `group` has no offsets in `topic`, it gets those of `parent`, or else the end of the topic.
pub fn set_start(connection: &Connection, topic: &str, group: &str, parent: &str) -> Result<()> {
    let place = || {
        let own = Group::open(connection, topic, group)?;
        if own.partitions.is_empty() || !own.committed()?.is_empty() {
            return Ok(());
        }
        let mut offsets = Group::open(connection, topic, parent)?.committed()?;
        if offsets.is_empty() {
            offsets = own.ends()?;
        }
        own.commit(offsets)
    };
    place().with_context(|| format!("cannot place the group {group} in {topic}"))
}

struct Group<'a> {
    client: BaseConsumer,
    topic: &'a str,
    /// Empty while the topic does not exist.
    partitions: Vec<i32>,
}

impl<'a> Group<'a> {
    fn open(connection: &Connection, topic: &'a str, name: &str) -> Result<Self> {
        let mut config = connection.consumer_config();
        config.set("group.id", name).set("enable.auto.commit", "false").remove("group.instance.id");
        // The client's own error could quote a password.
        let client: BaseConsumer = (config.create())
            .map_err(|_| anyhow!("cannot create a Kafka consumer with these settings"))?;
        let metadata = client.fetch_metadata(Some(topic), TIMEOUT)?;
        let mut partitions = Vec::new();
        for found in metadata.topics() {
            match found.error().map(Code::from) {
                None => partitions.extend(found.partitions().iter().map(|it| it.id())),
                Some(Code::UnknownTopicOrPartition) => {}
                Some(code) => bail!("{code}"),
            }
        }
        Ok(Self { client, topic, partitions })
    }

    fn committed(&self) -> KafkaResult<HashMap<i32, i64>> {
        if self.partitions.is_empty() {
            return Ok(HashMap::new());
        }
        let reply = self.client.committed_offsets(self.list(|_| Offset::Invalid)?, TIMEOUT)?;
        reply.elements().iter().try_for_each(|element| element.error())?;
        Ok(by_partition(&reply))
    }

    fn ends(&self) -> Result<HashMap<i32, i64>> {
        let reply = self.client.offsets_for_times(self.list(|_| Offset::End)?, TIMEOUT)?;
        reply.elements().iter().try_for_each(|element| element.error())?;
        Ok(by_partition(&reply))
    }

    fn commit(&self, offsets: HashMap<i32, i64>) -> Result<()> {
        let offset =
            |partition| offsets.get(&partition).map_or(Offset::Invalid, |&n| Offset::Offset(n));
        match self.client.commit(&self.list(offset)?, CommitMode::Sync) {
            // Another instance has joined, and so has been through this.
            Err(error) if error.rdkafka_error_code() == Some(Code::UnknownMemberId) => Ok(()),
            committed => Ok(committed?),
        }
    }

    fn list(&self, offset: impl Fn(i32) -> Offset) -> KafkaResult<TopicPartitionList> {
        let element = |&partition| ((self.topic.to_owned(), partition), offset(partition));
        TopicPartitionList::from_topic_map(&self.partitions.iter().map(element).collect())
    }
}
