//! A stage's records on disk, from before the job commits them until the stage has settled them.
//!
//! Records are numbered. The file `settled` has the first number that is still owed, in 8
//! little-endian bytes. Nothing is synced: a power cut can lose the last seconds, as it can the job's.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use kstreams::RawRecord;
use rtd_service::files::claim_folder;

use crate::segment::Segment;

/// Space comes back a file at a time.
const FILES: u64 = 32;
/// Files that are read and not settled may take this much beside the limit. Only a stage that never
/// settles some record gets there.
const READ_BYTES: u64 = 256 << 20;

pub(crate) struct Spool {
    folder: PathBuf,
    limit: u64,
    /// Oldest first.
    segments: VecDeque<Segment>,
    next: i64,
    settled: i64,
    mark: File,
    _claim: File,
}

impl Spool {
    /// With what an earlier run has left unsettled.
    pub fn open(folder: &Path, limit: u64) -> anyhow::Result<Self> {
        let _claim = claim_folder(folder)?;
        let mut options = File::options();
        let mark = options.read(true).write(true).create(true).open(folder.join("settled"))?;
        let mut bytes = [0; 8];
        let settled = mark.read_exact_at(&mut bytes, 0).map_or(0, |()| i64::from_le_bytes(bytes));
        let segments = Segment::open_all(folder, settled)?;
        let next = segments.back().map_or(settled, |last| last.end.max(settled));
        let mut spool =
            Self { folder: folder.into(), limit, segments, next, settled, mark, _claim };
        spool.drop_settled();
        Ok(spool)
    }

    /// The records that have not been read.
    pub fn len(&self) -> u64 {
        self.segments.iter().map(Segment::unread).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The last batch may have gone past the limit.
    pub fn is_full(&self) -> bool {
        !self.is_empty() && self.bytes(|segment| segment.unread() > 0) >= self.limit
    }

    /// Adds the whole batch, which is not empty, or none of it.
    pub fn push(&mut self, batch: &[RawRecord]) -> io::Result<()> {
        match self.segments.back_mut().filter(|last| last.has_room(self.limit / FILES)) {
            Some(last) => last.append(batch)?,
            None => self.segments.push_back(Segment::create(&self.folder, self.next, batch)?),
        }
        self.next += batch.len() as i64;
        Ok(())
    }

    /// As a [`Spool::push`] and a [`Spool::pop`], for an empty spool. Gives the first one's number.
    pub fn push_as_read(&mut self, batch: &[RawRecord]) -> io::Result<i64> {
        self.push(batch)?;
        self.segments.back_mut().into_iter().for_each(Segment::skip_to_end);
        Ok(self.next - batch.len() as i64)
    }

    /// The oldest unread batch, and its first number. After an error, [`Spool::shed`] gets past it.
    pub fn pop(&mut self) -> io::Result<Option<(i64, Vec<RawRecord>)>> {
        self.segments.iter_mut().find(|it| it.unread() > 0).map(Segment::next).transpose()
    }

    /// Drops the oldest file with unread records, and returns how many those were.
    pub fn shed(&mut self) -> u64 {
        let oldest = self.segments.iter().position(|segment| segment.unread() > 0);
        let Some(segment) = oldest.and_then(|at| self.segments.remove(at)) else { return 0 };
        let unread = segment.unread();
        segment.delete();
        unread
    }

    /// Notes that no record before this number is owed.
    pub fn settle(&mut self, number: i64) {
        if std::mem::replace(&mut self.settled, number) != number {
            // A failure costs only repeats after a restart.
            let _ = self.mark.write_all_at(&number.to_le_bytes(), 0);
        }
        self.drop_settled();
    }

    /// Lets the last file go too, if all of it is settled.
    pub fn close(&mut self) {
        self.segments.iter_mut().for_each(Segment::seal);
        self.drop_settled();
    }

    fn drop_settled(&mut self) {
        let has_too_many = self.bytes(|segment| segment.unread() == 0) > READ_BYTES + self.limit;
        let is_done = |first: &mut Segment| {
            let is_settled = first.end <= self.settled && !first.has_room(self.limit / FILES);
            is_settled || (has_too_many && first.unread() == 0)
        };
        while let Some(first) = self.segments.pop_front_if(is_done) {
            first.delete();
        }
    }

    fn bytes(&self, counts: impl Fn(&Segment) -> bool) -> u64 {
        self.segments.iter().filter(|segment| counts(segment)).map(|it| it.written).sum()
    }
}
