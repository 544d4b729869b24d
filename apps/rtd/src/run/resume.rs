//! Lets an embedded replay that was stopped or killed go on where its state is.
//!
//! Each run reads the replay from its start and gives its records the same numbers, and the job
//! passes over those that its state includes. The numbers belong to one replay, which a file names
//! until it is finished. After that, the same captures are old reports like any others.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use kstreams::{Config, now_millis};
use rtd_feed::Snapshot;
use rtd_service::files;

/// Numbers go by the snapshots' time, so that a capture which is added or taken away moves no
/// other's.
const NUMBERS_PER_SECOND: i64 = 1 << 24;

pub struct Replay {
    folder: PathBuf,
    name: String,
}

impl Replay {
    pub fn of(config: &Config) -> Self {
        Self { folder: config.state_dir.clone(), name: format!("{}.replay", config.application_id) }
    }

    /// Call it while the state is locked.
    pub fn begin(&self) -> Result<Numbering> {
        let path = self.folder.join(&self.name);
        let replay = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let replay = now_millis().to_string();
                files::replace(&self.folder, &self.name, replay.as_bytes()).map(|()| replay)
            }
            read => read.inspect(|_| {
                tracing::info!(
                    "the last replay did not finish; passing over what it has processed"
                );
            }),
        };
        let replay = replay.with_context(|| format!("cannot use {}", path.display()))?;
        Ok(Numbering { replay, feeds: HashMap::new() })
    }

    pub fn finish(self) -> Result<()> {
        let path = self.folder.join(self.name);
        std::fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))
    }
}

pub struct Numbering {
    replay: String,
    /// The name that each feed's numbers go by, and its next number.
    feeds: HashMap<Option<String>, (String, i64)>,
}

impl Numbering {
    /// The name of the numbers, and the first of those for `snapshot`'s records.
    pub fn next(&mut self, snapshot: &Snapshot) -> (String, i64) {
        let time = snapshot.time.unwrap_or_default();
        let (source, next) = self.feeds.entry(snapshot.feed.clone()).or_insert_with_key(|feed| {
            // Captures that begin at another time are another replay.
            (format!("{} {} {time}", self.replay, feed.as_deref().unwrap_or_default()), 0)
        });
        let first = (time / 1000).saturating_mul(NUMBERS_PER_SECOND).min(i64::MAX / 2).max(*next);
        // One is for its progress mark.
        *next = first + snapshot.positions.len() as i64 + 1;
        (source.clone(), first)
    }
}
