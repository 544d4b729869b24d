//! A store that keeps each key's earlier values, so that it can be read as of a time.
//!
//! A key's versions are a chain in a [`Timeline`]. Each is filed under the time at which the next
//! one begins, and the latest under the end of time. So the version in force at some time is the
//! first entry after it, and what has expired lies at the start of the index. Every version has
//! its own key in the changelog, so neither a commit nor compaction can lose one.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::timeline::{Slot, Timed, Timeline};
use super::{SharedStore, Store};
use crate::clock::millis;
use crate::processor::Setup;
use crate::serdes::{Codec, Place};
use crate::{Error, Result};

const LATEST: Slot = Slot { time: i64::MAX, tag: 0 };
/// The note with the highest timestamp that was written.
const CLOCK: &str = "clock";
/// Expired versions that one write deletes at most.
const EXPIRED_PER_WRITE: usize = 64;
/// An entry's first byte. After `VALUE` come the value's bytes.
const NOTHING: u8 = 0;
const VALUE: u8 = 1;

/// The declaration of a store with a history, from [`Store::versioned`].
pub struct VersionedStore<K, V> {
    pub(crate) store: Store<K, V>,
    pub(crate) retention: i64,
}

impl<K, V> Store<K, V> {
    /// Makes it a store that also keeps each key's earlier values. They can be read and written as
    /// far back as `history` before the highest timestamp in the task's part of the store. A key's
    /// latest value never expires, whatever time to live was set.
    pub fn versioned(mut self, history: Duration) -> VersionedStore<K, V> {
        let spec = Arc::make_mut(&mut self.spec);
        (spec.is_timed, spec.time_to_live) = (true, None);
        VersionedStore { store: self, retention: millis(history) }
    }
}

impl<K, V> VersionedStore<K, V> {
    /// The store's name.
    pub fn name(&self) -> &str {
        self.store.name()
    }
}

impl<K, V> Clone for VersionedStore<K, V> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), retention: self.retention }
    }
}

impl Setup<'_> {
    /// As [`store`](Self::store), for a store with a history.
    pub fn version_store<K, V>(&mut self, store: &VersionedStore<K, V>) -> VersionStore<K, V> {
        VersionStore::new(store, self.bytes(&store.store.spec).0)
    }
}

/// A value, and when it was in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version<V> {
    /// The value.
    pub value: V,
    /// When it began, in epoch milliseconds.
    pub timestamp: i64,
    /// When it was replaced or deleted. `None` for the latest version.
    pub superseded_at: Option<i64>,
}

/// What became of a write to a [`VersionStore`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// It is the key's latest version.
    Latest,
    /// It is stored, and in force until a version that begins at this time.
    SupersededAt(i64),
    /// It is older than the store's history, and was not stored.
    Refused,
}

/// What a key had at some time.
pub(crate) enum AsOf<V> {
    Known(Option<V>),
    /// The key has changed since, and the history no longer reaches back so far.
    Forgotten,
}

impl<V> AsOf<V> {
    pub fn and_then<W>(self, change: impl FnOnce(V) -> Option<W>) -> AsOf<W> {
        match self {
            Self::Known(value) => AsOf::Known(value.and_then(change)),
            Self::Forgotten => AsOf::Forgotten,
        }
    }
}

/// One task's part of a store with a history, from [`Setup::version_store`]. A version is in force
/// from its timestamp until the key's next version, in whatever order they were written.
///
/// ```
/// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
/// /// Gives the change of a price within the last second.
/// struct Rise(VersionStore<String, i64>);
///
/// impl Processor<String, i64, String, i64> for Rise {
///     fn process(
///         &mut self,
///         context: &mut Context<'_, String, i64>,
///         record: Record<String, i64>,
///     ) -> kstreams::Result<()> {
///         self.0.put(&record.key, &record.value, record.timestamp)?;
///         match self.0.get_as_of(&record.key, record.timestamp - 1000)? {
///             Some(then) => context.forward(record.map_value(|now| now - then.value)),
///             None => Ok(()),
///         }
///     }
/// }
///
/// let prices = Store::in_memory("prices", Utf8, Long).versioned(Duration::from_secs(60));
/// # let builder = StreamsBuilder::new();
/// # builder.stream("in", Consumed::with(Utf8, Long))
/// #     .process(move |setup| Rise(setup.version_store(&prices))).to("out", Produced::with(Utf8, Long));
/// # let driver = TestDriver::new(&builder.build()?)?;
/// for (price, time) in [(10, 0), (12, 900), (17, 1500)] {
///     driver.input("in", Utf8, Long).pipe_at("tea", price, time)?;
/// }
/// assert_eq!(driver.output("out", Utf8, Long).values()?, [7]);
/// # Ok::<(), kstreams::Error>(())
/// ```
pub struct VersionStore<K, V> {
    timeline: Timeline,
    retention: i64,
    pub(crate) changelog: Rc<str>,
    key: Codec<K>,
    value: Codec<V>,
}

impl<K, V> VersionStore<K, V> {
    pub(crate) fn new(declared: &VersionedStore<K, V>, bytes: SharedStore) -> Self {
        let changelog = bytes.borrow().changelog.as_str().into();
        let (key, value) = (declared.store.key.clone(), declared.store.value.clone());
        let (timeline, retention) = (Timeline::new(bytes, 0), declared.retention);
        Self { timeline, retention, changelog, key, value }
    }

