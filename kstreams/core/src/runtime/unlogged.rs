//! Keeps the stores without a changelog in step with the committed offsets.
//!
//! Such a store counts its changes where others have a changelog offset. The count is committed with
//! the task's offsets, and saved with the store straight afterwards. So when a task starts, the store
//! either has the committed count and holds exactly the committed input, or it is emptied.

use super::Instance;
use super::bookmark::Recorded;
use super::tasks::Tasks;
use crate::processor::{Name, UNKNOWN, WORK_SLICE};
use crate::state::{Checkpoint, KeyRange, Scan, SharedStore, StoreSet, trim_caches};
use crate::{Error, Result, TaskId};

/// The store's count of changes at the last commit.
pub(super) fn changes(store: &str) -> Name {
    Name::of("changes", store)
}

/// For a task that is about to run.
pub(super) fn align(
    instance: &Instance,
    task: TaskId,
    stores: &StoreSet,
    recorded: &Recorded,
) -> Result<()> {
    // A reset deletes this topic, and counts start again.
    let topic_id = instance.layout.watched[&instance.layout.offsets_topic].id;
    for store in stores.iter() {
        let (spec, saved) = (store.borrow().spec.clone(), store.borrow().checkpoint);
        let committed = recorded.progress.get(changes(&spec.name));
        if spec.is_logged && committed != UNKNOWN {
            return Err(Error::doubt(
                format_args!("{} has run without a changelog, so that lacks its state", spec.name),
                "give the store a new name to start it empty, or reset the application",
            ));
        }
        if spec.is_logged
            || saved.is_some_and(|it| (it.topic_id, it.offset) == (topic_id, committed))
        {
            continue;
        }
        if empty(instance, stores, store)? || committed > 0 {
            tracing::warn!(
                "task {task} goes on with an empty {}: the store has no changelog, and what is here \
                 does not match the committed input",
                spec.name
            );
            instance.handle.metrics.lock().counts.increase("store-emptied", 1);
        }
        // Emptying is a change too, which outdates any copy on another instance.
        let (offset, complete_at) = (committed + i64::from(committed != 0), instance.clock.wall());
        store.borrow_mut().checkpoint = Some(Checkpoint { topic_id, offset, complete_at });
    }
    Ok(())
}

/// Says whether it held anything. A crash halfway leaves a count that matches no commit.
fn empty(instance: &Instance, stores: &StoreSet, store: &SharedStore) -> Result<bool> {
    store.borrow_mut().checkpoint.iter_mut().for_each(|saved| saved.offset = i64::MIN);
    let (mut scan, mut deleted) = (Scan::new(KeyRange::default()), 0);
    loop {
        let Some(entry) = scan.next(&mut store.borrow_mut())? else { return Ok(deleted > 0) };
        store.borrow_mut().restore(&entry.key, None, entry.timestamp);
        deleted += 1;
        if deleted % WORK_SLICE == 0 && stores.cached_bytes() > instance.cache_budget() {
            stores.save()?;
            trim_caches([stores].into_iter(), instance.cache_budget());
        }
    }
}

/// Straight after a commit, so that dropping later work returns to it.
pub(super) fn save(tasks: &Tasks) -> Result<()> {
    let running = tasks.0.values().filter(|slot| slot.is_running());
    let sets = running.filter_map(|slot| slot.stores.as_ref());
    let has_any = |set: &&StoreSet| set.iter().any(|store| !store.borrow().spec.is_logged);
    sets.filter(has_any).try_for_each(StoreSet::save)
}
