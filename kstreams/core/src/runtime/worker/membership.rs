//! How a worker takes on tasks and gives them up.
//!
//! Two workers can never both commit for one task. The group hands a task on only after its owner
//! has released it or lost its membership, and refuses the offsets of a worker that has lost that.

use std::time::Duration;

use super::Worker;
use crate::runtime::ports::{Partition, Rebalance};
use crate::runtime::tasks::Phase;
use crate::{Error, Recovery, Result, TaskId};

impl Worker {
    /// Whether it is known which tasks this worker has.
    pub(super) fn is_assigned(&self) -> bool {
        self.assignments_due == 0
    }

    pub(super) fn follow_group(&mut self, wait: Duration) -> Result<()> {
        let outcome = match self.group.poll(wait) {
            Ok(None) => return Ok(()),
            Ok(Some(Rebalance::Assigned(partitions))) => self.take_on(&partitions),
            Ok(Some(Rebalance::Revoked(partitions))) => self.hand_over(&partitions),
            Ok(Some(Rebalance::Lost)) => self.lose_all(),
            Err(error) => Err(error),
        };
        self.report_positions();
        match outcome {
            Err(error) if error.recovery() == Recovery::Retry => {
                tracing::warn!("{error}");
                self.note_failure(&error);
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn take_on(&mut self, partitions: &[Partition]) -> Result<()> {
        for task in self.instance.layout.tasks_with(partitions)? {
            self.tasks.0.entry(task).or_default();
        }
        self.assignments_due = self.assignments_due.saturating_sub(1);
        let names: Vec<_> = self.tasks.0.keys().map(TaskId::to_string).collect();
        tracing::info!("thread {} has tasks [{}]", self.index, names.join(", "));
        Ok(())
    }

    fn hand_over(&mut self, partitions: &[Partition]) -> Result<()> {
        let is_committed = self.commit().or_else(|error| self.recover(error).map(|()| true))?;
        for id in self.instance.layout.tasks_with(partitions)? {
            let Some(slot) = self.tasks.0.get(&id) else { continue };
            if matches!(slot.phase, Phase::Restoring(_)) {
                tracing::info!("a rebalance interrupts the restore of task {id}");
            }
            let stores = slot.stores.as_ref().filter(|_| is_committed);
            stores.map_or(Ok(()), |it| it.save()).unwrap_or_else(|error| tracing::warn!("{error}"));
            self.drop_task(id)?;
        }
        self.assignments_due = 2;
        self.group.release()
    }

    fn lose_all(&mut self) -> Result<()> {
        let cause = "it moved on without this member".into();
        self.recover(Error::Kafka { action: "stay in the group".into(), cause })?;
        Vec::from_iter(self.tasks.0.keys().copied())
            .into_iter()
            .try_for_each(|id| self.drop_task(id))?;
        self.assignments_due = 1;
        self.group.release()
    }

    fn drop_task(&mut self, id: TaskId) -> Result<()> {
        self.instance.handle.metrics.lock().tasks.remove(&id);
        self.tasks.0.remove(&id);
        self.stop_reading(id)
    }
}
