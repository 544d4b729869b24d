//! How far a job has come in its input and in its own repartition topics, seen from outside.

use std::time::Duration;

use anyhow::Result;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use rtd_e2e::{Offsets, Pipeline};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Watch<'a> {
    pipeline: &'a Pipeline,
    client: BaseConsumer,
    pub input: Offsets,
}

/// The topics that a job writes.
pub struct Written {
    /// The sum of all their ends.
    pub total: i64,
    /// The part of its repartition topics that it has committed: 1 if none waits.
    pub share_read: f64,
}

impl<'a> Watch<'a> {
    pub fn new(pipeline: &'a Pipeline) -> Result<Self> {
        let mut config = pipeline.servers.connection()?.client_config();
        config.set("group.id", &pipeline.name).set("enable.auto.commit", "false");
        let client = config.set("isolation.level", "read_uncommitted").create()?;
        Ok(Self { pipeline, client, input: pipeline.offsets(&pipeline.positions)? })
    }

    /// Makes a job that has not yet run start at these offsets of the topic's partitions.
    pub fn start_at(&self, topic: &str, offsets: &[i64]) -> Result<()> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in (0..).zip(offsets) {
            list.add_partition_offset(topic, partition, Offset::Offset(*offset))?;
        }
        Ok(self.client.commit(&list, CommitMode::Sync)?)
    }

    pub fn written(&self) -> Result<Written> {
        let mut list = TopicPartitionList::new();
        let metadata = self.client.fetch_metadata(None, TIMEOUT)?;
        let own = metadata.topics().iter().filter(|it| it.name().contains(&self.pipeline.name));
        for topic in own {
            for partition in topic.partitions() {
                list.add_partition_offset(topic.name(), partition.id(), Offset::End)?;
            }
        }
        // In this order, so that the ends include whatever the committed records caused.
        let committed = self.client.committed_offsets(list.clone(), TIMEOUT)?;
        let ends = self.client.offsets_for_times(list, TIMEOUT)?;
        let number = |offset: Offset| offset.to_raw().unwrap_or(0).max(0);
        let (mut total, mut sent, mut waiting) = (0, 0, 0);
        for place in ends.elements() {
            place.error()?;
            let end = number(place.offset());
            total += end;
            if place.topic().ends_with("-repartition") {
                let read = committed.find_partition(place.topic(), place.partition());
                sent += end;
                // The last offset is a transaction's marker.
                waiting += (end - 1 - read.map_or(0, |read| number(read.offset()))).max(0);
            }
        }
        Ok(Written { total, share_read: 1.0 - waiting as f64 / sent.max(1) as f64 })
    }
}
