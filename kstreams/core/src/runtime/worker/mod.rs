//! One thread's producer, tasks and standbys.
//!
//! Every step follows the steward's orders, moves the starting tasks and the standbys on a little,
//! and gives the running ones a batch.
//! The running tasks share a transaction, so they fail together; a task that is starting, or
//! one that comes or goes in a rebalance, does not disturb them.

mod membership;
mod patterns;
mod reports;
mod restores;
mod waiting;

use std::sync::Arc;
use std::time::Duration;

use self::restores::Restores;
use self::waiting::Rest;
use super::batch::Feeder;
use super::globals::GlobalTables;
use super::health::WorkerStatus;
use super::output::Output;
use super::ports::Group;
use super::running::RunningTask;
use super::standby::Standbys;
use super::starting::Starter;
use super::tasks::{Kind, Phase, Slot, Tasks};
use super::{Instance, commit, steps};
use crate::error::catch_panic;
use crate::metrics::Shared;
use crate::query::Inbox;
use crate::{Error, Recovery, Result, TaskId};

/// While some answer from aside is due.
const SHORT_WAIT: Duration = Duration::from_millis(2);
/// With a backlog, a worker works this many times as long as its last commit took, up to a limit.
const WORK_PER_COMMIT: u32 = 8;
const LONGEST_STRETCH: Duration = Duration::from_secs(1);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub struct Worker {
    instance: Arc<Instance>,
    index: usize,
    status: Shared<WorkerStatus>,
    queries: Inbox,
    restores: Restores,
    rest: Rest,
    // Before the rest, so that another thread can have the folders as soon as this one has gone.
    tasks: Tasks,
    standbys: Standbys,
    /// `None` until opened, and again after they fail.
    globals: Option<GlobalTables>,
    starter: Starter,
    feeder: Feeder,
    output: Output,
    /// `None` while it has no orders, and so no tasks.
    group: Option<Box<dyn Group>>,
    is_assigned: bool,
    failures: u32,
    /// These are all on the clock's uptime.
    retry_at: Duration,
    unsettled_at: Duration,
    committed_at: Duration,
    /// The next commit waits until then if there is a backlog.
    backlog_commit_at: Duration,
    /// When the oldest change that is not yet saved locally was made.
    unsaved_since: Option<Duration>,
}

impl Worker {
    pub fn new(instance: &Arc<Instance>, index: usize) -> Result<Self> {
        let (now, bell) = (instance.clock.uptime(), &instance.bells[index]);
        Ok(Self {
            group: None,
            output: Output::new(instance, index)?,
            starter: Starter::new(instance, bell)?,
            feeder: Feeder::new(instance, bell)?,
            instance: instance.clone(),
            index,
            status: instance.workers[index].clone(),
            queries: instance.queries.lock().remove(&index).ok_or(Error::Stopped)?,
            restores: Restores::new(&instance.handle),
            rest: Rest::default(),
            tasks: Tasks::default(),
            standbys: Standbys::new(instance, bell),
            globals: None,
            is_assigned: false,
            failures: 0,
            retry_at: now,
            unsettled_at: now,
            committed_at: now,
            backlog_commit_at: now,
            unsaved_since: None,
        })
    }

    /// A few milliseconds of work, or a wait for some. After an error the instance has to stop.
    pub fn step(&mut self) -> Result<()> {
        catch_panic(|| self.work()).inspect_err(|_| self.output.abort())
    }

    /// Commits, hands the tasks over, and saves, for a clean stop.
    pub fn close(mut self) -> Result<()> {
        // So that the next owners get ready while it commits.
        self.instance.steward_bell.ring();
        let closed = self.commit().and_then(|is_committed| {
            self.keep_only(Default::default());
            if is_committed {
                self.tasks.save(Slot::is_running, self.budget())?;
                steps::reached("saved");
            }
            self.tasks.save_restored().and_then(|()| self.standbys.save())
        });
        match closed.and_then(|()| self.globals.as_mut().map_or(Ok(()), GlobalTables::save)) {
            Err(error) if error.recovery() != Recovery::Stop => {
                tracing::warn!("{error}; the next start repeats that work");
                Ok(())
            }
            result => result.inspect_err(|_| self.output.abort()),
        }
    }

