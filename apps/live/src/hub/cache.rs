//! What a channel or group remembers: the newest frame of each object, and a bounded history.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashSet;

use super::Refusal;
use crate::limits;
use crate::outbox::Frame;
use crate::wire::{CacheQuery, HistoryInfo, HistoryQuery, LogEntry};

/// Roughly what keeping a frame costs beyond its bytes, so that tiny ones count too.
const FRAME_OVERHEAD: usize = 256;

fn cost(frame: &Frame) -> usize {
    frame.bytes.len() + FRAME_OVERHEAD
}

/// What all caches share: entity ids, and the memory that clients may fill.
#[derive(Default)]
pub(super) struct Ledger {
    last_id: i32,
    ids: HashSet<i32>,
    pub client_bytes: usize,
}

impl Ledger {
    /// Months of vehicles crossing areas use up an int32, so ids start again and skip those in use.
    fn new_id(&mut self) -> i32 {
        loop {
            self.last_id = self.last_id.checked_add(1).unwrap_or(1);
            if self.ids.insert(self.last_id) {
                return self.last_id;
            }
        }
    }

    pub fn claim(&mut self, id: i32) {
        self.ids.insert(id);
    }
}

#[derive(Clone)]
pub(super) struct Entity {
    pub id: i32,
    pub version: u64,
    pub created: i64,
    pub updated: i64,
    pub frame: Arc<Frame>,
}

#[derive(Clone)]
pub(super) struct Logged {
    pub id: i32,
    pub time: i64,
    pub frame: Arc<Frame>,
}

#[derive(Clone, Default)]
pub(super) struct Cache {
    entities: BTreeMap<String, Entity>,
    entity_bytes: usize,
    history: VecDeque<Logged>,
    history_bytes: usize,
}

impl Cache {
    pub fn entities(&self) -> impl ExactSizeIterator<Item = (&String, &Entity)> {
        self.entities.iter()
    }

    pub fn history(&self) -> impl Iterator<Item = &Logged> {
        self.history.iter()
    }

    pub fn entity_ids(&self) -> Vec<i32> {
        self.entities.values().map(|entity| entity.id).collect()
    }

    pub fn bytes(&self) -> usize {
        self.entity_bytes + self.history_bytes
    }

    /// Whether a client may store `frame` as the object `payload_id`.
    pub fn has_room(&self, payload_id: &str, frame: &Frame, all: &Ledger) -> Result<(), Refusal> {
        let replaced = self.entities.get(payload_id).map(|entity| cost(&entity.frame));
        let growth = cost(frame).saturating_sub(replaced.unwrap_or(0));
        if replaced.is_none() && self.entities.len() >= limits::OBJECTS {
            Err(Refusal::Limit("objects here"))
        } else if self.entity_bytes + growth > limits::OBJECT_BYTES {
            Err(Refusal::Limit("the size of the objects here"))
        } else if growth > 0 && all.client_bytes + growth > limits::STORED_BYTES {
            Err(Refusal::Limit("the size of all objects"))
        } else {
            Ok(())
        }
    }

    pub fn put(&mut self, payload_id: &str, frame: Arc<Frame>, now: i64, ledger: &mut Ledger) {
        let (id, version, created) = match self.entities.get(payload_id) {
            Some(old) => (old.id, old.version + 1, old.created),
            None => (ledger.new_id(), 0, now),
        };
        self.insert(payload_id, Entity { id, version, created, updated: now, frame });
    }

    pub fn insert(&mut self, payload_id: &str, entity: Entity) {
        self.entity_bytes += cost(&entity.frame);
        if let Some(old) = self.entities.insert(payload_id.to_owned(), entity) {
            self.entity_bytes -= cost(&old.frame);
        }
    }

    pub fn remove(&mut self, payload_id: &str, ledger: &mut Ledger) {
        if let Some(old) = self.entities.remove(payload_id) {
            self.entity_bytes -= cost(&old.frame);
            ledger.ids.remove(&old.id);
        }
    }

    /// Appends to the history, and drops the oldest entries beyond `keep`.
    pub fn log(&mut self, frame: Arc<Frame>, time: i64, keep: usize) {
        let id = self.history.back().and_then(|last| last.id.checked_add(1)).unwrap_or(1);
        self.append(Logged { id, time, frame });
        while (self.history.len() > keep || self.history_bytes > limits::HISTORY_BYTES)
            && let Some(oldest) = self.history.pop_front()
        {
            self.history_bytes -= cost(&oldest.frame);
        }
    }

    pub fn append(&mut self, entry: Logged) {
        self.history_bytes += cost(&entry.frame);
        self.history.push_back(entry);
    }

    pub fn history_len(&self) -> usize {
        self.history.len()
    }

    /// Gives back the ids and the memory of a client's channel or group.
    pub fn release(self, ledger: &mut Ledger) {
        ledger.client_bytes -= self.bytes();
        for entity in self.entities.values() {
            ledger.ids.remove(&entity.id);
        }
    }
}

impl CacheQuery {
    pub(super) fn answer(&mut self, cache: Option<&Cache>) {
        self.entity_id = cache.map(Cache::entity_ids).unwrap_or_default();
    }
}

impl HistoryQuery {
    pub(super) fn answer(&mut self, cache: Option<&Cache>, now: i64) {
        let end_time = if self.end_time == 0 { now } else { self.end_time };
        let entries = cache.into_iter().flat_map(Cache::history);
        let log = entries.filter(|entry| (self.start_time..=end_time).contains(&entry.time));
        let log = log.map(|&Logged { id, time, ref frame }| {
            let message = frame.message();
            LogEntry { id, time, operation: message.operation, payload: message.payload }
        });
        self.history =
            Some(HistoryInfo { start_time: self.start_time, end_time, log: log.collect() });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entity_ids_start_again_and_skip_those_in_use() {
        let mut ledger = Ledger { last_id: i32::MAX - 1, ..Ledger::default() };
        ledger.claim(1);
        assert_eq!([ledger.new_id(), ledger.new_id()], [i32::MAX, 2]);
    }
}
