//! Stands in for the topics that the tasks read and write.

use std::task::Waker;
use std::time::Duration;

use indexmap::IndexMap;

use super::queue::Queue;
use crate::bell::Bell;
use crate::partitioner::partition_of;
use crate::processor::{Collector, refusal, refusal_to_loop};
use crate::record::{BY_KEY, RecordView, TO_ALL};
use crate::topology::{Reader, TopicName};
use crate::{Error, Handle, RawRecord, Result, Topology};

/// Names can come from the data.
const MOST_TOPICS: usize = 100_000;
const STOPPING_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Topics {
    topology: Topology,
    application_id: String,
    logs: IndexMap<String, Log, foldhash::fast::RandomState>,
    partitions: i32,
    first_offset: i64,
    /// Written, and to be read by a task.
    pub looped: Queue,
    pub output: Vec<RawRecord>,
    /// Async calls ring it.
    pub bell: Bell,
    /// If another thread can ask the job to stop.
    pub handle: Option<Handle>,
}

struct Log {
    reader: Option<Reader>,
    is_internal: bool,
    is_matched: bool,
    /// By partition.
    next_offsets: Vec<i64>,
}

impl Topics {
    pub fn new(
        topology: &Topology,
        application_id: &str,
        partitions: i32,
        first_offset: i64,
    ) -> Self {
        let (logs, looped, output, bell, handle) = Default::default();
        let mut topics = Self {
            topology: topology.clone(),
            application_id: application_id.to_owned(),
            logs,
            partitions,
            first_offset,
            looped,
            output,
            bell,
            handle,
        };
        for (sub_topology, sub) in topology.sub_topologies().iter().enumerate() {
            for (input, topic) in sub.inputs.iter().enumerate() {
                let reader = Some(Reader { sub_topology, input });
                let index = topics.add(topic.resolve(application_id), reader);
                topics.logs[index].is_internal = !matches!(topic, TopicName::External(_));
            }
        }
        topics
    }

    pub fn reader(&mut self, topic: &str) -> Result<Reader> {
        let index = self.find(topic)?;
        let unread = || Error::Config(format!("the topology does not read {topic}"));
        self.logs[index].reader.ok_or_else(unread)
    }

    pub fn is_stopping(&self) -> bool {
        self.handle.as_ref().is_some_and(|handle| handle.life.is_stopping())
    }

    fn find(&mut self, topic: &str) -> Result<usize> {
        if let Some(index) = self.logs.get_index_of(topic) {
            return Ok(index);
        }
        if self.logs.len() >= MOST_TOPICS {
            return Err(refusal(topic, format!("there are {MOST_TOPICS} topics already")));
        }
        let reader = self.topology.pattern_reader(&self.application_id, topic)?;
        let index = self.add(topic.to_owned(), reader);
        self.logs[index].is_matched = reader.is_some();
        Ok(index)
    }

    fn add(&mut self, name: String, reader: Option<Reader>) -> usize {
        let next_offsets = vec![self.first_offset; self.partitions as usize];
        let log = Log { reader, is_internal: false, is_matched: false, next_offsets };
        self.logs.insert_full(name, log).0
    }
}

/// The partition for a record with `key`, in a topic whose partitions have these ends. Records
/// without one take turns.
pub(crate) fn partition_for(key: Option<&[u8]>, ends: &[i64]) -> i32 {
    match (key, ends.len() as i32) {
        (_, 1) => 0,
        (Some(key), count) => partition_of(key, count),
        (None, count) => (0..count).min_by_key(|&number| ends[number as usize]).unwrap_or(0),
    }
}

impl Collector for Topics {
    fn collect(&mut self, record: RecordView<'_>) -> Result<()> {
        let index = self.find(record.topic)?;
        let log = &mut self.logs[index];
        let (first, count) = match record.partition {
            TO_ALL => (0, self.partitions),
            BY_KEY => (partition_for(record.key, &log.next_offsets), 1),
            chosen => (chosen, 1),
        };
        for partition in first..first + count {
            let next_offset = &mut log.next_offsets[partition as usize];
            let record = RecordView { partition, offset: *next_offset, ..record };
            *next_offset += 1;
            if let Some(reader) = log.reader {
                self.looped.push(reader, record);
            }
            if !log.is_internal {
                self.output.push(record.to_raw());
            }
        }
        Ok(())
    }

    fn waker(&self) -> Waker {
        self.bell.waker()
    }

    /// A job that is asked to stop does not wait long for a retry.
    fn may_wait(&self, total: Duration, _: Duration) -> bool {
        !self.is_stopping() || total < STOPPING_PATIENCE
    }

    fn partitions(&mut self, topic: &str) -> Result<i32> {
        let index = self.find(topic)?;
        if self.logs[index].is_matched { Err(refusal_to_loop(topic)) } else { Ok(self.partitions) }
    }
}
