//! One file of a spool, named `<number of its first record>.records`.
//!
//! It starts with the format byte. Each batch follows its length and its number of records, which
//! take 4 little-endian bytes each, and is in postcard. A batch that a crash has cut short is
//! passed over: the job had not committed it.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use kstreams::{Headers, RawRecord};

const FORMAT: u8 = 1;
const SUFFIX: &str = ".records";
const HEAD: u64 = 8;

pub(crate) struct Segment {
    path: PathBuf,
    file: File,
    /// Where the first unread batch starts, and its first record's number.
    read: (u64, i64),
    pub written: u64,
    /// The number after its last record's.
    pub end: i64,
    is_sealed: bool,
}

impl Segment {
    pub fn create(folder: &Path, first: i64, batch: &[RawRecord]) -> io::Result<Self> {
        let path = folder.join(format!("{first}{SUFFIX}"));
        let file =
            File::options().read(true).write(true).create(true).truncate(true).open(&path)?;
        file.write_all_at(&[FORMAT], 0)?;
        let mut segment = Self::empty(path, file, first);
        segment.append(batch).map(|()| segment)
    }

    /// Oldest first. Batches that are wholly before `settled` count as read.
    pub fn open_all(folder: &Path, settled: i64) -> anyhow::Result<VecDeque<Self>> {
        let mut segments = Vec::new();
        for entry in folder.read_dir()? {
            let entry = entry?;
            let name = entry.file_name();
            if let Some(first) = name.to_str().and_then(|it| it.strip_suffix(SUFFIX)?.parse().ok())
            {
                segments.push((first, Self::open(entry.path(), first, settled)?));
            }
        }
        segments.sort_by_key(|(first, _)| *first);
        let (used, empty): (Vec<_>, _) = segments.into_iter().partition(|it| it.1.end > it.0);
        empty.into_iter().for_each(|(_, segment)| segment.delete());
        Ok(used.into_iter().map(|(_, segment)| segment).collect())
    }

    fn open(path: PathBuf, first: i64, settled: i64) -> anyhow::Result<Self> {
        let file = File::open(&path)?;
        let (size, mut format) = (file.metadata()?.len(), [0]);
        file.read_at(&mut format, 0)?;
        ensure!(format[0] <= FORMAT, "{} is of a later release", path.display());
        let mut segment = Self { is_sealed: true, ..Self::empty(path, file, first) };
        while let Ok((length, count @ 1..)) = segment.head_at(segment.written)
            && segment.written + HEAD + length <= size
        {
            segment.written += HEAD + length;
            segment.end = segment.end.saturating_add(count);
            if segment.end <= settled {
                segment.skip_to_end();
            }
        }
        Ok(segment)
    }

    fn empty(path: PathBuf, file: File, first: i64) -> Self {
        Self { path, file, read: (1, first), written: 1, end: first, is_sealed: false }
    }

    pub fn unread(&self) -> u64 {
        (self.end - self.read.1) as u64
    }

    pub fn has_room(&self, limit: u64) -> bool {
        !self.is_sealed && self.written < limit
    }

    pub fn seal(&mut self) {
        self.is_sealed = true;
    }

    pub fn append(&mut self, batch: &[RawRecord]) -> io::Result<()> {
        let mut bytes = encode(batch, vec![0; HEAD as usize])?;
        let length = u32::try_from(bytes.len() - HEAD as usize).map_err(io::Error::other)?;
        let head = [length, batch.len() as u32].map(u32::to_le_bytes);
        bytes[..HEAD as usize].copy_from_slice(head.as_flattened());
        // What a failure leaves must stay the file's end, or it could be taken for a batch.
        self.file.write_all_at(&bytes, self.written).inspect_err(|_| self.is_sealed = true)?;
        self.written += bytes.len() as u64;
        self.end += batch.len() as i64;
        Ok(())
    }

    pub fn skip_to_end(&mut self) {
        self.read = (self.written, self.end);
    }

    /// The first unread batch, and its first number.
    pub fn next(&mut self) -> io::Result<(i64, Vec<RawRecord>)> {
        let (start, first) = self.read;
        let (length, count) = self.head_at(start)?;
        let mut bytes = vec![0; length as usize];
        self.file.read_exact_at(&mut bytes, start + HEAD)?;
        let batch = decode(&bytes)?;
        self.read = (start + HEAD + length, first.saturating_add(count));
        Ok((first, batch))
    }

    /// A file that stays costs only repeats after a restart.
    pub fn delete(self) {
        let _ = fs::remove_file(self.path);
    }

    /// A batch's length and its number of records.
    fn head_at(&self, start: u64) -> io::Result<(u64, i64)> {
        let mut head = [[0; 4]; 2];
        self.file.read_exact_at(head.as_flattened_mut(), start)?;
        let [length, count] = head.map(u32::from_le_bytes);
        Ok((length.into(), count.into()))
    }
}

fn encode(batch: &[RawRecord], out: Vec<u8>) -> io::Result<Vec<u8>> {
    let rows = batch.iter().map(|record| {
        let RawRecord { topic, partition, offset, key, value, timestamp, headers } = record;
        (topic, partition, offset, key, value, timestamp, Vec::from_iter(headers.iter()))
    });
    postcard::to_extend(&rows.collect::<Vec<_>>(), out).map_err(io::Error::other)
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
