//! Watches from outside the workers: it carries time between tasks, measures lag, decides health,
//! checks that the topics are still what they were, and clears away what is no longer needed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Instance;
use super::health::{FAILURE_TOLERANCE, Failures, Position, STALL_TOLERANCE, WorkerStatus};
use super::layout::has_grown;
use super::patterns::Discovery;
use super::purge::Purger;
use super::stalls::Stalls;
use super::survey::{Meeting, Notice, Survey};
use crate::bell::Bell;
use crate::facade::Facade;
use crate::{Error, Recovery, Result, TaskId};

const SURVEY_INTERVAL: Duration = Duration::from_secs(2);
/// Where windows wait for surveys: while tasks commit, and while they do not.
const BUSY_INTERVAL: Duration = Duration::from_millis(200);
const QUIET_INTERVAL: Duration = Duration::from_secs(1);
const QUIET_AFTER: Duration = Duration::from_secs(3);
/// When nothing has happened in the whole application for this long, only every third step asks Kafka.
const IDLE_AFTER: Duration = Duration::from_secs(10);
const STEPS_PER_IDLE_SURVEY: u32 = 3;
const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(4);
const IDLE_TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// A broker that has just started can lack a topic for a moment.
const MISSING_AFTER: Duration = Duration::from_secs(6);

pub struct Supervisor {
    instance: Arc<Instance>,
    discovery: Discovery,
    survey: Survey,
    meetings: Vec<Meeting>,
    inputs: Stalls,
    changelogs: Stalls,
    failures: Failures,
    purger: Purger,
    facade: Facade,
    /// This instance's commits as of the last step.
    commits: u64,
    /// These are all on the clock's uptime.
    moved_at: Duration,
    surveyed_at: Duration,
    checked_at: Duration,
    missing_since: BTreeMap<String, Duration>,
    unused_since: BTreeMap<TaskId, Duration>,
}

impl Supervisor {
    pub fn new(instance: &Arc<Instance>) -> Self {
        let (now, config) = (instance.clock.uptime(), &instance.config);
        Self {
            instance: instance.clone(),
            discovery: Discovery::new(instance),
            survey: Survey::default(),
            meetings: Meeting::all(instance),
            // Other programs write the inputs, and may take long to commit.
            inputs: Stalls::new(STALL_TOLERANCE),
            changelogs: Stalls::new(config.answer_timeout() + FAILURE_TOLERANCE),
            failures: Failures::default(),
            purger: Purger::new(now),
            facade: Facade::new(&config.application_id),
            commits: 0,
            moved_at: now,
            surveyed_at: now,
            checked_at: now,
            missing_since: BTreeMap::new(),
            unused_since: BTreeMap::new(),
        }
    }

    /// How long to wait before the next step.
    pub fn pause(&self) -> Duration {
        match self.instance.clock.uptime() - self.moved_at {
            _ if self.instance.topology.time_plan().groups.is_empty() => SURVEY_INTERVAL,
            quiet_for if quiet_for > QUIET_AFTER => QUIET_INTERVAL,
            _ => BUSY_INTERVAL,
        }
    }

    /// Steps until the instance is to stop.
    pub fn run(&mut self) -> Result<()> {
        loop {
            self.instance.handle.life.watch_bell.wait(self.pause());
            if self.instance.is_stopping() {
                return Ok(());
            }
            self.step()?;
        }
    }

    /// Ends the instance, once its workers have gone. Gives the error that stopped it, if one did.
    pub fn close(mut self) -> Result<()> {
        self.facade.close(&self.instance.handle);
        self.instance.handle.life.end()
    }

    /// An error means that the instance has to stop.
    pub fn step(&mut self) -> Result<()> {
        let standbys = self.gather(|status| &status.standbys);
        self.instance.handle.metrics.lock().standbys = standbys.into_iter().collect();
        let (is_idle, started) = (self.is_idle(), self.instance.clock.uptime());
        let is_due = !is_idle
            || self.discovery.is_due(&self.instance)
            || started - self.surveyed_at >= self.pause() * STEPS_PER_IDLE_SURVEY;
        if is_due {
            self.surveyed_at = started;
            self.inspect(is_idle)?;
        }
        let now = self.instance.clock.uptime();
        self.judge_health(now);
        if is_due {
            self.facade.tick(&self.instance.handle, now);
        }
        Ok(())
    }

    fn gather<T: Clone>(&self, part: impl Fn(&WorkerStatus) -> &Vec<T>) -> Vec<T> {
        self.instance.workers.iter().flat_map(|worker| part(&worker.lock()).clone()).collect()
    }

    fn is_idle(&mut self) -> bool {
        let (now, commits) =
            (self.instance.clock.uptime(), self.instance.handle.metrics.lock().commits);
        if std::mem::replace(&mut self.commits, commits) != commits {
            self.moved_at = now;
        }
        now - self.moved_at > IDLE_AFTER
            && self.instance.workers.iter().all(|worker| worker.lock().is_settled)
            && self.inputs.is_empty()
            && self.missing_since.is_empty()
            && !self.failures.any()
    }

    fn inspect(&mut self, is_idle: bool) -> Result<()> {
        let positions = self.gather(|status| &status.positions);
        let interval = if is_idle { IDLE_TOPIC_CHECK_INTERVAL } else { TOPIC_CHECK_INTERVAL };
        let outcome = (self.check_topics(interval))
            .and_then(|()| self.take_survey(&positions))
            .and_then(|()| self.find_stalls(&positions));
        let now = self.instance.clock.uptime();
        match outcome {
            Err(error) if error.recovery() == Recovery::Stop => return Err(error),
            Err(error) => {
                self.failures.note(&error, now);
                // Nothing moves in an outage, and that must not count against a partition afterwards.
                [&mut self.inputs, &mut self.changelogs].into_iter().for_each(Stalls::clear);
            }
            Ok(()) => {
                self.failures.clear();
                self.purger.step(&self.instance, &positions, now);
                self.remove_unused_state(now).unwrap_or_else(|error| tracing::warn!("{error}"));
            }
        }
        Ok(())
    }

