//! Brings one task's stores up to the end of their changelogs.

use super::Instance;
use super::locate::{Extent, Location, changelog_is_gone};
use super::ports::{Fetched, Offsets};
use super::topics::TOMBSTONE_RETENTION_MS;
use crate::state::{Checkpoint, SharedStore, StoreSet};
use crate::{Error, Guarantee, Result, TaskId};

pub(super) struct Restore {
    pub location: Location,
    /// In the order of `location.changelogs`.
    stores: Vec<SharedStore>,
    started_at: i64,
}

impl Restore {
    /// Also gives the changelog offsets to read from.
    pub fn begin(task: TaskId, location: Location, stores: &StoreSet, now: i64) -> (Self, Offsets) {
        let mut starts = Offsets::new();
        for (store, extent) in stores.iter().zip(&location.changelogs) {
            let store = &mut *store.borrow_mut();
            let next = store.checkpoint.get_or_insert(extent.beginning(now)).offset;
            if next < extent.end {
                starts.insert((store.changelog.clone(), task.partition), next);
            }
        }
        (Self { location, stores: stores.iter().cloned().collect(), started_at: now }, starts)
    }

    /// Takes what came from the changelog of the store with this index.
    pub fn apply(&mut self, index: usize, fetched: Fetched<'_>) {
        let (store, (.., next)) = (&mut *self.stores[index].borrow_mut(), fetched.progress());
        if let Fetched::Record(record) = fetched
            && let Some(key) = record.key
        {
            store.restore(key, record.value, record.timestamp);
        }
        if let Some(checkpoint) = &mut store.checkpoint {
            checkpoint.offset = checkpoint.offset.max(next);
            if checkpoint.offset >= self.location.changelogs[index].end {
                checkpoint.complete_at = self.started_at;
            }
        }
    }

    /// The changelog offsets that are left to read.
    pub fn remaining(&self) -> u64 {
        let left = |(store, extent): (&SharedStore, &Extent)| {
            store.borrow().checkpoint.map_or(0, |at| (extent.end - at.offset).max(0) as u64)
        };
        self.stores.iter().zip(&self.location.changelogs).map(left).sum()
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
