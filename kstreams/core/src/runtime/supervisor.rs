//! Watches from outside the workers: it carries time between tasks, measures lag, decides health,
//! checks that the topics are still what they were, and clears away what is no longer needed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Instance;
use super::health::{Failures, Lagging, Position};
use super::layout::has_grown;
use super::ports::Offsets;
use super::survey::{Meeting, Notice, Survey};
use crate::{Error, Recovery, Result, TaskId};

const SURVEY_INTERVAL: Duration = Duration::from_secs(2);
/// Where windows wait for surveys: while tasks commit, and while they do not.
const BUSY_INTERVAL: Duration = Duration::from_millis(200);
const QUIET_INTERVAL: Duration = Duration::from_secs(1);
const QUIET_AFTER: Duration = Duration::from_secs(3);
const TOPIC_CHECK_INTERVAL: Duration = Duration::from_secs(4);
/// A broker that has just started can lack a topic for a moment.
const MISSING_AFTER: Duration = Duration::from_secs(6);
const PURGE_INTERVAL: Duration = Duration::from_secs(30);

pub struct Supervisor {
    instance: Arc<Instance>,
    survey: Survey,
    meetings: Vec<Meeting>,
    lagging: Lagging,
    failures: Failures,
    purged: Offsets,
    /// These are all on the clock's uptime.
    moved_at: Duration,
    checked_at: Duration,
    purged_at: Duration,
    missing_since: BTreeMap<String, Duration>,
    unused_since: BTreeMap<TaskId, Duration>,
}

impl Supervisor {
    pub fn new(instance: &Arc<Instance>) -> Self {
        let now = instance.clock.uptime();
        Self {
            instance: instance.clone(),
            survey: Survey::default(),
            meetings: Meeting::all(instance),
            lagging: Lagging::default(),
            failures: Failures::default(),
            purged: Offsets::new(),
            moved_at: now,
            checked_at: now,
            purged_at: now,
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

    /// An error means that the instance has to stop.
    pub fn step(&mut self) -> Result<()> {
        let workers = self.instance.workers.iter();
        let positions: Vec<_> =
            workers.flat_map(|worker| worker.lock().positions.clone()).collect();
        let outcome = self.check_topics().and_then(|()| self.take_survey(&positions));
        let now = self.instance.clock.uptime();
        match outcome {
            Err(error) if error.recovery() == Recovery::Stop => return Err(error),
            Err(error) => self.failures.note(&error, now),
            Ok(()) => {
                self.failures.clear();
                let tidied = self.purge(&positions, now).and(self.remove_unused_state(now));
                tidied.unwrap_or_else(|error| tracing::warn!("{error}"));
            }
        }
        self.judge_health(now);
        Ok(())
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
        *instance.notices.lock() = notices;
        *instance.handle.router.orderly.lock() = survey.orderly_stores(instance);

        let mut metrics = instance.handle.metrics.lock();
        metrics.tasks.iter_mut().for_each(|(id, task)| task.lag = lags.get(id).copied());
        self.lagging.update(positions, &survey.ends, now);
        if survey.has_moved {
            self.moved_at = now;
        }
        Ok(())
    }

    fn check_topics(&mut self) -> Result<()> {
        let now = self.instance.clock.uptime();
        if now - self.checked_at < TOPIC_CHECK_INTERVAL {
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
        let found = (workers.find_map(|(index, status)| status.lock().problem(index, now)))
            .or_else(|| self.failures.lasting(now))
            .or_else(|| self.lagging.stalled(now));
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

    /// Deletes the repartition records that have been processed.
    fn purge(&mut self, positions: &[Position], now: Duration) -> Result<()> {
        if now - self.purged_at < PURGE_INTERVAL {
            return Ok(());
        }
        self.purged_at = now;
        let layout = &self.instance.layout;
        let is_own = |(sub, input): (usize, usize)| layout.subs[sub].inputs[input].is_repartition;
        let own = positions.iter().filter(|at| layout.reader(&at.partition.0).is_some_and(is_own));
        let processed: Offsets = own.map(|at| (at.partition.clone(), at.committed)).collect();
        if processed != self.purged && !processed.is_empty() {
            self.instance.log.purge(&processed)?;
            self.purged = processed;
        }
        Ok(())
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