    fn work(&mut self) -> Result<()> {
        self.follow_orders()?;
        let may_start = self.prepare().or_else(|error| self.recover(error).map(|()| false))?;
        self.follow_patterns().or_else(|error| self.recover(error))?;
        let is_starting = self.tasks.any(Slot::is_starting);
        let has_restored = match is_starting {
            true => (self.start_tasks(may_start))
                .or_else(|error| self.start_again(error, Slot::is_starting).map(|()| false))?,
            false => false,
        };
        let is_paused =
            self.pause_if_asked().or_else(|error| self.recover(error).map(|()| true))?;
        // A task that is to run goes before the standbys.
        let has_restored = has_restored || self.follow_changelogs()?;
        let is_loading = self.globals.as_ref().is_some_and(|globals| !globals.are_loaded());
        let is_starting = is_starting && self.now() >= self.retry_at;
        let wait = match (has_restored || is_loading, is_starting || self.standbys.is_opening()) {
            (true, _) => Duration::ZERO,
            (false, true) => SHORT_WAIT,
            (false, false) => self.patience(),
        };
        let is_running = self.tasks.any(Slot::is_running) && !is_paused;
        match is_running {
            true => self.run_tasks(wait).or_else(|error| self.recover(error))?,
            false => self.instance.clock.wait(&self.instance.bells[self.index], wait),
        }
        self.report(is_running || has_restored);
        self.answer_queries();
        Ok(())
    }

    /// Gets the producer and the global tables ready, and says whether they are.
    fn prepare(&mut self) -> Result<bool> {
        // First of all, since it ends a crashed predecessor's transaction, which blocks readers.
        let is_backing_off = self.now() < self.retry_at && !self.tasks.any(Slot::is_running);
        if is_backing_off || !self.output.initialize()? {
            return Ok(false);
        }
        let opened =
            self.globals.take().map_or_else(|| GlobalTables::open(&self.instance, self.index), Ok);
        let mut globals = opened?;
        if globals.step()? {
            self.status.lock().advanced_at = self.now();
            // More may be waiting, and only an empty queue rings.
            self.instance.bells[self.index].ring();
        }
        Ok(self.globals.insert(globals).are_loaded() && self.now() >= self.retry_at)
    }

    /// Says whether a restore has advanced.
    fn start_tasks(&mut self, may_start: bool) -> Result<bool> {
        if let Some(group) = self.group.as_deref().filter(|_| may_start) {
            self.starter.look_up(&mut self.tasks, group)?;
        }
        self.starter.begin_restores(&mut self.tasks)?;
        self.restores.observe(&self.tasks, self.now());
        let has_restored = self.starter.restore(&mut self.tasks)?;
        let Some(globals) = self.globals.as_ref().filter(|_| may_start) else {
            return Ok(has_restored);
        };
        let mut started = Vec::new();
        for (&id, Slot { phase, stores, .. }) in &mut self.tasks.0 {
            if matches!(phase, Phase::Restoring(restore) if restore.remaining() == 0)
                && let (Phase::Restoring(restore), Some(own)) = (std::mem::take(phase), &*stores)
            {
                self.starter.stop_reading(id)?;
                let stores: Vec<_> = [own].into_iter().chain(globals.stores()).collect();
                let breakers = self.feeder.breakers_of(id);
                let running =
                    RunningTask::start(&self.instance, id, restore.location, &stores, breakers)?;
                started.push((id, phase, running));
            }
        }
        if !started.is_empty() {
            self.feeder.start_reading(started.iter().map(|(.., running)| running))?;
            for (id, phase, running) in started {
                *phase = Phase::Running(running.into());
                self.instance
                    .handle
                    .metrics
                    .lock()
                    .tasks
                    .entry(id)
                    .or_default()
                    .restore_remaining = None;
            }
            self.report_positions();
        }
        Ok(has_restored)
    }

    fn run_tasks(&mut self, wait: Duration) -> Result<()> {
        let (instance, started) = (&*self.instance, self.now());
        let mut notices = instance.notices.lock();
        for running in
            self.tasks.running_mut().take(if notices.is_empty() { 0 } else { usize::MAX })
        {
            if let Some(notice) = notices.remove(&running.task.id()) {
                running.take_notice(notice, instance.clock.wall());
            }
        }
        drop(notices);
        let commit_at = self.commit_at();
        let wait = match commit::is_needed(&self.tasks, &self.output) {
            true => wait.min(commit_at.saturating_sub(started)),
            false => wait,
        };
        let ran = self.feeder.run(instance, &mut self.tasks, &mut self.output, wait);
        let (now, config) = (self.now(), &instance.config);
        let was_too_slow =
            now - started > config.transaction_timeout && self.output.open_for().is_some();
        let is_save_due = self.tasks.cached_bytes(Slot::is_running) > self.budget()
            || self.unsaved_since.is_some_and(|since| now - since >= config.checkpoint_interval);
        let outcome = ran.and_then(|()| match () {
            () if self.awaits_good_record() => Ok(()),
            () if is_save_due => self.commit_and_save(),
            () if now >= self.commit_at() => self.commit().map(drop),
            () => Ok(()),
        });
        outcome.map_err(|error| match error {
            Error::Kafka { action, .. } if was_too_slow => {
                let cause = format!(
                    "one record or punctuation took {}s, which is more than transaction_timeout",
                    (now - started).as_secs()
                );
                Error::Kafka { action, cause }
            }
            error => error,
        })
    }

