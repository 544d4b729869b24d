//! What a worker is about to write to one repartition topic: a pack for each partition.

use super::pack::Pack;
use super::ports::Producer;
use crate::Result;
use crate::partitioner::partition_of;
use crate::record::{BY_KEY, RecordView, TO_ALL};

pub(super) struct Shuffle {
    pub topic: String,
    /// The header that says how far the writers have come.
    pub tidings: Option<Vec<u8>>,
    packs: Vec<Pack>,
    /// Where the last record without a key went.
    keyless: i32,
}

impl Shuffle {
    pub fn new(topic: &str, partitions: i32) -> Self {
        let packs = (0..partitions).map(|_| Pack::default()).collect();
        Self { topic: topic.to_owned(), tidings: None, packs, keyless: 0 }
    }

    pub fn add(&mut self, record: &RecordView<'_>, producer: &mut dyn Producer) -> Result<()> {
        let count = self.packs.len() as i32;
        let partition = match (record.partition, record.key) {
            (TO_ALL, _) => return (0..count).try_for_each(|it| self.add_to(it, record, producer)),
            (BY_KEY, Some(key)) => partition_of(key, count),
            (BY_KEY, None) => {
                self.keyless = (self.keyless + 1) % count;
                self.keyless
            }
            (partition, _) => partition,
        };
        self.add_to(partition, record, producer)
    }

    pub fn send_all(&mut self, producer: &mut dyn Producer) -> Result<()> {
        let (mut packs, tidings) = (self.packs.iter_mut().zip(0..), self.tidings.as_deref());
        packs.try_for_each(|(pack, at)| {
            pack.send((&self.topic, at), tidings, |it| producer.send(it))
        })
    }

    fn add_to(
        &mut self,
        partition: i32,
        record: &RecordView<'_>,
        producer: &mut dyn Producer,
    ) -> Result<()> {
        let Some(pack) = self.packs.get_mut(partition as usize) else {
            // The client knows what to say about a partition that does not exist.
            return producer.send(*record);
        };
        if !pack.has_room_for(record) {
            pack.send((&self.topic, partition), self.tidings.as_deref(), |it| producer.send(it))?;
        }
        pack.add(record);
        Ok(())
    }
}
