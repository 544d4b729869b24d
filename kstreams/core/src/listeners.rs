//! The application's listeners. They run in order on a thread of their own, so a slow one holds up no
//! task, and one may call the [`Handle`](crate::Handle).

use std::fmt;
use std::sync::Arc;
use std::thread::JoinHandle;

use crossbeam_channel::{Sender, bounded};

use crate::error::catch_panic;
use crate::{Config, Error, Result, RunState, TaskId};

const WAITING_EVENTS: usize = 4096;

/// How far the restore of one task has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RestoreProgress {
    /// The task, with all of its stores.
    pub task: TaskId,
    /// What has just happened.
    pub stage: RestoreStage,
    /// The changelog offsets that were to be read at the start.
    pub total: u64,
    /// Those that are left.
    pub remaining: u64,
}

/// A restore is `Started`, may have `Advanced`, and ends in one of the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestoreStage {
    /// The task lacks part of its changelogs.
    Started,
    /// More has been read. It is told at most four times a second.
    Advanced,
    /// The state is complete.
    Finished,
    /// The task has moved away, or will start again after a failure, or the instance stops.
    Interrupted,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Event {
    State(RunState, RunState),
    Restore(RestoreProgress),
}

#[derive(Clone, Default)]
pub(crate) struct Listeners(Vec<Arc<dyn Fn(Event) + Send + Sync>>);

impl fmt::Debug for Listeners {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.len().fmt(f)
    }
}

/// Listeners are called one at a time, on a thread of their own. The instance's end waits for them,
/// so a listener may ask for a [`stop`](crate::Handle::stop) but must not wait for it.
impl Config {
    /// Adds a listener that gets the old and the new [`RunState`] at every change.
    ///
    /// ```
    /// # use kstreams::{prelude::*, embedded::EmbeddedStreams, RunState::*};
    /// # let builder = StreamsBuilder::new();
    /// # builder.stream("in", Consumed::with(Utf8, Utf8)).to("out", Produced::with(Utf8, Utf8));
    /// # let state_dir = tempfile::tempdir().unwrap();
    /// let (sender, states) = std::sync::mpsc::channel();
    /// let mut config = Config::new("copy", state_dir.path());
    /// config.on_state(move |_, new| sender.send(new).unwrap());
    ///
    /// EmbeddedStreams::start(&builder.build()?, &config, drop)?.close()?;
    /// assert_eq!(Vec::from_iter(states.try_iter()), [Running, Stopping, Stopped]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn on_state(&mut self, listener: impl Fn(RunState, RunState) + Send + Sync + 'static) {
        self.listeners.0.push(Arc::new(move |event| {
            if let Event::State(old, new) = event {
                listener(old, new);
            }
        }));
    }

    /// Adds a listener for the tasks that restore from their changelogs. It hears nothing of a task
    /// whose local state is complete, nor of standbys.
    ///
    /// ```
    /// let mut config = kstreams::Config::new("word-count", "state");
    /// config.on_restore(|it| println!("task {}: {} of {} left", it.task, it.remaining, it.total));
    /// ```
    pub fn on_restore(&mut self, listener: impl Fn(RestoreProgress) + Send + Sync + 'static) {
        self.listeners.0.push(Arc::new(move |event| {
            if let Event::Restore(progress) = event {
                listener(progress);
            }
        }));
    }
}

pub(crate) struct Announcer {
    events: Sender<Event>,
    thread: JoinHandle<()>,
}

impl Announcer {
    /// `None` if nobody listens.
    pub fn start(Listeners(listeners): Listeners) -> Result<Option<Self>> {
        if listeners.is_empty() {
            return Ok(None);
        }
        let (events, waiting) = bounded(WAITING_EVENTS);
        let tell = move |event| {
            for listener in &listeners {
                let called = catch_panic(|| {
                    listener(event);
                    Ok(())
                });
                called.unwrap_or_else(|_| tracing::error!("a listener panicked at {event:?}"));
            }
        };
        let thread = std::thread::Builder::new().name("kstreams-listen".into());
        let thread = thread.spawn(move || waiting.iter().for_each(tell));
        Ok(Some(Self { events, thread: thread.map_err(Error::processor)? }))
    }

    /// It never waits. Mere progress is left out while the listeners are behind.
    pub fn send(&self, event: Event) {
        let is_progress = matches!(event, Event::Restore(it) if it.stage == RestoreStage::Advanced);
        if is_progress && self.events.len() > WAITING_EVENTS / 4 {
            return;
        }
        if self.events.try_send(event).is_err() {
            tracing::warn!("a listener does not return, so it misses {event:?}");
        }
    }

    pub fn finish(self) {
        drop(self.events);
        let _ = self.thread.join();
    }
}
