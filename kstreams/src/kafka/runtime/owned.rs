//! The stores that a worker has open. They stay open across a rebalance, in case their task comes
//! back, and only one worker of an instance can have a task's stores at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Instance;
use crate::state::{SharedStore, StoreSet, trim_caches};
use crate::{Result, TaskId};

pub(super) struct OwnedStores<'a> {
    instance: &'a Instance,
    claimed: BTreeSet<TaskId>,
    open: BTreeMap<TaskId, StoreSet>,
}

impl<'a> OwnedStores<'a> {
    pub fn new(instance: &'a Instance) -> Self {
        Self { instance, claimed: BTreeSet::new(), open: BTreeMap::new() }
    }

    /// Closes the stores of all other tasks.
    pub fn keep_only(&mut self, tasks: &BTreeSet<TaskId>) {
        self.open.retain(|task, _| tasks.contains(task));
        let mut metrics = self.instance.handle.metrics.lock();
        for task in self.claimed.extract_if(.., |task| !tasks.contains(task)) {
            metrics.tasks.remove(&task);
            self.instance.claimed.lock().remove(&task);
        }
    }

    /// Opens the stores of `tasks`, or returns `false` while another worker still has some.
    pub fn open(&mut self, tasks: &BTreeSet<TaskId>) -> Result<bool> {
        for &task in tasks {
            if !self.claimed.contains(&task) && !self.instance.claimed.lock().insert(task) {
                return Ok(false);
            }
            self.claimed.insert(task);
            if !self.open.contains_key(&task) {
                match self.open_task(task) {
                    Err(error) if !error.is_lack_of_room() => {
                        self.wipe(task, &error.to_string())?
                    }
                    opened => opened?,
                }
            }
        }
        Ok(true)
    }

    /// Empties a task's stores. No processor may still hold them.
    pub fn wipe(&mut self, task: TaskId, reason: &str) -> Result<()> {
        tracing::warn!("rebuilding the state of task {task} from its changelogs: {reason}");
        self.open.remove(&task);
        self.instance.directory.remove(&folder(task))?;
        self.open_task(task)
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }

    pub fn of(&self, task: TaskId) -> &StoreSet {
        &self.open[&task]
    }

    pub fn iter(&self) -> impl Iterator<Item = (TaskId, &SharedStore)> {
        self.open.iter().flat_map(|(&task, set)| set.iter().map(move |store| (task, store)))
    }

    pub fn is_over_budget(&self) -> bool {
        self.open.values().map(StoreSet::cached_bytes).sum::<usize>() > self.instance.cache_budget()
    }

    /// Saves the caches and frees room in them. Call it only when all they hold is committed.
    pub fn save(&self) -> Result<()> {
        self.open.values().try_for_each(StoreSet::save)?;
        trim_caches(self.open.values(), self.instance.cache_budget());
        Ok(())
    }

    /// Drops every change since the last save. A set that cannot be read is closed, and dealt with
    /// when it is next opened.
    pub fn roll_back(&mut self) {
        self.open.retain(|_, set| set.roll_back().is_ok());
    }

    fn open_task(&mut self, task: TaskId) -> Result<()> {
        let specs = &self.instance.topology.sub_topologies()[task.sub_topology].stores;
        self.open.insert(task, StoreSet::open(&self.instance.directory, &folder(task), specs)?);
        Ok(())
    }
}

impl Drop for OwnedStores<'_> {
    fn drop(&mut self) {
        self.keep_only(&BTreeSet::new());
    }
}

fn folder(task: TaskId) -> PathBuf {
    task.to_string().into()
}
