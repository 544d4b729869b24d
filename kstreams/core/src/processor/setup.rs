//! What a processor asks for when it is created.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::progress::Number;
use super::scope::TaskEnvironment;
use super::timer::Timer;
use super::{Gate, PunctuationType, Sweeper, TaskClock, TimerId};
use crate::clock::millis;
use crate::state::{
    CachedStore, KeyValueStore, SharedStore, Store, StoreSet, StoreSpec, WindowStore, WindowedStore,
};
use crate::topology::GatePlan;

/// Gives a new processor its stores and timers.
///
/// The builder creates one processor at once to learn which stores it uses, so a supplier must ask
/// for the same stores every time.
pub struct Setup<'a> {
    pub(super) task: &'a TaskEnvironment,
    stores: &'a [&'a StoreSet],
    node: usize,
    pub(super) name: &'a str,
    gates: &'a [(&'a GatePlan, Rc<Gate>)],
    pub(super) used_stores: Vec<Arc<StoreSpec>>,
    /// The stores whose expired entries the node deletes itself.
    pub(super) swept_stores: Vec<String>,
    pub(super) timers: Vec<Timer>,
    pub(super) follows_time: bool,
    pub(super) may_hold: bool,
    pub(super) held_from: Option<Number>,
}

impl<'a> Setup<'a> {
    pub(super) fn new(
        task: &'a TaskEnvironment,
        stores: &'a [&'a StoreSet],
        node: usize,
        gates: &'a [(&'a GatePlan, Rc<Gate>)],
    ) -> Self {
        let (used_stores, swept_stores, timers, follows_time, may_hold, held_from) =
            Default::default();
        Self {
            task,
            stores,
            node,
            name: "",
            gates,
            used_stores,
            swept_stores,
            timers,
            follows_time,
            may_hold,
            held_from,
        }
    }

    /// The stores that `create` asks for.
    pub(crate) fn probe<T>(create: impl FnOnce(&mut Setup<'_>) -> T) -> Vec<Arc<StoreSpec>> {
        let task = TaskEnvironment::default();
        let mut setup = Setup::new(&task, &[], 0, &[]);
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

    pub(crate) fn application_id(&self) -> &str {
        &self.task.application_id
    }

    /// Punctuates whenever time may have moved: after each batch, and often while idle.
    pub(crate) fn follow_time(&mut self) {
        self.follows_time = true;
    }

    /// Lets the node keep records back until the commit, except where time would overtake them: in
    /// the embedded runner, and ahead of windows in the same task. It keeps the number at their
    /// earliest timestamp, or at `i64::MAX` while it has none, and is punctuated with
    /// [`TimerId::FLUSH`] before each commit for which it has some.
    pub(crate) fn flush_before_commit(&mut self) -> Option<Number> {
        self.held_from = self.may_hold.then(Number::default).inspect(|it| it.set(i64::MAX));
        self.held_from.clone()
    }

    /// The node's.
    pub(crate) fn name(&self) -> &str {
        self.name
    }

    /// This node's gate, if time matters at it.
    pub(super) fn gate(&self) -> Option<Rc<Gate>> {
        self.gates.iter().find(|(plan, _)| plan.node == self.node).map(|(_, gate)| gate.clone())
    }

    /// Whether code that can set timestamps may lie between this node and a gate.
    pub(super) fn has_rewriter_ahead(&self) -> bool {
        self.gates.iter().any(|(plan, _)| plan.rewriters.last() > Some(&self.node))
    }

    /// The gates whose time this node can move by the timestamps that it sets.
    pub(super) fn gates_ahead(&self) -> Vec<Rc<Gate>> {
        let ahead = self.gates.iter().filter(|(plan, _)| plan.rewriters.contains(&self.node));
        ahead.map(|(_, gate)| gate.clone()).collect()
    }

    /// Leaves the expiry of `store` to this node, if it has a time to live.
    pub(crate) fn sweeper<K, V>(&mut self, store: &Store<K, V>) -> Option<Sweeper> {
        let sweeper = Sweeper::of(&self.bytes(&store.spec).0, &self.task.numbers, true)?;
        self.swept_stores.push(store.name().to_owned());
        self.follow_time();
        Some(sweeper)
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
