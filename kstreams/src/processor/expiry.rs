//! Deletes the entries that have outlived their store's time to live, a slice at a time. Readers
//! already ignore them, so the pace changes no result.

use super::TaskClock;
use crate::Result;
use crate::state::{KeyRange, Scan, SharedStore};

const ENTRIES_PER_STEP: usize = 1024;
const SWEEPS_PER_LIFETIME: i64 = 8;

pub(super) struct Sweeper {
    store: SharedStore,
    time_to_live: i64,
    /// In stream time.
    next_sweep: Option<i64>,
    scan: Option<Scan>,
}

impl Sweeper {
    pub fn of(store: &SharedStore) -> Option<Self> {
        let time_to_live = store.borrow().spec.time_to_live?;
        Some(Self { store: store.clone(), time_to_live, next_sweep: None, scan: None })
    }

    pub fn step(&mut self, clock: &TaskClock) -> Result<()> {
        let Some(now) = clock.stream_time() else { return Ok(()) };
        let period = (self.time_to_live / SWEEPS_PER_LIFETIME).max(1);
        let next_period = (now / period + 1) * period;
        if self.scan.is_none() && now >= *self.next_sweep.get_or_insert(next_period) {
            (self.scan, self.next_sweep) =
                (Some(Scan::new(KeyRange::default())), Some(next_period));
        }
        let Some(scan) = &mut self.scan else { return Ok(()) };
        let mut store = self.store.borrow_mut();
        let is_expired = |timestamp| !clock.is_alive(timestamp, Some(self.time_to_live));
        for _ in 0..ENTRIES_PER_STEP {
            let Some(entry) = scan.next(&mut store)? else {
                self.scan = None;
                break;
            };
            // The page may be from an earlier step, and the entry rewritten since.
            if is_expired(entry.timestamp)
                && store.get(&entry.key)?.is_some_and(|(_, at)| is_expired(at))
            {
                store.put(&entry.key, None, now);
            }
        }
        Ok(())
    }
}
