//! What the map draws on, beside its settings and the job's records.

use std::collections::HashMap;
use std::path::PathBuf;

use kstreams::serdes::Registry;
use rtd_service::Units;
use rtd_service::settings::{FeedsSettings, OnTimeSettings};
use rtd_shelf::Shelf;

#[derive(Clone)]
pub struct Sources {
    /// Has the schemas of the job's records.
    pub registry: Registry,
    /// Has the timetables that those records name.
    pub shelf: Shelf,
    /// `ARCHIVE_DIR`, from which the past is shown.
    pub archive: Option<PathBuf>,
    /// What the page shows its numbers in.
    pub units: Units,
    pub on_time: OnTime,
}

/// What each feed counts as on time.
#[derive(Clone)]
pub struct OnTime {
    usual: OnTimeSettings,
    own: HashMap<String, OnTimeSettings>,
}

impl OnTime {
    pub fn read(usual: OnTimeSettings, feeds: &FeedsSettings) -> anyhow::Result<Self> {
        let entries = feeds.entries()?.into_iter();
        let own = entries.map(|entry| Ok((entry.name.clone(), entry.over(&usual)?)));
        Ok(Self { usual, own: own.collect::<anyhow::Result<_>>()? })
    }

    pub(crate) fn of(&self, feed: Option<&str>) -> OnTimeSettings {
        *feed.and_then(|name| self.own.get(name)).unwrap_or(&self.usual)
    }
}

impl Sources {
    pub(crate) fn time_zone(&self, version: &str) -> Option<String> {
        Some(self.shelf.get(version).ok()??.time_zone().iana_name()?.to_owned())
    }
}
