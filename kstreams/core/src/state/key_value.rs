//! The typed handle on a key-value store.

use std::ops::{Bound, RangeBounds};
use std::rc::Rc;

use super::{KeyRange, Scan, SharedStore, Store, Stored};
use crate::processor::TaskClock;
use crate::serdes::{Codec, Place};
use crate::{Error, Result};

/// One task's part of a store, from [`Setup::store`](crate::processor::Setup::store).
///
/// Keys are ordered by their serialized bytes.
pub struct KeyValueStore<K, V> {
    bytes: SharedStore,
    clock: Rc<TaskClock>,
    pub(crate) changelog: Rc<str>,
    time_to_live: Option<i64>,
    key: Codec<K>,
    value: Codec<V>,
}

impl<K, V> KeyValueStore<K, V> {
    pub(crate) fn new(store: &Store<K, V>, bytes: SharedStore, clock: Rc<TaskClock>) -> Self {
        let changelog = bytes.borrow().changelog.as_str().into();
        let (key, value) = (store.key.clone(), store.value.clone());
        Self { bytes, clock, changelog, time_to_live: store.spec.time_to_live, key, value }
    }

    /// The value of `key`.
    pub fn get(&mut self, key: &K) -> Result<Option<V>> {
        Ok(self.get_timestamped(key)?.map(|(value, _)| value))
    }

    /// The value of `key`, with the timestamp of the record that wrote it.
    pub fn get_timestamped(&mut self, key: &K) -> Result<Option<(V, i64)>> {
        let Some(key) = self.key.encode(Place::key(&self.changelog), key)? else { return Ok(None) };
        match self.bytes.borrow_mut().get(key)? {
            Some((value, timestamp)) if self.clock.is_alive(timestamp, self.time_to_live) => Ok(
                Some((self.value.decode(Place::value(&self.changelog), Some(value))?, timestamp)),
            ),
            _ => Ok(None),
        }
    }

    /// Sets the value of `key`. A null value deletes it; a null key is an error.
    pub fn put(&mut self, key: &K, value: &V) -> Result<()> {
        self.write(key, Some(value), self.clock.record_time())
    }

    /// Deletes `key`.
    pub fn delete(&mut self, key: &K) -> Result<()> {
        self.write(key, None, self.clock.record_time())
    }

    pub(crate) fn is_null(&self, key: &K) -> bool {
        self.key.is_null(key)
    }

    pub(crate) fn write(&mut self, key: &K, value: Option<&V>, timestamp: i64) -> Result<()> {
        let Some(key) = self.key.encode(Place::key(&self.changelog), key)? else {
            return Err(Error::processor(format!("a null key for {}", self.changelog)));
        };
        let value = value.map(|value| self.value.encode(Place::value(&self.changelog), value));
        let timestamp =
            self.time_to_live.map_or(timestamp, |_| self.clock.time_of_write(timestamp));
        self.bytes.borrow_mut().put(key, value.transpose()?.flatten(), timestamp);
        Ok(())
    }

    /// A handle that still sees an expired entry until it is deleted.
    pub(crate) fn until_swept(self) -> Self {
        Self { time_to_live: None, ..self }
    }

    /// Deletes the entry of `key` if it has expired, and returns it.
    pub(crate) fn take_expired(&mut self, key: &K) -> Result<Option<Stored>> {
        let Some(key) = self.key.encode(Place::key(&self.changelog), key)? else { return Ok(None) };
        let mut bytes = self.bytes.borrow_mut();
        let expired =
            bytes.get(key)?.filter(|(_, at)| !self.clock.is_alive(*at, self.time_to_live));
        let Some((value, timestamp)) = expired else { return Ok(None) };
        let entry = Stored { key: key.to_vec(), value: value.to_vec(), timestamp };
        bytes.put(key, None, self.clock.time_of_write(timestamp));
        Ok(Some(entry))
    }

    pub(crate) fn decode(&mut self, entry: &Stored) -> Result<(K, V)> {
        let key = self.key.decode(Place::key(&self.changelog), Some(&entry.key))?;
        Ok((key, self.value.decode(Place::value(&self.changelog), Some(&entry.value))?))
    }

    /// Every entry.
    pub fn all(&self) -> Entries<K, V> {
        self.scan(KeyRange::default())
    }

    /// The entries whose keys are in `keys`.
    pub fn range(&mut self, keys: impl RangeBounds<K>) -> Result<Entries<K, V>> {
        let from = match keys.start_bound() {
            Bound::Included(key) => self.key_bytes(key)?,
            Bound::Excluded(key) => KeyRange::successor(&self.key_bytes(key)?),
            Bound::Unbounded => Vec::new(),
        };
        let to = match keys.end_bound() {
            Bound::Included(key) => Some(KeyRange::successor(&self.key_bytes(key)?)),
            Bound::Excluded(key) => Some(self.key_bytes(key)?),
            Bound::Unbounded => None,
        };
        Ok(self.scan(KeyRange { from, to }))
    }

    /// The entries whose serialized keys start with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Entries<K, V> {
        self.scan(KeyRange::prefix(prefix.as_ref()))
    }

    fn key_bytes(&mut self, key: &K) -> Result<Vec<u8>> {
        Ok(self.key.encode(Place::key(&self.changelog), key)?.unwrap_or_default().to_vec())
    }

    fn scan(&self, range: KeyRange) -> Entries<K, V> {
        Entries { store: self.clone(), scan: Scan::new(range) }
    }
}

impl<K, V> Clone for KeyValueStore<K, V> {
    fn clone(&self) -> Self {
        Self {
            bytes: self.bytes.clone(),
            clock: self.clock.clone(),
            changelog: self.changelog.clone(),
            time_to_live: self.time_to_live,
            key: self.key.clone(),
            value: self.value.clone(),
        }
    }
}

/// Keys and values in key order. The store may be changed meanwhile; whether the iterator sees a
/// change ahead of it is unspecified.
pub struct Entries<K, V> {
    store: KeyValueStore<K, V>,
    scan: Scan,
}

impl<K, V> Entries<K, V> {
    /// From the last key to the first. Call it before reading any entry.
    #[must_use]
    pub fn reversed(self) -> Self {
        Self { scan: self.scan.reversed(), ..self }
    }

    fn read(&mut self) -> Result<Option<(K, V)>> {
        loop {
            let Some(entry) = self.scan.next(&mut self.store.bytes.borrow_mut())? else {
                return Ok(None);
            };
            if self.store.clock.is_alive(entry.timestamp, self.store.time_to_live) {
                return self.store.decode(&entry).map(Some);
            }
        }
    }
}

impl<K, V> Iterator for Entries<K, V> {
    type Item = Result<(K, V)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}
