//! The newest prediction of each running trip. There is one for every report and each is large, so
//! they are decoded only when somebody asks, by which time most have been replaced.

use std::sync::Arc;

use foldhash::HashMap;
use kstreams::RawRecord;
use kstreams::serdes::{Avro, Registry, Serde, SerdeError};
use rtd_model::TripUpdate;

use crate::fleet::{Feed, Outcome};
use crate::limits;

/// A prediction is withheld once its report is this old, unless the feed is polled more seldom.
const STALE_MILLIS: i64 = 300_000;
/// So is one that should have reached its last stop this long ago.
const OVERDUE_MILLIS: i64 = 120_000;
/// A trip whose end never came is forgotten when others have been heard of for this long.
const FORGOTTEN_MILLIS: i64 = 3_600_000;

enum Update {
    Unread(RawRecord),
    Read(Arc<TripUpdate>),
    Undecodable,
}

struct Trip {
    update: Update,
    heard_at: i64,
}

pub struct Predictions {
    /// By record key.
    trips: HashMap<Vec<u8>, Trip>,
    serde: Avro<TripUpdate>,
    swept_at: i64,
}

/// Which predictions are current.
pub struct Current {
    feed: Option<String>,
    time: i64,
    longest_silence: i64,
}

impl Current {
    pub fn of(feed: &Feed, time: i64) -> Self {
        let longest_silence = feed.clock.interval().map_or(0, |_| feed.clock.longest_silence());
        Self { feed: feed.name.clone(), time, longest_silence: longest_silence.max(STALE_MILLIS) }
    }

    fn has(&self, update: &TripUpdate) -> bool {
        let age = |time: i64| self.time.saturating_sub(time);
        update.feed == self.feed
            && age(update.timestamp).saturating_abs() <= self.longest_silence
            && update.stops.last().is_some_and(|last| age(last.arrival_time) <= OVERDUE_MILLIS)
    }
}

impl Predictions {
    pub fn new(registry: &Registry) -> Self {
        Self { trips: HashMap::default(), serde: Avro::new(registry), swept_at: 0 }
    }

    pub fn take(&mut self, record: &RawRecord, now: i64) -> Outcome {
        let Some(key) = &record.key else { return Outcome::Invalid };
        if now - self.swept_at > FORGOTTEN_MILLIS {
            self.trips.retain(|_, trip| now - trip.heard_at < FORGOTTEN_MILLIS);
            self.swept_at = now;
        }
        if record.value.is_none() {
            self.trips.remove(key);
        } else if self.trips.len() < limits::VEHICLES || self.trips.contains_key(key) {
            let update = Update::Unread(record.clone());
            self.trips.insert(key.clone(), Trip { update, heard_at: now });
        } else {
            return Outcome::Full;
        }
        Outcome::Shown
    }

    /// In the order of their keys. Fails only while the schema registry is down.
    pub fn current(&mut self, current: &Current) -> Result<Vec<Arc<TripUpdate>>, SerdeError> {
        let mut found = Vec::new();
        for (key, Trip { update, .. }) in &mut self.trips {
            if let Update::Unread(record) = update {
                *update = match self.serde.decode_value(record) {
                    Ok(read) => Update::Read(Arc::new(read)),
                    Err(SerdeError::Invalid(cause)) => {
                        tracing::warn!("a record of {} is no trip update: {cause}", record.topic);
                        Update::Undecodable
                    }
                    Err(outage) => return Err(outage),
                };
            }
            match update {
                Update::Read(update) if current.has(update) => found.push((key, update.clone())),
                _ => {}
            }
        }
        found.sort_unstable_by_key(|(key, _)| *key);
        Ok(found.into_iter().map(|(_, update)| update).collect())
    }
}
