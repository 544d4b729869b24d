//! The table of topics, and what is due for each. It does no I/O and reads no clock.
//!
//! A publisher is brought to its topic's present state rather than sent each change, so a slow one
//! builds up no backlog, and with one call under way per topic none can overtake another.

#[cfg(test)]
mod tests;
mod topic;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use uuid::Uuid;

use self::topic::Topic;
pub(crate) use self::topic::{Action, Answer, Owner, Task};
use crate::broker::{Event, Reach};
use crate::subject::Subject;

/// So that a stuck publisher with many topics leaves room for the others.
const MAX_CALLS_TO_ONE: usize = 8;
const MAX_TASKS: usize = 512;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timers {
    /// Between reminders to the publisher of a topic that nobody wants.
    pub reminder: Duration,
    /// Until a topic goes whose publisher cannot be reached, or whose subject nobody wants.
    pub expiry: Duration,
}

pub(crate) struct Hub {
    timers: Timers,
    topics: HashMap<Uuid, Topic>,
    subjects: HashMap<Subject, Uuid>,
    /// Why the broker cannot be watched.
    blindness: Option<String>,
    has_wildcard: bool,
    /// A wildcard subscription was in force when sight was lost, and may still be.
    had_wildcard: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Counts {
    pub idle: usize,
    pub subscribed: usize,
    /// Published only because somebody might be listening.
    pub assumed: usize,
}

impl Hub {
    pub fn new(timers: Timers, had_wildcard: bool) -> Self {
        Self {
            timers,
            topics: HashMap::new(),
            subjects: HashMap::new(),
            blindness: Some("connecting".into()),
            has_wildcard: false,
            had_wildcard,
        }
    }

    pub fn add(&mut self, id: Uuid, owner: Owner, now: Instant) {
        if let Owner::Pipeline(subject) = &owner {
            self.subjects.insert(subject.clone(), id);
        }
        // Nobody can have subscribed to a new name, except with a wildcard.
        let is_assumed = self.blindness.is_some() || self.had_wildcard;
        self.topics.insert(id, Topic::new(owner, is_assumed, now));
    }

    pub fn owner(&self, id: Uuid) -> Option<&Owner> {
        self.topics.get(&id).map(|topic| &topic.owner)
    }

    pub fn is_retrying(&self, id: Uuid) -> bool {
        self.topics.get(&id).is_some_and(Topic::is_retrying)
    }

    /// How long it is safe to go without asking what is [due](Self::due), while nothing happens.
    pub fn pause(&self) -> Duration {
        const SHORTEST: Duration = Duration::from_millis(250);
        const LONGEST: Duration = Duration::from_secs(2);
        match self.topics.values().any(Topic::is_retrying) {
            true => SHORTEST,
            false => (self.timers.reminder.min(self.timers.expiry) / 16).clamp(SHORTEST, LONGEST),
        }
    }

    /// How many topics the pipeline has, or how many the other publishers have.
    pub fn len(&self, of_pipeline: bool) -> usize {
        if of_pipeline { self.subjects.len() } else { self.topics.len() - self.subjects.len() }
    }

    /// The subject's topic, whose idle time starts again because somebody has asked for it.
    pub fn renew(&mut self, subject: &Subject, now: Instant) -> Option<Uuid> {
        let id = *self.subjects.get(subject)?;
        self.topics.get_mut(&id)?.active_at = now;
        Some(id)
    }

    /// The subject's topic, between its START and its STOP.
    pub fn started(&self, subject: &Subject) -> Option<Uuid> {
        let is_wanted = |id: &Uuid| self.topics[id].is_wanted(self.has_wildcard);
        self.subjects.get(subject).copied().filter(is_wanted)
    }

    /// The topic stays in the table until its deletion message is confirmed.
    pub fn delete(&mut self, id: Uuid) {
        let Some(topic) = self.topics.get_mut(&id) else { return };
        topic.delete();
        if let Owner::Pipeline(subject) = &topic.owner
            && self.subjects.get(subject) == Some(&id)
        {
            self.subjects.remove(subject);
        }
    }

    pub fn blindness(&self) -> Option<&str> {
        self.blindness.as_deref()
    }

    pub fn may_have_wildcard(&self) -> bool {
        self.has_wildcard || self.had_wildcard
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for topic in self.topics.values().filter(|topic| !topic.is_deleted) {
            *match (topic.is_subscribed || self.has_wildcard, topic.is_assumed) {
                (true, _) => &mut counts.subscribed,
                (false, true) => &mut counts.assumed,
                (false, false) => &mut counts.idle,
            } += 1;
        }
        counts
    }

    pub fn observe(&mut self, event: Event) {
        let topics = self.topics.values_mut();
        let is_gained = matches!(event, Event::Subscribed(_));
        match event {
            Event::Watching => self.blindness = None,
            Event::Blind(cause) => {
                topics.for_each(Topic::lose_sight);
                self.had_wildcard |= std::mem::take(&mut self.has_wildcard);
                self.blindness = Some(cause);
            }
            Event::Unsure => topics.for_each(|topic| topic.is_assumed = true),
            Event::Sure => {
                topics.for_each(|topic| topic.is_assumed = false);
                self.had_wildcard = false;
            }
            Event::Subscribed(reach) | Event::Unsubscribed(reach) => match reach {
                Reach::All => self.has_wildcard = is_gained,
                Reach::One(id) => {
                    self.topics.entry(id).and_modify(|topic| topic.is_subscribed = is_gained);
                }
            },
            Event::Connected(id) => {
                topics.filter(|topic| topic.is_of(&id)).for_each(Topic::publisher_connected);
            }
            Event::Disconnected(id) => {
                topics.filter(|topic| topic.is_of(&id)).for_each(Topic::publisher_disconnected);
            }
            Event::Will(id) => topics.filter(|topic| topic.is_of(&id)).for_each(Topic::hear_will),
        }
    }

    /// What to start now. Each task must be answered through [`Hub::finish`].
    pub fn due(&mut self, now: Instant) -> Vec<(Uuid, Task)> {
        let mut calls = HashMap::<String, usize>::new();
        let mut under_way = 0;
        for topic in self.topics.values().filter(|topic| topic.task.is_some()) {
            under_way += 1;
            if let Some(Task::Call { callback, .. }) = &topic.task {
                *calls.entry(callback.clone()).or_default() += 1;
            }
        }
        let mut tasks = Vec::new();
        for (id, topic) in &mut self.topics {
            let Some(task) = topic.due(self.has_wildcard, self.timers, now) else { continue };
            if let Task::Call { callback, .. } = &task {
                let calls = calls.entry(callback.clone()).or_default();
                if *calls >= MAX_CALLS_TO_ONE {
                    continue;
                }
                *calls += 1;
            }
            if under_way + tasks.len() < MAX_TASKS {
                topic.task = Some(task.clone());
                tasks.push((*id, task));
            }
        }
        for (id, _) in tasks.iter().filter(|(_, task)| *task == Task::Delete) {
            self.delete(*id);
        }
        tasks
    }

    pub fn finish(&mut self, id: Uuid, answer: Answer, now: Instant) {
        let Some(topic) = self.topics.get_mut(&id) else { return };
        if topic.task == Some(Task::Delete) && answer == Answer::Done {
            self.topics.remove(&id);
        } else {
            topic.finish(answer, self.timers, now);
        }
    }
}
