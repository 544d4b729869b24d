//! Topics, transactions and the group's offsets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kstreams_core::runtime::TopicSpec;
use kstreams_core::runtime::{Commits, Partition, TopicInfo, partition_of};
use kstreams_core::{RawRecord, Result};

use super::{TIMEOUT, failure};

#[derive(Default)]
pub struct Broker {
    pub topics: BTreeMap<String, Topic>,
    pub commits: Commits,
    /// Records, markers and commits so far.
    pub writes: u64,
    /// By transactional id: the epoch, and the transaction that is open.
    producers: BTreeMap<String, (u64, Option<Transaction>)>,
}

pub struct Topic {
    pub info: TopicInfo,
    pub settings: BTreeMap<String, String>,
    pub partitions: Vec<Shard>,
}

#[derive(Default)]
pub struct Shard {
    /// By offset. `None` is a marker, or a record that was aborted or compacted away.
    pub entries: Vec<Option<Arc<RawRecord>>>,
    pub start: i64,
    /// No fetch is answered before this.
    pub is_away_until: Duration,
    /// The offsets of the records in open transactions.
    unsettled: BTreeSet<i64>,
}

struct Transaction {
    opened_at: Duration,
    records: BTreeMap<Partition, Vec<i64>>,
    commits: Commits,
}

/// A transactional id and an epoch.
pub type ProducerId = (String, u64);

impl Shard {
    pub fn end(&self) -> i64 {
        self.entries.len() as i64
    }

    /// How far a consumer of committed records can read.
    pub fn stable_end(&self) -> i64 {
        self.unsettled.first().copied().unwrap_or(self.end())
    }

    pub fn committed(&self) -> impl Iterator<Item = &Arc<RawRecord>> {
        self.entries[..self.stable_end() as usize].iter().flatten()
    }
}

impl Broker {
    pub fn create(&mut self, spec: &TopicSpec) -> TopicInfo {
        let info = TopicInfo { id: self.topics.len() as u128 + 1, partitions: spec.partitions };
        let topic = || Topic {
            info,
            settings: spec.config.iter().cloned().collect(),
            partitions: (0..spec.partitions).map(|_| Shard::default()).collect(),
        };
        self.topics.entry(spec.name.clone()).or_insert_with(topic).info
    }

    pub fn shard(&mut self, topic: &str, partition: i32) -> &mut Shard {
        let topic = self.topics.get_mut(topic).expect("only topics that exist are used");
        &mut topic.partitions[partition as usize]
    }

    /// A negative partition is chosen by the key. Gives the partition and the offset.
    pub fn append(&mut self, mut record: RawRecord) -> (Partition, i64) {
        if record.partition < 0 {
            let count = self.topics[&record.topic].info.partitions;
            record.partition = partition_of(record.key.as_deref().unwrap_or_default(), count);
        }
        self.writes += 1;
        let place = (record.topic.clone(), record.partition);
        let shard = self.shard(&place.0, place.1);
        record.offset = shard.end();
        shard.entries.push(Some(Arc::new(record)));
        (place, shard.end() - 1)
    }

    /// Aborts what the last producer of this name left open, and shuts that producer out.
    pub fn fence(&mut self, name: &str) -> ProducerId {
        let (epoch, open) = self.producers.entry(name.to_owned()).or_default();
        *epoch += 1;
        let (epoch, open) = (*epoch, open.take());
        open.into_iter().for_each(|transaction| self.settle(transaction, false));
        (name.to_owned(), epoch)
    }

    pub fn append_in(
        &mut self,
        producer: &ProducerId,
        record: RawRecord,
        now: Duration,
    ) -> Result<(Partition, i64)> {
        self.transaction(producer, now)?;
        let (place, offset) = self.append(record);
        self.shard(&place.0, place.1).unsettled.insert(offset);
        self.transaction(producer, now)?.records.entry(place.clone()).or_default().push(offset);
        Ok((place, offset))
    }

    pub fn commit_in(
        &mut self,
        producer: &ProducerId,
        commits: &Commits,
        now: Duration,
    ) -> Result<()> {
        self.transaction(producer, now).map(|open| open.commits.extend(commits.clone()))
    }

    pub fn end(&mut self, producer: &ProducerId, is_committed: bool) -> Result<()> {
        let open = self.open(producer)?.take();
        open.into_iter().for_each(|transaction| self.settle(transaction, is_committed));
        Ok(())
    }

    pub fn is_committing(&self, partition: &Partition) -> bool {
        let mut open = self.producers.values().filter_map(|(_, open)| open.as_ref());
        open.any(|transaction| transaction.commits.contains_key(partition))
    }

    pub fn abort_overdue(&mut self, now: Duration) {
        let overdue = self.producers.iter().filter(|(_, (_, open))| {
            open.as_ref().is_some_and(|transaction| now - transaction.opened_at > TIMEOUT)
        });
        for name in Vec::from_iter(overdue.map(|(name, _)| name.clone())) {
            self.fence(&name);
        }
    }

    /// Keeps only the last committed record of each key in the compacted topics.
    pub fn compact(&mut self) {
        let is_compacted =
            |it: &&mut Topic| it.settings.get("cleanup.policy").is_some_and(|it| it == "compact");
        for shard in self.topics.values_mut().filter(is_compacted).flat_map(|it| &mut it.partitions)
        {
            let (end, mut seen) = (shard.stable_end() as usize, BTreeSet::new());
            for entry in shard.entries[..end].iter_mut().rev() {
                entry.take_if(|record| !seen.insert(record.key.clone()));
            }
        }
    }

    fn open(&mut self, (name, epoch): &ProducerId) -> Result<&mut Option<Transaction>> {
        let current = self.producers.get_mut(name).filter(|(current, _)| current == epoch);
        current.map(|(_, open)| open).ok_or_else(|| failure("the producer is fenced"))
    }

    fn transaction(
        &mut self,
        producer: &ProducerId,
        opened_at: Duration,
    ) -> Result<&mut Transaction> {
        let empty = || Transaction { opened_at, records: BTreeMap::new(), commits: Commits::new() };
        Ok(self.open(producer)?.get_or_insert_with(empty))
    }

    fn settle(&mut self, mut transaction: Transaction, is_committed: bool) {
        self.writes += 1;
        for ((topic, partition), offsets) in transaction.records {
            let shard = self.shard(&topic, partition);
            for offset in offsets {
                shard.unsettled.remove(&offset);
                shard.entries[offset as usize].take_if(|_| !is_committed);
            }
            shard.entries.push(None);
        }
        if is_committed {
            self.commits.append(&mut transaction.commits);
        }
    }
}