    /// A run of refused records is harmless if a good one follows, so the rest of a backlog is read
    /// before a breaker has its say.
    fn awaits_good_record(&self) -> bool {
        let mut inputs = self.tasks.running().flat_map(RunningTask::owned);
        inputs.any(|input| input.breaker.has_tripped() && !input.is_exhausted())
            && self.output.open_for() < Some(self.instance.config.transaction_timeout / 2)
    }

    /// Says whether everything is committed now.
    fn commit(&mut self) -> Result<bool> {
        if !commit::is_needed(&self.tasks, &self.output) {
            return Ok(true);
        }
        self.feeder.breakers().try_for_each(|breaker| breaker.check())?;
        let started = self.now();
        let group = self.group.as_deref_mut().ok_or(Error::Stopped)?;
        let is_done = commit::commit(&self.instance, &mut self.tasks, &mut self.output, group)?;
        // Input that arrived meanwhile is already waiting, so the next interval has begun. Half of
        // it is left for processing, however slow commits are.
        self.committed_at =
            started.max(self.now().saturating_sub(self.instance.config.commit_interval / 2));
        // A commit to many partitions is slow, and would otherwise keep a backlog from shrinking.
        let (ended, longest) =
            (self.now(), LONGEST_STRETCH.min(self.instance.config.transaction_timeout / 4));
        self.backlog_commit_at = ended + longest.min((ended - started) * WORK_PER_COMMIT);
        self.unsaved_since.get_or_insert(started);
        self.report_positions();
        Ok(is_done)
    }

    fn commit_and_save(&mut self) -> Result<()> {
        if self.commit()? {
            self.unsaved_since = None;
            self.tasks.save(Slot::is_running, self.budget())?;
            steps::reached("saved");
        }
        Ok(())
    }

    /// Of the running tasks' caches.
    fn budget(&self) -> usize {
        let others = self.starter.budget(&self.tasks) + self.standbys.budget(&self.tasks);
        self.instance.cache_budget().saturating_sub(others)
    }

    fn now(&self) -> Duration {
        self.instance.clock.uptime()
    }

    fn stop_reading(&mut self, id: TaskId) -> Result<()> {
        self.starter.stop_reading(id).and(self.feeder.stop_reading(&self.instance, id))
    }

    /// Drops all uncommitted work, so that the running tasks start again from the last commit.
    fn recover(&mut self, error: Error) -> Result<()> {
        // The records before a deferred one are sound, and need not be repeated at every attempt.
        if matches!(error, Error::Deferred { .. })
            && let Err(error) = self.commit_and_save()
        {
            return self.recover(error);
        }
        let error = match error {
            Error::Refused { action, cause } if self.output.limits.have_changed() => {
                Error::Kafka { action, cause }
            }
            error => error,
        };
        // Its task will wait by itself, so the others need not.
        if matches!(error, Error::Postponed(_)) {
            self.failures = 0;
        }
        if error.recovery() == Recovery::Rebuild {
            self.globals = None;
        }
        self.start_again(error, Slot::is_running)?;
        self.feeder.breakers().for_each(|breaker| breaker.reset());
        self.unsaved_since = None;
        self.output.renew(&self.instance, self.index)
    }

    /// Sends these tasks back to waiting, unless the error is one that stops the instance.
    fn start_again(&mut self, error: Error, kind: Kind) -> Result<()> {
        if error.recovery() == Recovery::Stop {
            return Err(error);
        }
        let backoff = FIRST_BACKOFF.saturating_mul(1 << self.failures.min(16)).min(LONGEST_BACKOFF);
        tracing::warn!("{error}; starting again from the last commit in {backoff:?}");
        (self.failures, self.retry_at) = (self.failures.saturating_add(1), self.now() + backoff);
        self.instance.handle.metrics.lock().aborts += 1;
        self.note_failure(&error);

        let failed = self.tasks.send_back(kind, &error, &self.instance);
        if !self.tasks.any(|slot| matches!(slot.phase, Phase::Locating)) {
            self.starter.forget_lookup();
        }
        self.report_positions();
        failed.into_iter().try_for_each(|id| self.stop_reading(id))
    }

    fn note_failure(&mut self, error: &Error) {
        self.unsettled_at = self.now();
        self.status.lock().failures.note(error, self.unsettled_at);
    }
}
