//! The life of a running topology: what it has been asked to do, what it is doing, and its end.
//!
//! ```text
//! Rebalancing ⇄ Restoring ⇄ Running ⇄ Paused
//!      └────────────┴─────┬────┴────────┘
//!                      Stopping ─▶ Stopped, or Failed
//! ```

use std::sync::atomic::{AtomicBool, Ordering};

use futures_channel::oneshot;
use futures_util::{FutureExt, future};

use crate::bell::Bell;
use crate::listeners::{Announcer, Event};
use crate::metrics::Shared;
use crate::{Error, Result};

/// What an instance is doing. Whether that goes well is a matter of [`health`](crate::Handle::health).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RunState {
    /// It does not know yet which tasks it has. Every instance starts here.
    Rebalancing,
    /// Some of its tasks are getting their state, after a start, a move or a failure. The others run.
    Restoring,
    /// All of its tasks run.
    Running,
    /// It has committed its work, and processes nothing until it is resumed.
    Paused,
    /// It was asked to stop, or has met an error, and is closing.
    Stopping,
    /// It has stopped because it was asked to.
    Stopped,
    /// An error has stopped it.
    Failed,
}

pub(crate) struct Life {
    /// For each thread that runs tasks.
    pub bells: Vec<Bell>,
    /// For the thread that watches those.
    pub watch_bell: Bell,
    is_stopping: AtomicBool,
    is_pausing: AtomicBool,
    course: Shared<Course>,
    end: future::Shared<oneshot::Receiver<Result<()>>>,
}

struct Course {
    state: RunState,
    threads: Vec<RunState>,
    failure: Option<Error>,
    announcer: Option<Announcer>,
    /// `None` after the end.
    ending: Option<oneshot::Sender<Result<()>>>,
}

impl Default for Life {
    fn default() -> Self {
        Self::new(Vec::new(), None)
    }
}

impl Life {
    pub fn new(bells: Vec<Bell>, announcer: Option<Announcer>) -> Self {
        let ((ending, end), state) = (oneshot::channel(), RunState::Rebalancing);
        let (threads, ending) = (vec![state; bells.len()], Some(ending));
        Self {
            bells,
            watch_bell: Bell::default(),
            is_stopping: false.into(),
            is_pausing: false.into(),
            course: Shared::new(Course { state, threads, failure: None, announcer, ending }),
            end: end.shared(),
        }
    }

    pub fn state(&self) -> RunState {
        self.course.lock().state
    }

    pub fn is_stopping(&self) -> bool {
        self.is_stopping.load(Ordering::SeqCst)
    }

    pub fn is_pausing(&self) -> bool {
        self.is_pausing.load(Ordering::SeqCst)
    }

    pub fn set_pausing(&self, is_pausing: bool) {
        self.is_pausing.store(is_pausing, Ordering::SeqCst);
        self.bells.iter().for_each(Bell::ring);
    }

    /// The first failure stands, even one that comes while closing.
    pub fn stop(&self, failure: Option<&Error>) {
        self.change(|course| {
            course.failure = course.failure.take().or_else(|| failure.cloned());
            self.is_stopping.store(true, Ordering::SeqCst);
        });
        self.bells.iter().chain([&self.watch_bell]).for_each(Bell::ring);
    }

    pub fn cause_of_stop(&self) -> Option<Error> {
        self.is_stopping().then(|| self.course.lock().failure.clone().unwrap_or(Error::Stopped))
    }

    /// What one thread is doing.
    pub fn report(&self, thread: usize, state: RunState) {
        self.change(|course| course.threads[thread] = state);
    }

    pub fn announce(&self, event: Event) {
        self.course.lock().announcer.iter().for_each(|announcer| announcer.send(event));
    }

    /// For the last thread, once the others have gone. It waits until the listeners have heard all.
    pub fn end(&self) -> Result<()> {
        self.stop(None);
        let ending = self.change(|course| course.ending.take());
        let (announcer, failure) = self.change(|it| (it.announcer.take(), it.failure.clone()));
        announcer.into_iter().for_each(Announcer::finish);
        let outcome = failure.map_or(Ok(()), Err);
        let _ = ending.map(|ending| ending.send(outcome.clone()));
        outcome
    }

    pub fn ended(&self) -> impl Future<Output = Result<()>> + use<> {
        self.end.clone().map(|outcome| outcome.unwrap_or(Err(Error::Stopped)))
    }

    fn change<T>(&self, change: impl FnOnce(&mut Course) -> T) -> T {
        let course = &mut *self.course.lock();
        let (result, from) = (change(course), course.state);
        let any = |state| course.threads.contains(&state);
        course.state = match (&course.ending, &course.failure) {
            (None, Some(_)) => RunState::Failed,
            (None, None) => RunState::Stopped,
            _ if self.is_stopping() => RunState::Stopping,
            _ => [RunState::Rebalancing, RunState::Restoring, RunState::Running]
                .into_iter()
                .find(|&state| any(state))
                .unwrap_or(RunState::Paused),
        };
        if let Some(announcer) = course.announcer.as_ref().filter(|_| course.state != from) {
            announcer.send(Event::State(from, course.state));
        }
        result
    }
}
