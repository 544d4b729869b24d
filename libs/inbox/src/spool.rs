//! A queue of records on disk, in files without a name, which no crash can leave behind.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use kstreams::{Headers, RawRecord};

/// Space comes back a file at a time.
const FILES: u64 = 32;

pub(crate) struct Spool {
    folder: PathBuf,
    limit: u64,
    /// Oldest first. Each has unread records.
    segments: VecDeque<Segment>,
}

/// Batches, each after its length.
struct Segment {
    file: File,
    read: u64,
    written: u64,
    unread: u64,
}

impl Spool {
    pub fn new(folder: PathBuf, limit: u64) -> Self {
        Self { folder, limit, segments: VecDeque::new() }
    }

    pub fn len(&self) -> u64 {
        self.segments.iter().map(|segment| segment.unread).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// The last batch may have gone past the limit.
    pub fn is_full(&self) -> bool {
        !self.is_empty() && self.segments.iter().map(|it| it.written).sum::<u64>() >= self.limit
    }

    /// Adds the whole batch, which is not empty, or none of it.
    pub fn push(&mut self, batch: &[RawRecord]) -> io::Result<()> {
        let bytes = encode(batch)?;
        match self.segments.back_mut().filter(|last| last.written < self.limit / FILES) {
            Some(last) => last.append(&bytes, batch.len()),
            None => {
                std::fs::create_dir_all(&self.folder)?;
                let file = tempfile::tempfile_in(&self.folder)?;
                let mut segment = Segment { file, read: 0, written: 0, unread: 0 };
                segment.append(&bytes, batch.len())?;
                self.segments.push_back(segment);
                Ok(())
            }
        }
    }

    /// The oldest batch. After an error, [`Spool::shed`] gets past it.
    pub fn pop(&mut self) -> io::Result<Option<Vec<RawRecord>>> {
        let Some(first) = self.segments.front_mut() else { return Ok(None) };
        let batch = first.next()?;
        self.segments.pop_front_if(|first| first.read == first.written);
        Ok(Some(batch))
    }

    /// Drops the oldest file, and returns the number of records that were lost with it.
    pub fn shed(&mut self) -> u64 {
        self.segments.pop_front().map_or(0, |segment| segment.unread)
    }
}

impl Segment {
    fn append(&mut self, bytes: &[u8], records: usize) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.written))?;
        self.file.write_all(&(bytes.len() as u64).to_le_bytes())?;
        self.file.write_all(bytes)?;
        self.written = self.file.stream_position()?;
        self.unread += records as u64;
        Ok(())
    }

    fn next(&mut self) -> io::Result<Vec<RawRecord>> {
        let (mut length, mut bytes) = ([0; 8], Vec::new());
        self.file.seek(SeekFrom::Start(self.read))?;
        self.file.read_exact(&mut length)?;
        (&self.file).take(u64::from_le_bytes(length)).read_to_end(&mut bytes)?;
        let batch = decode(&bytes)?;
        self.read = self.file.stream_position()?;
        self.unread = self.unread.saturating_sub(batch.len() as u64);
        Ok(batch)
    }
}

fn encode(batch: &[RawRecord]) -> io::Result<Vec<u8>> {
    let rows = batch.iter().map(|record| {
        let RawRecord { topic, partition, offset, key, value, timestamp, headers } = record;
        (topic, partition, offset, key, value, timestamp, Vec::from_iter(headers.iter()))
    });
    postcard::to_stdvec(&rows.collect::<Vec<_>>()).map_err(io::Error::other)
}

fn decode(bytes: &[u8]) -> io::Result<Vec<RawRecord>> {
    let rows: Vec<_> = postcard::from_bytes(bytes).map_err(io::Error::other)?;
    let record = |(topic, partition, offset, key, value, timestamp, headers)| RawRecord {
        topic,
        partition,
        offset,
        key,
        value,
        timestamp,
        headers: Headers::from_iter::<Vec<_>>(headers),
    };
    Ok(rows.into_iter().map(record).collect())
}
