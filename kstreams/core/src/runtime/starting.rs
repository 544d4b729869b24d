//! Takes a worker's tasks from waiting to restored, a little at a time, so that the tasks that run
//! are never held up for long. Questions that can block are asked aside.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, TryRecvError};

use super::locate::{Location, locate};
use super::ports::{Fetched, Fetcher, Group};
use super::precedence::{Precedence, Progress};
use super::restore::{Restore, why_stale};
use super::tasks::{Phase, Slot, Tasks};
use super::{BYTES_PER_BATCH, Bell, Instance, steps};
use crate::{Error, Result, TaskId};

const RECORDS_PER_STEP: usize = 2000;
/// Opening a database can take long, so the running tasks get a turn after this much of it.
const OPENING_SLICE: Duration = Duration::from_millis(25);
/// The cache for restoring beside running tasks. It is small, since they wait while it is saved.
pub(super) const SHARED_CACHE_BYTES: usize = 4 << 20;

type Located = Result<BTreeMap<TaskId, Location>>;
type Question = Box<dyn FnOnce(&Instance, &[TaskId]) -> Located + Send>;

pub(super) struct Starter {
    instance: Arc<Instance>,
    fetcher: Box<dyn Fetcher>,
    bell: Bell,
    lookup: Option<Receiver<Located>>,
    precedence: Precedence,
    /// The restoring tasks whose changelogs are not being read just now.
    held_back: BTreeSet<TaskId>,
}

impl Starter {
    pub fn new(instance: &Arc<Instance>, bell: &Bell) -> Result<Self> {
        Ok(Self::on(instance, instance.log.fetcher(true, bell)?, bell))
    }

    pub fn on(instance: &Arc<Instance>, fetcher: Box<dyn Fetcher>, bell: &Bell) -> Self {
        Self {
            instance: instance.clone(),
            fetcher,
            bell: bell.clone(),
            lookup: None,
            precedence: Precedence::default(),
            held_back: BTreeSet::new(),
        }
    }

    pub fn fetcher(&self) -> &dyn Fetcher {
        &*self.fetcher
    }

    /// The part of the worker's cache budget that the starting tasks have.
    pub fn budget(&self, tasks: &Tasks) -> usize {
        let whole = self.instance.cache_budget();
        match (tasks.any(Slot::is_starting), tasks.any(Slot::is_running)) {
            (false, _) => 0,
            (true, false) => whole,
            (true, true) => SHARED_CACHE_BYTES.min(whole / 2),
        }
    }

    /// Opens the stores of the waiting tasks, and asks where they go on from. The worker's earlier
    /// transactions must have been settled.
    pub fn look_up(&mut self, tasks: &mut Tasks, group: &dyn Group) -> Result<()> {
        let instance = self.instance.clone();
        self.look_up_with(tasks, |ready| {
            let inputs = ready.iter().flat_map(|&task| instance.layout.inputs(task)).collect();
            let commits = group.settled_commits(inputs);
            Box::new(|instance, ready| locate(instance, ready, commits()?))
        })
    }

    /// As `look_up`, with the question to ask about the tasks that are ready for it.
    pub fn look_up_with(
        &mut self,
        tasks: &mut Tasks,
        question: impl FnOnce(&[TaskId]) -> Question,
    ) -> Result<()> {
        if self.lookup.is_some() {
            return Ok(());
        }
        let (instance, mut ready) = (self.instance.clone(), Vec::new());
        let deadline = instance.clock.uptime() + OPENING_SLICE;
        for (&task, slot) in tasks.0.iter_mut().filter(|it| matches!(it.1.phase, Phase::Waiting)) {
            if slot.stores.is_none() && instance.clock.uptime() > deadline {
                return Ok(());
            }
            ready.extend(slot.open(&instance, task)?.then_some((task, slot)));
        }
        if ready.is_empty() {
            return Ok(());
        }
        ready.iter_mut().for_each(|(_, slot)| slot.phase = Phase::Locating);
        let ready: Vec<_> = ready.into_iter().map(|(task, _)| task).collect();
        let (question, bell) = (question(&ready), self.bell.clone());
        let (reply, lookup) = crossbeam_channel::bounded(1);
        self.lookup = Some(lookup);
        self.instance.log.aside(Box::new(move || {
            let _ = reply.send(question(&instance, &ready));
            bell.ring();
        }))
    }

