//! A worker's tasks. Each goes through its life by itself:
//!
//! ```text
//! assigned            stores open            offsets known             stores complete
//! ────────▶ Waiting ──────────────▶ Locating ──────────────▶ Restoring ────────────────▶ Running
//!              ▲                       │                         │                          │
//!              └───────────────────────┴──────── a failure ──────┴──────────────────────────┘
//! ```
//!
//! A task that is revoked, in any phase, saves what is committed and is dropped.

use std::collections::BTreeMap;

use super::Instance;
use super::instance::Claim;
use super::restore::Restore;
use super::running::RunningTask;
use crate::state::{StoreSet, trim_caches};
use crate::{Error, Result, TaskId};

#[derive(Default)]
pub(super) enum Phase {
    #[default]
    Waiting,
    Locating,
    Restoring(Restore),
    Running(Box<RunningTask>),
}

/// The fields are dropped in this order, each before what it uses.
#[derive(Default)]
pub(super) struct Slot {
    pub phase: Phase,
    pub stores: Option<StoreSet>,
    claim: Option<Claim>,
}

impl Slot {
    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running(_))
    }

    pub fn is_starting(&self) -> bool {
        !self.is_running()
    }

    /// Opens the stores, or returns `false` while another thread still has the task's folder.
    pub fn open(&mut self, instance: &Instance, task: TaskId) -> Result<bool> {
        self.claim = self.claim.take().or_else(|| instance.claim(task));
        if self.claim.is_some() && self.stores.is_none() {
            match open_stores(instance, task) {
                Err(error @ Error::State { .. }) if !error.is_lack_of_room() => {
                    self.wipe(instance, task, &error.to_string())?
                }
                opened => self.stores = Some(opened?),
            }
        }
        Ok(self.claim.is_some())
    }

    /// Empties the stores. No processor may hold them.
    pub fn wipe(&mut self, instance: &Instance, task: TaskId, reason: &str) -> Result<()> {
        tracing::warn!("rebuilding the state of task {task} from its changelogs: {reason}");
        self.stores = None;
        instance.directory.remove(&task.to_string())?;
        open_stores(instance, task).map(|stores| self.stores = Some(stores))
    }

    /// Drops every change since the last save. Stores that cannot be read are closed, and dealt with
    /// when they are next opened.
    pub fn roll_back(&mut self) {
        self.phase = Phase::Waiting;
        self.stores.take_if(|stores| stores.roll_back().is_err());
    }
}

fn open_stores(instance: &Instance, task: TaskId) -> Result<StoreSet> {
    let specs = &instance.topology.sub_topologies()[task.sub_topology].stores;
    StoreSet::open(&instance.directory, &task.to_string(), specs)
}

/// Which of the tasks.
pub(super) type Kind = fn(&Slot) -> bool;

#[derive(Default)]
pub(super) struct Tasks(pub BTreeMap<TaskId, Slot>);

impl Tasks {
    pub fn any(&self, kind: Kind) -> bool {
        self.0.values().any(kind)
    }

    pub fn running(&self) -> impl Iterator<Item = &RunningTask> {
        self.0.values().filter_map(|slot| match &slot.phase {
            Phase::Running(task) => Some(&**task),
            _ => None,
        })
    }

    pub fn running_mut(&mut self) -> impl Iterator<Item = &mut RunningTask> {
        self.0.values_mut().filter_map(|slot| match &mut slot.phase {
            Phase::Running(task) => Some(&mut **task),
            _ => None,
        })
    }

    /// The copies of tasks that run elsewhere, each with the changelog offsets that it lacks. They
    /// hold committed state only.
    pub fn standbys(&self) -> impl Iterator<Item = (TaskId, &StoreSet, u64)> {
        std::iter::empty()
    }

    pub fn phase_mut(&mut self, sub_topology: usize, partition: i32) -> Option<&mut Phase> {
        Some(&mut self.0.get_mut(&TaskId { sub_topology, partition })?.phase)
    }

    pub fn cached_bytes(&self, kind: Kind) -> usize {
        self.stores(kind).map(StoreSet::cached_bytes).sum()
    }

    /// Saves the caches and makes room in them. All that they hold must be committed.
    pub fn save(&self, kind: Kind, budget: usize) -> Result<()> {
        self.stores(kind).try_for_each(StoreSet::save)?;
        trim_caches(self.stores(kind), budget);
        Ok(())
    }

    fn stores(&self, kind: Kind) -> impl Iterator<Item = &StoreSet> + Clone {
        self.0.values().filter(move |slot| kind(slot)).filter_map(|slot| slot.stores.as_ref())
    }
}
