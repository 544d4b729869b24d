//! Brings a worker's stores up to the end of their changelogs.
//!
//! The caller has already fetched the committed input offsets, which waits for the previous owner's
//! commit. So the end offsets taken here cover all of that owner's writes.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use rdkafka::Offset;

use super::Instance;
use super::layout::TOMBSTONE_RETENTION_MS;
use super::owned::OwnedStores;
use crate::kafka::cluster::{Partition, missing, offset_list};
use crate::kafka::failure;
use crate::kafka::native::Consumer;
use crate::state::{Checkpoint, SharedStore};
use crate::{Guarantee, Result, TaskId, now_millis};

const RECORDS_PER_STEP: usize = 2000;
const WAIT: Duration = Duration::from_millis(20);

pub(super) struct Restore {
    pending: Vec<Changelog>,
    started_at: i64,
}

struct Changelog {
    task: TaskId,
    store: SharedStore,
    topic: String,
    next: i64,
    target: i64,
}

/// What the cluster says of one changelog partition.
#[derive(Clone, Copy)]
pub(super) struct Log {
    topic_id: u128,
    start: i64,
    pub end: i64,
}

impl Log {
    /// Where an empty store starts.
    pub fn beginning(self, now: i64) -> Checkpoint {
        Checkpoint { topic_id: self.topic_id, offset: self.start, complete_at: now }
    }
}

impl Restore {
    pub fn begin(
        instance: &Instance,
        stores: &mut OwnedStores<'_>,
        consumer: &Consumer,
    ) -> Result<Self> {
        let started_at = now_millis();
        let place =
            |task: TaskId, store: &SharedStore| (store.borrow().changelog.clone(), task.partition);
        let logs =
            describe(instance, stores.iter().map(|(task, store)| place(task, store)).collect())?;

        let unusable = |(task, store): (TaskId, &SharedStore)| {
            let log = logs[&place(task, store)];
            Some((
                task,
                why_unusable(
                    store.borrow().checkpoint?,
                    log,
                    instance.config.guarantee,
                    started_at,
                )?,
            ))
        };
        for (task, reason) in stores.iter().filter_map(unusable).collect::<HashMap<_, _>>() {
            stores.wipe(task, reason)?;
        }

        let mut pending = Vec::new();
        for (task, store) in stores.iter() {
            let (topic, _) = place(task, store);
            let log = logs[&place(task, store)];
            let (new, end) = (log.beginning(started_at), log.end);
            let next = store.borrow_mut().checkpoint.get_or_insert(new).offset;
            if next < end {
                pending.push(Changelog { task, store: store.clone(), topic, next, target: end });
            }
        }
        let offsets = offset_list(
            pending.iter().map(|log| (&log.topic, log.task.partition, Offset::Offset(log.next))),
        )?;
        consumer.read_from(&offsets).map_err(failure::to("read changelogs"))?;
        Ok(Self { pending, started_at })
    }

    pub fn is_done(&self) -> bool {
        self.pending.is_empty()
    }

    /// Applies a batch of changelog records, and says whether any changelog advanced.
    pub fn step(&mut self, instance: &Instance, consumer: &Consumer) -> Result<bool> {
        let (mut records, mut has_advanced) = (0, false);
        let (mut bytes, mut wait) = (0, WAIT);
        while records < RECORDS_PER_STEP
            && bytes < super::active::BYTES_PER_BATCH
            && !self.is_done()
        {
            let Some(event) = consumer.poll(std::mem::take(&mut wait)) else { break };
            let Some((topic, partition, next, record)) = event.progress()? else { continue };
            let is_its = |log: &Changelog| log.task.partition == partition && log.topic == topic;
            let Some(index) = self.pending.iter().position(is_its) else { continue };
            let log = &mut self.pending[index];
            let mut store = log.store.borrow_mut();
            if let Some((record, key)) = record.and_then(|record| Some((record, record.key?))) {
                store.restore(key, record.value, record.timestamp);
                (records, bytes) = (records + 1, bytes + record.size());
            }
            has_advanced |= next > log.next;
            log.next = log.next.max(next);
            let is_complete = log.next >= log.target;
            if let Some(checkpoint) = &mut store.checkpoint {
                checkpoint.offset = log.next;
                if is_complete {
                    checkpoint.complete_at = self.started_at;
                }
            }
            drop(store);
            if is_complete {
                self.pending.swap_remove(index);
            }
        }
        instance.handle.metrics.lock().restored_records += records as u64;
        Ok(has_advanced)
    }

    /// The changelog offsets that `task` has left to read.
    pub fn remaining(&self, task: TaskId) -> u64 {
        self.pending
            .iter()
            .filter(|log| log.task == task)
            .map(|log| (log.target - log.next) as u64)
            .sum()
    }
}

pub(super) fn describe(
    instance: &Instance,
    partitions: Vec<Partition>,
) -> Result<HashMap<Partition, Log>> {
    let mut ids = HashMap::new();
    for topic in partitions.iter().map(|(topic, _)| topic).collect::<BTreeSet<_>>() {
        ids.insert(topic, instance.cluster.describe(topic)?.ok_or_else(|| missing(topic))?.id);
    }
    let (starts, ends) =
        (instance.cluster.starts(&partitions)?, instance.cluster.ends(&partitions)?);
    let log = |at: &Partition| {
        (at.clone(), Log { topic_id: ids[&at.0], start: starts[at], end: ends[at] })
    };
    Ok(partitions.iter().map(log).collect())
}

pub(super) fn why_unusable(
    saved: Checkpoint,
    log: Log,
    guarantee: Guarantee,
    now: i64,
) -> Option<&'static str> {
    let own_marker = i64::from(guarantee == Guarantee::ExactlyOnce);
    let has_missed_writes = log.end - saved.offset > own_marker;
    if saved.topic_id != log.topic_id {
        Some("the changelog topic was recreated")
    } else if !(log.start..=log.end).contains(&saved.offset) {
        Some("the changelog no longer holds the saved offset")
    } else if has_missed_writes && now - saved.complete_at > TOMBSTONE_RETENTION_MS {
        Some("it is so old that deletions since then may have left the changelog")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_state_is_kept_only_while_its_changelog_can_complete_it() {
        let saved = Checkpoint { topic_id: 1, offset: 50, complete_at: 0 };
        let is_usable = |topic_id, start, end, now| {
            why_unusable(saved, Log { topic_id, start, end }, Guarantee::ExactlyOnce, now).is_none()
        };
        let long_after = TOMBSTONE_RETENTION_MS + 1;
        assert!(is_usable(1, 0, 90, 1000));
        assert!(is_usable(1, 0, 51, long_after), "only its own commit marker follows");
        assert!(!is_usable(1, 0, 90, long_after));
        assert!(!is_usable(2, 0, 90, 1000));
        assert!(!is_usable(1, 60, 90, 1000));
        assert!(!is_usable(1, 0, 40, 1000));
    }
}
