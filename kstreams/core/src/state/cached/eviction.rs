//! What a cache keeps when it has just been saved.

use super::{CachedStore, Entry, saved_entry};
use crate::Result;

impl CachedStore {
    /// Forgets the keys that have no value.
    pub(in crate::state) fn drop_absent(&mut self) {
        self.evict(|entry, _| entry.value.is_none());
    }

    /// Evicts down to `target` bytes, first the entries that were not used since the last time.
    pub(in crate::state) fn trim(&mut self, target: usize) {
        for spare_used in [true, false] {
            if self.bytes > target {
                self.evict(|entry, bytes| {
                    !(std::mem::take(&mut entry.used_since_trim) && spare_used) && bytes > target
                });
            }
        }
    }

    /// Makes the cache whole, if the store takes at most `room` bytes. It tries only once.
    pub(in crate::state) fn try_to_load(&mut self, room: usize) {
        let is_due = !self.is_whole && self.unsaved.is_empty();
        if is_due && !std::mem::replace(&mut self.has_tried_loading, true) {
            // Damage is reported by the read that needs those entries.
            let _ = self.load_within(room);
        }
    }

    pub(super) fn load_within(&mut self, room: usize) -> Result<()> {
        let ([from, to], mut found, mut bytes) = (self.backing_range(&[], None), Vec::new(), 0);
        self.database.scan(&from, &to, false, &mut |key, value| {
            let entry = saved_entry(&key[from.len()..], Some(value));
            bytes += entry.bytes();
            found.push(entry);
            bytes <= room
        })?;
        if bytes <= room {
            for entry in found {
                if self.find(&entry.key).is_none() {
                    self.insert(entry);
                }
            }
            (self.is_whole, self.order) = (true, None);
        }
        Ok(())
    }

    /// `goes` is also told how many bytes are left.
    fn evict(&mut self, mut goes: impl FnMut(&mut Entry, usize) -> bool) {
        if !self.unsaved.is_empty() {
            return;
        }
        for place in 0..self.entries.places() {
            if self.entries.get(place).is_some() && goes(&mut self.entries[place], self.bytes) {
                let entry = self.entries.remove(place);
                self.bytes -= entry.bytes();
                if entry.value.is_some() {
                    (self.is_whole, self.order) = (false, None);
                }
            }
        }
        self.shrink();
    }
}
