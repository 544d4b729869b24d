//! Finds the entries that have outlived their store's time to live, a slice at a time.

use super::progress::{Name, Number, Numbers, UNKNOWN};
use super::{TaskClock, WORK_SLICE};
use crate::Result;
use crate::state::{KeyRange, Scan, SharedStore, Stored};

const SWEEPS_PER_LIFETIME: i64 = 8;
/// A prompt sweeper rests a millisecond for this many entries, so a large store costs no more.
const ENTRIES_PER_REST: i64 = 16;

pub(crate) struct Sweeper {
    store: SharedStore,
    time_to_live: i64,
    /// No entry was written before this.
    oldest: Number,
    /// Whether it also sweeps as soon as it has rested, for owners who announce each deletion.
    is_prompt: bool,
    /// In stream time, and on the wall clock.
    next_sweep: (i64, i64),
    sweep: Option<Sweep>,
    left_in_slice: usize,
}

struct Sweep {
    scan: Scan,
    oldest: i64,
    entries: i64,
}

impl Sweeper {
    pub(super) fn of(store: &SharedStore, numbers: &Numbers, is_prompt: bool) -> Option<Self> {
        let spec = store.borrow().spec.clone();
        Some(Self {
            store: store.clone(),
            time_to_live: spec.time_to_live?,
            oldest: numbers.get(Name::of("oldest", &spec.name)),
            is_prompt,
            next_sweep: (0, 0),
            sweep: None,
            left_in_slice: WORK_SLICE,
        })
    }

    /// Deletes a slice of the expired entries. Readers already ignore them.
    pub(super) fn step(&mut self, clock: &TaskClock) -> Result<()> {
        while self.take_next(clock)?.is_some() {}
        Ok(())
    }

    /// Deletes the next expired entry and returns it. `None` ends the slice.
    pub fn take_next(&mut self, clock: &TaskClock) -> Result<Option<Stored>> {
        let Some(now) = clock.stream_time() else { return Ok(None) };
        let is_expired = |timestamp| !clock.is_alive(timestamp, Some(self.time_to_live));
        let has_rested =
            now >= self.next_sweep.0 || (self.is_prompt && clock.wall.get() >= self.next_sweep.1);
        let may_find = self.oldest.get() == UNKNOWN || is_expired(self.oldest.get());
        if self.sweep.is_none() && has_rested && may_find {
            let scan = Scan::new(KeyRange::default());
            self.sweep = Some(Sweep { scan, oldest: now, entries: 0 });
            self.next_sweep.0 = now + (self.time_to_live / SWEEPS_PER_LIFETIME).max(1);
        }
        let mut store = self.store.borrow_mut();
        while let Some(sweep) = self.sweep.as_mut().filter(|_| self.left_in_slice > 0) {
            self.left_in_slice -= 1;
            let Some(mut entry) = sweep.scan.next(&mut store)? else {
                self.oldest.set(sweep.oldest);
                self.next_sweep.1 = clock.wall.get() + sweep.entries / ENTRIES_PER_REST;
                self.sweep = None;
                break;
            };
            sweep.entries += 1;
            if !is_expired(entry.timestamp) {
                sweep.oldest = sweep.oldest.min(entry.timestamp);
            // The page may be from an earlier slice, and the entry rewritten since.
            } else if let Some((value, _)) = store.get(&entry.key)?.filter(|it| is_expired(it.1)) {
                value.clone_into(&mut entry.value);
                store.put(&entry.key, None, now);
                return Ok(Some(entry));
            }
        }
        if self.sweep.is_some() {
            clock.wake_by(clock.wall.get());
        } else if self.is_prompt && may_find && !has_rested {
            clock.wake_by(self.next_sweep.1);
        }
        self.left_in_slice = WORK_SLICE;
        Ok(None)
    }
}
