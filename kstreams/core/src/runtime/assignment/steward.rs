//! The instance's member of the group. It has a thread of its own, so that neither a slow record
//! holds up the group nor the group a record.

use std::sync::Arc;
use std::time::Duration;

use super::crew::Crew;
use super::post::Shape;
use super::term::Term;
use super::{Partitions, members_topic};
use crate::runtime::Instance;
use crate::runtime::ports::{HEARTBEAT, Membership};
use crate::{Recovery, Result};

/// Alone and idle, where the bell rings for everything that matters.
const LONG_PAUSE: Duration = Duration::from_secs(5);
const BACKOFF: Duration = Duration::from_millis(500);
/// An outage should not hold up a stop.
const LAST_ROLL_TIMEOUT: Duration = Duration::from_millis(300);

pub struct Steward {
    instance: Arc<Instance>,
    /// `None` if there is nothing to share out, and while a worker is stuck.
    membership: Option<Box<dyn Membership>>,
    /// `None` while it is not in the group.
    term: Option<Term>,
    /// The member id of the last term, and the serial of its last post. A client can take itself for
    /// lost, and then go on under the same id.
    last_term: (String, u64),
    crew: Crew,
    has_tasks: bool,
    /// On the clock's uptime.
    retry_at: Duration,
    /// How many commits the workers had made at the last step.
    commits: u64,
    is_done: bool,
}

impl Steward {
    pub fn new(instance: &Arc<Instance>) -> Result<Self> {
        let (mut crew, none) = (Crew::new(instance), Partitions::new());
        let has_tasks = !Shape::of(instance).partitions().is_empty();
        if !has_tasks {
            crew.assign((&none, &none), || None, true);
        }
        Ok(Self {
            instance: instance.clone(),
            membership: has_tasks.then(|| join(instance)).transpose()?,
            term: None,
            last_term: Default::default(),
            crew,
            has_tasks,
            retry_at: Duration::ZERO,
            commits: 0,
            is_done: false,
        })
    }

    /// Whether the instance is stopping, and its workers have let go of their tasks.
    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// Answers what has happened, and waits for more. After an error the instance has to stop.
    pub fn step(&mut self) -> Result<()> {
        let (instance, is_stopping) = (self.instance.clone(), self.instance.is_stopping());
        if is_stopping {
            self.term.iter_mut().for_each(|term| term.leave(&mut self.crew));
            self.crew.withdraw_orders();
            self.is_done = self.crew.held().is_empty();
        }
        if self.has_tasks && (is_stopping || instance.clock.uptime() >= self.retry_at) {
            let outcome = self.follow_group();
            let (now, mut failures) = (instance.clock.uptime(), instance.group_failures.lock());
            match (outcome, self.term.as_ref().and_then(|term| term.obstacle.as_ref())) {
                (Err(error), _) if error.recovery() == Recovery::Stop => return Err(error),
                (Err(error), _) => {
                    tracing::warn!("{error}");
                    failures.note(&error, now);
                    self.retry_at = now + BACKOFF;
                }
                (Ok(()), Some(obstacle)) => failures.note(obstacle, now),
                (Ok(()), None) if self.term.as_ref().is_some_and(|it| it.roll_due.is_none()) => {
                    failures.clear();
                }
                (Ok(()), None) => {}
            }
        }
        self.crew.close_unwanted_stores();
        if !self.is_done {
            instance.clock.wait(&instance.steward_bell, self.pause());
        }
        Ok(())
    }

    /// Until the next heartbeat. It keeps their beat, however often the bell rings in between.
    fn pause(&mut self) -> Duration {
        let commits = self.instance.handle.metrics.lock().commits;
        let is_idle = std::mem::replace(&mut self.commits, commits) == commits;
        let is_alone = |term: &Term| term.board.is_none() && term.roll_due.is_none();
        if !self.has_tasks || (is_idle && self.term.as_ref().is_some_and(is_alone)) {
            return LONG_PAUSE;
        }
        let late = self.instance.clock.uptime().as_micros() % HEARTBEAT.as_micros();
        HEARTBEAT - Duration::from_micros(late as u64)
    }

    /// A member that stops without leaving holds up every rebalance for its session timeout. But a
    /// lone one keeps its place, so that its restart needs no rebalance at all.
    pub fn close(&mut self) {
        let Some(membership) = &mut self.membership else { return };
        let roll = membership.roll(LAST_ROLL_TIMEOUT);
        if roll.is_ok_and(|roll| roll.is_none_or(|members| members.len() > 1)) {
            membership.leave();
        }
    }

    fn follow_group(&mut self) -> Result<()> {
        if self.crew.has_stuck_worker() {
            if let Some(mut membership) = self.membership.take() {
                tracing::warn!("leaving the tasks to other instances, since a thread is stuck");
                self.end_term();
                membership.leave();
            }
            return Ok(());
        }
        let membership = match self.membership.take() {
            Some(membership) => membership,
            None => join(&self.instance)?,
        };
        let membership = self.membership.insert(membership);
        let (has_rebalanced, member) = (membership.poll(), membership.id());
        if self.term.as_ref().is_some_and(|term| Some(&term.own.member) != member.as_ref()) {
            self.end_term();
        }
        let has_rebalanced = has_rebalanced.inspect_err(|_| self.call_roll())?;
        // What the workers still have was claimed by the last term.
        if let Some(member) = member.filter(|_| self.term.is_none() && self.crew.held().is_empty())
            && !self.instance.is_stopping()
        {
            let serial = if member == self.last_term.0 { self.last_term.1 } else { 0 };
            self.term = Some(Term::begin(&self.instance, member, serial));
        }
        if has_rebalanced {
            self.call_roll();
        }
        match (&mut self.term, &self.membership) {
            (Some(term), Some(membership)) => term.step(&**membership, &mut self.crew),
            _ => Ok(()),
        }
    }

    fn call_roll(&mut self) {
        self.term.iter_mut().for_each(|term| term.roll_due = Some(Duration::ZERO));
    }

    fn end_term(&mut self) {
        self.crew.dismiss();
        self.instance.hosts.set(Vec::new());
        if let Some(term) = self.term.take() {
            self.last_term = (term.own.member, term.own.serial);
        }
    }
}

fn join(instance: &Instance) -> Result<Box<dyn Membership>> {
    let Instance { config, directory, log, steward_bell, .. } = instance;
    let name = config.static_membership.then(|| directory.instance_id().to_owned());
    log.join(name, members_topic(&config.application_id), steward_bell)
}
