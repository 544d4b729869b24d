//! One side's records in a stream-stream join, kept while a partner can still come.
//!
//! An entry's tag is its arrival number. Its value is a byte of flags, then the record's value.

use std::ops::RangeInclusive;

use crate::processor::{EventTime, TaskClock, WORK_SLICE};
use crate::serdes::{Codec, Place};
use crate::state::{SharedStore, Slot, Timeline};
use crate::{JoinWindows, Record, Result};

/// It has had no partner, and is owed a result without one.
const UNMATCHED: u8 = 1;
const NULL_VALUE: u8 = 2;
const ARRIVALS: &str = "arrivals";

pub(super) struct Waiting<K, V> {
    pub keeps_unmatched: bool,
    timeline: Timeline,
    time: EventTime,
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
        let (time, subject) =
            (EventTime::new(timeline.clone(), 0), format!("{}-{name}", bytes.borrow().changelog));
        Self {
            keeps_unmatched,
            timeline,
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
    pub fn keep(
        &mut self,
        record: &Record<K, V>,
        is_unmatched: bool,
        clock: &TaskClock,
    ) -> Result<bool> {
        self.time.observe(record.timestamp, clock)?;
        if record.timestamp < self.oldest_kept(clock)? {
            return Ok(false);
        }
        let arrivals =
            self.timeline.note(ARRIVALS, |bytes| bytes.try_into().map_or(0, i64::from_be_bytes))?;
        let slot = Slot { time: record.timestamp, tag: arrivals.unwrap_or(0) };
        self.timeline.set_note(ARRIVALS, &(slot.tag + 1).to_be_bytes(), record.timestamp);
        let value = self.value.encode(Place::value(&self.subject), &record.value)?;
        let flags =
            if is_unmatched { UNMATCHED } else { 0 } | if value.is_none() { NULL_VALUE } else { 0 };
        let entry = [&[flags], value.unwrap_or_default()].concat();
        let key = self.key.encode(Place::key(&self.subject), &record.key)?.unwrap_or_default();
        self.timeline.put(key, slot, Some(&entry), record.timestamp).map(|()| true)
    }

    /// The values and times of `key`'s records within `times`, which now count as matched.
    pub fn claim(
        &mut self,
        key: &K,
        times: RangeInclusive<i64>,
        clock: &TaskClock,
    ) -> Result<Vec<(V, i64)>> {
        let times = self.oldest_kept(clock)?.max(*times.start())..=*times.end();
        let key = self.key.encode(Place::key(&self.subject), key)?.unwrap_or_default();
        let mut partners = Vec::new();
        for mut entry in self.timeline.fetch(key, times)? {
            partners.push((decode(&mut self.value, &self.subject, &entry.value)?, entry.slot.time));
            if let Some(flags) = entry.value.first_mut().filter(|flags| **flags & UNMATCHED != 0) {
                *flags &= !UNMATCHED;
                self.timeline.put(key, entry.slot, Some(&entry.value), entry.timestamp)?;
            }
        }
        Ok(partners)
    }

    /// Looks at up to `limit` records whose windows have closed, and returns those that had no
    /// partner, with whether there are more to look at.
    pub fn take_unmatched(&mut self, now: i64, limit: usize) -> Result<(Vec<Record<K, V>>, bool)> {
        let mut unmatched = Vec::new();
        if !self.keeps_unmatched {
            return Ok((unmatched, false));
        }
        let due = self.timeline.take_due(self.last_closed(now), limit, now)?;
        for (key, slot) in &due {
            let value = self.timeline.get(key, *slot, |entry, _| {
                let is_unmatched = entry.first().is_some_and(|flags| flags & UNMATCHED != 0);
                is_unmatched.then(|| decode(&mut self.value, &self.subject, entry)).transpose()
            })?;
            if let Some(value) = value.flatten() {
                unmatched.push(Record::new(
                    self.key.decode(Place::key(&self.subject), Some(key))?,
                    value,
                    slot.time,
                ));
            }
        }
        Ok((unmatched, due.len() == limit))
    }

    /// Deletes a slice of the records that are past retention, and says whether more are left.
    pub fn expire(&mut self, clock: &TaskClock) -> Result<bool> {
        let cutoff = self.oldest_kept(clock)?;
        self.timeline.expire(cutoff, self.retention() / 8, WORK_SLICE, self.time.now())
    }

    fn last_closed(&self, now: i64) -> i64 {
        now - self.windows.after - self.windows.grace - 1
    }

    fn retention(&self) -> i64 {
        self.windows.before + self.windows.after + self.windows.grace
    }

    fn oldest_kept(&mut self, clock: &TaskClock) -> Result<i64> {
        Ok(self.time.refresh(clock)? - self.retention())
    }
}

fn decode<V>(codec: &mut Codec<V>, subject: &str, entry: &[u8]) -> Result<V> {
    let value =
        entry.split_first().filter(|(flags, _)| *flags & NULL_VALUE == 0).map(|(_, value)| value);
    codec.decode(Place::value(subject), value)
}
