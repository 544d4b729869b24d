//! The cache's map. An entry keeps its place for as long as it is in the map, so lists and trees can
//! refer to it by number, and a place that is given up is the next to be used.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use hashbrown::HashTable;

use crate::state::compact::Compact;

/// An entry and its slot in the table, with room for both to grow.
const ENTRY_OVERHEAD: usize = 128;

#[derive(Default)]
pub(super) struct Entry {
    pub key: Compact,
    pub value: Option<Compact>,
    pub timestamp: i64,
    pub is_unlogged: bool,
    pub is_unsaved: bool,
    /// Whether the changelog, and the database, may hold a value for its key.
    pub may_be_logged: bool,
    pub may_be_saved: bool,
    pub used_since_trim: bool,
    /// `None` for a vacant place.
    hash: Option<u32>,
}

impl Entry {
    pub fn new(key: &[u8], is_known_absent: bool) -> Self {
        let (may_be_logged, may_be_saved) = (!is_known_absent, !is_known_absent);
        Self { key: Compact::new(key), may_be_logged, may_be_saved, ..Self::default() }
    }

    pub fn with_value(self, value: &[u8], timestamp: i64) -> Self {
        Self { value: Some(Compact::new(value)), timestamp, ..self }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        ENTRY_OVERHEAD + self.key.heap_bytes() + self.value.as_ref().map_or(0, Compact::heap_bytes)
    }
}

#[derive(Default)]
pub(super) struct Entries {
    table: HashTable<u32>,
    places: Vec<Entry>,
    vacant: Vec<u32>,
    hasher: foldhash::fast::RandomState,
}

/// The table looks at both ends of a hash.
fn spread(hash: Option<u32>) -> u64 {
    u64::from(hash.unwrap_or(0)) * 0x1_0000_0001
}

impl Entries {
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        let is_it = |place: &u32| *self.places[*place as usize].key == *key;
        self.table.find(spread(self.hash(key)), is_it).map(|place| *place as usize)
    }

    /// `None` for a vacant place.
    pub fn get(&self, place: usize) -> Option<&Entry> {
        self.places.get(place).filter(|entry| entry.hash.is_some())
    }

    /// For a key that it does not have.
    pub fn insert(&mut self, mut entry: Entry) -> usize {
        let hash = self.hash(&entry.key);
        entry.hash = hash;
        let place = self.vacant.pop().unwrap_or(self.places.len() as u32);
        match self.places.get_mut(place as usize) {
            Some(vacant) => *vacant = entry,
            None => self.places.push(entry),
        }
        self.table.insert_unique(spread(hash), place, |it| spread(self.places[*it as usize].hash));
        place as usize
    }

    pub fn remove(&mut self, place: usize) -> Entry {
        let entry = std::mem::take(&mut self.places[place]);
        if let Ok(slot) = self.table.find_entry(spread(entry.hash), |it| *it as usize == place) {
            self.vacant.push(slot.remove().0);
        }
        entry
    }

    /// Vacant ones included.
    pub fn places(&self) -> usize {
        self.places.len()
    }

    /// Gives back memory if most places are vacant, and says whether entries have moved.
    pub fn shrink(&mut self) -> bool {
        let is_sparse = self.places.len() > 3 * self.table.len() + 1024;
        if is_sparse {
            for entry in std::mem::take(self).places.into_iter().filter(|it| it.hash.is_some()) {
                self.insert(entry);
            }
        }
        is_sparse
    }

    fn hash(&self, key: &[u8]) -> Option<u32> {
        Some(self.hasher.hash_one(key) as u32)
    }
}

impl Index<usize> for Entries {
    type Output = Entry;

    fn index(&self, place: usize) -> &Entry {
        &self.places[place]
    }
}

impl IndexMut<usize> for Entries {
    fn index_mut(&mut self, place: usize) -> &mut Entry {
        &mut self.places[place]
    }
}

/// Places in the order in which they were added, each once. The entry at one may since have been
/// removed, or replaced by another.
#[derive(Default)]
pub(super) struct Places {
    list: Vec<u32>,
    is_listed: Vec<bool>,
}

impl Places {
    pub fn add(&mut self, place: usize) {
        if self.is_listed.len() <= place {
            self.is_listed.resize(place + 1, false);
        }
        if !std::mem::replace(&mut self.is_listed[place], true) {
            self.list.push(place as u32);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.list.iter().map(|place| *place as usize)
    }

    pub fn take(&mut self) -> Vec<u32> {
        self.list.iter().for_each(|place| self.is_listed[*place as usize] = false);
        std::mem::take(&mut self.list)
    }
}
