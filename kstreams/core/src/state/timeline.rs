//! Entries by key and time inside a store, for windows, sessions and joins.
//!
//! Each entry has two keys in the store, so that it can be found by key and by age:
//!
//! | Key | Value |
//! |---|---|
//! | lane, `D`, key length (4), key, time (8), tag (8) | the entry's |
//! | lane, `T`, time (8), key, tag (8) | empty |
//! | lane, `M`, name | the owner's notes |
//!
//! The tag tells entries of one key and time apart. A lane is an independent timeline. Old entries
//! are deleted with tombstones rather than by topic retention, which would delete replayed history.

use std::ops::RangeInclusive;

use super::SharedStore;
use crate::Result;

const SIGN: u64 = 1 << 63;
const CURSOR: &str = "cursor";

/// Where an entry is, within its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub time: i64,
    pub tag: i64,
}

/// An entry's key and slot.
pub(crate) type Listed = (Vec<u8>, Slot);

/// Entries whose time has come, oldest first.
#[derive(Default)]
pub(crate) struct Due {
    pub entries: Vec<Listed>,
    /// The time of the first entry after them, if the index was read.
    next: Option<i64>,
}

pub(crate) struct Timed {
    pub slot: Slot,
    pub value: Vec<u8>,
    pub timestamp: i64,
}

#[derive(Clone)]
pub(crate) struct Timeline {
    bytes: SharedStore,
    lane: u8,
    buffer: Vec<u8>,
    /// No entry past the cursor is earlier than this, so most calls need no scan.
    next_due: i64,
    /// No entry is earlier than this.
    oldest: i64,
}

impl Timeline {
    pub fn new(bytes: SharedStore, lane: u8) -> Self {
        Self { bytes, lane, buffer: Vec::new(), next_due: i64::MIN, oldest: i64::MIN }
    }

    /// Calls `read` with the entry's value and timestamp.
    pub fn get<T>(
        &mut self,
        key: &[u8],
        slot: Slot,
        read: impl FnOnce(&[u8], i64) -> Result<T>,
    ) -> Result<Option<T>> {
        self.point_at(key, slot);
        self.bytes
            .borrow_mut()
            .get(&self.buffer)?
            .map(|(value, timestamp)| read(value, timestamp))
            .transpose()
    }

    /// Writes an entry, or deletes it for `None`.
    pub fn put(
        &mut self,
        key: &[u8],
        slot: Slot,
        value: Option<&[u8]>,
        timestamp: i64,
    ) -> Result<()> {
        self.point_at(key, slot);
        let mut bytes = self.bytes.borrow_mut();
        let existed = bytes.get(&self.buffer)?.is_some();
        bytes.put(&self.buffer, value, timestamp);
        if existed != value.is_some() {
            point_at_index(&mut self.buffer, self.lane, key, slot);
            bytes.put(&self.buffer, value.map(|_| &[][..]), timestamp);
            (self.next_due, self.oldest) =
                (self.next_due.min(slot.time), self.oldest.min(slot.time));
        }
        Ok(())
    }

    /// The entries of `key` with a time in `times`, by time and then tag.
    pub fn fetch(&mut self, key: &[u8], times: RangeInclusive<i64>) -> Result<Vec<Timed>> {
        self.fetch_up_to(key, times, usize::MAX)
    }

    /// The first `limit` of those.
    pub fn fetch_up_to(
        &mut self,
        key: &[u8],
        times: RangeInclusive<i64>,
        limit: usize,
    ) -> Result<Vec<Timed>> {
        self.point_at(key, Slot { time: *times.start(), tag: i64::MIN });
        let (length, mut found) = (self.buffer.len(), Vec::new());
        self.buffer.extend_from_within(..length - 16);
        self.buffer.extend_from_slice(&sortable(*times.end()));
        self.buffer.extend_from_slice(&[u8::MAX; 9]);
        let (from, to) = self.buffer.split_at(length);
        self.bytes.borrow_mut().visit((from, Some(to)), false, |key, value, timestamp| {
            let slot = key.split_last_chunk().and_then(|(rest, tag)| {
                Some(Slot { time: number(*rest.last_chunk()?), tag: number(*tag) })
            });
            found.extend(slot.map(|slot| Timed { slot, value: value.to_vec(), timestamp }));
            found.len() < limit
        })?;
        Ok(found)
    }

    /// Up to `limit` entries with a time of at most `through` that have not been taken. Nothing may
    /// be added at or before `through` afterwards, except by `skip_through`.
    pub fn due(&mut self, through: i64, limit: usize) -> Result<Due> {
        if self.next_due > through {
            return Ok(Due::default());
        }
        let cursor = self.note(CURSOR, <[u8]>::to_vec)?.unwrap_or_default();
        let (entries, next) =
            self.list(&cursor.max(self.index_at(self.next_due).to_vec()), through, limit)?;
        Ok(Due { entries, next: Some(next) })
    }

    /// Marks the first `count` of `due` as taken.
    pub fn take(&mut self, due: &Due, count: usize, now: i64) {
        let next = due.entries.get(count).map(|(_, slot)| slot.time);
        self.next_due = next.or(due.next).unwrap_or(self.next_due);
        if let Some((key, slot)) = due.entries[..count].last() {
            let cursor = [&self.index_at(slot.time)[..], key, &sortable(slot.tag), &[0]].concat();
            self.set_note(CURSOR, &cursor, now);
        }
    }

    /// Whether `expire` has left nothing, and nothing has been put through this handle since.
    pub fn is_known_empty(&self) -> bool {
        self.oldest == i64::MAX
    }

