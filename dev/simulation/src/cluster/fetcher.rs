//! A consumer of committed records. Its partitions get ahead of each other at random.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kstreams_core::runtime::{Fetched, Fetcher, Offsets, Partition, RecordView};
use kstreams_core::{RawRecord, Result};
use rand::RngExt;
use rand::seq::SliceRandom;

use super::log::Shard;
use super::{Connection, failure};

pub struct Reader {
    connection: Connection,
    cursors: BTreeMap<Partition, Cursor>,
}

#[derive(Default)]
struct Cursor {
    next: i64,
    is_paused: bool,
    known_end: Option<i64>,
    /// The last end that was reported. Each is reported once.
    reported_end: Option<i64>,
}

impl Reader {
    pub fn new(connection: Connection) -> Self {
        Self { connection, cursors: BTreeMap::new() }
    }
}

impl Cursor {
    /// Up to `count` records, and the end if they reach it.
    fn peek(&self, shard: &Shard, count: usize) -> (Vec<Arc<RawRecord>>, Option<i64>) {
        let end = shard.stable_end().max(self.next);
        let mut ahead = shard.entries[self.next as usize..end as usize].iter().flatten().cloned();
        let records: Vec<_> = ahead.by_ref().take(count).collect();
        (records, Some(end).filter(|_| ahead.next().is_none() && self.reported_end != Some(end)))
    }
}

impl Fetcher for Reader {
    fn start(&mut self, offsets: &Offsets) -> Result<()> {
        for (partition, &next) in offsets {
            let before =
                self.cursors.insert(partition.clone(), Cursor { next, ..Cursor::default() });
            assert!(before.is_none(), "{partition:?} is already being read");
        }
        Ok(())
    }

    fn stop(&mut self, partitions: &[Partition]) -> Result<()> {
        self.cursors.retain(|partition, _| !partitions.contains(partition));
        Ok(())
    }

    fn set_paused(&mut self, partition: &Partition, is_paused: bool) -> Result<()> {
        self.cursors.get_mut(partition).expect("it is being read").is_paused = is_paused;
        Ok(())
    }

    fn known_end(&self, partition: &Partition) -> Option<i64> {
        self.cursors.get(partition)?.known_end
    }

    fn fetch(
        &mut self,
        wait: Duration,
        take: &mut dyn FnMut(Fetched<'_>) -> Result<bool>,
    ) -> Result<()> {
        let (mut guard, mut arrived) = (self.connection.reach()?, Vec::new());
        let cluster = &mut *guard;
        for ((topic, partition), cursor) in self.cursors.iter_mut().filter(|it| !it.1.is_paused) {
            let shard = cluster.broker.shard(topic, *partition);
            if !(shard.start..=shard.end()).contains(&cursor.next) {
                return Err(failure("the offset is out of range"));
            }
            let has_news = cursor.reported_end != Some(shard.end());
            let is_prompt = has_news && (wait.as_secs() > 0 || cluster.random.random_bool(0.7));
            if is_prompt && cluster.clock.now() >= shard.is_away_until {
                cursor.known_end = Some(shard.end());
                let found = cursor.peek(shard, 1 << cluster.random.random_range(0..8));
                arrived.push((topic, *partition, cursor, found));
            }
        }
        arrived.shuffle(&mut cluster.random);
        drop(guard);

        for (topic, partition, cursor, (records, end)) in arrived {
            for record in records {
                let RawRecord { offset, timestamp, ref headers, .. } = *record;
                let (key, value) = (record.key.as_deref(), record.value.as_deref());
                cursor.next = offset + 1;
                let view = RecordView {
                    topic,
                    partition,
                    offset,
                    key,
                    value,
                    timestamp,
                    headers,
                    source: None,
                };
                if !take(Fetched::Record(view))? {
                    return Ok(());
                }
            }
            if let Some(offset) = end {
                (cursor.next, cursor.reported_end) = (offset, end);
                if !take(Fetched::End { topic, partition, offset })? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
