//! A worker's standbys: tasks that restore without end, and process nothing.
//!
//! They read committed records only. One that is promoted keeps its open stores, and then starts
//! like any other task, with next to nothing left to restore.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::assignment::Partitions;
use super::locate::locate_standbys;
use super::starting::{SHARED_CACHE_BYTES, Starter};
use super::tasks::{Phase, Slot, Tasks};
use super::{Bell, Instance};
use crate::state::StoreSet;
use crate::{Error, Result, TaskId};

/// A standby is warm if it lacks this few offsets, or has read in this time what it lacked.
const WARM_LAG: u64 = 10_000;
const WARM_WITHIN: i64 = 1000;
/// It stays so through a burst, and through a dead owner's open transaction. In milliseconds.
const WARM_FOR: i64 = 30_000;
/// After standing still for this many milliseconds, they are checked as if they had been closed.
const LONGEST_GAP: i64 = 60 * 60 * 1000;
const BACKOFF: Duration = Duration::from_secs(1);

pub(super) struct Standbys {
    instance: Arc<Instance>,
    bell: Bell,
    tasks: Tasks,
    /// `None` until there is a standby, so that a lone instance has no client for them.
    starter: Option<Starter>,
    /// These are on the wall clock.
    warm_at: BTreeMap<TaskId, i64>,
    stepped_at: i64,
    /// These are on the clock's uptime.
    retry_at: Duration,
    unsaved_since: Option<Duration>,
}

impl Standbys {
    pub fn new(instance: &Arc<Instance>, bell: &Bell) -> Self {
        Self {
            instance: instance.clone(),
            bell: bell.clone(),
            tasks: Tasks::default(),
            starter: None,
            warm_at: BTreeMap::new(),
            stepped_at: 0,
            retry_at: Duration::ZERO,
            unsaved_since: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.0.is_empty()
    }

    pub fn ids(&self) -> Vec<TaskId> {
        self.tasks.0.keys().copied().collect()
    }

    /// Those that are being followed, each with the changelog offsets that its stores lack.
    pub fn iter(&self) -> impl Iterator<Item = (TaskId, &StoreSet, u64)> {
        self.tasks.0.iter().filter_map(|(&id, slot)| {
            let (Phase::Restoring(restore), Some(stores)) = (&slot.phase, &slot.stores) else {
                return None;
            };
            Some((id, stores, restore.lag(self.starter.as_ref()?.fetcher())))
        })
    }

    /// Whether one is waiting for its stores to be opened.
    pub fn is_opening(&self) -> bool {
        self.tasks.any(|slot| matches!(slot.phase, Phase::Waiting))
            && self.instance.clock.uptime() >= self.retry_at
    }

    /// Passes over a task that it has already. The slot must be waiting.
    pub fn add(&mut self, id: TaskId, slot: Slot) {
        self.stepped_at = self.instance.clock.wall();
        self.tasks.0.entry(id).or_insert(slot);
    }

    /// Stops following a task, and gives its slot, which is waiting.
    pub fn take(&mut self, id: TaskId) -> Result<Option<Slot>> {
        let Some(mut slot) = self.tasks.0.remove(&id) else { return Ok(None) };
        self.warm_at.remove(&id);
        slot.suspend();
        self.starter.as_mut().map_or(Ok(()), |starter| starter.stop_reading(id))?;
        Ok(Some(slot))
    }

    /// Their part of the worker's cache budget. Warming up has it all while there is no other work.
    pub fn budget(&self, active: &Tasks) -> usize {
        let whole = self.instance.cache_budget();
        match (self.is_empty(), active.0.is_empty()) {
            (true, _) => 0,
            (false, true) => whole,
            (false, false) => SHARED_CACHE_BYTES.min(whole / 4),
        }
    }

    /// Applies a batch of changelog records, and says whether there were any. After an error they
    /// start again by themselves.
    pub fn step(&mut self, budget: usize) -> Result<bool> {
        if self.is_empty() || self.instance.clock.uptime() < self.retry_at {
            return Ok(false);
        }
        self.follow(budget).or_else(|error| {
            self.retry_at = self.instance.clock.uptime() + BACKOFF;
            self.warm_at.clear();
            let failed = self.tasks.send_back(Slot::is_starting, &error, &self.instance);
            if let Some(starter) = &mut self.starter {
                starter.forget_lookup();
                failed.into_iter().try_for_each(|id| starter.stop_reading(id))?;
            }
            Err(error)
        })
    }

    /// The partitions whose standbys are all warm.
    pub fn warm(&self) -> Partitions {
        let (warm, cold): (Vec<&TaskId>, _) =
            self.tasks.0.keys().partition(|id| self.warm_at.contains_key(id));
        let [warm, cold] =
            [warm, cold].map(|ids| Partitions::from_iter(ids.iter().map(|id| id.partition)));
        &warm - &cold
    }

    /// For a clean stop.
    pub fn save(&mut self) -> Result<()> {
        self.tasks.save_restored()
    }

    fn follow(&mut self, budget: usize) -> Result<bool> {
        let Instance { clock, config, log, .. } = &*self.instance;
        let now = clock.wall();
        if now - std::mem::replace(&mut self.stepped_at, now) > LONGEST_GAP {
            let cause = "this thread has stood still for over an hour".into();
            return Err(Error::Kafka { action: "follow the changelogs".into(), cause });
        }
        let starter = match self.starter.take() {
            Some(starter) => starter,
            None => Starter::on(&self.instance, log.follower(&self.bell)?, &self.bell),
        };
        let starter = self.starter.insert(starter);
        starter.look_up_with(&mut self.tasks, |_| Box::new(locate_standbys))?;
        starter.begin_standbys(&mut self.tasks)?;
        let has_advanced = starter.read(&mut self.tasks)?.is_some();
        for (&id, slot) in &mut self.tasks.0 {
            let Phase::Restoring(restore) = &mut slot.phase else { continue };
            let is_quick =
                restore.remaining() == 0 && restore.extend(starter.fetcher(), now) < WARM_WITHIN;
            if is_quick || restore.lag(starter.fetcher()) <= WARM_LAG {
                self.warm_at.insert(id, now);
            }
        }
        self.warm_at.retain(|_, at| now - *at < WARM_FOR);

        let uptime = clock.uptime();
        self.unsaved_since = self.unsaved_since.or(has_advanced.then_some(uptime));
        if self.unsaved_since.take_if(|it| uptime - *it >= config.checkpoint_interval).is_some() {
            self.tasks.save(Slot::is_starting, budget)?;
        }
        self.tasks.keep_restores_within(budget).map(|()| has_advanced)
    }
}
