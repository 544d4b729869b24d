//! One topic's life: who wants it, what its publisher has been told, and when it ends.

use std::mem::replace;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use rtd_service::Backoff;
use serde::{Deserialize, Serialize};

use super::Timers;
use crate::subject::Subject;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Owner {
    Remote { publisher: String, callback: String, creator: IpAddr },
    Pipeline(Subject),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Start,
    Stop,
    /// Only find out whether the publisher is still there.
    Probe,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    Call { callback: String, action: Action },
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Done,
    /// The publisher is there, but answered with an error.
    Refused,
    Unreachable,
}

/// Signs that the publisher may have gone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    None,
    LeftBroker,
    /// A will that the broker's log does not bear out. Any client can publish one.
    UnprovenWill,
}

pub(super) struct Topic {
    pub owner: Owner,
    pub is_subscribed: bool,
    /// It may have a subscriber that we do not know of.
    pub is_assumed: bool,
    pub is_deleted: bool,
    pub active_at: Instant,
    pub task: Option<Task>,
    was_wanted: bool,
    /// `None` after a failed call, which may or may not have been acted on.
    told: Option<Action>,
    retry_at: Option<Instant>,
    backoff: Backoff,
    unreachable_since: Option<Instant>,
    is_publisher_offline: bool,
    suspicion: Suspicion,
    /// Raised since the last call began, so that call's answer says nothing about it.
    new_suspicion: Suspicion,
}

impl Topic {
    pub fn new(owner: Owner, is_assumed: bool, now: Instant) -> Self {
        Self {
            owner,
            is_subscribed: false,
            is_assumed,
            is_deleted: false,
            active_at: now,
            task: None,
            was_wanted: false,
            // One that is assumed may have been started before a restart.
            told: (!is_assumed).then_some(Action::Stop),
            retry_at: None,
            backoff: Backoff::new(FIRST_RETRY, LONGEST_RETRY),
            unreachable_since: None,
            is_publisher_offline: false,
            suspicion: Suspicion::None,
            new_suspicion: Suspicion::None,
        }
    }

    pub fn is_wanted(&self, has_wildcard: bool) -> bool {
        !self.is_deleted && (self.is_subscribed || self.is_assumed || has_wildcard)
    }

    pub fn is_of(&self, id: &str) -> bool {
        matches!(&self.owner, Owner::Remote { publisher, .. } if publisher == id)
    }

    pub fn delete(&mut self) {
        if !replace(&mut self.is_deleted, true) {
            self.retry_at = None;
        }
    }

    pub fn lose_sight(&mut self) {
        (self.is_subscribed, self.is_assumed) = (false, true);
        self.is_publisher_offline = false;
        // Its will may go unheard.
        self.suspect(Suspicion::LeftBroker);
    }

    pub fn publisher_connected(&mut self) {
        self.is_publisher_offline = false;
    }

    pub fn publisher_disconnected(&mut self) {
        self.is_publisher_offline = true;
        self.suspect(Suspicion::LeftBroker);
    }

    pub fn hear_will(&mut self) {
        if self.is_publisher_offline {
            self.delete();
        } else {
            self.suspect(Suspicion::UnprovenWill);
        }
    }

    fn suspect(&mut self, suspicion: Suspicion) {
        self.new_suspicion = self.new_suspicion.max(suspicion);
    }

    pub fn is_retrying(&self) -> bool {
        self.retry_at.is_some()
    }

    pub fn due(&mut self, has_wildcard: bool, timers: Timers, now: Instant) -> Option<Task> {
        let is_wanted = self.is_wanted(has_wildcard);
        if replace(&mut self.was_wanted, is_wanted) != is_wanted {
            (self.active_at, self.retry_at) = (now, None);
        }
        if self.task.is_some() || self.retry_at.is_some_and(|at| now < at) {
            return None;
        }
        self.suspicion = self.suspicion.max(replace(&mut self.new_suspicion, Suspicion::None));
        let is_idle_for = |limit| !is_wanted && now.duration_since(self.active_at) >= limit;
        let callback = match &self.owner {
            _ if self.is_deleted => return Some(Task::Delete),
            Owner::Pipeline(_) => return is_idle_for(timers.expiry).then_some(Task::Delete),
            Owner::Remote { callback, .. } => callback,
        };
        let state = if is_wanted { Action::Start } else { Action::Stop };
        let action = if self.told != Some(state) || is_idle_for(timers.reminder) {
            state
        } else if self.suspicion != Suspicion::None {
            Action::Probe
        } else {
            return None;
        };
        Some(Task::Call { callback: callback.clone(), action })
    }

    pub fn finish(&mut self, answer: Answer, timers: Timers, now: Instant) {
        if let Some(Task::Call { action, .. }) = self.task.take() {
            if action != Action::Probe {
                self.told = (answer == Answer::Done).then_some(action);
                self.active_at = now;
            }
            if answer == Answer::Unreachable {
                // It may come back as a new process, which knows nothing of earlier calls.
                self.told = None;
                let away = now.duration_since(*self.unreachable_since.get_or_insert(now));
                if away >= timers.expiry || self.suspicion == Suspicion::UnprovenWill {
                    self.delete();
                }
            } else {
                (self.unreachable_since, self.suspicion) = (None, Suspicion::None);
            }
            if self.is_deleted {
                return;
            }
        }
        if answer == Answer::Done {
            self.backoff.reset();
            self.retry_at = None;
        } else {
            self.retry_at = Some(now + self.backoff.next_delay());
        }
    }
}
