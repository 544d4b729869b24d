//! Brings one task's stores up to the end of their changelogs.
//!
//! A short stretch goes through the store's cache, which merges the updates of busy keys and leaves
//! them at hand. A long one is loaded in [`Bulk`].

use super::Instance;
use super::locate::{Extent, Location, changelog_is_gone};
use super::ports::{Fetched, Fetcher, Offsets, Partition};
use super::topics::TOMBSTONE_RETENTION_MS;
use crate::state::{Bulk, Checkpoint, SharedStore, StoreSet};
use crate::{Error, Guarantee, Result, TaskId};

/// A stretch is long if the worker's cache has less than this for each of its offsets.
const CACHE_BYTES_PER_OFFSET: usize = 1024;

pub(super) struct Restore {
    pub location: Location,
    /// The changelog offsets that it had to read when it began.
    pub total: u64,
    /// In the order of `location.changelogs`.
    parts: Vec<Part>,
    /// When the changelogs had those ends, on the wall clock.
    started_at: i64,
}

struct Part {
    store: SharedStore,
    changelog: Partition,
    bulk: Option<Bulk>,
}

impl Part {
    /// The offset up to which the store shows its changelog.
    fn shown(&self) -> i64 {
        self.store.borrow().checkpoint.map_or(0, |at| at.offset)
    }

    /// The offset to read next.
    fn next(&self) -> i64 {
        self.bulk.as_ref().map_or_else(|| self.shown(), |bulk| bulk.checkpoint.offset)
    }

    fn load(&mut self) -> Result<()> {
        self.bulk.as_mut().map_or(Ok(()), |bulk| bulk.load(&mut self.store.borrow_mut()))
    }
}

impl Restore {
    pub fn begin(
        instance: &Instance,
        task: TaskId,
        location: Location,
        stores: &StoreSet,
    ) -> Result<Self> {
        let (now, long) = (instance.clock.wall(), instance.cache_budget() / CACHE_BYTES_PER_OFFSET);
        let changelogs = instance.layout.changelogs(task).zip(&location.changelogs);
        let parts = stores.iter().zip(changelogs).map(|(store, (changelog, extent))| {
            let at = *store.borrow_mut().checkpoint.get_or_insert(extent.beginning(now));
            let bulk = (extent.end - at.offset > long as i64).then(|| Bulk::new(at));
            Part { store: store.clone(), changelog, bulk }
        });
        let parts: Vec<_> = parts.collect();
        if parts.iter().any(|part| part.bulk.is_some()) {
            stores.save()?;
        }
        let restore = Self { location, total: 0, parts, started_at: now };
        Ok(Self { total: restore.remaining(), ..restore })
    }

    /// The changelog offsets to read from. A standby also reads the changelogs that it has in full.
    pub fn starts(&self, is_standby: bool) -> Offsets {
        let parts = self.parts.iter().zip(&self.location.changelogs);
        let wanted = parts.filter(|(part, extent)| is_standby || part.next() < extent.end);
        wanted.map(|(part, _)| (part.changelog.clone(), part.next())).collect()
    }

    /// Takes what came from the changelog of the store with this index.
    pub fn apply(&mut self, index: usize, fetched: Fetched<'_>) {
        let (Part { store, bulk, .. }, (.., next)) = (&mut self.parts[index], fetched.progress());
        let store = &mut *store.borrow_mut();
        if let Fetched::Record(record) = fetched
            && let Some(key) = record.key
        {
            match bulk {
                Some(bulk) => bulk.push(key, record.value, record.timestamp),
                None => store.restore(key, record.value, record.timestamp),
            }
        }
        let reached = bulk.as_mut().map(|bulk| &mut bulk.checkpoint);
        if let Some(checkpoint) = reached.or(store.checkpoint.as_mut()) {
            checkpoint.offset = checkpoint.offset.max(next);
            if checkpoint.offset >= self.location.changelogs[index].end {
                checkpoint.complete_at = self.started_at;
            }
        }
    }

