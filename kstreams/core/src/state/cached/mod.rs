//! One store's bytes: a write-back cache over its part of a database.
//!
//! An entry is *unlogged* until it is sent to the changelog, and *unsaved* until it is in the
//! database. Entries are evicted only when none is unsaved.
//!
//! While the cache has every entry of the store it is *whole*, and no lookup or scan reaches the
//! database. An entry that is deleted before it is logged or saved costs neither, and leaves the
//! cache at once.
//!
//! In the database, a key is the store's name, a zero byte and the user's key. A value is an 8-byte
//! big-endian timestamp and the user's value.

mod bulk;
mod entries;
mod eviction;
mod order;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::bulk::Bulk;
use self::entries::{Entries, Entry, Places};
use self::order::Order;
use super::StoreSpec;
use super::compact::Compact;
use super::engine::{Database, Memory, Put};
use crate::Result;

pub(crate) type SharedStore = Rc<RefCell<CachedStore>>;

/// How far a store's contents reach in its changelog.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub topic_id: u128,
    /// The next offset to read.
    pub offset: i64,
    /// When the store was last known to be complete, in epoch milliseconds.
    pub complete_at: i64,
}

pub(crate) struct CachedStore {
    pub spec: Arc<StoreSpec>,
    pub changelog: String,
    /// Covers the cache as well as the database. `None` for a new store, and without Kafka.
    pub checkpoint: Option<Checkpoint>,
    /// Whether it has held a key that murmur2 would put in another partition.
    pub has_strays: bool,
    database: Arc<dyn Database>,
    entries: Entries,
    is_whole: bool,
    /// Whether it has been tried, since the last rollback, to make the cache whole.
    has_tried_loading: bool,
    unlogged: Places,
    unsaved: Places,
    /// Kept only once a scan has needed it.
    order: Option<Order>,
    /// Where keys for the database are put together.
    backing_key: Vec<u8>,
    /// A `put` usually follows a `get` of the same key.
    last_used: usize,
    bytes: usize,
    /// What the next save will write.
    unsaved_bytes: usize,
}

impl CachedStore {
    pub(super) fn open(
        spec: Arc<StoreSpec>,
        application_id: &str,
        database: Arc<dyn Database>,
    ) -> Result<Self> {
        let mut store = Self::empty(spec, application_id, database);
        store.roll_back()?;
        Ok(store)
    }

    /// A store that belongs to no task.
    pub fn detached(spec: Arc<StoreSpec>) -> Self {
        Self::empty(spec, "", Arc::new(Memory::default()))
    }

    fn empty(spec: Arc<StoreSpec>, application_id: &str, database: Arc<dyn Database>) -> Self {
        Self {
            changelog: spec.changelog(application_id),
            backing_key: [spec.name.as_bytes(), &[0]].concat(),
            spec,
            checkpoint: None,
            has_strays: false,
            database,
            entries: Entries::default(),
            unlogged: Places::default(),
            unsaved: Places::default(),
            is_whole: false,
            has_tried_loading: false,
            order: None,
            last_used: 0,
            bytes: 0,
            unsaved_bytes: 0,
        }
    }

