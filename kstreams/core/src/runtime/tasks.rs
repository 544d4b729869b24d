//! A worker's tasks. Each goes through its life by itself:
//!
//! ```text
//! assigned            stores open            offsets known             stores complete
//! ────────▶ Waiting ──────────────▶ Locating ──────────────▶ Restoring ────────────────▶ Running
//!              ▲                       │                         │                          │
//!              └───────────────────────┴──────── a failure ──────┴──────────────────────────┘
//! ```
//!
//! A standby is a task that stays in `Restoring`. A task that changes its role or its thread, in any
//! phase, goes back to `Waiting` with its stores open.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Instance;
use super::instance::Claim;
use super::restore::Restore;
use super::running::RunningTask;
use crate::state::{StoreSet, StoreSpec, trim_caches};
use crate::{Error, Recovery, Result, TaskId};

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
        let parked = instance.parked.lock().remove(&task);
        if let Some((databases, claim)) = parked {
            self.stores = StoreSet::on(databases, &instance.directory, specs(instance, task)).ok();
            self.claim = Some(claim);
        }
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

    /// Goes back to waiting, and keeps the changes. They must all be committed.
    pub fn suspend(&mut self) {
        if let Phase::Restoring(mut restore) = std::mem::take(&mut self.phase)
            && let Err(error) = restore.load()
        {
            tracing::warn!("{error}");
            self.stores = None;
        }
    }

    /// Saves a waiting task, and leaves its stores open for another thread.
    pub fn park(self, instance: &Instance, task: TaskId) {
        let (Some(claim), Some(stores)) = (self.claim, self.stores) else { return };
        match stores.save() {
            Ok(()) => drop(instance.parked.lock().insert(task, (stores.into_databases(), claim))),
            Err(error) => tracing::warn!("{error}"),
        }
        instance.steward_bell.ring();
    }
}

fn specs(instance: &Instance, task: TaskId) -> &[Arc<StoreSpec>] {
    &instance.topology.sub_topologies()[task.sub_topology].stores
}

fn open_stores(instance: &Instance, task: TaskId) -> Result<StoreSet> {
    StoreSet::open(&instance.directory, &task.to_string(), specs(instance, task))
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

    pub fn restoring(&self) -> impl Iterator<Item = (TaskId, &Restore)> {
        self.0.iter().filter_map(|(&task, slot)| match &slot.phase {
            Phase::Restoring(restore) => Some((task, restore)),
            _ => None,
        })
    }

    pub fn restoring_mut(&mut self) -> impl Iterator<Item = &mut Restore> {
        self.0.values_mut().filter_map(|slot| match &mut slot.phase {
            Phase::Restoring(restore) => Some(restore),
            _ => None,
        })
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

    /// Makes room if the starting tasks hold too much: a step at a time, and where it frees most.
    pub fn keep_restores_within(&mut self, budget: usize) -> Result<()> {
        let cached = self.cached_bytes(Slot::is_starting);
        let buffered: usize = self.restoring_mut().map(|it| it.buffered_bytes()).sum();
        match (cached + buffered > budget, cached > buffered) {
            (false, _) => Ok(()),
            (true, true) => {
                self.save(Slot::is_starting, if buffered > 0 { budget / 2 } else { budget })
            }
            (true, false) => self
                .restoring_mut()
                .max_by_key(|it| it.buffered_bytes())
                .map_or(Ok(()), Restore::load),
        }
    }

    /// Saves all that the starting tasks have read.
    pub fn save_restored(&mut self) -> Result<()> {
        self.restoring_mut().try_for_each(Restore::load)?;
        self.stores(Slot::is_starting).try_for_each(StoreSet::save)
    }

    /// Sends these tasks back to waiting after an error, and deletes the state that it shows to be
    /// damaged. Gives their ids.
    pub fn send_back(&mut self, kind: Kind, error: &Error, instance: &Instance) -> Vec<TaskId> {
        let mut failed = Vec::new();
        for (&id, slot) in self.0.iter_mut().filter(|(_, slot)| kind(slot)) {
            slot.roll_back();
            slot.stores.take_if(|_| error.recovery() == Recovery::Rebuild);
            failed.push(id);
        }
        if let Error::State { path, .. } = error
            && let Some(folder) = path.file_name().and_then(|name| name.to_str())
            && !error.is_lack_of_room()
        {
            instance.directory.remove(folder).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
        failed
    }

    fn stores(&self, kind: Kind) -> impl Iterator<Item = &StoreSet> + Clone {
        self.0.values().filter(move |slot| kind(slot)).filter_map(|slot| slot.stores.as_ref())
    }
}
