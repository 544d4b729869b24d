//! The layout of a store of speed windows. Times take 8 big-endian bytes.
//!
//! | Key | Value |
//! |---|---|
//! | 1 | The [`Frontier`] |
//! | 2, the window's end and start, the cell or route | Its [`Sum`] |
//! | 3, a feed's name, 0, and one of those two | The same for a feed with a name |
//! | 0, ... | What release 0.1.0 kept, until the store is first used |

use std::ops::Bound;

use kstreams::Result;
use kstreams::prelude::*;
use serde::{Deserialize, Serialize};

use super::fault;
use super::frontier::Frontier;
use crate::analytics::speeds::Totals;
use crate::stored::Stored;

const FRONTIER: u8 = 1;
const SUM: u8 = 2;
const NAMED: u8 = 3;

/// Followed by the key's length in 4 bytes, the key, and the window's end and start.
const OLD_WINDOW: &[u8] = b"\0D";
/// Holds the key in the index by time that the next window to be written would have.
const OLD_CURSOR: &[u8] = b"\0Mcursor";
/// Followed by the window's end, the key and the window's start.
const OLD_INDEX: &[u8] = b"\0T";
/// Those times have their sign bit flipped.
const OLD_SIGN: i64 = i64::MIN;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Sum {
    pub totals: Totals,
    /// Whether these totals are in the output.
    pub is_written: bool,
}

impl Stored for Sum {}

type Place = Windowed<Vec<u8>>;

/// The windows of one feed at a time.
pub(super) struct SumStore {
    bytes: KeyValueStore<Vec<u8>, Vec<u8>>,
    pub feed: String,
}

impl SumStore {
    pub fn new(bytes: KeyValueStore<Vec<u8>, Vec<u8>>) -> Self {
        Self { bytes, feed: String::new() }
    }

    /// To be called before anything else is done with a feed.
    pub fn open(&mut self) -> Result<Frontier> {
        match self.bytes.get(&self.key(FRONTIER, &[]))? {
            Some(bytes) => Frontier::from_bytes(&bytes).map_err(fault),
            None if self.feed.is_empty() => self.upgrade(),
            None => Ok(Frontier::default()),
        }
    }

    fn key(&self, kind: u8, parts: &[&[u8]]) -> Vec<u8> {
        let mut key = Vec::with_capacity(64);
        if !self.feed.is_empty() {
            key.extend([NAMED].into_iter().chain(self.feed.bytes()).chain([0]));
        }
        key.push(kind);
        parts.iter().for_each(|part| key.extend_from_slice(part));
        key
    }

    fn key_of(&self, at: &Place) -> Vec<u8> {
        self.key(SUM, &[&at.window.end.to_be_bytes(), &at.window.start.to_be_bytes(), &at.key])
    }

    pub fn put_frontier(&mut self, frontier: &Frontier) -> Result<()> {
        self.write(self.key(FRONTIER, &[]), frontier)
    }

    pub fn get(&mut self, at: &Place) -> Result<Option<Sum>> {
        self.bytes
            .get(&self.key_of(at))?
            .map(|bytes| Sum::from_bytes(&bytes).map_err(fault))
            .transpose()
    }

    pub fn put(&mut self, at: &Place, sum: Sum) -> Result<()> {
        self.write(self.key_of(at), &sum)
    }

    pub fn delete(&mut self, at: &Place) -> Result<()> {
        self.bytes.delete(&self.key_of(at))
    }

    /// The windows that end after `after` and by `until`, oldest first.
    pub fn ending(
        &mut self,
        after: i64,
        until: i64,
    ) -> Result<impl Iterator<Item = Result<(Place, Sum)>> + use<>> {
        let past = |time: i64| self.key(SUM, &[&(time.max(0) as u64 + 1).to_be_bytes()]);
        let head = self.key(SUM, &[]).len();
        let keys = (Bound::Included(past(after)), Bound::Excluded(past(until)));
        let entries = (after < until).then(|| self.bytes.range(keys)).transpose()?;
        Ok(entries.into_iter().flatten().map(move |entry| {
            let (key, value) = entry?;
            Ok((place(&key[head..]).ok_or_else(damaged)?, Sum::from_bytes(&value).map_err(fault)?))
        }))
    }

    fn write(&mut self, key: Vec<u8>, value: &impl Stored) -> Result<()> {
        let mut bytes = Vec::with_capacity(64);
        value.to_bytes(&mut bytes).map_err(fault)?;
        self.bytes.put(&key, &bytes)
    }

    /// Takes over the windows that the library's aggregation had not yet written.
    fn upgrade(&mut self) -> Result<Frontier> {
        let cursor = self.bytes.get(&OLD_CURSOR.to_vec())?.unwrap_or_default();
        let last_written = cursor.strip_prefix(OLD_INDEX).and_then(<[u8]>::first_chunk);
        let mut frontier = Frontier::default();
        frontier.forgotten_until =
            last_written.map_or(0, |end| i64::from_be_bytes(*end) ^ OLD_SIGN);
        for entry in self.bytes.prefix([0]) {
            let (old_key, value) = entry?;
            self.bytes.delete(&old_key)?;
            let Some(rest) = old_key.strip_prefix(OLD_WINDOW) else { continue };
            let (rest, start) = rest.split_last_chunk().ok_or_else(damaged)?;
            let (rest, end) = rest.split_last_chunk().ok_or_else(damaged)?;
            let key = rest.get(4..).ok_or_else(damaged)?.to_vec();
            if [OLD_INDEX, end, &key, start].concat() >= cursor {
                let [start, end] = [start, end].map(|time| i64::from_be_bytes(*time) ^ OLD_SIGN);
                let totals = Totals::from_bytes(&value).map_err(fault)?;
                let at = Windowed { key, window: Window { start, end } };
                self.put(&at, Sum { totals, is_written: false })?;
                // It may have stopped among the windows of one end.
                frontier.forgotten_until = frontier.forgotten_until.min(end - 1);
            }
        }
        self.put_frontier(&frontier)?;
        Ok(frontier)
    }
}

fn place(key: &[u8]) -> Option<Place> {
    let (end, rest) = key.split_first_chunk()?;
    let (start, key) = rest.split_first_chunk()?;
    let window = Window { start: i64::from_be_bytes(*start), end: i64::from_be_bytes(*end) };
    Some(Windowed { key: key.to_vec(), window })
}

fn damaged() -> kstreams::Error {
    kstreams::Error::processor("a stored speed window has a key of an unknown form")
}