    /// The value and its timestamp.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<(&[u8], i64)>> {
        let index = match self.find(key) {
            Some(index) => index,
            None if self.is_whole => return Ok(None),
            None => {
                self.point_at(key);
                let saved = self.database.get(&self.backing_key)?;
                self.insert(saved_entry(key, saved.as_deref()))
            }
        };
        let entry = &mut self.entries[index];
        entry.used_since_trim = true;
        Ok(entry.value.as_deref().map(|value| (value, entry.timestamp)))
    }

    /// Writes a value, or deletes the key for `None`.
    pub fn put(&mut self, key: &[u8], value: Option<&[u8]>, timestamp: i64) {
        let place = self.apply(key, value, timestamp);
        if !self.drop_if_gone(place)
            && !std::mem::replace(&mut self.entries[place].is_unlogged, true)
        {
            self.unlogged.add(place);
        }
    }

    /// As `put`, for a change that the changelog already has.
    pub fn restore(&mut self, key: &[u8], value: Option<&[u8]>, timestamp: i64) {
        let place = self.apply(key, value, timestamp);
        self.entries[place].may_be_logged = value.is_some();
        self.drop_if_gone(place);
    }

    fn apply(&mut self, key: &[u8], value: Option<&[u8]>, timestamp: i64) -> usize {
        let place = self.find(key).unwrap_or_else(|| self.insert(Entry::new(key, self.is_whole)));
        let (entry, name) = (&mut self.entries[place], &self.spec.name);
        let was_ordered = entry.is_ordered(self.is_whole);
        self.bytes -= entry.bytes();
        self.unsaved_bytes -= unsaved_bytes(name, entry);
        match (&mut entry.value, value) {
            (Some(old), Some(value)) => old.set(value),
            (old, value) => *old = value.map(Compact::new),
        }
        (entry.timestamp, entry.used_since_trim) = (timestamp, value.is_some());
        if !std::mem::replace(&mut entry.is_unsaved, true) {
            self.unsaved.add(place);
        }
        self.bytes += entry.bytes();
        self.unsaved_bytes += unsaved_bytes(name, entry);
        if let Some(order) = &mut self.order
            && entry.is_ordered(self.is_whole) != was_ordered
        {
            order.set(key, (!was_ordered).then_some(place));
        }
        place
    }

    /// Drops a deleted entry of which neither the changelog nor the database has to be told.
    fn drop_if_gone(&mut self, place: usize) -> bool {
        let entry = &self.entries[place];
        let is_gone = entry.value.is_none() && !entry.may_be_logged && !entry.may_be_saved;
        if is_gone {
            let entry = self.entries.remove(place);
            self.bytes -= entry.bytes();
            self.unsaved_bytes -= unsaved_bytes(&self.spec.name, &entry);
        }
        is_gone
    }

    fn find(&mut self, key: &[u8]) -> Option<usize> {
        if self.entries.get(self.last_used).is_none_or(|last| *last.key != *key) {
            self.last_used = self.entries.find(key)?;
        }
        Some(self.last_used)
    }

    fn insert(&mut self, entry: Entry) -> usize {
        self.bytes += entry.bytes();
        self.last_used = self.entries.insert(entry);
        self.last_used
    }

    /// For a cache with nothing unsaved.
    fn shrink(&mut self) {
        if self.entries.shrink() {
            (self.order, self.unlogged, self.unsaved) = Default::default();
        }
    }

    pub(super) fn is_whole(&self) -> bool {
        self.is_whole
    }

    pub fn has_unlogged(&self) -> bool {
        !self.unlogged.is_empty()
    }

    /// Hands `log` the changelog topic and the newest state of each key changed since last time.
    pub fn drain_unlogged(
        &mut self,
        mut log: impl FnMut(&str, &[u8], Option<&[u8]>, i64) -> Result<()>,
    ) -> Result<()> {
        for place in self.unlogged.take() {
            let entry = &mut self.entries[place as usize];
            if std::mem::take(&mut entry.is_unlogged) {
                let is_live = entry.value.is_some();
                if std::mem::replace(&mut entry.may_be_logged, is_live) || is_live {
                    log(&self.changelog, &entry.key, entry.value.as_deref(), entry.timestamp)?;
                }
                self.drop_if_gone(place as usize);
            }
        }
        Ok(())
    }

    /// Adds the unsaved entries and the checkpoint to a batch. If the batch then fails, the store
    /// must be dropped.
    pub(super) fn save(&mut self, put: Put<'_>) {
        let (prefix, mut value_buffer) = (self.spec.name.len() + 1, Vec::new());
        let mut places = self.unsaved.take();
        places.retain(|place| self.entries[*place as usize].is_unsaved);
        // A database takes keys in order with fewer comparisons and cache misses.
        places.sort_unstable_by_key(|place| &self.entries[*place as usize].key);
        for place in places {
            let entry = &mut self.entries[place as usize];
            let is_live = entry.value.is_some();
            (entry.is_unsaved, entry.is_unlogged) = (false, false);
            entry.may_be_logged &= is_live;
            if std::mem::replace(&mut entry.may_be_saved, is_live) || is_live {
                self.backing_key.truncate(prefix);
                self.backing_key.extend_from_slice(&entry.key);
                value_buffer.clear();
                value_buffer.extend_from_slice(&entry.timestamp.to_be_bytes());
                value_buffer.extend_from_slice(entry.value.as_deref().unwrap_or_default());
                put(&self.backing_key, is_live.then_some(&value_buffer));
            }
            self.drop_if_gone(place as usize);
        }
        self.unlogged.take();
        self.unsaved_bytes = 0;
        self.shrink();
        self.order.take_if(|_| !self.is_whole);
        if let Some(checkpoint) = self.checkpoint.and_then(|at| postcard::to_stdvec(&at).ok()) {
            put(&self.checkpoint_key(), Some(&checkpoint));
        }
    }

    /// Returns to the last save.
    pub(super) fn roll_back(&mut self) -> Result<()> {
        (self.entries, self.unlogged, self.unsaved) = Default::default();
        (self.order, self.bytes, self.unsaved_bytes) = (None, 0, 0);
        (self.is_whole, self.has_tried_loading) = (false, false);
        self.load_within(0)?;
        let saved = self.database.get(&self.checkpoint_key())?;
        self.checkpoint = saved.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        Ok(())
    }

    /// Includes the two copies that saving will make: the batch, and RocksDB's write buffer.
    pub fn cached_bytes(&self) -> usize {
        self.bytes + 2 * self.unsaved_bytes
    }

    fn point_at(&mut self, key: &[u8]) {
        self.backing_key.truncate(self.spec.name.len() + 1);
        self.backing_key.extend_from_slice(key);
    }

    /// The keys in the database of those from `from` up to `to`.
    fn backing_range(&self, from: &[u8], to: Option<&[u8]>) -> [Vec<u8>; 2] {
        let name = self.spec.name.as_bytes();
        let end = to.map_or_else(|| [name, &[1]].concat(), |to| [name, &[0], to].concat());
        [[name, &[0], from].concat(), end]
    }

    fn checkpoint_key(&self) -> Vec<u8> {
        [b"\0checkpoint\0", self.spec.name.as_bytes()].concat()
    }
}

/// For what the database holds.
fn saved_entry(key: &[u8], saved: Option<&[u8]>) -> Entry {
    match saved.and_then(split_value) {
        Some((timestamp, value)) => Entry::new(key, false).with_value(value, timestamp),
        None => Entry::new(key, true),
    }
}

/// What the next save will write for it.
fn unsaved_bytes(store: &str, entry: &Entry) -> usize {
    let value = entry.value.as_ref().map_or(0, |value| size_of::<i64>() + value.len());
    if entry.is_unsaved { store.len() + entry.key.len() + value } else { 0 }
}

fn split_value(saved: &[u8]) -> Option<(i64, &[u8])> {
    saved.split_first_chunk().map(|(timestamp, value)| (i64::from_be_bytes(*timestamp), value))
}
