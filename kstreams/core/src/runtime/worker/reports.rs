//! What a worker tells the supervisor, and how it answers queries.

use std::time::Duration;

use super::Worker;
use crate::TaskId;
use crate::query::{Held, OpenStore};
use crate::runtime::commit;
use crate::runtime::globals::GlobalTables;
use crate::runtime::health::Position;
use crate::runtime::tasks::{Phase, Slot};

/// With no input to prove it by a commit, running this long counts as having recovered.
const RECOVERED_AFTER: Duration = Duration::from_secs(2);

impl Worker {
    fn is_settled(&self) -> bool {
        self.is_assigned()
            && !self.tasks.any(Slot::is_starting)
            && self.globals.as_ref().is_some_and(GlobalTables::are_loaded)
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
        let (now, is_settled, mut status) = (self.now(), self.is_settled(), self.status.lock());
        (status.is_assigned, status.is_settled) = (self.is_assigned(), is_settled);
        status.refusals = (self.feeder.breakers().find_map(|breaker| breaker.problem()))
            .or_else(|| self.globals.as_ref()?.problem());
        if has_worked || is_settled {
            status.advanced_at = now;
        }
        if !is_settled {
            self.unsettled_at = now;
        } else if now - self.unsettled_at > RECOVERED_AFTER {
            status.failures.clear();
            self.failures = 0;
        }
    }

    /// Answers the waiting queries, unless there is uncommitted state for them to see.
    pub(super) fn answer_queries(&self) {
        if !self.queries.is_empty() && !commit::is_needed(&self.tasks, &self.output) {
            let waiting = self.queries.try_iter().take(self.queries.len());
            waiting.for_each(|query| query(&|store, partition| self.find(store, partition)));
        }
    }

    fn find(&self, store: &str, partition: i32) -> Held<OpenStore> {
        let topology = &self.instance.topology;
        let Some(sub_topology) = topology.owner(store) else { return Held::Elsewhere };
        let open = match self.tasks.0.get(&TaskId { sub_topology, partition }) {
            _ if topology.sub_topologies()[sub_topology].is_global() => {
                self.globals.as_ref().filter(|it| it.are_loaded()).and_then(|it| it.find(store))
            }
            Some(Slot { phase: Phase::Running(running), stores: Some(stores), .. }) => {
                stores.find(store).map(|store| (store.clone(), running.task.clock().clone()))
            }
            None if self.is_assigned() => return Held::Elsewhere,
            _ => None,
        };
        open.map_or(Held::Restoring, Held::Ready)
    }
}
