//! What a processor asks for when it is created.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::context::TaskEnvironment;
use super::timer::Timer;
use super::{PunctuationType, TaskClock, TimerId};
use crate::clock::millis;
use crate::state::{
    CachedStore, KeyValueStore, SharedStore, Store, StoreSet, StoreSpec, WindowStore, WindowedStore,
};

/// Gives a new processor its stores and timers.
///
/// The builder creates one processor at once to learn which stores it uses, so a supplier must ask
/// for the same stores every time.
pub struct Setup<'a> {
    pub(super) task: &'a TaskEnvironment,
    stores: &'a [&'a StoreSet],
    pub(super) used_stores: Vec<Arc<StoreSpec>>,
    pub(super) timers: Vec<Timer>,
}

impl<'a> Setup<'a> {
    pub(super) fn new(task: &'a TaskEnvironment, stores: &'a [&'a StoreSet]) -> Self {
        Self { task, stores, used_stores: Vec::new(), timers: Vec::new() }
    }

    /// The stores that `create` asks for.
    pub(crate) fn probe<T>(create: impl FnOnce(&mut Setup<'_>) -> T) -> Vec<Arc<StoreSpec>> {
        let task = TaskEnvironment::default();
        let mut setup = Setup::new(&task, &[]);
        create(&mut setup);
        setup.used_stores
    }

    /// This task's part of `store`. Processors that use the same store run in the same task.
    pub fn store<K, V>(&mut self, store: &Store<K, V>) -> KeyValueStore<K, V> {
        let (bytes, clock) = self.bytes(&store.spec);
        KeyValueStore::new(store, bytes, clock)
    }

    /// As [`store`](Self::store), for a store of windows or sessions.
    pub fn window_store<K, V>(&mut self, store: &WindowedStore<K, V>) -> WindowStore<K, V> {
        let (bytes, clock) = self.bytes(&store.store.spec);
        WindowStore::new(store, bytes, clock)
    }

    /// Calls [`Processor::punctuate`](super::Processor::punctuate) every `interval`.
    pub fn schedule(&mut self, interval: Duration, clock: PunctuationType) -> TimerId {
        let id = TimerId(self.timers.len());
        let now = match clock {
            PunctuationType::StreamTime => self.task.clock.stream_time(),
            PunctuationType::WallClock => Some(self.task.clock.wall.get()),
        };
        self.timers.push(Timer::new(id, clock, millis(interval).max(1), now));
        id
    }

    /// Punctuates whenever the runtime ticks: after each batch, and often while idle.
    pub(crate) fn schedule_every_tick(&mut self) {
        self.timers.push(Timer::new(
            TimerId(self.timers.len()),
            PunctuationType::WallClock,
            0,
            None,
        ));
    }

    pub(crate) fn bytes(&mut self, spec: &Arc<StoreSpec>) -> (SharedStore, Rc<TaskClock>) {
        if !self.used_stores.iter().any(|used| Arc::ptr_eq(used, spec)) {
            self.used_stores.push(spec.clone());
        }
        let store = self.stores.iter().find_map(|stores| stores.find(&spec.name)).cloned();
        let detached = || Rc::new(RefCell::new(CachedStore::detached(spec.clone())));
        (store.unwrap_or_else(detached), self.task.clock.clone())
    }
}