    /// Begins to restore the tasks that have been located.
    pub fn begin_restores(&mut self, tasks: &mut Tasks) -> Result<()> {
        self.begin(tasks, false)
    }

    /// Begins to follow the changelogs of the standbys that have been located.
    pub fn begin_standbys(&mut self, tasks: &mut Tasks) -> Result<()> {
        self.begin(tasks, true)
    }

    fn begin(&mut self, tasks: &mut Tasks, are_standbys: bool) -> Result<()> {
        let located = match self.lookup.as_ref().map(Receiver::try_recv) {
            None | Some(Err(TryRecvError::Empty)) => return Ok(()),
            Some(answer) => answer.unwrap_or(Err(Error::Stopped))?,
        };
        self.lookup = None;
        let (instance, mut starts) = (&*self.instance, BTreeMap::new());
        for (task, location) in located {
            // A task that has been away since the question needs a new answer.
            let slot = tasks.0.get_mut(&task).filter(|slot| matches!(slot.phase, Phase::Locating));
            let Some(slot) = slot else { continue };
            let stale = slot.stores.as_ref().map(|it| why_stale(instance, task, &location, it));
            if let Some(reason) = stale.transpose()?.flatten() {
                slot.wipe(instance, task, reason)?;
            }
            let Some(stores) = &slot.stores else { continue };
            let restore = Restore::begin(instance, task, location, stores)?;
            starts.append(&mut restore.starts(are_standbys));
            slot.phase = Phase::Restoring(restore);
        }
        self.fetcher.start(&starts)
    }

    /// Applies a batch of changelog records, and says whether there were any.
    pub fn restore(&mut self, tasks: &mut Tasks) -> Result<bool> {
        let records = self.read(tasks)?;
        let restores = Vec::from_iter(tasks.restoring().map(|(task, restore)| Progress {
            task,
            total: restore.total,
            remaining: restore.remaining(),
        }));
        self.let_short_ones_go_first(tasks, &restores)?;
        let mut metrics = self.instance.handle.metrics.lock();
        metrics.restored_records += records.unwrap_or(0) as u64;
        for Progress { task, remaining, .. } in restores {
            metrics.tasks.entry(task).or_default().restore_remaining = Some(remaining);
        }
        drop(metrics);
        tasks.keep_restores_within(self.budget(tasks)).map(|()| records.is_some())
    }

    fn let_short_ones_go_first(&mut self, tasks: &Tasks, restores: &[Progress]) -> Result<()> {
        let held_back = self.precedence.held_back(restores, self.instance.clock.uptime());
        for (task, restore) in tasks.restoring() {
            match (self.held_back.contains(&task), held_back.contains(&task)) {
                (false, true) => self.stop_reading(task)?,
                (true, false) => self.fetcher.start(&restore.starts(false))?,
                _ => {}
            }
        }
        self.held_back = held_back;
        Ok(())
    }

    /// Applies what has arrived, and counts the records. `None` if no changelog has advanced.
    pub fn read(&mut self, tasks: &mut Tasks) -> Result<Option<usize>> {
        let (instance, mut has_advanced) = (&*self.instance, false);
        let (mut records, mut bytes) = (0, 0);
        self.fetcher.fetch(Duration::ZERO, &mut |fetched| {
            let (topic, partition, _) = fetched.progress();
            if let Some((sub_topology, store)) = instance.layout.logger(topic)
                && !self.held_back.contains(&TaskId { sub_topology, partition })
                && let Some(Phase::Restoring(restore)) = tasks.phase_mut(sub_topology, partition)
            {
                restore.apply(store, fetched);
                has_advanced = true;
                if let Fetched::Record(record) = fetched {
                    (records, bytes) = (records + 1, bytes + record.size());
                }
            }
            Ok(records < RECORDS_PER_STEP && bytes < BYTES_PER_BATCH)
        })?;
        if has_advanced {
            tasks.restoring_mut().try_for_each(Restore::settle)?;
            steps::reached("restoring");
        }
        Ok(has_advanced.then_some(records))
    }

    pub fn stop_reading(&mut self, task: TaskId) -> Result<()> {
        self.held_back.remove(&task);
        self.fetcher.stop(&Vec::from_iter(self.instance.layout.changelogs(task)))
    }

    /// For when the tasks that it was for have gone back to waiting.
    pub fn forget_lookup(&mut self) {
        self.lookup = None;
    }
}
