//! How a worker takes on tasks and gives them up, on the steward's orders.
//!
//! It lets go of a partition only after it has committed or dropped its work on it. The module
//! `assignment` says why that keeps two workers from committing for one task.

use super::Worker;
use crate::runtime::assignment::{Order, Partitions, Work};
use crate::runtime::tasks::{Phase, Slot};
use crate::{Error, Recovery, Result, TaskId};

impl Worker {
    /// Whether it is known which tasks this worker has.
    pub(super) fn is_assigned(&self) -> bool {
        self.is_assigned
    }

    pub(super) fn follow_orders(&mut self) -> Result<()> {
        let order = self.instance.duties[self.index].lock().take_order();
        let outcome = match order {
            None => return Ok(()),
            Some(Order::Work(work)) => self.take_on(work),
            Some(Order::Dismissal) => self.lose_all(),
        };
        self.report_positions();
        outcome
    }

    /// Says whether they have advanced. They fail by themselves, while the other tasks go on.
    pub(super) fn follow_changelogs(&mut self) -> Result<bool> {
        if self.standbys.is_empty() {
            return Ok(false);
        }
        let outcome = self.standbys.step(self.standbys.budget(&self.tasks));
        self.report_warmth();
        self.tolerate(outcome)
    }

    /// Tells the steward that it will commit for no other partitions than these.
    pub(super) fn keep_only(&self, partitions: Partitions) {
        self.instance.duties[self.index].lock().owned = partitions;
        self.instance.steward_bell.ring();
    }

    fn take_on(&mut self, work: Work) -> Result<()> {
        let is_leaving = |id: &TaskId| !work.active.contains(&id.partition);
        if self.tasks.running().any(|running| is_leaving(&running.task.id()))
            && !self.commit().or_else(|error| self.recover(error).map(|()| true))?
        {
            self.instance.duties[self.index].lock().put_back(Order::Work(work));
            return Ok(());
        }
        self.rearrange(work.active, &work.standby)?;
        (self.group, self.is_assigned) = (work.group, true);
        let [tasks, standbys] = [self.tasks.0.keys().copied().collect(), self.standbys.ids()]
            .map(|ids| Vec::from_iter(ids.iter().map(TaskId::to_string)).join(", "));
        tracing::info!("thread {} has tasks [{tasks}] and standbys [{standbys}]", self.index);
        Ok(())
    }

    fn lose_all(&mut self) -> Result<()> {
        if self.tasks.any(Slot::is_running) {
            let cause = "it moved on without this member".into();
            self.recover(Error::Kafka { action: "stay in the group".into(), cause })?;
        }
        (self.group, self.is_assigned) = (None, false);
        self.rearrange(Partitions::new(), &Partitions::new())
    }

    /// What the tasks that leave have done must be committed.
    fn rearrange(&mut self, active: Partitions, standby: &Partitions) -> Result<()> {
        // First of all, since their next owner is waiting.
        self.keep_only(active.clone());
        let instance = self.instance.clone();
        for id in instance.layout.tasks() {
            let is_active = active.contains(&id.partition);
            let is_standby =
                standby.contains(&id.partition) && instance.layout.changelogs(id).next().is_some();
            let slot = match (self.tasks.0.contains_key(&id), is_active, is_standby) {
                (true, true, _) => continue,
                (true, false, _) => self.drop_task(id)?,
                (false, false, true) => None,
                (false, ..) => {
                    let taken = self.standbys.take(id);
                    self.tolerate(taken)?
                }
            };
            match slot.unwrap_or_default() {
                slot if is_active => drop(self.tasks.0.insert(id, slot)),
                slot if is_standby => self.standbys.add(id, slot),
                slot => slot.park(&instance, id),
            }
        }
        self.report_warmth();
        Ok(())
    }

    /// Gives its slot, which is waiting.
    fn drop_task(&mut self, id: TaskId) -> Result<Option<Slot>> {
        let Some(mut slot) = self.tasks.0.remove(&id) else { return Ok(None) };
        if matches!(slot.phase, Phase::Restoring(_)) {
            tracing::info!("a rebalance interrupts the restore of task {id}");
        }
        slot.suspend();
        self.instance.handle.metrics.lock().tasks.remove(&id);
        let stopped = self.stop_reading(id);
        self.tolerate(stopped).map(|()| Some(slot))
    }

    fn report_warmth(&self) {
        let (warm, mut duty) = (self.standbys.warm(), self.instance.duties[self.index].lock());
        if duty.warm != warm {
            duty.warm = warm;
            self.instance.steward_bell.ring();
        }
    }

    /// Notes an error and goes on, unless it is one that stops the instance.
    fn tolerate<T: Default>(&mut self, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if error.recovery() != Recovery::Stop => {
                tracing::warn!("{error}");
                self.note_failure(&error);
                Ok(T::default())
            }
            outcome => outcome,
        }
    }
}

impl Drop for Worker {
    /// Also after an error, so that others take over at once.
    fn drop(&mut self) {
        self.keep_only(Partitions::new());
    }
}
