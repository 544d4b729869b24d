//! The layout of `operationsStore`. A key is the feed's name, 0, the [`Entry::KIND`] of its value,
//! and what that kind adds. Times in keys take 8 big-endian bytes.

use std::ops::Bound;

use kstreams::prelude::*;
use kstreams::{Error, Result};

use crate::stored::Stored;

pub(super) trait Entry: Stored {
    const KIND: u8;
}

/// An entry, with the part of its key that follows the kind.
pub(super) type Found<T> = (Vec<u8>, T);

/// Sorts as the time does.
pub(super) fn sortable(time: i64) -> [u8; 8] {
    time.max(0).to_be_bytes()
}

/// The entries of one feed at a time.
pub(super) struct Ledger {
    bytes: KeyValueStore<Vec<u8>, Vec<u8>>,
    pub feed: String,
    /// In a rehearsal, what each write replaced.
    undo: Option<Vec<Found<Option<Vec<u8>>>>>,
}

impl Ledger {
    pub fn new(bytes: KeyValueStore<Vec<u8>, Vec<u8>>) -> Self {
        Self { bytes, feed: String::new(), undo: None }
    }

    pub fn get<T: Entry>(&mut self, key: &[u8]) -> Result<Option<T>> {
        self.bytes.get(&self.key(T::KIND, key))?.map(|bytes| read(&bytes)).transpose()
    }

    pub fn put<T: Entry>(&mut self, key: &[u8], value: &T) -> Result<()> {
        let mut bytes = Vec::with_capacity(128);
        value.to_bytes(&mut bytes).map_err(Error::processor)?;
        let key = self.key_to_write(T::KIND, key)?;
        self.bytes.put(&key, &bytes)
    }

    pub fn delete<T: Entry>(&mut self, key: &[u8]) -> Result<()> {
        let key = self.key_to_write(T::KIND, key)?;
        self.bytes.delete(&key)
    }

    /// In key order, up to but without `until`. Entries may be changed on the way.
    pub fn scan<T: Entry>(
        &mut self,
        from: &[u8],
        until: Option<&[u8]>,
    ) -> Result<impl Iterator<Item = Result<Found<T>>> + use<T>> {
        let end =
            until.map_or_else(|| self.key(T::KIND + 1, &[]), |until| self.key(T::KIND, until));
        let head = self.key(T::KIND, &[]).len();
        let entries =
            self.bytes.range((Bound::Included(self.key(T::KIND, from)), Bound::Excluded(end)))?;
        Ok(entries.map(move |entry| {
            let (mut key, value) = entry?;
            key.drain(..head);
            Ok((key, read(&value)?))
        }))
    }

    /// Deletes the entries of a kind that `is_stale`.
    pub fn forget<T: Entry>(&mut self, is_stale: impl Fn(&T) -> bool) -> Result<()> {
        for entry in self.scan::<T>(&[], None)? {
            let (key, value) = entry?;
            if is_stale(&value) {
                self.delete::<T>(&key)?;
            }
        }
        Ok(())
    }

    /// Starts to note the writes, for [`Ledger::take_back`].
    pub fn rehearse(&mut self) {
        self.undo = Some(Vec::new());
    }

    pub fn is_rehearsing(&self) -> bool {
        self.undo.is_some()
    }

    pub fn take_back(&mut self) -> Result<()> {
        for (key, before) in self.undo.take().into_iter().flatten().rev() {
            match before {
                Some(value) => self.bytes.put(&key, &value)?,
                None => self.bytes.delete(&key)?,
            }
        }
        Ok(())
    }

    fn key(&self, kind: u8, rest: &[u8]) -> Vec<u8> {
        [self.feed.as_bytes(), &[0, kind], rest].concat()
    }

    fn key_to_write(&mut self, kind: u8, rest: &[u8]) -> Result<Vec<u8>> {
        let key = self.key(kind, rest);
        if let Some(undo) = &mut self.undo {
            undo.push((key.clone(), self.bytes.get(&key)?));
        }
        Ok(key)
    }
}

fn read<T: Entry>(bytes: &[u8]) -> Result<T> {
    T::from_bytes(bytes).map_err(Error::processor)
}
