//! A feed's current alarms. One is open until its vehicle's `recovered`. `bunched` has no end of its
//! own, and stands beside any other alarm until it lapses.

use std::collections::BTreeMap;

use rtd_model::{EventKind, VehicleEvent};

use crate::limits;

const BUNCHED_MILLIS: i64 = 600_000;

/// Each vehicle's newest event, and its newest `bunched`. A recovery is kept too, so that an alarm
/// that is read again does not reopen.
#[derive(Default)]
pub struct Alarms(BTreeMap<(String, bool), VehicleEvent>);

impl Alarms {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns whether it was news.
    pub fn add(&mut self, event: VehicleEvent) -> bool {
        let key = (event.id.clone(), event.kind == EventKind::Bunched);
        let is_news =
            self.0.get(&key).is_none_or(|old| old.timestamp <= event.timestamp && *old != event);
        if is_news {
            self.0.insert(key, event);
        }
        is_news
    }

    /// `reported` gives the time of a vehicle's newest report, if it is on the map. One that is
    /// switched off for the night never recovers, and the job may have forgotten it when it returns.
    pub fn lapse(&mut self, time: i64, reported: impl Fn(&str) -> Option<i64>) {
        self.0.retain(|_, event| {
            let age = time.saturating_sub(event.timestamp);
            match (event.kind, reported(&event.id)) {
                (EventKind::Bunched | EventKind::Recovered, _) => age < BUNCHED_MILLIS,
                (EventKind::Silent, Some(report)) => report <= event.timestamp,
                (_, Some(_)) => true,
                (_, None) => age < limits::HORIZON_MILLIS,
            }
        });
    }

    pub fn open(&self) -> impl Iterator<Item = &VehicleEvent> {
        self.0.values().filter(|event| event.kind != EventKind::Recovered)
    }
}
