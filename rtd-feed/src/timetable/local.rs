//! A timetable in a zip or a folder, which may be replaced at any moment.

use std::io::Read;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rtd_shelf::Shelf;
use walkdir::WalkDir;
use walkdir::os::unix::MetadataExt;

use super::origin::{Failure, Reading};

/// Half a zip cannot be loaded, but half a folder can, so a folder has to rest for longer.
const ZIP_REST: Duration = Duration::from_secs(1);
pub(super) const FOLDER_REST: Duration = Duration::from_secs(10);

/// As deep as the loader looks.
const MAX_DEPTH: usize = 4;

/// For each file its inode, its size, and when it last changed in seconds and nanoseconds.
type Fingerprint = Vec<(u64, u64, i64, i64)>;

pub(super) struct Local {
    path: PathBuf,
    max_size: usize,
    last_read: Option<Fingerprint>,
    /// With the time when it was first seen.
    last_seen: Option<(Fingerprint, Instant)>,
}

impl Local {
    pub fn new(path: PathBuf, max_size: usize) -> Self {
        Self { path, max_size, last_read: None, last_seen: None }
    }

    /// What is no file may be an address without its scheme, key and all.
    pub fn description(&self) -> String {
        if self.path.exists() { format!("{:?}", self.path) } else { "the path given".into() }
    }

    /// Whether it has come to rest, and is not what was read last.
    pub fn has_news(&mut self, now: Instant) -> bool {
        let fingerprint = self.fingerprint();
        let since = match &self.last_seen {
            Some((seen, since)) if *seen == fingerprint => *since,
            Some(_) => now,
            None => now.checked_sub(age(&fingerprint).min(FOLDER_REST)).unwrap_or(now),
        };
        let is_new = self.last_read.as_ref() != Some(&fingerprint);
        self.last_seen = Some((fingerprint, since));
        let rest = if self.path.is_dir() { FOLDER_REST } else { ZIP_REST };
        is_new && now.duration_since(since) >= rest
    }

    /// Whether it is a folder that has not been read yet, and may still be being copied.
    pub fn is_settling(&mut self, now: Instant) -> bool {
        self.last_read.is_none() && self.path.is_dir() && !self.has_news(now)
    }

    pub fn read(&mut self, shelf: &Shelf) -> Reading {
        let before = self.fingerprint();
        self.last_read = Some(before.clone());
        let zip = self.zip()?;
        if self.path.is_dir() && self.fingerprint() != before {
            return Err(Failure::of_origin("the folder changed while it was read"));
        }
        if zip.len() > self.max_size {
            return Err(Failure::too_large(self.max_size));
        }
        Ok(Some(shelf.put(&zip)?))
    }

    pub fn forget(&mut self) {
        self.last_read = None;
    }

    fn zip(&self) -> Result<Vec<u8>, Failure> {
        if self.path.is_dir() {
            return rtd_timetable::pack(&self.path).map_err(Failure::of_origin);
        }
        if !self.path.exists() {
            return Err(Failure::of_origin(
                "there is no such file or folder; an address starts with https://",
            ));
        }
        let (file, mut zip) =
            (std::fs::File::open(&self.path).map_err(Failure::of_origin)?, vec![]);
        let limit = self.max_size as u64;
        if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
            return Err(Failure::too_large(self.max_size));
        }
        file.take(limit.saturating_add(1)).read_to_end(&mut zip).map_err(Failure::of_origin)?;
        Ok(zip)
    }

    fn fingerprint(&self) -> Fingerprint {
        let walk = WalkDir::new(&self.path).follow_links(true).max_depth(MAX_DEPTH);
        let entries = walk.sort_by_file_name().into_iter().flatten().filter(|entry| {
            let is_table =
                entry.path().extension().is_some_and(|it| it.eq_ignore_ascii_case("txt"));
            entry.file_type().is_file() && (entry.depth() == 0 || is_table)
        });
        let files = entries.filter_map(|entry| entry.metadata().ok());
        files.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())).collect()
    }
}

/// Since the last change of any of the files.
fn age(fingerprint: &Fingerprint) -> Duration {
    let changed = fingerprint.iter().map(|file| file.2 * 1000 + file.3 / 1_000_000).max();
    Duration::from_millis((kstreams::now_millis() - changed.unwrap_or(0)).max(0) as u64)
}