    /// The version of `key` with the highest timestamp, unless that is a deletion.
    pub fn get(&mut self, key: &K) -> Result<Option<Version<V>>> {
        let Some(key) = self.key.encode(Place::key(&self.changelog), key)? else { return Ok(None) };
        latest(&mut self.timeline, key)?.map_or(Ok(None), |entry| self.decode(&entry))
    }

    /// The version of `key` that was in force at `time`. For a time before the store's history,
    /// only the latest version can be found.
    pub fn get_as_of(&mut self, key: &K, time: i64) -> Result<Option<Version<V>>> {
        Ok(match self.as_of(key, time)? {
            AsOf::Known(version) => version,
            AsOf::Forgotten => None,
        })
    }

    /// Sets the value of `key` from `timestamp` on, in place of any version with that timestamp. A
    /// null value is a deletion; a null key is an error.
    pub fn put(&mut self, key: &K, value: &V, timestamp: i64) -> Result<Written> {
        self.write(key, Some(value), timestamp)
    }

    /// Deletes `key` from `timestamp` on, and gives the version that was in force then. Before the
    /// store's history it does nothing, and gives `None`.
    pub fn delete(&mut self, key: &K, timestamp: i64) -> Result<Option<Version<V>>> {
        let before = self.get_as_of(key, timestamp)?;
        let written = self.write(key, None, timestamp)?;
        Ok(before.filter(|_| written != Written::Refused))
    }

    pub(crate) fn is_null(&self, key: &K) -> bool {
        self.key.is_null(key)
    }

    pub(crate) fn as_of(&mut self, key: &K, time: i64) -> Result<AsOf<Version<V>>> {
        let horizon = self.clock()?.saturating_sub(self.retention);
        let key = self.key.encode(Place::key(&self.changelog), key)?;
        let entry = key.map(|key| in_force(&mut self.timeline, key, time)).transpose()?;
        Ok(match entry.flatten() {
            None => AsOf::Known(None),
            Some(entry) if time < horizon && (entry.slot != LATEST || entry.timestamp > time) => {
                AsOf::Forgotten
            }
            Some(entry) => AsOf::Known(self.decode(&entry)?),
        })
    }

    pub(crate) fn write(&mut self, key: &K, value: Option<&V>, timestamp: i64) -> Result<Written> {
        let before = self.clock()?;
        let now = before.max(timestamp);
        let horizon = now.saturating_sub(self.retention);
        let Some(key) = self.key.encode(Place::key(&self.changelog), key)? else {
            return Err(Error::processor(format!("a null key for {}", self.changelog)));
        };
        if timestamp < horizon {
            return Ok(Written::Refused);
        }
        let value = value.map(|value| self.value.encode(Place::value(&self.changelog), value));
        let value = value.transpose()?.flatten().map(|bytes| [&[VALUE], bytes].concat());
        let timeline = &mut self.timeline;
        if now > before {
            timeline.set_note(CLOCK, &now.to_be_bytes(), now);
        }
        timeline.expire(horizon, self.retention / 8, EXPIRED_PER_WRITE, now)?;

        // What was in force now ends here, and the new version takes the rest of its time.
        let (cut, rest) = (Slot { time: timestamp, tag: 0 }, in_force(timeline, key, timestamp)?);
        if timeline.get(key, cut, |_, _| Ok(()))?.is_none() {
            match &rest {
                Some(earlier) => timeline.put(key, cut, Some(&earlier.value), earlier.timestamp)?,
                None => timeline.put(key, cut, Some(&[NOTHING]), timestamp)?,
            }
        }
        match rest.map_or(LATEST, |rest| rest.slot) {
            LATEST => {
                timeline.put(key, LATEST, value.as_deref(), timestamp)?;
                Ok(Written::Latest)
            }
            slot => {
                timeline.put(key, slot, Some(value.as_deref().unwrap_or(&[NOTHING])), timestamp)?;
                Ok(Written::SupersededAt(slot.time))
            }
        }
    }

    fn clock(&mut self) -> Result<i64> {
        let note = self.timeline.note(CLOCK, |bytes| bytes.try_into().map(i64::from_be_bytes))?;
        Ok(note.and_then(Result::ok).unwrap_or(i64::MIN))
    }

    fn decode(&mut self, entry: &Timed) -> Result<Option<Version<V>>> {
        let Some(bytes) = entry.value.strip_prefix(&[VALUE]) else { return Ok(None) };
        Ok(Some(Version {
            value: self.value.decode(Place::value(&self.changelog), Some(bytes))?,
            timestamp: entry.timestamp,
            superseded_at: (entry.slot != LATEST).then_some(entry.slot.time),
        }))
    }
}

fn latest(timeline: &mut Timeline, key: &[u8]) -> Result<Option<Timed>> {
    timeline.get(key, LATEST, |value, timestamp| {
        Ok(Timed { slot: LATEST, value: value.to_vec(), timestamp })
    })
}

/// The first entry that ends after `time`. Mostly that is the latest, which takes no scan.
fn in_force(timeline: &mut Timeline, key: &[u8], time: i64) -> Result<Option<Timed>> {
    match latest(timeline, key)? {
        Some(latest) if latest.timestamp <= time => Ok(Some(latest)),
        _ => Ok(timeline.fetch_up_to(key, time.saturating_add(1)..=i64::MAX, 1)?.pop()),
    }
}