    /// Ends the loads that have reached their ends. It has to follow each batch.
    pub fn settle(&mut self) -> Result<()> {
        for (part, extent) in self.parts.iter_mut().zip(&self.location.changelogs) {
            if part.bulk.is_some() && part.next() >= extent.end {
                part.load()?;
                part.bulk = None;
            }
        }
        Ok(())
    }

    /// What has been read and is not yet in the stores.
    pub fn buffered_bytes(&self) -> usize {
        self.parts.iter().filter_map(|part| part.bulk.as_ref()).map(Bulk::bytes).sum()
    }

    /// Puts that in the stores.
    pub fn load(&mut self) -> Result<()> {
        let is_buffering = |part: &&mut Part| part.bulk.as_ref().is_some_and(|it| it.bytes() > 0);
        self.parts.iter_mut().filter(is_buffering).try_for_each(Part::load)
    }

    /// The changelog offsets that are left to read.
    pub fn remaining(&self) -> u64 {
        let left = |(part, extent): (&Part, &Extent)| (extent.end - part.next()).max(0) as u64;
        self.parts.iter().zip(&self.location.changelogs).map(left).sum()
    }

    /// The offsets that the stores lack of the changelogs as they were at the last fetch.
    pub fn lag(&self, fetcher: &dyn Fetcher) -> u64 {
        let lag = |(part, extent): (&Part, &Extent)| {
            let end = fetcher.known_end(&part.changelog).unwrap_or(0).max(extent.end);
            (end - part.shown()).max(0) as u64
        };
        self.parts.iter().zip(&self.location.changelogs).map(lag).sum()
    }

    /// For a standby that has nothing remaining: takes the ends of the last fetch as its next goal.
    /// Gives the milliseconds that the last goal took.
    pub fn extend(&mut self, fetcher: &dyn Fetcher, now: i64) -> i64 {
        for (part, extent) in self.parts.iter().zip(&mut self.location.changelogs) {
            extent.end = fetcher.known_end(&part.changelog).unwrap_or(0).max(extent.end);
        }
        now - std::mem::replace(&mut self.started_at, now)
    }
}

/// Why the task's local state has to be rebuilt, if it has. That is an error where the local state
/// may be the only whole copy, or where the changelog could not rebuild it.
pub(super) fn why_stale(
    instance: &Instance,
    task: TaskId,
    location: &Location,
    stores: &StoreSet,
) -> Result<Option<&'static str>> {
    let (config, now) = (&instance.config, instance.clock.wall());
    let saved = stores.iter().map(|store| store.borrow().checkpoint);
    let saved: Vec<_> = saved.zip(&location.changelogs).collect();
    let stale = saved.iter().find_map(|&(at, log)| why_unusable(at?, *log, config.guarantee, now));
    // Complete progress has already shown that nothing committed is missing.
    let is_unchecked = location.recorded.as_ref().is_some_and(|it| !it.is_complete);
    for ((at, extent), changelog) in saved.into_iter().zip(instance.layout.changelogs(task)) {
        let is_ahead = |at: Checkpoint| match at.topic_id == extent.topic_id {
            true => at.offset > extent.end,
            false => is_unchecked && at.offset > 0 && extent.end == 0,
        };
        if at.is_some_and(is_ahead) {
            return Err(changelog_is_gone(&changelog));
        }
        if extent.start > 0 && (at.is_none() || stale.is_some()) && !config.skip_lost_input {
            let ((topic, partition), start) = (changelog, extent.start);
            return Err(Error::doubt(
                format_args!(
                    "the changelog {topic}-{partition} has lost its records before {start}"
                ),
                "reset the application, or set skip_lost_input to go on without that state",
            ));
        }
    }
    Ok(stale)
}

pub(super) fn why_unusable(
    saved: Checkpoint,
    log: Extent,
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
            why_unusable(saved, Extent { topic_id, start, end }, Guarantee::ExactlyOnce, now)
                .is_none()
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
