//! The typed handle on a store of windows or sessions.

use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::rc::Rc;

use super::timeline::{Slot, Timeline};
use super::{SharedStore, WindowedStore};
use crate::processor::TaskClock;
use crate::serdes::{Codec, Place};
use crate::{Error, Result, Window};

/// Expired windows that one `put` deletes at most.
const EXPIRED_PER_PUT: usize = 64;
/// Entries are ordered by their end, so a search by start needs the length of the longest window.
const LONGEST: &str = "longest";

/// One task's part of a store of values by key and window, from
/// [`Setup::window_store`](crate::processor::Setup::window_store). It holds sessions as well.
///
/// ```
/// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
/// /// Counts a key's records in the last minute.
/// struct Recent(WindowStore<String, i64>);
///
/// impl Processor<String, i64, String, i64> for Recent {
///     fn process(
///         &mut self,
///         context: &mut Context<'_, String, i64>,
///         record: Record<String, i64>,
///     ) -> kstreams::Result<()> {
///         let now = record.timestamp;
///         self.0.put(&record.key, Window { start: now, end: now }, &record.value)?;
///         let recent = self.0.fetch(&record.key, now - 60_000..)?.len();
///         context.forward(record.map_value(|_| recent as i64))
///     }
/// }
///
/// let store = Store::in_memory("recent", Utf8, Long).windowed().retention(Duration::from_secs(60));
/// # let builder = StreamsBuilder::new();
/// # builder.stream("in", Consumed::with(Utf8, Long))
/// #     .process(move |setup| Recent(setup.window_store(&store))).to("out", Produced::with(Utf8, Long));
/// # let driver = TestDriver::new(&builder.build()?)?;
/// for time in [0, 50_000, 200_000] {
///     driver.input("in", Utf8, Long).pipe_at("door", 1, time)?;
/// }
/// assert_eq!(driver.output("out", Utf8, Long).values()?, [1, 2, 1]);
/// # Ok::<(), kstreams::Error>(())
/// ```
pub struct WindowStore<K, V> {
    pub(crate) timeline: Timeline,
    pub(crate) retention: i64,
    clock: Rc<TaskClock>,
    pub(crate) changelog: Rc<str>,
    /// The note is known to be at least this.
    longest: i64,
    key: Codec<K>,
    value: Codec<V>,
}

/// A stored window with its value and timestamp.
pub(crate) struct Pane<V> {
    pub window: Window,
    pub value: V,
    pub timestamp: i64,
}

fn slot(window: Window) -> Slot {
    Slot { time: window.end, tag: window.start }
}

impl From<Slot> for Window {
    fn from(slot: Slot) -> Self {
        Self { start: slot.tag, end: slot.time }
    }
}

impl<K, V> WindowStore<K, V> {
    pub(crate) fn new(
        store: &WindowedStore<K, V>,
        bytes: SharedStore,
        clock: Rc<TaskClock>,
    ) -> Self {
        let changelog = bytes.borrow().changelog.as_str().into();
        let (key, value) = (store.store.key.clone(), store.store.value.clone());
        Self {
            timeline: Timeline::new(bytes, 0),
            retention: store.retention,
            clock,
            changelog,
            longest: -1,
            key,
            value,
        }
    }

    /// The value of `key` in exactly this window.
    pub fn get(&mut self, key: &K, window: Window) -> Result<Option<V>> {
        Ok(self.pane(key, window)?.map(|pane| pane.value))
    }

    /// Sets the value of `key` in a window, and deletes some windows that are past their retention.
    pub fn put(&mut self, key: &K, window: Window, value: &V) -> Result<()> {
        let now = self.clock.stream_time().unwrap_or(0);
        self.timeline.expire(now - self.retention, self.retention / 8, EXPIRED_PER_PUT, now)?;
        self.write(key, window, Some(value), self.clock.record_time())
    }

    /// Deletes a window of `key`.
    pub fn delete(&mut self, key: &K, window: Window) -> Result<()> {
        self.write(key, window, None, self.clock.record_time())
    }

