//! The stores that are saved together: those of one task, or all of an embedded topology.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::engine::Database;
use super::{CachedStore, Databases, SharedStore, StateDirectory, StoreSpec};
use crate::Result;

/// Named values to save in one batch with the stores.
#[derive(Default)]
pub(crate) struct Notes(Vec<(String, Option<Vec<u8>>)>);

impl Notes {
    pub fn add(&mut self, name: String, value: &impl Serialize) {
        self.0.push((name, postcard::to_stdvec(value).ok()));
    }
}

pub(crate) struct StoreSet {
    memory: Arc<dyn Database>,
    disk: Option<Arc<dyn Database>>,
    stores: Vec<SharedStore>,
}

impl StoreSet {
    /// Opens `specs`, with the persistent ones in one database at `folder` under `directory`.
    pub fn open(
        directory: &StateDirectory,
        folder: &str,
        specs: &[Arc<StoreSpec>],
    ) -> Result<Self> {
        Self::on(Databases::open(directory, folder, specs)?, directory, specs)
    }

    pub fn on(
        Databases { memory, disk }: Databases,
        directory: &StateDirectory,
        specs: &[Arc<StoreSpec>],
    ) -> Result<Self> {
        let open = |spec: &Arc<StoreSpec>| {
            let database = disk.as_ref().filter(|_| spec.persistent).unwrap_or(&memory).clone();
            let store = CachedStore::open(spec.clone(), directory.application_id(), database)?;
            Ok(Rc::new(RefCell::new(store)))
        };
        let stores = specs.iter().map(open).collect::<Result<_>>()?;
        Ok(Self { memory, disk, stores })
    }

    /// Drops every change since the last save.
    pub fn into_databases(self) -> Databases {
        Databases { memory: self.memory, disk: self.disk }
    }

    pub fn iter(&self) -> impl Iterator<Item = &SharedStore> {
        self.stores.iter()
    }

    pub fn find(&self, name: &str) -> Option<&SharedStore> {
        self.iter().find(|store| store.borrow().spec.name == name)
    }

    /// Saves every cached change. Call it only when all of them are committed.
    pub fn save(&self) -> Result<()> {
        self.save_with(&Notes::default())
    }

    pub fn save_with(&self, notes: &Notes) -> Result<()> {
        let databases = [(Some(&self.memory), false), (self.disk.as_ref(), true)];
        for (database, persistent) in databases {
            let Some(database) = database else { continue };
            database.write(&mut |put| {
                let stores =
                    self.iter().filter(|store| store.borrow().spec.persistent == persistent);
                stores.for_each(|store| store.borrow_mut().save(put));
                for (name, value) in &notes.0 {
                    put(&note_key(name), value.as_deref());
                }
            })?;
        }
        Ok(())
    }

    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let saved = self.disk.as_ref().unwrap_or(&self.memory).get(&note_key(name))?;
        Ok(saved.and_then(|bytes| postcard::from_bytes(&bytes).ok()))
    }

    /// Drops every change since the last save.
    pub fn roll_back(&self) -> Result<()> {
        self.iter().try_for_each(|store| store.borrow_mut().roll_back())
    }

    pub fn cached_bytes(&self) -> usize {
        self.iter().map(|store| store.borrow().cached_bytes()).sum()
    }
}

/// For the caches of `sets`, which have just been saved. If they are close to `budget`, it shrinks
/// them by a good part, so that the cost is spread over many records. The smallest of those that are
/// whole stay so, and the others lose the same share. Far from it, small stores are loaded whole.
pub(crate) fn trim_caches<'a>(sets: impl Iterator<Item = &'a StoreSet> + Clone, budget: usize) {
    let total = || sets.clone().map(StoreSet::cached_bytes).sum::<usize>();
    let stores = || sets.clone().flat_map(StoreSet::iter).map(|store| store.borrow_mut());
    if total() < budget / 2 {
        let room = budget / 4 / stores().count().max(1);
        stores().for_each(|mut store| store.try_to_load(room));
    }
    if total() <= budget / 10 * 9 {
        return;
    }
    stores().for_each(|mut store| store.drop_absent());
    if total() <= budget / 10 * 7 {
        return;
    }
    let (mut stores, mut spared) = (Vec::from_iter(stores()), 0);
    stores.sort_by_key(|store| store.cached_bytes());
    stores.retain(|store| {
        let is_spared = store.is_whole() && spared + store.cached_bytes() <= budget / 10 * 4;
        spared += if is_spared { store.cached_bytes() } else { 0 };
        !is_spared
    });
    let others: usize = stores.iter().map(|store| store.cached_bytes()).sum();
    let share = (budget / 10 * 6 - spared) as f64 / others as f64;
    for mut store in stores {
        let target = (store.cached_bytes() as f64 * share) as usize;
        store.trim(target);
    }
}

