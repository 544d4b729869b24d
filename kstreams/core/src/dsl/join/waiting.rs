//! One side's records in a stream-stream join, kept while a partner can still come.
//!
//! A side that owes results without a partner has an entry for each record, and any other has
//! [`Bundles`]. Both are read, since the kind of join may have changed.
//!
//! An entry's tag is its arrival number. Its value is a byte of flags, then the record's value.

use std::ops::RangeInclusive;

use super::bundles::Bundles;
use crate::processor::{Context, StoredTime, UNKNOWN, WORK_SLICE};
use crate::serdes::{Codec, Place};
use crate::state::{Due, Listed, SharedStore, Slot, Timeline};
use crate::{JoinWindows, Record, Result};

/// It has had no partner, and is owed a result without one.
const UNMATCHED: u8 = 1;
const NULL_VALUE: u8 = 2;
/// A side's bundles are this many lanes past its entries.
const BUNDLE_LANES: u8 = 3;
const ARRIVALS: &str = "arrivals";

/// A record, and the bytes of its value.
type Kept<K, V> = (Record<K, V>, Option<Vec<u8>>);

pub(super) struct Waiting<K, V> {
    pub keeps_unmatched: bool,
    pub changelog: String,
    timeline: Timeline,
    bundles: Bundles,
    /// The join's time, but no later than this side's latest record.
    time: StoredTime,
    /// Seen from this side.
    windows: JoinWindows,
    /// The two sides share a changelog, but need a registry subject each.
    subject: String,
    key: Codec<K>,
    value: Codec<V>,
}

impl<K, V> Waiting<K, V> {
    pub fn new(
        bytes: &SharedStore,
        lane: u8,
        name: &str,
        key: &Codec<K>,
        value: &Codec<V>,
        windows: JoinWindows,
        keeps_unmatched: bool,
    ) -> Self {
        let timeline = Timeline::new(bytes.clone(), lane);
        let changelog = bytes.borrow().changelog.clone();
        let (time, subject) = (StoredTime::new(timeline.clone()), format!("{changelog}-{name}"));
        Self {
            keeps_unmatched,
            changelog,
            timeline,
            bundles: Bundles::new(bytes, lane + BUNDLE_LANES, windows.before + windows.after + 1),
            time,
            windows,
            subject,
            key: key.clone(),
            value: value.clone(),
        }
    }

    pub fn is_null(&self, key: &K) -> bool {
        self.key.is_null(key)
    }

    pub fn partner_times(&self, time: i64) -> RangeInclusive<i64> {
        time - self.windows.before..=time + self.windows.after
    }

    pub fn has_closed(&self, time: i64, now: i64) -> bool {
        time <= self.last_closed(now)
    }

    /// Stores a record, unless it is already past retention.
    pub fn keep(&mut self, record: &Record<K, V>, is_unmatched: bool, now: i64) -> Result<bool> {
        self.time.advance(record.timestamp, |observed| observed.min(now))?;
        if record.timestamp < self.oldest_kept(now)? {
            return Ok(false);
        }
        let key = self.key.encode(Place::key(&self.subject), &record.key)?.unwrap_or_default();
        let value = self.value.encode(Place::value(&self.subject), &record.value)?;
        if !self.keeps_unmatched {
            return self.bundles.add(key, record.timestamp, value).map(|()| true);
        }
        let arrivals =
            self.timeline.note(ARRIVALS, |bytes| bytes.try_into().map_or(0, i64::from_be_bytes))?;
        let slot = Slot { time: record.timestamp, tag: arrivals.unwrap_or(0) };
        self.timeline.set_note(ARRIVALS, &(slot.tag + 1).to_be_bytes(), record.timestamp);
        let flags =
            if is_unmatched { UNMATCHED } else { 0 } | if value.is_none() { NULL_VALUE } else { 0 };
        let entry = [&[flags], value.unwrap_or_default()].concat();
        self.timeline.put(key, slot, Some(&entry), record.timestamp).map(|()| true)
    }

