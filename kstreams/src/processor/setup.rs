//! What a processor asks for when it is created.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::context::TaskEnvironment;
use super::timer::Timer;
use super::{PunctuationType, TaskClock, TimerId};
use crate::clock::millis;
use crate::state::{CachedStore, KeyValueStore, SharedStore, Store, StoreSet, StoreSpec};

/// Gives a new processor its stores and timers.
///
/// The builder creates one processor at once to learn which stores it uses, so a supplier must ask
/// for the same stores every time.
pub struct Setup<'a> {
    pub(super) task: &'a TaskEnvironment,
    stores: Option<&'a StoreSet>,
    pub(super) used_stores: Vec<Arc<StoreSpec>>,
    pub(super) timers: Vec<Timer>,
}

impl<'a> Setup<'a> {
    pub(super) fn new(task: &'a TaskEnvironment, stores: Option<&'a StoreSet>) -> Self {
        Self { task, stores, used_stores: Vec::new(), timers: Vec::new() }
    }

    /// The stores that `create` asks for.
    pub(crate) fn probe<T>(create: impl FnOnce(&mut Setup<'_>) -> T) -> Vec<Arc<StoreSpec>> {
        let task = TaskEnvironment::default();
        let mut setup = Setup::new(&task, None);
        create(&mut setup);
        setup.used_stores
    }

    /// This task's part of `store`. Processors that use the same store run in the same task.
    pub fn store<K, V>(&mut self, store: &Store<K, V>) -> KeyValueStore<K, V> {
        let (bytes, clock) = self.bytes(&store.spec);
        KeyValueStore::new(store, bytes, clock)
    }

    /// Calls [`Processor::punctuate`](super::Processor::punctuate) every `interval`.
    pub fn schedule(&mut self, interval: Duration, clock: PunctuationType) -> TimerId {
        let id = TimerId(self.timers.len());
        let now = match clock {
            PunctuationType::StreamTime => self.task.clock.stream_time(),
            PunctuationType::WallClock => Some(self.task.clock.wall.get()),
        };
        self.timers.push(Timer::new(id, clock, millis(interval), now));
        id
    }

    pub(crate) fn bytes(&mut self, spec: &Arc<StoreSpec>) -> (SharedStore, Rc<TaskClock>) {
        self.used_stores.push(spec.clone());
        let store = self.stores.and_then(|stores| stores.find(&spec.name)).cloned();
        let detached = || Rc::new(RefCell::new(CachedStore::detached(spec.clone())));
        (store.unwrap_or_else(detached), self.task.clock.clone())
    }
}