    /// Whether `due` could find anything.
    pub fn has_due(&self, through: i64) -> bool {
        self.next_due <= through
    }

    /// The greatest value that `measure` gives any entry. It reads the whole index.
    pub fn greatest(&self, measure: impl Fn(Slot) -> i64) -> Result<Option<i64>> {
        let mut greatest = None;
        self.visit_index(&[self.lane, b'T'], |_, slot| {
            greatest = greatest.max(Some(measure(slot)));
            true
        })?;
        Ok(greatest)
    }

    /// Whether a key of the store is of a lane's index.
    pub(super) fn is_index(stored: &[u8]) -> bool {
        stored.get(1) == Some(&b'T')
    }

    /// Whether a range of the store's keys holds nothing else.
    pub(super) fn is_within_index(from: &[u8], to: Option<&[u8]>) -> bool {
        Self::is_index(from) && to.is_some_and(|to| *to <= [from[0], b'T' + 1][..])
    }

    /// The entry's own key within a key of the store, unless that is of the index or a note.
    pub fn entry_key(stored: &[u8]) -> Option<&[u8]> {
        stored.get(6..stored.len().checked_sub(16)?).filter(|_| stored[1] == b'D')
    }

    /// Keeps `due` from returning any entry up to this time.
    pub fn skip_through(&mut self, time: i64, now: i64) {
        self.set_note(CURSOR, &self.index_at(time + 1), now);
    }

    /// Deletes up to `limit` entries that are earlier than `cutoff`, and says whether more are left.
    /// It waits until one is `slack` overdue, so that deletions come in runs.
    pub fn expire(&mut self, cutoff: i64, slack: i64, limit: usize, now: i64) -> Result<bool> {
        if self.oldest >= cutoff.saturating_sub(slack) {
            return Ok(false);
        }
        let (expired, next) = self.list(&self.index_at(self.oldest), cutoff - 1, limit)?;
        for (key, slot) in expired {
            self.point_at(&key, slot);
            let mut bytes = self.bytes.borrow_mut();
            bytes.put(&self.buffer, None, now);
            point_at_index(&mut self.buffer, self.lane, &key, slot);
            bytes.put(&self.buffer, None, now);
        }
        self.oldest = next;
        Ok(next < cutoff.saturating_sub(slack))
    }

    pub fn note<T>(&mut self, name: &str, read: impl FnOnce(&[u8]) -> T) -> Result<Option<T>> {
        self.point_at_note(name);
        Ok(self.bytes.borrow_mut().get(&self.buffer)?.map(|(value, _)| read(value)))
    }

    pub fn set_note(&mut self, name: &str, value: &[u8], now: i64) {
        self.point_at_note(name);
        self.bytes.borrow_mut().put(&self.buffer, Some(value), now);
    }

    /// Walks the index from `from`. Also gives the time of the first entry that it left.
    fn list(&self, from: &[u8], through: i64, limit: usize) -> Result<(Vec<Listed>, i64)> {
        let (mut found, mut next) = (Vec::new(), i64::MAX);
        self.visit_index(from, |key, slot| {
            let is_left = slot.time > through || found.len() == limit;
            match is_left {
                true => next = slot.time,
                false => found.push((key.to_vec(), slot)),
            }
            !is_left
        })?;
        Ok((found, next))
    }

    fn visit_index(&self, from: &[u8], mut visit: impl FnMut(&[u8], Slot) -> bool) -> Result<()> {
        let range = (from, Some(&[self.lane, b'T' + 1][..]));
        self.bytes.borrow_mut().visit(range, false, |stored, _, _| {
            split_index(stored).is_none_or(|(key, slot)| visit(key, slot))
        })
    }

    fn point_at(&mut self, key: &[u8], slot: Slot) {
        self.buffer.clear();
        self.buffer.extend_from_slice(&[self.lane, b'D']);
        self.buffer.extend_from_slice(&(key.len() as u32).to_be_bytes());
        self.buffer.extend_from_slice(key);
        self.buffer.extend_from_slice(&sortable(slot.time));
        self.buffer.extend_from_slice(&sortable(slot.tag));
    }

    fn point_at_note(&mut self, name: &str) {
        self.buffer.clear();
        self.buffer.extend_from_slice(&[self.lane, b'M']);
        self.buffer.extend_from_slice(name.as_bytes());
    }

    fn index_at(&self, time: i64) -> [u8; 10] {
        let mut key = [self.lane, b'T', 0, 0, 0, 0, 0, 0, 0, 0];
        key[2..].copy_from_slice(&sortable(time));
        key
    }
}

fn point_at_index(buffer: &mut Vec<u8>, lane: u8, key: &[u8], slot: Slot) {
    buffer.clear();
    buffer.extend_from_slice(&[lane, b'T']);
    buffer.extend_from_slice(&sortable(slot.time));
    buffer.extend_from_slice(key);
    buffer.extend_from_slice(&sortable(slot.tag));
}

fn split_index(stored: &[u8]) -> Option<(&[u8], Slot)> {
    let (time, rest) = stored[2..].split_first_chunk()?;
    let (key, tag) = rest.split_last_chunk()?;
    Some((key, Slot { time: number(*time), tag: number(*tag) }))
}

/// Big-endian with the sign flipped, so that bytes sort as numbers do.
fn sortable(number: i64) -> [u8; 8] {
    (number as u64 ^ SIGN).to_be_bytes()
}

fn number(bytes: [u8; 8]) -> i64 {
    (u64::from_be_bytes(bytes) ^ SIGN) as i64
}
