//! The records of a join's side that owes no result without a partner, bundled by key and stretch
//! of time. A search for partners is then two lookups, and a key that repeats takes few entries.
//!
//! A bundle's time is the last of its stretch. The open one has the highest tag, and starts with the
//! number of full ones, whose tags count from 0. After that number, each record is how long before
//! the bundle's time it came and its length plus one, or 0 for a null, and then its bytes.

use std::ops::RangeInclusive;

use crate::Result;
use crate::processor::WORK_SLICE;
use crate::state::{SharedStore, Slot, Timeline};

const OPEN: i64 = i64::MAX;
/// An open bundle is logged again at every commit that adds to it.
const FULL_BYTES: usize = 512;
const STRETCHES: &str = "stretches";

pub(super) struct Bundles {
    timeline: Timeline,
    /// Of a stretch, in milliseconds.
    width: i64,
    /// No bundle after this time has another width. `None` until that has been read.
    mixed_until: Option<i64>,
    buffer: Vec<u8>,
}

impl Bundles {
    pub fn new(bytes: &SharedStore, lane: u8, width: i64) -> Self {
        let timeline = Timeline::new(bytes.clone(), lane);
        Self { timeline, width: width.max(1), mixed_until: None, buffer: Vec::new() }
    }

    pub fn add(&mut self, key: &[u8], time: i64, value: Option<&[u8]>) -> Result<()> {
        self.mixed_until(time)?;
        let (slot, buffer) = (Slot { time: self.end_of(time), tag: OPEN }, &mut self.buffer);
        buffer.clear();
        self.timeline.get(key, slot, |open, _| {
            buffer.extend_from_slice(open);
            Ok(())
        })?;
        let bytes = value.unwrap_or_default();
        if buffer.is_empty() {
            buffer.extend_from_slice(&0u32.to_be_bytes());
        } else if buffer.len() + bytes.len() > FULL_BYTES {
            let full = split(buffer).0;
            self.timeline.put(key, Slot { tag: full.into(), ..slot }, Some(buffer), time)?;
            buffer.clear();
            buffer.extend_from_slice(&(full + 1).to_be_bytes());
        }
        let head = (slot.time - time, value.map_or(0, |value| value.len() + 1));
        postcard::to_io(&head, &mut *buffer).expect("a vector takes any number");
        buffer.extend_from_slice(bytes);
        self.timeline.put(key, slot, Some(buffer), time)
    }

    /// Gives `visit` the time and value of each record of `key` within `times`. Those of one time
    /// come in the order in which they were added.
    pub fn find(
        &mut self,
        key: &[u8],
        times: RangeInclusive<i64>,
        mut visit: impl FnMut(i64, Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        if self.timeline.is_known_empty() || times.is_empty() {
            return Ok(());
        }
        let mut read = |end: i64, bundle: &[u8]| {
            let mut inside = records(end, bundle).filter(|(time, _)| times.contains(time));
            inside.try_for_each(|(time, value)| visit(time, value))
        };
        let (first, last) = (*times.start(), self.end_of(*times.end()));
        let mixed_until = self.mixed_until(*times.end())?;
        if first <= mixed_until {
            let bundles = self.timeline.fetch(key, first..=last.max(mixed_until))?;
            return bundles.iter().try_for_each(|bundle| read(bundle.slot.time, &bundle.value));
        }
        for time in (self.end_of(first)..=last).step_by(self.width as usize) {
            // The open one is read last, so it is read at once only if there is no other.
            let open = Slot { time, tag: OPEN };
            let full = self.timeline.get(key, open, |bundle, _| match split(bundle).0 {
                0 => read(time, bundle).map(|()| 0),
                full => Ok(i64::from(full)),
            })?;
            for tag in
                full.filter(|full| *full > 0).into_iter().flat_map(|it| (0..it).chain([OPEN]))
            {
                self.timeline.get(key, Slot { time, tag }, |bundle, _| read(time, bundle))?;
            }
        }
        Ok(())
    }

    /// Deletes a slice of the bundles that are wholly before `cutoff`, and says whether more are left.
    pub fn expire(&mut self, cutoff: i64, now: i64) -> Result<bool> {
        self.timeline.expire(cutoff, 0, WORK_SLICE, now)
    }

    fn end_of(&self, time: i64) -> i64 {
        time - time.rem_euclid(self.width) + (self.width - 1)
    }

    /// The windows may have been changed since the store was written.
    fn mixed_until(&mut self, now: i64) -> Result<i64> {
        if let Some(known) = self.mixed_until {
            return Ok(known);
        }
        let noted =
            self.timeline.note(STRETCHES, |it| postcard::from_bytes::<(i64, i64)>(it).ok())?;
        let until = match noted.flatten() {
            Some((width, until)) if width == self.width => until,
            _ => {
                let until = self.timeline.greatest(|slot| slot.time)?.unwrap_or(i64::MIN);
                let note = postcard::to_stdvec(&(self.width, until)).unwrap_or_default();
                self.timeline.set_note(STRETCHES, &note, now);
                until
            }
        };
        Ok(*self.mixed_until.insert(until))
    }
}

/// The number at the start, and the records.
fn split(bundle: &[u8]) -> (u32, &[u8]) {
    bundle.split_first_chunk().map_or((0, &[]), |(full, rest)| (u32::from_be_bytes(*full), rest))
}

fn records(end: i64, bundle: &[u8]) -> impl Iterator<Item = (i64, Option<&[u8]>)> {
    let mut rest = split(bundle).1;
    std::iter::from_fn(move || {
        let (before, length): (i64, usize);
        ((before, length), rest) = postcard::take_from_bytes(rest).ok()?;
        let value = rest.split_off(..length.saturating_sub(1))?;
        Some((end - before, (length > 0).then_some(value)))
    })
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;
    use std::sync::Arc;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::state::{CachedStore, StoreSpec};

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn each_record_in_range_is_found_once_even_after_the_width_has_changed(
            runs in vec((1..9i64, vec((0..2u8, 0..30i64, proptest::option::of(0..400usize), 0..9i64), 1..40)), 1..4),
        ) {
            let spec = StoreSpec { is_timed: true, ..StoreSpec::in_memory("join") };
            let (store, mut added) = (Rc::new(RefCell::new(CachedStore::detached(Arc::new(spec)))), Vec::new());
            for (width, records) in runs {
                let mut bundles = Bundles::new(&store, 3, width);
                for (key, time, length, reach) in records {
                    let value = length.map(|length| vec![added.len() as u8; length]);
                    bundles.add(&[key], time, value.as_deref()).unwrap();
                    added.push((key, time, value));
                    let (times, mut found) = (time - reach..=time + 2, Vec::new());
                    bundles.find(&[key], times.clone(), |time, value| {
                        found.push((key, time, value.map(<[u8]>::to_vec)));
                        Ok(())
                    }).unwrap();
                    let mut expected = added.clone();
                    expected.retain(|it| it.0 == key && times.contains(&it.1));
                    expected.sort();
                    found.sort();
                    prop_assert_eq!(found, expected);
                }
            }
        }
    }
}