    /// The values and times of `key`'s records within `times`, which now count as matched.
    pub fn claim(
        &mut self,
        key: &K,
        times: RangeInclusive<i64>,
        now: i64,
    ) -> Result<Vec<(V, i64)>> {
        let times = self.oldest_kept(now)?.max(*times.start())..=*times.end();
        let key = self.key.encode(Place::key(&self.subject), key)?.unwrap_or_default();
        let mut partners = Vec::new();
        let entries = match self.timeline.is_known_empty() {
            true => Vec::new(),
            false => self.timeline.fetch(key, times.clone())?,
        };
        for mut entry in entries {
            partners.push((decode(&mut self.value, &self.subject, &entry.value)?, entry.slot.time));
            if let Some(flags) = entry.value.first_mut().filter(|flags| **flags & UNMATCHED != 0) {
                *flags &= !UNMATCHED;
                self.timeline.put(key, entry.slot, Some(&entry.value), entry.timestamp)?;
            }
        }
        self.bundles.find(key, times, |time, value| {
            partners.push((self.value.decode(Place::value(&self.subject), value)?, time));
            Ok(())
        })?;
        partners.sort_by_key(|(_, time)| *time);
        Ok(partners)
    }

    /// A slice of the records whose windows have closed, if this side has to look at them.
    pub fn due(&mut self, now: i64) -> Result<Due> {
        match self.keeps_unmatched {
            true => self.timeline.due(self.last_closed(now), WORK_SLICE),
            false => Ok(Due::default()),
        }
    }

    /// Marks the first `count` of `due` as dealt with, and says whether more are due.
    pub fn take(&mut self, due: &Due, count: usize, now: i64) -> bool {
        self.timeline.take(due, count, now);
        self.keeps_unmatched && self.timeline.has_due(self.last_closed(now))
    }

    /// The record of a due entry, if it has had no partner.
    pub fn unmatched(&mut self, (key, slot): &Listed) -> Result<Option<Kept<K, V>>> {
        let found = self.timeline.get(key, *slot, |entry, _| {
            if entry.first().is_none_or(|flags| flags & UNMATCHED == 0) {
                return Ok(None);
            }
            let key = self.key.decode(Place::key(&self.subject), Some(key))?;
            let value = decode(&mut self.value, &self.subject, entry)?;
            Ok(Some((Record::new(key, value, slot.time), value_bytes(entry).map(<[u8]>::to_vec))))
        });
        Ok(found?.flatten())
    }

    pub fn dead_letter_late<KOut, VOut>(
        &mut self,
        context: &mut Context<'_, KOut, VOut>,
        record: &Record<K, V>,
        now: i64,
    ) -> Result<()> {
        context.dead_letter_late(record, (&mut self.key, &mut self.value), &self.subject, now)
    }

    /// Deletes a slice of the records that are past retention, and says whether more are left.
    pub fn expire(&mut self, now: i64) -> Result<bool> {
        let cutoff = self.oldest_kept(now)?;
        let (slack, now) = (self.retention() / 8, self.time.now());
        Ok(self.timeline.expire(cutoff, slack, WORK_SLICE, now)?
            || self.bundles.expire(cutoff, now)?)
    }

    fn last_closed(&self, now: i64) -> i64 {
        now - self.windows.after - self.windows.grace - 1
    }

    fn retention(&self) -> i64 {
        self.windows.before + self.windows.after + self.windows.grace
    }

    fn oldest_kept(&mut self, now: i64) -> Result<i64> {
        Ok(self.time.advance(UNKNOWN, |observed| observed.min(now))? - self.retention())
    }
}

fn decode<V>(codec: &mut Codec<V>, subject: &str, entry: &[u8]) -> Result<V> {
    codec.decode(Place::value(subject), value_bytes(entry))
}

fn value_bytes(entry: &[u8]) -> Option<&[u8]> {
    entry.split_first().filter(|(flags, _)| *flags & NULL_VALUE == 0).map(|(_, value)| value)
}
