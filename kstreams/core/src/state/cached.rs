//! One store's bytes: a write-back cache over its part of a database.
//!
//! An entry is *unlogged* until it is sent to the changelog, and *unsaved* until it is in the
//! database. Entries are evicted only when none is unsaved, so indexes into the cache stay valid.
//!
//! In the database, a key is the store's name, a zero byte and the user's key. A value is an 8-byte
//! big-endian timestamp and the user's value.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::StoreSpec;
use super::compact::Compact;
use super::engine::{Database, Memory, Put};
use super::scan::{KeyRange, Stored};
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
    entries: IndexMap<Compact, Entry, foldhash::fast::RandomState>,
    unlogged: Vec<usize>,
    unsaved: Vec<usize>,
    /// The unsaved entries in key order. Kept only once a scan has needed it.
    unsaved_in_order: Option<BTreeMap<Compact, usize>>,
    /// A `put` usually follows a `get` of the same key.
    last_used: usize,
    bytes: usize,
    /// What the next save will write.
    unsaved_bytes: usize,
}

#[derive(Default)]
struct Entry {
    value: Option<Compact>,
    timestamp: i64,
    is_unlogged: bool,
    is_unsaved: bool,
    used_since_trim: bool,
}

impl Entry {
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
            spec,
            checkpoint: None,
            has_strays: false,
            database,
            entries: IndexMap::default(),
            unlogged: Vec::new(),
            unsaved: Vec::new(),
            unsaved_in_order: None,
            last_used: 0,
            bytes: 0,
            unsaved_bytes: 0,
        }
    }

    /// The value and its timestamp.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<(&[u8], i64)>> {
        let index = match self.find(key) {
            Some(index) => index,
            None => {
                let saved = self.database.get(&self.backing_key(key))?;
                let (timestamp, value) = saved.as_deref().and_then(split_value).unzip();
                let timestamp = timestamp.unwrap_or_default();
                self.insert(
                    key,
                    Entry { value: value.map(Compact::new), timestamp, ..Entry::default() },
                )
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
        self.apply(key, value, timestamp);
    }

    fn apply(&mut self, key: &[u8], value: Option<&[u8]>, timestamp: i64) -> usize {
        let index = self.find(key).unwrap_or_else(|| self.insert(key, Entry::default()));
        let entry = &mut self.entries[index];
        self.bytes -= entry.value_bytes();
        entry.value = value.map(Compact::new);
        self.bytes += entry.value_bytes();
        entry.timestamp = timestamp;
        entry.used_since_trim = value.is_some();
        if !std::mem::replace(&mut entry.is_unsaved, true) {
            self.unsaved.push(index);
            self.unsaved_bytes +=
                self.spec.name.len() + key.len() + value.map_or(0, <[u8]>::len) + size_of::<i64>();
            if let Some(in_order) = &mut self.unsaved_in_order {
                in_order.insert(Compact::new(key), index);
            }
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

    /// Up to `limit` entries from one end of `range`, with unsaved changes applied.
    pub(super) fn page(
        &mut self,
        range: &KeyRange,
        reverse: bool,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let mut page = Vec::new();
        if range.is_empty() {
            return Ok(page);
        }
        let from = self.backing_key(&range.from);
        let to = match &range.to {
            Some(to) => self.backing_key(to),
            None => [self.spec.name.as_bytes(), &[1]].concat(),
        };
        let (entries, prefix) = (&self.entries, self.spec.name.len() + 1);
        let in_order = self.unsaved_in_order.get_or_insert_with(|| {
            let keyed = |&index: &usize| Some((entries.get_index(index)?.0.clone(), index));
            self.unsaved.iter().filter_map(keyed).collect()
        });
        let upper = range.to.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let mut changes = in_order.range::<[u8], _>((Bound::Included(&range.from[..]), upper));
        let changes =
            std::iter::from_fn(|| if reverse { changes.next_back() } else { changes.next() });
        let mut changes = changes.map(|(key, &index)| (&key[..], &entries[index])).peekable();
        let changed = |(key, entry): (&[u8], &Entry)| {
            Some(Stored {
                key: key.to_vec(),
                value: entry.value.as_ref()?.to_vec(),
                timestamp: entry.timestamp,
            })
        };

        self.database.scan(&from, &to, reverse, &mut |key, value| {
            let key = &key[prefix..];
            let comes_first = |other: &[u8]| if reverse { other >= key } else { other <= key };
            let mut is_replaced = false;
            while page.len() < limit
                && let Some(change) = changes.next_if(|(other, _)| comes_first(other))
            {
                is_replaced = change.0 == key;
                page.extend(changed(change));
            }
            if page.len() < limit
                && !is_replaced
                && let Some((timestamp, value)) = split_value(value)
            {
                page.push(Stored { key: key.to_vec(), value: value.to_vec(), timestamp });
            }
            page.len() < limit
        })?;
        page.extend(changes.filter_map(changed).take(limit - page.len()));
        Ok(page)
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
                log(&self.changelog, key, entry.value.as_deref(), entry.timestamp)?;
            }
        }
        Ok(())
    }

    /// Adds the unsaved entries and the checkpoint to a batch. If the batch then fails, the store
    /// must be dropped.
    pub(super) fn save(&mut self, put: Put<'_>) {
        let (mut key_buffer, mut value_buffer) = (self.backing_key(&[]), Vec::new());
        let prefix = key_buffer.len();
        for index in self.unsaved.drain(..) {
            let Some((key, entry)) = self.entries.get_index_mut(index) else { continue };
            (entry.is_unsaved, entry.is_unlogged) = (false, false);
            key_buffer.truncate(prefix);
            key_buffer.extend_from_slice(key);
            value_buffer.clear();
            value_buffer.extend_from_slice(&entry.timestamp.to_be_bytes());
            value_buffer.extend_from_slice(entry.value.as_deref().unwrap_or_default());
            put(&key_buffer, entry.value.is_some().then_some(&value_buffer));
        }
        self.unlogged.clear();
        (self.unsaved_in_order, self.unsaved_bytes) = (None, 0);
        if let Some(checkpoint) = self.checkpoint.and_then(|at| postcard::to_stdvec(&at).ok()) {
            put(&self.checkpoint_key(), Some(&checkpoint));
        }
    }

    /// Returns to the last save.
    pub(super) fn roll_back(&mut self) -> Result<()> {
        self.entries.clear();
        self.unlogged.clear();
        self.unsaved.clear();
        (self.unsaved_in_order, self.bytes, self.unsaved_bytes) = (None, 0, 0);
        let saved = self.database.get(&self.checkpoint_key())?;
        self.checkpoint = saved.and_then(|bytes| postcard::from_bytes(&bytes).ok());
        Ok(())
    }

    /// Includes the two copies that saving will make: the batch, and RocksDB's write buffer.
    pub fn cached_bytes(&self) -> usize {
        self.bytes + 2 * self.unsaved_bytes
    }

    /// Evicts down to `target` bytes, first the entries that were not used since the last time.
    pub(super) fn trim(&mut self, target: usize) {
        if !self.unsaved.is_empty() {
            return;
        }
        for spare_used in [true, false] {
            if self.bytes <= target {
                break;
            }
            self.entries.retain(|key, entry| {
                let was_used = std::mem::take(&mut entry.used_since_trim);
                let keep = self.bytes <= target || (spare_used && was_used);
                if !keep {
                    self.bytes -= ENTRY_OVERHEAD + key.heap_bytes() + entry.value_bytes();
                }
                keep
            });
        }
        if self.entries.capacity() > 3 * self.entries.len() {
            self.entries.shrink_to_fit();
        }
    }

    fn backing_key(&self, key: &[u8]) -> Vec<u8> {
        [self.spec.name.as_bytes(), &[0], key].concat()
    }

    fn checkpoint_key(&self) -> Vec<u8> {
        [b"\0checkpoint\0", self.spec.name.as_bytes()].concat()
    }
}

fn split_value(saved: &[u8]) -> Option<(i64, &[u8])> {
    saved.split_first_chunk().map(|(timestamp, value)| (i64::from_be_bytes(*timestamp), value))
}
