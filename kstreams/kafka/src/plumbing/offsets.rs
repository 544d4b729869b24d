//! Where the committed records of partitions begin and end, and how far a group has read them.

use std::sync::Arc;

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::RDKafkaErrorCode as Code;

use crate::cluster::{
    REQUEST_TIMEOUT, fetch_commits, positions_list, read_offsets, request_offsets,
};
use crate::connection::Connection;
use crate::failure;
use crate::native::Consumer;
use crate::reader::committed_consumer;
use kstreams_core::Result;
use kstreams_core::runtime::{Offsets, Partition};

/// Each call asks the cluster, and waits a few seconds at most.
#[derive(Clone)]
pub struct GroupOffsets {
    pub(super) consumer: Arc<Consumer>,
}

impl GroupOffsets {
    /// Looks at `group` from outside, without joining it.
    pub fn open(connection: &Connection, group: &str) -> Result<Self> {
        let mut config = connection.consumer_config();
        config.set("group.id", group).remove("group.instance.id");
        Ok(Self { consumer: Arc::new(committed_consumer(config)?) })
    }

    /// Empty while the topic does not exist. A subscriber also learns of a new topic this way.
    pub fn partitions(&self, topic: &str) -> Result<Vec<Partition>> {
        let action = format!("look up {topic}");
        let metadata = self.consumer.client().fetch_metadata(Some(topic), REQUEST_TIMEOUT);
        let metadata = metadata.map_err(failure::to(&action))?;
        let Some(found) = metadata.topics().first() else { return Ok(Vec::new()) };
        match found.error().map(Code::from) {
            None => Ok(found.partitions().iter().map(|it| (topic.to_owned(), it.id())).collect()),
            Some(Code::UnknownTopicOrPartition) => Ok(Vec::new()),
            Some(code) => Err(failure::from_code(action, code, code)),
        }
    }

    /// The first offset that each partition still holds.
    pub fn starts(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.list(partitions, Offset::Beginning)
    }

    /// The end of each partition, or the start of its oldest open transaction.
    pub fn ends(&self, partitions: &[Partition]) -> Result<Offsets> {
        self.list(partitions, Offset::End)
    }

    /// The group's offsets, in those of the partitions where it has one.
    pub fn committed(&self, partitions: &[Partition]) -> Result<Offsets> {
        let commits = fetch_commits(&self.consumer, partitions)?;
        Ok(commits.into_iter().map(|(partition, commit)| (partition, commit.offset)).collect())
    }

    /// Sets the offsets of a group that has no members, and leaves any other as it is.
    pub fn commit_if_vacant(&self, offsets: &Offsets) -> Result<()> {
        match self.consumer.client().commit(&positions_list(offsets)?, CommitMode::Sync) {
            Err(error) if error.rdkafka_error_code() == Some(Code::UnknownMemberId) => Ok(()),
            result => result.map_err(failure::to("commit offsets")),
        }
    }

    fn list(&self, partitions: &[Partition], which: Offset) -> Result<Offsets> {
        read_offsets(&request_offsets(&self.consumer, partitions, which)?, which)
    }
}
