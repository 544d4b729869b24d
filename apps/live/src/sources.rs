//! What the map draws on, beside its settings and the job's records.

use std::path::PathBuf;

use kstreams::serdes::Registry;
use rtd_service::Units;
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
}

impl Sources {
    pub(crate) fn time_zone(&self, version: &str) -> Option<String> {
        Some(self.shelf.get(version).ok()??.time_zone().iana_name()?.to_owned())
    }
}
