//! The records of one partition that have been received and wait for their turn. Their bytes lie in
//! one buffer, so that waiting costs no allocation.

use std::collections::VecDeque;
use std::rc::Rc;

use super::ports::Partition;
use crate::Headers;
use crate::processor::Origin;
use crate::record::RecordView;

#[derive(Default)]
pub(super) struct Backlog {
    records: VecDeque<Waiting>,
    /// Keys and values, from `start` on.
    bytes: Vec<u8>,
    start: usize,
    /// The memory that the records take.
    size: usize,
    source_topic: Rc<str>,
}

pub(super) struct Waiting {
    /// By which inputs are merged.
    pub time: i64,
    pub offset: i64,
    /// How many records come before it in its message.
    pub index: u32,
    size: u32,
    key_length: Option<u32>,
    value_length: Option<u32>,
    timestamp: i64,
    headers: Headers,
    source: Option<(Rc<str>, i32, i64, i64)>,
}

impl Backlog {
    pub fn head(&self) -> Option<&Waiting> {
        self.records.front()
    }

    pub fn size(&self) -> usize {
        self.size
    }

    pub fn push(&mut self, time: i64, index: u32, record: &RecordView<'_>) {
        if self.start > self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.start));
        }
        let [key_length, value_length] = [record.key, record.value].map(|bytes| {
            self.bytes.extend_from_slice(bytes?);
            bytes.map(|it| it.len() as u32)
        });
        let source = record.source.map(|origin| {
            if *self.source_topic != *origin.topic {
                self.source_topic = origin.topic.into();
            }
            (self.source_topic.clone(), origin.partition, origin.offset, origin.timestamp)
        });
        let size = (record.size() + size_of::<Waiting>()) as u32;
        self.size += size as usize;
        let (&RecordView { offset, timestamp, .. }, headers) = (record, record.headers.clone());
        self.records.push_back(Waiting {
            time,
            offset,
            index,
            size,
            key_length,
            value_length,
            timestamp,
            headers,
            source,
        });
    }

    pub fn read_head<T>(
        &self,
        (topic, partition): &Partition,
        read: impl FnOnce(&RecordView<'_>) -> T,
    ) -> Option<T> {
        let (head, mut rest) = (self.head()?, &self.bytes[self.start..]);
        let [key, value] =
            [head.key_length, head.value_length].map(|length| rest.split_off(..length? as usize));
        let source = head.source.as_ref().map(|&(ref topic, partition, offset, timestamp)| {
            Origin { topic, partition, offset, timestamp }
        });
        Some(read(&RecordView {
            topic,
            partition: *partition,
            offset: head.offset,
            key,
            value,
            timestamp: head.timestamp,
            headers: &head.headers,
            source: source.as_ref(),
        }))
    }

    pub fn drop_head(&mut self) {
        if let Some(head) = self.records.pop_front() {
            self.start += (head.key_length.unwrap_or(0) + head.value_length.unwrap_or(0)) as usize;
            self.size -= head.size as usize;
        }
    }

    /// Gives back the memory of a backlog that is gone.
    pub fn shrink(&mut self) {
        if self.records.is_empty() && self.records.capacity() > 1024 {
            *self = Self::default();
        }
    }
}