    fn find_stalls(&mut self, positions: &[Position]) -> Result<()> {
        let restores = self.gather(|status| &status.restores);
        let Instance { log, clock, handle, .. } = &*self.instance;
        let changelogs = Vec::from_iter(restores.iter().map(|it| it.partition.clone()));
        let ends = if changelogs.is_empty() { Default::default() } else { log.ends(&changelogs)? };
        let (now, reading) =
            (clock.uptime(), if handle.life.is_pausing() { &[] } else { positions });
        self.changelogs.update(&restores, &ends, now);
        self.inputs.update(reading, &self.survey.ends, now);
        let mut both = [&mut self.inputs, &mut self.changelogs].into_iter();
        both.try_for_each(|stalls| stalls.explain(|of| log.stable_ends(of), now))
    }

    fn take_survey(&mut self, positions: &[Position]) -> Result<()> {
        let instance = &*self.instance;
        self.survey = Survey::take(instance, &self.survey)?;
        let (survey, now) = (&self.survey, instance.clock.uptime());
        let mut notices: BTreeMap<TaskId, Notice> = BTreeMap::new();
        let mut lags = BTreeMap::new();
        for position @ Position { task, .. } in positions {
            notices.entry(*task).or_insert_with(|| survey.notice(instance, *task));
            *lags.entry(*task).or_default() += position.lag(&survey.ends);
        }
        for (task, fence) in self.meetings.iter_mut().flat_map(|it| it.observe(instance, survey)) {
            notices.entry(task).and_modify(|notice| notice.fences.push(fence));
        }
        let has_news = notices.values().any(|it| it.is_forgotten || !it.fences.is_empty());
        *instance.notices.lock() = notices;
        instance.bells.iter().filter(|_| has_news).for_each(Bell::ring);
        *instance.handle.router.orderly.lock() = survey.orderly_stores(instance);

        let mut metrics = instance.handle.metrics.lock();
        metrics.tasks.iter_mut().for_each(|(id, task)| task.lag = lags.get(id).copied());
        if survey.has_moved {
            self.moved_at = now;
        }
        Ok(())
    }

    fn check_topics(&mut self, interval: Duration) -> Result<()> {
        self.discovery.step(&self.instance)?;
        let now = self.instance.clock.uptime();
        if now - self.checked_at < interval {
            return Ok(());
        }
        self.checked_at = now;
        for (topic, known) in &self.instance.layout.watched {
            let is_gone = match self.instance.log.describe(topic)? {
                Some(info) if info.id != known.id => true,
                Some(info) if info.partitions > known.partitions => return Err(has_grown(topic)),
                Some(_) => {
                    self.missing_since.remove(topic);
                    false
                }
                None => {
                    now - *self.missing_since.entry(topic.clone()).or_insert(now) >= MISSING_AFTER
                }
            };
            if is_gone {
                return Err(Error::doubt(
                    format_args!("{topic} was deleted while the application ran"),
                    "start it again, which checks whether anything that it needs was lost",
                ));
            }
        }
        Ok(())
    }

    fn judge_health(&self, now: Duration) {
        let mut workers = self.instance.workers.iter().enumerate();
        let stalls = [&self.changelogs, &self.inputs];
        // What has just been seen comes before what a worker last met.
        let found = (self.failures.lasting(now))
            .or_else(|| self.instance.group_failures.lock().lasting(now))
            .or_else(|| stalls.iter().find_map(|it| it.blocked(now)))
            .or_else(|| workers.find_map(|(index, status)| status.lock().problem(index, now)))
            .or_else(|| self.changelogs.all_stalled(STALL_TOLERANCE, now))
            .or_else(|| self.inputs.stalled(STALL_TOLERANCE, now))
            .or_else(|| self.purger.problem(now));
        let mut problem = self.instance.handle.problem.lock();
        if !self.instance.is_stopping() {
            match (&*problem, &found) {
                (None, Some(cause)) => tracing::warn!("unhealthy: {cause}"),
                (Some(_), None) => tracing::info!("healthy again"),
                _ => {}
            }
            *problem = found;
        }
    }

    /// Deletes the folders of tasks that have moved away. Until every worker knows its tasks, any of
    /// them may come back.
    fn remove_unused_state(&mut self, now: Duration) -> Result<()> {
        let (instance, before) = (&*self.instance, std::mem::take(&mut self.unused_since));
        if !instance.workers.iter().all(|worker| worker.lock().is_assigned) {
            return Ok(());
        }
        for folder in instance.directory.folders()? {
            let Some(task) = task_of(&folder) else { continue };
            let Some(_claim) = instance.claim(task) else { continue };
            let since =
                *self.unused_since.entry(task).or_insert(*before.get(&task).unwrap_or(&now));
            if now - since >= instance.config.state_cleanup_delay {
                tracing::info!("deleting the local state of task {task}, which runs elsewhere");
                instance.directory.remove(&folder)?;
            }
        }
        Ok(())
    }
}

fn task_of(folder: &str) -> Option<TaskId> {
    let (sub_topology, partition) = folder.split_once('_')?;
    Some(TaskId { sub_topology: sub_topology.parse().ok()?, partition: partition.parse().ok()? })
}
