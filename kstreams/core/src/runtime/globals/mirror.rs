//! A worker's caches of the global stores that another worker feeds.

use std::rc::Rc;
use std::sync::Arc;

use super::Parts;
use super::exchange::{Change, Exchange, Inbox};
use super::feed::{LOADING_WAIT, folder};
use crate::Result;
use crate::runtime::Instance;
use crate::state::{StoreSet, trim_caches};

pub(in crate::runtime) struct Mirror {
    instance: Arc<Instance>,
    worker: usize,
    /// Empty until the stores are loaded.
    pub(super) parts: Parts,
    generation: u64,
    steps: u64,
}

impl Mirror {
    pub fn open(instance: &Arc<Instance>, worker: usize) -> Result<Self> {
        instance.globals.lock().retire_if_deleted(&instance.directory)?;
        Ok(Self {
            instance: instance.clone(),
            worker,
            parts: Parts::default(),
            generation: 0,
            steps: 0,
        })
    }

    pub fn is_loaded(&self) -> bool {
        !self.parts.stores.is_empty()
    }

    pub fn step(&mut self) -> Result<bool> {
        let instance = self.instance.clone();
        if !self.is_loaded() {
            instance.clock.wait(&instance.bells[self.worker], LOADING_WAIT);
        }
        self.parts.check_unwritten()?;
        let mut exchange = instance.globals.lock();
        let has_advanced = std::mem::replace(&mut self.steps, exchange.steps) != exchange.steps;
        match (self.is_loaded(), exchange.is_loaded) {
            (true, _) => exchange.check_generation(self.generation)?,
            (false, true) => self.attach(&mut exchange)?,
            (false, false) => return Ok(has_advanced),
        }
        self.parts.clocks.iter().zip(&exchange.stream_times).for_each(|(it, &at)| it.follow(at));
        let inbox = std::mem::take(exchange.inboxes.entry(self.worker).or_default());
        drop(exchange);
        self.apply(&inbox).map(|()| has_advanced)
    }

    fn attach(&mut self, exchange: &mut Exchange) -> Result<()> {
        let Instance { topology, directory, .. } = &*self.instance;
        for sub in topology.sub_topologies().iter().filter(|sub| sub.is_global()) {
            let databases = exchange.databases[&folder(sub)].ignoring_writes();
            self.parts.stores.push(StoreSet::on(databases, directory, &sub.stores)?);
            self.parts.clocks.push(Rc::default());
        }
        exchange.inboxes.insert(self.worker, Inbox::default());
        self.generation = exchange.generation;
        trim_caches(self.parts.stores.iter(), self.instance.cache_budget());
        Ok(())
    }

    fn apply(&self, inbox: &Inbox) -> Result<()> {
        let (sets, budget) = (&self.parts.stores, self.instance.cache_budget());
        if inbox.has_overflowed() {
            sets.iter().try_for_each(StoreSet::roll_back)?;
        }
        for Change { place, key, value, timestamp } in inbox.batches.iter().flat_map(|it| it.iter())
        {
            if let Some(store) = sets[place.0].iter().nth(place.1) {
                store.borrow_mut().restore(key, value.as_deref(), *timestamp);
            }
        }
        if inbox.has_overflowed() || sets.iter().map(StoreSet::cached_bytes).sum::<usize>() > budget
        {
            // This writes nothing, but only what is saved can be evicted.
            sets.iter().try_for_each(StoreSet::save)?;
            trim_caches(sets.iter(), budget);
        }
        Ok(())
    }
}
