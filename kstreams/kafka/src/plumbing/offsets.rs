//! Where one topic's committed records begin and end, and how far a group has read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::cluster::{REQUEST_TIMEOUT, fetch_commits, offset_list, read_offsets, request_offsets};
use crate::connection::Connection;
use crate::failure;
use crate::native::Consumer;
use crate::reader::committed_consumer;
use kstreams_core::Result;
use kstreams_core::runtime::Partition;

/// An offset for each partition of one topic.
pub type Positions = BTreeMap<i32, i64>;

/// Each call asks the cluster, and waits a few seconds at most.
#[derive(Clone)]
pub struct GroupOffsets {
    pub(super) consumer: Arc<Consumer>,
    pub(super) topic: String,
}

impl GroupOffsets {
    /// Looks at `group` from outside, without joining it.
    pub fn open(connection: &Connection, topic: &str, group: &str) -> Result<Self> {
        let mut config = connection.consumer_config();
        config.set("group.id", group).remove("group.instance.id");
        Ok(Self { consumer: Arc::new(committed_consumer(config)?), topic: topic.to_owned() })
    }

    /// Empty while the topic does not exist. A subscriber also learns of a new topic this way.
    pub fn partitions(&self) -> Result<Vec<i32>> {
        let action = format!("look up {}", self.topic);
        let metadata = self.consumer.client().fetch_metadata(Some(&self.topic), REQUEST_TIMEOUT);
        let metadata = metadata.map_err(failure::to(&action))?;
        let Some(topic) = metadata.topics().first() else { return Ok(Vec::new()) };
        match topic.error().map(Code::from) {
            None => Ok(topic.partitions().iter().map(|partition| partition.id()).collect()),
            Some(Code::UnknownTopicOrPartition) => Ok(Vec::new()),
            Some(code) => Err(failure::from_code(action, code, code)),
        }
    }

    /// The first offset that each partition still holds.
    pub fn starts(&self, partitions: &[i32]) -> Result<Positions> {
        self.list(partitions, Offset::Beginning)
    }

    /// The end of each partition, or the start of its oldest open transaction.
    pub fn ends(&self, partitions: &[i32]) -> Result<Positions> {
        self.list(partitions, Offset::End)
    }

    /// The group's offsets, in those of the partitions where it has one.
    pub fn committed(&self, partitions: &[i32]) -> Result<Positions> {
        let commits = fetch_commits(&self.consumer, &self.named(partitions))?;
        Ok(commits.into_iter().map(|((_, number), commit)| (number, commit.offset)).collect())
    }

    /// Sets the offsets of a group that has no members, and leaves any other as it is.
    pub fn commit_if_vacant(&self, positions: &Positions) -> Result<()> {
        let offsets = offset_list(
            positions.iter().map(|(&number, &at)| (&self.topic, number, Offset::Offset(at))),
        )?;
        match self.consumer.client().commit(&offsets, CommitMode::Sync) {
            Err(error) if error.rdkafka_error_code() == Some(Code::UnknownMemberId) => Ok(()),
            result => result.map_err(failure::to("commit offsets")),
        }
    }

    fn list(&self, partitions: &[i32], which: Offset) -> Result<Positions> {
        let reply = request_offsets(&self.consumer, &self.named(partitions), which)?;
        let offsets = read_offsets(&reply, which)?;
        Ok(offsets.into_iter().map(|((_, number), offset)| (number, offset)).collect())
    }

    fn named(&self, partitions: &[i32]) -> Vec<Partition> {
        partitions.iter().map(|&number| (self.topic.clone(), number)).collect()
    }
}
