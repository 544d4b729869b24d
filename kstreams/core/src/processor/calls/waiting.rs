//! The store of the records that wait for their results.
//!
//! A key is a seat's number, in 4 big-endian bytes. Seats are used again, so that the changelog
//! compacts to a few thousand keys, however many records pass. A value is the format byte and an
//! [`Entry`] in postcard.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::processor::{Origin, Setup};
use crate::record::RecordView;
use crate::serdes::{Codec, Place};
use crate::state::{KeyRange, Scan, SharedStore, Store};
use crate::{Error, Record, Result, TaskId};

const FORMAT: u8 = 1;
const MAX_BYTES: usize = 8 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Entry<'a> {
    /// Rises with each record.
    number: u64,
    /// Of the operator, when the record came.
    watermark: i64,
    pub source_time: i64,
    pub timestamp: i64,
    origin: Option<(&'a str, i32, i64, i64)>,
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: Vec<(&'a str, Option<&'a [u8]>)>,
}

impl<'a> Entry<'a> {
    pub fn read(bytes: &'a [u8], changelog: &str) -> Result<Self> {
        let entry = bytes.strip_prefix(&[FORMAT]).and_then(|it| postcard::from_bytes(it).ok());
        entry.ok_or_else(|| foreign(changelog))
    }

    /// What dead letters hold and name, from this operator on.
    pub fn view<T>(&self, topic: &str, task: TaskId, read: impl FnOnce(&RecordView<'_>) -> T) -> T {
        let source = self.origin.map(|(topic, partition, offset, timestamp)| Origin {
            topic,
            partition,
            offset,
            timestamp,
        });
        let headers = self.headers.iter().map(|&(name, value)| (name.into(), value.map(Vec::from)));
        let (&Self { key, value, timestamp, .. }, partition) = (self, task.partition);
        let (headers, source) = (&headers.collect(), source.as_ref());
        read(&RecordView { topic, partition, offset: -1, key, value, timestamp, headers, source })
    }
}

fn foreign(changelog: &str) -> Error {
    Error::doubt(
        format_args!("{changelog} holds something other than this release's waiting calls"),
        "give the calls a name that no store has had, or run the release that wrote it",
    )
}

pub(super) struct WaitingRoom<K, V> {
    store: SharedStore,
    pub changelog: String,
    key: Codec<K>,
    value: Codec<V>,
    capacity: usize,
    /// By the record's number.
    seats: BTreeMap<u64, Seat>,
    /// The seats below `seat_count` that are empty.
    free: Vec<u32>,
    seat_count: u32,
    next_number: u64,
    bytes: usize,
}

struct Seat {
    key: [u8; 4],
    watermark: i64,
}

/// A record's number and serialized key.
type Ticket = (u64, Option<Vec<u8>>);

impl<K, V> WaitingRoom<K, V> {
    pub fn new(setup: &mut Setup<'_>, declared: &Store<K, V>, capacity: usize) -> Self {
        let (store, _) = setup.bytes(&declared.spec);
        let changelog = store.borrow().changelog.clone();
        let (key, value) = (declared.key.clone(), declared.value.clone());
        let (seats, free, seat_count, next_number, bytes) = Default::default();
        Self { store, changelog, key, value, capacity, seats, free, seat_count, next_number, bytes }
    }

    pub fn len(&self) -> usize {
        self.seats.len()
    }

    pub fn is_full(&self) -> bool {
        self.len() >= self.capacity || self.bytes >= MAX_BYTES
    }

    pub fn oldest_watermark(&self) -> Option<i64> {
        self.seats.values().next().map(|seat| seat.watermark)
    }

    /// The records that the store holds, oldest first.
    pub fn load(&mut self) -> Result<Vec<Ticket>> {
        let (mut scan, mut tickets) = (Scan::new(KeyRange::default()), Vec::new());
        while let Some(stored) = scan.next(&mut self.store.borrow_mut())? {
            let entry = Entry::read(&stored.value, &self.changelog)?;
            let key = stored.key[..].try_into().map_err(|_| foreign(&self.changelog))?;
            self.free.extend(self.seat_count..u32::from_be_bytes(key));
            self.seat_count = u32::from_be_bytes(key) + 1;
            self.seats.insert(entry.number, Seat { key, watermark: entry.watermark });
            self.next_number = self.next_number.max(entry.number + 1);
            self.bytes += stored.value.len();
            tickets.push((entry.number, entry.key.map(Vec::from)));
        }
        tickets.sort_unstable();
        Ok(tickets)
    }

    pub fn add(
        &mut self,
        record: &Record<K, V>,
        origin: Option<Origin<'_>>,
        (source_time, watermark): (i64, i64),
    ) -> Result<Ticket> {
        let entry = Entry {
            number: self.next_number,
            watermark,
            source_time,
            timestamp: record.timestamp,
            origin: origin.map(|it| (it.topic, it.partition, it.offset, it.timestamp)),
            key: self.key.encode(Place::key(&self.changelog), &record.key)?,
            value: self.value.encode(Place::value(&self.changelog), &record.value)?,
            headers: record.headers.iter().collect(),
        };
        let bytes = postcard::to_extend(&entry, vec![FORMAT]).map_err(Error::processor)?;
        let key = self.free.pop().unwrap_or(self.seat_count);
        self.seat_count = self.seat_count.max(key + 1);
        let key = key.to_be_bytes();
        self.store.borrow_mut().put(&key, Some(&bytes), record.timestamp);
        self.seats.insert(entry.number, Seat { key, watermark });
        (self.next_number, self.bytes) = (entry.number + 1, self.bytes + bytes.len());
        Ok((entry.number, entry.key.map(Vec::from)))
    }

    /// Every call reads them from the store, so that it gets the same after a restart.
    pub fn key_and_value(&mut self, number: u64) -> Result<(K, V)> {
        let bytes = self.bytes(number)?;
        let entry = Entry::read(&bytes, &self.changelog)?;
        let key = self.key.decode(Place::key(&self.changelog), entry.key)?;
        Ok((key, self.value.decode(Place::value(&self.changelog), entry.value)?))
    }

    /// Of the record's [`Entry`].
    pub fn bytes(&self, number: u64) -> Result<Vec<u8>> {
        let mut store = self.store.borrow_mut();
        let (bytes, _) = store.get(&self.seats[&number].key)?.unwrap_or_default();
        Ok(bytes.to_vec())
    }

    /// As `bytes`, and frees its seat.
    pub fn take(&mut self, number: u64) -> Result<Vec<u8>> {
        let bytes = self.bytes(number)?;
        if let Some(Seat { key, .. }) = self.seats.remove(&number) {
            let timestamp = Entry::read(&bytes, &self.changelog)?.timestamp;
            self.store.borrow_mut().put(&key, None, timestamp);
            self.free.push(u32::from_be_bytes(key));
            self.bytes -= bytes.len();
        }
        Ok(bytes)
    }
}