fn note_key(name: &str) -> Vec<u8> {
    [b"\0note\0", name.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::Config;
    use crate::state::{KeyRange, Scan, engines};

    #[derive(Clone, Debug)]
    enum Step {
        Put(Vec<u8>, Option<u8>),
        Get(Vec<u8>),
        Scan(Vec<u8>, Option<Vec<u8>>, bool),
        Save { budget: usize },
        Log,
        RollBack,
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let key = || proptest::collection::vec(proptest::sample::select(vec![0, 1, 2, 255]), 0..4);
        let step = prop_oneof![
            24 => (key(), proptest::option::weighted(0.7, any::<u8>())).prop_map(|(k, v)| Step::Put(k, v)),
            6 => key().prop_map(Step::Get),
            6 => (key(), proptest::option::of(key()), any::<bool>()).prop_map(|(a, b, r)| Step::Scan(a, b, r)),
            2 => (0..16_000usize).prop_map(|budget| Step::Save { budget }),
            3 => Just(Step::Log),
            1 => Just(Step::RollBack),
        ];
        proptest::collection::vec(step, 0..300)
    }

    proptest! {
        #![proptest_config(crate::seeded(60))]

        #[test]
        fn a_store_behaves_as_a_sorted_map_with_a_changelog_and_rollback(steps in steps(), place in 0..=engines().len()) {
            let folder = tempfile::tempdir().unwrap();
            let config = Config { engine: engines().into_iter().nth(place), ..Config::new("app", folder.path()) };
            let (directory, persistent) = (StateDirectory::lock(&config).unwrap(), config.engine.is_some());
            let spec = |name: &str| Arc::new(StoreSpec { persistent, ..StoreSpec::in_memory(name) });
            let set = StoreSet::open(&directory, "t", &[spec("a"), spec("a.b")]).unwrap();
            set.find("a.b").unwrap().borrow_mut().put(b"neighbour", Some(b"x"), 0);
            let store = set.find("a").unwrap();
            let (mut model, mut saved) = (BTreeMap::new(), BTreeMap::new());
            let mut logged = BTreeMap::new();
            for (time, step) in (0i64..).zip(steps) {
                if matches!(step, Step::Log | Step::Save { .. }) {
                    store.borrow_mut().drain_unlogged(|_, key, value, time| {
                        match value {
                            Some(value) => logged.insert(key.to_vec(), (value.to_vec(), time)),
                            None => logged.remove(key),
                        };
                        Ok(())
                    }).unwrap();
                    prop_assert_eq!(&logged, &model);
                }
                match step {
                    Step::Log => {}
                    Step::Put(key, value) => {
                        store.borrow_mut().put(&key, value.as_ref().map(std::slice::from_ref), time);
                        match value {
                            Some(value) => model.insert(key, (vec![value], time)),
                            None => model.remove(&key),
                        };
                    }
                    Step::Get(key) => {
                        let found = store.borrow_mut().get(&key).unwrap().map(|(v, t)| (v.to_vec(), t));
                        prop_assert_eq!(found.as_ref(), model.get(&key));
                    }
                    Step::Scan(from, to, reverse) => {
                        let inside = |key: &Vec<u8>| *key >= from && to.as_ref().is_none_or(|to| key < to);
                        let mut expected: Vec<_> = model.clone().into_iter().filter(|(key, _)| inside(key)).collect();
                        let mut scan = Scan::new(KeyRange { from, to });
                        if reverse {
                            expected.reverse();
                            scan = scan.reversed();
                        }
                        let found = std::iter::from_fn(|| scan.next(&mut store.borrow_mut()).unwrap());
                        let found: Vec<_> = found.map(|entry| (entry.key, (entry.value, entry.timestamp))).collect();
                        prop_assert_eq!(found, expected);
                    }
                    Step::Save { budget } => {
                        set.save().unwrap();
                        trim_caches([&set].into_iter(), budget);
                        prop_assert!(set.cached_bytes() <= budget);
                        saved = model.clone();
                    }
                    Step::RollBack => {
                        set.roll_back().unwrap();
                        (model, logged) = (saved.clone(), saved.clone());
                    }
                }
            }
        }
    }
}
