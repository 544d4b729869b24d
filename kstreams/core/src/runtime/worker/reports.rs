//! What a worker tells the supervisor, and how it answers queries.

use std::time::Duration;

use super::Worker;
use crate::query::{Held, OpenStore};
use crate::runtime::commit;
use crate::runtime::globals::GlobalTables;
use crate::runtime::health::Position;
use crate::runtime::tasks::{Phase, Slot};
use crate::{RunState, TaskId};

/// With no input to prove it by a commit, running this long counts as having recovered.
const RECOVERED_AFTER: Duration = Duration::from_secs(2);
/// The tasks get their turn after this much of answering, however many queries wait.
const ANSWERING_SLICE: Duration = Duration::from_millis(25);

impl Worker {
    pub(super) fn is_settled(&self) -> bool {
        self.is_assigned() && !self.tasks.any(Slot::is_starting) && self.has_global_tables()
    }

    fn has_global_tables(&self) -> bool {
        self.globals.as_ref().is_some_and(GlobalTables::are_loaded)
    }

    pub(super) fn report_positions(&self) {
        let positions = self.tasks.running().flat_map(|running| {
            let task = running.task.id();
            running.owned().map(move |it| Position {
                task,
                partition: it.partition.clone(),
                committed: it.committed,
            })
        });
        let mut status = self.status.lock();
        (status.positions, status.is_settled) = (positions.collect(), self.is_settled());
    }

    pub(super) fn report(&mut self, has_worked: bool) {
        let (now, is_settled) = (self.now(), self.is_settled());
        self.restores.observe(&self.tasks, now);
        let state = match () {
            () if self.rest.is_paused => RunState::Paused,
            () if is_settled => RunState::Running,
            () if self.is_assigned() => RunState::Restoring,
            () => RunState::Rebalancing,
        };
        self.instance.handle.life.report(self.index, state);

        let mut status = self.status.lock();
        (status.is_assigned, status.is_settled) = (self.is_assigned(), is_settled);
        (status.restores, status.waits_for) = (self.restore_positions(), self.waits_for());
        status.standbys = self.standbys.iter().map(|(task, _, lag)| (task, lag)).collect();
        status.refusals = (self.feeder.breakers().find_map(|breaker| breaker.problem()))
            .or_else(|| self.tasks.running().find_map(|it| it.task.calls().problem()))
            .or_else(|| self.globals.as_ref()?.problem());
        if has_worked || is_settled {
            status.advanced_at = now;
        }
        status.failures.forget_old_cause(now);
        if !is_settled {
            self.unsettled_at = now;
        } else if now - self.unsettled_at > RECOVERED_AFTER {
            status.failures.clear();
            self.failures = 0;
        }
    }

    /// How far the restoring tasks have read each changelog, and global tables that load their topics.
    fn restore_positions(&self) -> Vec<Position> {
        let mut positions = Vec::new();
        for (task, restore) in self.tasks.restoring() {
            let position = |(partition, committed)| Position { task, partition, committed };
            positions.extend(restore.starts(false).into_iter().map(position));
        }
        if let Some(GlobalTables::Fed(feed)) = &self.globals {
            positions.extend(feed.loading());
        }
        positions
    }

    /// What has to happen next, unless all of its tasks run.
    fn waits_for(&self) -> Option<String> {
        let starting = self.tasks.0.iter().find(|(_, slot)| slot.is_starting());
        Some(match starting.map(|(task, slot)| (task, &slot.phase)) {
            _ if !self.output.is_initialized() => "Kafka to start its transactions".into(),
            _ if !self.is_assigned() => "the group to give it tasks".into(),
            _ if !self.has_global_tables() => "its global tables to load".into(),
            Some((task, Phase::Restoring(_))) => format!("the changelogs of task {task}"),
            Some((task, Phase::Locating)) => format!("the offsets of task {task}"),
            Some((task, _)) => format!("task {task} to start"),
            None => return None,
        })
    }

    /// Answers the waiting queries, unless there is uncommitted state for them to see.
    pub(super) fn answer_queries(&self) {
        if self.queries.is_empty() || commit::is_needed(&self.tasks, &self.output) {
            return;
        }
        let deadline = self.now() + ANSWERING_SLICE;
        while self.queries.answer_next(&|store, partition| self.find(store, partition)) {
            if self.now() >= deadline {
                return self.instance.bells[self.index].ring();
            }
        }
    }

    fn find(&self, store: &str, partition: i32) -> Held<OpenStore> {
        let topology = &self.instance.topology;
        let Some(sub_topology) = topology.owner(store) else { return Held::Elsewhere };
        let task = TaskId { sub_topology, partition };
        let open = match self.tasks.0.get(&task) {
            _ if topology.sub_topologies()[sub_topology].is_global() => {
                self.globals.as_ref().filter(|it| it.are_loaded()).and_then(|it| it.find(store))
            }
            Some(Slot { phase: Phase::Running(running), stores: Some(stores), .. }) => {
                stores.find(store).map(|store| (store.clone(), running.task.clock().clone()))
            }
            Some(_) => None,
            None => match self.find_standby(task, store) {
                Some(standby) => return standby,
                None if self.is_assigned() => return Held::Elsewhere,
                None => None,
            },
        };
        open.map_or(Held::Restoring, Held::Ready)
    }

    fn find_standby(&self, task: TaskId, store: &str) -> Option<Held<OpenStore>> {
        let (_, stores, lag) = self.standbys.iter().find(|(id, ..)| *id == task)?;
        // A store without a changelog has nothing to follow, and would be outdated.
        let store = stores.find(store).filter(|store| store.borrow().spec.is_logged)?;
        Some(Held::Standby((store.clone(), Default::default()), lag))
    }
}
