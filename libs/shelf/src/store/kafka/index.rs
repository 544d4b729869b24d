//! The records of the timetables topic, and what has been read of them.
//!
//! | Key | Value |
//! |---|---|
//! | `zip/<version>/<checksum>/<number>/<count>` | The format's byte, then that chunk of the zip |
//! | `feed/<name>` | The feed's listing, in JSON |
//!
//! Different zips can have one version. The checksum keeps their chunks apart.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kstreams::{RawRecord, now_millis};

use crate::listing::Listing;
use crate::store::{Contents, Result, later_format};

const FORMAT: u8 = 1;

/// Well below any broker's limit for a record.
const CHUNK_BYTES: usize = 256 * 1024;

/// One zip of one version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Copy {
    version: String,
    checksum: u32,
    pub chunks: usize,
}

impl Copy {
    fn key(&self, number: usize) -> String {
        format!("zip/{}/{:08x}/{number}/{}", self.version, self.checksum, self.chunks)
    }

    /// With the number of the chunk.
    pub fn of(record: &RawRecord) -> Option<(Self, usize)> {
        let parts: Vec<_> = key_of(record)?.split('/').collect();
        let ["zip", version, checksum, number, chunks] = parts[..] else { return None };
        let checksum = u32::from_str_radix(checksum, 16).ok()?;
        let (number, chunks) = (number.parse().ok()?, chunks.parse().ok()?);
        (number < chunks).then(|| (Self { version: version.to_owned(), checksum, chunks }, number))
    }
}

fn key_of(record: &RawRecord) -> Option<&str> {
    str::from_utf8(record.key.as_deref()?).ok()
}

fn record(topic: &str, key: String, value: Option<Vec<u8>>) -> RawRecord {
    RawRecord { value, ..RawRecord::new(topic, key, "", now_millis()) }
}

pub(super) fn zip_records(topic: &str, version: &str, zip: &[u8]) -> Vec<RawRecord> {
    let (version, chunks) = (version.to_owned(), zip.chunks(CHUNK_BYTES));
    let copy = Copy { version, checksum: crc32fast::hash(zip), chunks: chunks.len() };
    let value = |chunk| Some([&[FORMAT][..], chunk].concat());
    chunks.enumerate().map(|(number, it)| record(topic, copy.key(number), value(it))).collect()
}

pub(super) fn listing_record(topic: &str, feed: &str, listing: Option<&Listing>) -> RawRecord {
    record(topic, format!("feed/{feed}"), listing.map(Listing::to_json))
}

/// The part of a zip in a chunk's value.
pub(super) fn chunk(value: &[u8]) -> Result<&[u8]> {
    value.strip_prefix(&[FORMAT]).ok_or_else(later_format)
}

/// What the topic holds, without the zips themselves.
#[derive(Default)]
pub(super) struct Index {
    copies: BTreeMap<Copy, Seen>,
    listings: HashMap<String, Result<Listing>>,
}

struct Seen {
    numbers: BTreeSet<usize>,
    /// The timestamp of the earliest chunk.
    since: i64,
}

impl Index {
    pub fn add(&mut self, record: &RawRecord) {
        if let Some((copy, number)) = Copy::of(record) {
            let fresh = Seen { numbers: BTreeSet::new(), since: record.timestamp };
            let seen = self.copies.entry(copy.clone()).or_insert(fresh);
            seen.since = seen.since.min(record.timestamp);
            if record.value.is_some() {
                seen.numbers.insert(number);
            } else {
                seen.numbers.remove(&number);
                if seen.numbers.is_empty() {
                    self.copies.remove(&copy);
                }
            }
        } else if let Some(feed) = key_of(record).and_then(|key| key.strip_prefix("feed/")) {
            match record.value.as_deref().and_then(|json| Listing::parse(json).transpose()) {
                Some(listing) => self.listings.insert(feed.to_owned(), listing),
                None => self.listings.remove(feed),
            };
        }
    }

    /// A copy that has all its chunks, and a timestamp that none of them is before.
    pub fn whole_copy(&self, version: &str) -> Option<(Copy, i64)> {
        let mut copies = self.copies_of(version);
        let (copy, seen) = copies.find(|(copy, seen)| seen.numbers.len() == copy.chunks)?;
        Some((copy.clone(), seen.since))
    }

    pub fn tombstones(&self, topic: &str, version: &str) -> Vec<RawRecord> {
        let copies = self.copies_of(version);
        let keys = copies.flat_map(|(copy, seen)| seen.numbers.iter().map(|&it| copy.key(it)));
        keys.map(|key| record(topic, key, None)).collect()
    }

    pub fn listing(&self, feed: &str) -> Result<Option<Listing>> {
        self.listings.get(feed).cloned().transpose()
    }

    /// Fails if a listing cannot be understood, since its zips would look unwanted.
    pub fn contents(&self) -> Result<Contents> {
        let listings = self.listings.iter().map(|(feed, it)| Ok((feed.clone(), it.clone()?)));
        let newest = |version| self.copies_of(version).map(|(_, seen)| seen.since).max();
        let versions: BTreeSet<_> = self.copies.keys().map(|copy| copy.version.as_str()).collect();
        let zips = versions.into_iter().filter_map(|it| Some((it.to_owned(), newest(it)?)));
        Ok(Contents { zips: zips.collect(), listings: listings.collect::<Result<_>>()? })
    }

    pub fn listings(&self) -> Vec<Listing> {
        self.listings.values().flatten().cloned().collect()
    }

    fn copies_of<'a>(&'a self, version: &'a str) -> impl Iterator<Item = (&'a Copy, &'a Seen)> {
        let first = Copy { version: version.to_owned(), checksum: 0, chunks: 0 };
        self.copies.range(first..).take_while(move |(copy, _)| copy.version == version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_there_only_while_one_of_its_zips_is_whole() {
        let zip = |byte| zip_records("topic", "v1", &vec![byte; 2 * CHUNK_BYTES + 1]);
        let (first, second, mut index) = (zip(1), zip(2), Index::default());
        first[..2].iter().chain(&second[2..]).for_each(|record| index.add(record));
        assert!(index.whole_copy("v1").is_none());
        second.iter().for_each(|record| index.add(record));
        assert!(index.whole_copy("v1").unwrap().0 == Copy::of(&second[0]).unwrap().0);
        assert!(index.whole_copy("v").is_none());

        let tombstones = index.tombstones("topic", "v1");
        assert_eq!(tombstones.len(), 5);
        tombstones.iter().for_each(|record| index.add(record));
        assert!(index.contents().unwrap().zips.is_empty());
    }

    #[test]
    fn a_later_format_is_refused_and_a_strange_record_is_passed_over() {
        let mut index = Index::default();
        for (key, value) in [("zip/v1/0/7/1", "x"), ("other", "x"), ("feed/a", "not JSON")] {
            index.add(&RawRecord::new("topic", key, value, 0));
        }
        assert!(index.contents().is_ok_and(|it| it.zips.is_empty() && it.listings.is_empty()));
        index.add(&RawRecord::new("topic", "feed/a", r#"{"format": 2}"#, 0));
        assert_eq!(index.listing("a"), Err(later_format()));
        assert!(index.contents().is_err() && chunk(&[2, 0]).is_err());
    }
}
