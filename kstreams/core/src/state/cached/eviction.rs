//! What a cache keeps when it has just been saved.

use super::{CachedStore, ENTRY_OVERHEAD, Entry};
use crate::Result;
use crate::state::compact::Compact;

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
            let (key, entry) = (Compact::new(&key[from.len()..]), Entry::saved(Some(value)));
            bytes += ENTRY_OVERHEAD + key.heap_bytes() + entry.value_bytes();
            found.push((key, entry));
            bytes <= room
        })?;
        if bytes <= room {
            for (key, entry) in found {
                if self.find(&key).is_none() {
                    self.insert(&key, entry);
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
        let count = self.entries.len();
        self.entries.retain(|key, entry| {
            let is_evicted = goes(entry, self.bytes);
            if is_evicted {
                self.bytes -= ENTRY_OVERHEAD + key.heap_bytes() + entry.value_bytes();
                self.is_whole &= entry.value.is_none();
            }
            !is_evicted
        });
        self.order.take_if(|_| self.entries.len() != count);
        if self.entries.capacity() > 3 * self.entries.len() {
            self.entries.shrink_to_fit();
        }
    }
}
