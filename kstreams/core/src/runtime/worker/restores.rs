//! Tells the listeners how a worker's restores go.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use crate::life::Life;
use crate::listeners::Event;
use crate::runtime::tasks::{Phase, Tasks};
use crate::{Handle, RestoreProgress, RestoreStage, TaskId};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct Restores {
    life: Arc<Life>,
    /// What was last told of each one that has not ended, and when.
    told: BTreeMap<TaskId, (RestoreProgress, Duration)>,
}

impl Restores {
    pub fn new(handle: &Handle) -> Self {
        Self { life: handle.life.clone(), told: BTreeMap::new() }
    }

    pub fn observe(&mut self, tasks: &Tasks, now: Duration) {
        let remaining = |task: &TaskId| match &tasks.0.get(task)?.phase {
            Phase::Restoring(restore) => Some(restore.remaining()),
            Phase::Running(_) => Some(0),
            _ => None,
        };
        self.told.retain(|task, (told, at)| {
            (told.stage, told.remaining) = match remaining(task) {
                None => (RestoreStage::Interrupted, told.remaining),
                Some(0) => (RestoreStage::Finished, 0),
                Some(left) if left == told.remaining || now < *at + PROGRESS_INTERVAL => {
                    return true;
                }
                Some(left) => (RestoreStage::Advanced, left),
            };
            *at = now;
            self.life.announce(Event::Restore(*told));
            told.stage == RestoreStage::Advanced
        });
        for &task in tasks.0.keys() {
            if let Some(total @ 1..) = remaining(&task).filter(|_| !self.told.contains_key(&task)) {
                let stage = RestoreStage::Started;
                let progress = RestoreProgress { task, stage, total, remaining: total };
                self.life.announce(Event::Restore(progress));
                self.told.insert(task, (progress, now));
            }
        }
    }
}

impl Drop for Restores {
    fn drop(&mut self) {
        self.observe(&Tasks::default(), Duration::ZERO);
    }
}