    /// The windows of `key` whose start is in `starts`, ordered by their end.
    pub fn fetch(&mut self, key: &K, starts: impl RangeBounds<i64>) -> Result<Vec<(Window, V)>> {
        let earliest_end = match starts.start_bound() {
            Bound::Included(start) | Bound::Excluded(start) => *start,
            Bound::Unbounded => i64::MIN,
        };
        let latest_start = match starts.end_bound() {
            Bound::Included(start) => *start,
            Bound::Excluded(start) => start.saturating_sub(1),
            Bound::Unbounded => i64::MAX,
        };
        let mut windows = self.find_sessions(key, earliest_end, latest_start)?;
        windows.retain(|(window, _)| starts.contains(&window.start));
        Ok(windows)
    }

    /// The windows of `key` that end at or after `earliest_end` and start at or before
    /// `latest_start`, ordered by their end.
    pub fn find_sessions(
        &mut self,
        key: &K,
        earliest_end: i64,
        latest_start: i64,
    ) -> Result<Vec<(Window, V)>> {
        let latest_end = self.longest()?.map_or(i64::MAX, |it| latest_start.saturating_add(it));
        let panes = self.panes(key, earliest_end..=latest_end)?.into_iter();
        Ok(panes
            .filter(|pane| pane.window.start <= latest_start)
            .map(|pane| (pane.window, pane.value))
            .collect())
    }

    pub(crate) fn is_null(&self, key: &K) -> bool {
        self.key.is_null(key)
    }

    pub(crate) fn pane(&mut self, key: &K, window: Window) -> Result<Option<Pane<V>>> {
        let Some(key) = self.key.encode(Place::key(&self.changelog), key)? else { return Ok(None) };
        self.timeline.get(key, slot(window), |value, timestamp| {
            Ok(Pane {
                window,
                value: self.value.decode(Place::value(&self.changelog), Some(value))?,
                timestamp,
            })
        })
    }

    /// As `pane`, for an entry that the timeline has listed. Its bytes are left in `stored`.
    pub(crate) fn listed(
        &mut self,
        key: &[u8],
        slot: Slot,
        stored: &mut Vec<u8>,
    ) -> Result<Option<(K, Pane<V>)>> {
        self.timeline.get(key, slot, |bytes, timestamp| {
            bytes.clone_into(stored);
            let key = self.key.decode(Place::key(&self.changelog), Some(key))?;
            let value = self.value.decode(Place::value(&self.changelog), Some(bytes))?;
            Ok((key, Pane { window: slot.into(), value, timestamp }))
        })
    }

    fn longest(&mut self) -> Result<Option<i64>> {
        let note =
            self.timeline.note(LONGEST, |bytes| bytes.try_into().map(i64::from_be_bytes).ok());
        Ok(note?.flatten())
    }

    fn note_length(&mut self, length: i64, timestamp: i64) -> Result<()> {
        let noted = self.longest()?;
        // Version 1 of the store has entries but no note.
        let known = match noted {
            None => self.timeline.greatest(|slot| slot.time.saturating_sub(slot.tag))?,
            noted => noted,
        };
        self.longest = known.unwrap_or(0).max(length);
        if noted != Some(self.longest) {
            self.timeline.set_note(LONGEST, &self.longest.to_be_bytes(), timestamp);
        }
        Ok(())
    }

    pub(crate) fn panes(&mut self, key: &K, ends: RangeInclusive<i64>) -> Result<Vec<Pane<V>>> {
        let Some(key) = self.key.encode(Place::key(&self.changelog), key)? else {
            return Ok(Vec::new());
        };
        let entries = self.timeline.fetch(key, ends)?.into_iter();
        let panes = entries.map(|entry| {
            let value = self.value.decode(Place::value(&self.changelog), Some(&entry.value))?;
            Ok(Pane { window: entry.slot.into(), value, timestamp: entry.timestamp })
        });
        panes.collect()
    }

    pub(crate) fn write(
        &mut self,
        key: &K,
        window: Window,
        value: Option<&V>,
        timestamp: i64,
    ) -> Result<()> {
        let length = window.end.saturating_sub(window.start).max(0);
        if length > self.longest {
            self.note_length(length, timestamp)?;
        }
        let Some(key) = self.key.encode(Place::key(&self.changelog), key)? else {
            return Err(Error::processor(format!("a null key for {}", self.changelog)));
        };
        let value = value.map(|value| self.value.encode(Place::value(&self.changelog), value));
        self.timeline.put(key, slot(window), value.transpose()?.flatten(), timestamp)
    }
}
