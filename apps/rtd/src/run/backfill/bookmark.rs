//! Where each feed's last complete backfill ended. One that starts later goes on from its state, so
//! captures can be given in parts; any other starts afresh, so they can be given again.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use kstreams::Config;
use rtd_feed::Snapshot;
use serde::{Deserialize, Serialize};

const FORMAT: u8 = 1;

/// The times of the last snapshots, in epoch milliseconds.
#[derive(Serialize, Deserialize)]
pub(super) struct Bookmark {
    format: u8,
    /// Of the feed without a name.
    time: Option<i64>,
    #[serde(default)]
    feeds: BTreeMap<String, Option<i64>>,
}

impl Bookmark {
    pub fn new() -> Self {
        Self { format: FORMAT, time: None, feeds: BTreeMap::new() }
    }

    pub fn read(config: &Config) -> Option<Self> {
        let bookmark: Self = serde_json::from_slice(&std::fs::read(path(config)).ok()?).ok()?;
        (bookmark.format == FORMAT).then_some(bookmark)
    }

    /// Whether the state has nothing from `first` on: of its feed, or of any if `others` may follow.
    pub fn is_before(&self, first: &Snapshot, others: bool) -> bool {
        let reached = match &first.feed {
            _ if others => self.feeds.values().copied().max().flatten().max(self.time),
            Some(feed) => self.feeds.get(feed).copied().flatten(),
            None => self.time,
        };
        reached.is_none() || reached < first.time
    }

    pub fn advance(&mut self, snapshot: &Snapshot) {
        let reached = match &snapshot.feed {
            Some(feed) => self.feeds.entry(feed.clone()).or_default(),
            None => &mut self.time,
        };
        *reached = snapshot.time.max(*reached);
    }

    pub fn remove(config: &Config) -> Result<()> {
        match std::fs::remove_file(path(config)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", path(config).display())),
        }
    }

    pub fn write(&self, config: &Config) -> Result<()> {
        let written = std::fs::write(path(config), serde_json::to_vec(self)?);
        written.with_context(|| format!("cannot write {}", path(config).display()))
    }
}

fn path(config: &Config) -> PathBuf {
    config.state_dir.join(format!("{}.json", config.application_id))
}
