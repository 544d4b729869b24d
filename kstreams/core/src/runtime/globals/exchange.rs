//! What the worker that feeds the global stores shares with the others.
//!
//! It saves changes and posts them under one lock. So a worker that has emptied its inbox has been
//! told of all that the databases hold.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use crate::state::{Database, Databases, StateDirectory};
use crate::{Error, Result};

/// A worker that is further behind than this forgets its cache instead.
const MOST_POSTED_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(in crate::runtime) struct Exchange {
    /// By folder. They outlast a feed that fails for a moment.
    pub(super) databases: BTreeMap<String, Databases>,
    /// Rises when the databases are given up.
    pub(super) generation: u64,
    /// Those that have been given up, and that a worker may still have open.
    retired: Vec<Weak<dyn Database>>,
    /// Whether the databases have caught up with their topics once.
    pub(super) is_loaded: bool,
    /// Rises whenever the feed gets on.
    pub(super) steps: u64,
    /// For each global sub-topology.
    pub(super) stream_times: Vec<Option<i64>>,
    /// By worker.
    pub(super) inboxes: BTreeMap<usize, Inbox>,
}

pub(super) struct Change {
    /// The index of the set of stores, and of the store in it.
    pub place: (usize, usize),
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
    pub timestamp: i64,
}

#[derive(Default)]
pub(super) struct Inbox {
    pub batches: Vec<Arc<Vec<Change>>>,
    bytes: usize,
}

impl Inbox {
    pub fn has_overflowed(&self) -> bool {
        self.bytes > MOST_POSTED_BYTES
    }
}

impl Exchange {
    pub(super) fn post(&mut self, changes: Vec<Change>) {
        let size = |it: &Change| {
            size_of::<Change>() + it.key.len() + it.value.as_ref().map_or(0, Vec::len)
        };
        let (bytes, batch) = (changes.iter().map(size).sum::<usize>(), Arc::new(changes));
        for inbox in self.inboxes.values_mut().filter(|_| bytes > 0) {
            inbox.bytes = inbox.bytes.saturating_add(bytes);
            match inbox.has_overflowed() {
                true => inbox.batches.clear(),
                false => inbox.batches.push(batch.clone()),
            }
        }
    }

    /// Makes every worker let go of the databases.
    pub(super) fn retire(&mut self) {
        let databases = std::mem::take(&mut self.databases);
        self.retired.extend(databases.values().map(Databases::watch));
        (self.generation, self.is_loaded) = (self.generation + 1, false);
        self.inboxes.clear();
    }

    /// A worker that finds a database damaged deletes its folder.
    pub(super) fn retire_if_deleted(&mut self, directory: &StateDirectory) -> Result<()> {
        let mut on_disk = self.databases.iter().filter(|(_, it)| it.has_folder()).peekable();
        if on_disk.peek().is_some() {
            let folders = directory.folders()?;
            if on_disk.any(|(folder, _)| !folders.contains(folder)) {
                self.retire();
            }
        }
        Ok(())
    }

    /// A folder can be opened again only once nobody has it open.
    pub(super) fn check_released(&mut self) -> Result<()> {
        self.retired.retain(|database| database.strong_count() > 0);
        if self.retired.is_empty() { Ok(()) } else { Err(reopening()) }
    }

    pub(super) fn check_generation(&self, generation: u64) -> Result<()> {
        if self.generation == generation { Ok(()) } else { Err(reopening()) }
    }
}

fn reopening() -> Error {
    Error::Kafka {
        action: "read the global stores".into(),
        cause: "they are being opened again".into(),
    }
}
