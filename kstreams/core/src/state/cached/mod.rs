//! One store's bytes: a write-back cache over its part of a database.
//!
//! An entry is *unlogged* until it is sent to the changelog, and *unsaved* until it is in the
//! database. Entries are evicted only when none is unsaved, so indexes into the cache stay valid.
//!
//! While the cache has every entry of the store it is *whole*, and no lookup or scan reaches the
//! database. An entry that is deleted before it is logged or saved costs neither.
//!
//! In the database, a key is the store's name, a zero byte and the user's key. A value is an 8-byte
//! big-endian timestamp and the user's value.

mod bulk;
mod eviction;
mod order;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

pub(crate) use self::bulk::Bulk;
use self::order::Order;
use super::StoreSpec;
use super::compact::Compact;
use super::engine::{Database, Memory, Put};
use crate::Result;

/// An entry's slot in the map, with room for the map to grow.
const ENTRY_OVERHEAD: usize = 128;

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
    unlogged: Vec<usize>,
    unsaved: Vec<usize>,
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

type Entries = IndexMap<Compact, Entry, foldhash::fast::RandomState>;

#[derive(Default)]
struct Entry {
    value: Option<Compact>,
    timestamp: i64,
    is_unlogged: bool,
    is_unsaved: bool,
    /// Whether the changelog, and the database, may hold a value for its key.
    may_be_logged: bool,
    may_be_saved: bool,
    used_since_trim: bool,
}

impl Entry {
    /// For what the database holds.
    fn saved(bytes: Option<&[u8]>) -> Self {
        let Some((timestamp, value)) = bytes.and_then(split_value) else { return Self::default() };
        let value = Some(Compact::new(value));
        Self { value, timestamp, may_be_logged: true, may_be_saved: true, ..Self::default() }
    }

    fn value_bytes(&self) -> usize {
        self.value.as_ref().map_or(0, Compact::heap_bytes)
    }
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
            entries: IndexMap::default(),
            unlogged: Vec::new(),
            unsaved: Vec::new(),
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
                self.insert(key, Entry::saved(saved.as_deref()))
            }
        };
        let entry = &mut self.entries[index];
        entry.used_since_trim = true;
        Ok(entry.value.as_deref().map(|value| (value, entry.timestamp)))
    }

    /// Writes a value, or deletes the key for `None`.
    pub fn put(&mut self, key: &[u8], value: Option<&[u8]>, timestamp: i64) {
        let index = self.apply(key, value, timestamp);
        if !std::mem::replace(&mut self.entries[index].is_unlogged, true) {
            self.unlogged.push(index);
        }
    }

    /// As `put`, for a change that the changelog already has.
    pub fn restore(&mut self, key: &[u8], value: Option<&[u8]>, timestamp: i64) {
        let index = self.apply(key, value, timestamp);
        self.entries[index].may_be_logged = value.is_some();
    }

    fn apply(&mut self, key: &[u8], value: Option<&[u8]>, timestamp: i64) -> usize {
        let index = self.find(key).unwrap_or_else(|| {
            let (may_be_logged, may_be_saved) = (!self.is_whole, !self.is_whole);
            self.insert(key, Entry { may_be_logged, may_be_saved, ..Entry::default() })
        });
        let entry = &mut self.entries[index];
        let was_ordered = entry.is_ordered(self.is_whole);
        self.bytes -= entry.value_bytes();
        entry.value = value.map(Compact::new);
        self.bytes += entry.value_bytes();
        entry.timestamp = timestamp;
        entry.used_since_trim = value.is_some();
        if !std::mem::replace(&mut entry.is_unsaved, true) {
            self.unsaved.push(index);
            self.unsaved_bytes +=
                self.spec.name.len() + key.len() + value.map_or(0, <[u8]>::len) + size_of::<i64>();
        }
        if let Some(order) = &mut self.order
            && entry.is_ordered(self.is_whole) != was_ordered
        {
            order.set(key, (!was_ordered).then_some(index));
        }
        index
    }

    fn find(&mut self, key: &[u8]) -> Option<usize> {
        if self.entries.get_index(self.last_used).is_none_or(|(last, _)| **last != *key) {
            self.last_used = self.entries.get_index_of(key)?;
        }
        Some(self.last_used)
    }

    fn insert(&mut self, key: &[u8], entry: Entry) -> usize {
        let key = Compact::new(key);
        self.bytes += ENTRY_OVERHEAD + key.heap_bytes() + entry.value_bytes();
        self.last_used = self.entries.insert_full(key, entry).0;
        self.last_used
    }

    pub fn has_unlogged(&self) -> bool {
        !self.unlogged.is_empty()
    }

    /// Hands `log` the changelog topic and the newest state of each key changed since last time.
    pub fn drain_unlogged(
        &mut self,
        mut log: impl FnMut(&str, &[u8], Option<&[u8]>, i64) -> Result<()>,
    ) -> Result<()> {
        for index in self.unlogged.drain(..) {
            if let Some((key, entry)) = self.entries.get_index_mut(index) {
                entry.is_unlogged = false;
                if std::mem::replace(&mut entry.may_be_logged, entry.value.is_some())
                    || entry.value.is_some()
                {
                    log(&self.changelog, key, entry.value.as_deref(), entry.timestamp)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the unsaved entries and the checkpoint to a batch. If the batch then fails, the store
    /// must be dropped.
    pub(super) fn save(&mut self, put: Put<'_>) {
        let (prefix, mut value_buffer) = (self.spec.name.len() + 1, Vec::new());
        for index in self.unsaved.drain(..) {
            let Some((key, entry)) = self.entries.get_index_mut(index) else { continue };
            (entry.is_unsaved, entry.is_unlogged) = (false, false);
            let is_live = entry.value.is_some();
            if !std::mem::replace(&mut entry.may_be_saved, is_live) && !is_live {
                continue;
            }
            self.backing_key.truncate(prefix);
            self.backing_key.extend_from_slice(key);
            value_buffer.clear();
            value_buffer.extend_from_slice(&entry.timestamp.to_be_bytes());
            value_buffer.extend_from_slice(entry.value.as_deref().unwrap_or_default());
            put(&self.backing_key, is_live.then_some(&value_buffer));
        }
        self.unlogged.clear();
        self.unsaved_bytes = 0;
        self.order.take_if(|_| !self.is_whole);
        if let Some(checkpoint) = self.checkpoint.and_then(|at| postcard::to_stdvec(&at).ok()) {
            put(&self.checkpoint_key(), Some(&checkpoint));
        }
    }

    /// Returns to the last save.
    pub(super) fn roll_back(&mut self) -> Result<()> {
        self.entries.clear();
        self.unlogged.clear();
        self.unsaved.clear();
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

fn split_value(saved: &[u8]) -> Option<(i64, &[u8])> {
    saved.split_first_chunk().map(|(timestamp, value)| (i64::from_be_bytes(*timestamp), value))
}
