//! Puts what the partitions of the vehicles send into one order: by snapshot, time and vehicle.

use std::collections::BTreeMap;

use kstreams::Result;
use rtd_timetable::Sighting;
use serde::{Deserialize, Serialize};

use super::ledger::{Entry, Found, Ledger, sortable};
use crate::stored::Stored;

/// A serial that falls by more than this minute is that of a feed whose clock was set back.
const SET_BACK: i64 = 60_000_000;

/// What a partition of the vehicles sends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::analytics) enum Message {
    /// From the snapshot of this serial.
    Sighting(i64, Sighting),
    /// This partition sends no more of the step's snapshot.
    Passed(i32, Step),
}

impl Stored for Message {}

/// One step of the feed, as [`rtd_model::Progress`] tells of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::analytics) struct Step {
    pub serial: i64,
    pub time: i64,
    /// The end of the last break that the feed saw, or 0.
    pub break_until: i64,
    pub is_end: bool,
    /// The timetables, which only a partition with a position of the snapshot has heard of.
    pub versions: Option<String>,
}

/// Keyed by serial, its place in this list, and for a sighting the time and the vehicle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Due {
    Opening(Step),
    Sighting(Sighting),
    Closing { is_end: bool },
}

impl Stored for Due {}

impl Entry for Due {
    const KIND: u8 = b'D';
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Queue {
    /// The last serial of each partition.
    passed: BTreeMap<i32, i64>,
    /// All of the snapshots up to this one have been handed on.
    done: i64,
}

impl Stored for Queue {}

impl Entry for Queue {
    const KIND: u8 = b'Q';
}

impl Queue {
    pub fn open(ledger: &mut Ledger) -> Result<Self> {
        Ok(ledger.get(&[])?.unwrap_or_default())
    }

    /// Gives what has become due, if anything has. The caller deletes it.
    pub fn add(
        &mut self,
        ledger: &mut Ledger,
        message: Message,
        partitions: i32,
    ) -> Result<Option<impl Iterator<Item = Result<Found<Due>>> + use<>>> {
        let key = |serial, place: u8| [&sortable(serial)[..], &[place]].concat();
        let (partition, step) = match message {
            Message::Passed(partition, step) => (partition, step),
            Message::Sighting(serial, sighting) => {
                // Another producer's report may come between two snapshots.
                let mut key = key(serial.max(self.done.saturating_add(1)), 1);
                key.extend(sortable(sighting.time).iter().chain(sighting.vehicle_id.as_bytes()));
                return ledger.put(&key, &Due::Sighting(sighting)).map(|()| None);
            }
        };
        let (serial, is_end) = (step.serial, step.is_end);
        // Only a step that came with positions is sure to be in order.
        let last = self.passed.get(&partition).filter(|_| step.versions.is_some());
        if last.is_some_and(|last| serial < last.saturating_sub(SET_BACK)) {
            // Otherwise nothing would be due until the serials had caught up.
            *self = Self::default();
            ledger.put(&[], self)?;
            return ledger.scan(&[], None).map(Some);
        }
        if serial > self.done
            && (step.versions.is_some() || ledger.get::<Due>(&key(serial, 0))?.is_none())
        {
            ledger.put(&key(serial, 0), &Due::Opening(step))?;
            ledger.put(&key(serial, 2), &Due::Closing { is_end })?;
        }
        let last = self.passed.entry(partition).or_default();
        *last = serial.max(*last);

        let have_all_spoken = self.passed.len() >= partitions as usize;
        let by_all = self.passed.values().copied().min().filter(|_| have_all_spoken);
        let before = self.done;
        self.done = before.max(by_all.unwrap_or(0));
        ledger.put(&[], self)?;
        let (from, until) = (key(before, u8::MAX), key(self.done, u8::MAX));
        (self.done > before).then(|| ledger.scan(&from, Some(&until))).transpose()
    }
}
