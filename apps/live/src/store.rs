//! Keeps persistent channels on disk, one file each. A file is replaced whole, so a crash leaves
//! either the old channel or the new one. Without Kafka it also keeps the open alarms, which the job
//! does not raise twice.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use prost::Message;
use rtd_model::VehicleEvent;
use rtd_service::files;
use serde::{Deserialize, Serialize};

use crate::fleet::Fleet;
use crate::hub::{Hub, SavedChannel, Unsaved, digest};

const EXTENSION: &str = "channel";
const ALARMS_FILE: &str = "alarms.json";
const ALARMS_FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct SavedAlarms<T> {
    format: u32,
    alarms: T,
}

pub struct Store {
    folder: PathBuf,
    /// The folder's lock file. Its mutex keeps an older state from overwriting a newer one.
    claim: Mutex<File>,
    /// Those on disk, or `None` while alarms are not kept here.
    alarms: Mutex<Option<Vec<VehicleEvent>>>,
}

impl Store {
    /// Claims `folder`, and restores its channels into `hub`.
    pub fn open(folder: &Path, hub: &mut Hub) -> anyhow::Result<Self> {
        let claim = files::claim_folder(folder)?;
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                load(&path, hub).with_context(|| format!("cannot load {}", path.display()))?;
            }
        }
        Ok(Self { folder: folder.to_owned(), claim: Mutex::new(claim), alarms: Mutex::default() })
    }

    /// Writes what has changed. What fails is tried again by the next call.
    pub fn save(&self, hub: &Mutex<Hub>) -> std::io::Result<()> {
        let _one_at_a_time = self.claim.lock();
        let unsaved = hub.lock().take_unsaved();
        let mut outcome = Ok(());
        for channel in unsaved {
            if let Err(error) = self.write(&channel) {
                hub.lock().keep_unsaved(channel.0);
                outcome = Err(error);
            }
        }
        outcome
    }

    pub fn saved_alarms(&self) -> anyhow::Result<Vec<VehicleEvent>> {
        let path = self.folder.join(ALARMS_FILE);
        if path.exists() { load_alarms(&path) } else { Ok(Vec::new()) }
    }

    /// From now on [`Self::save_alarms`] replaces those that are `saved`.
    pub fn keep_alarms(&self, saved: Vec<VehicleEvent>) {
        *self.alarms.lock() = Some(saved);
    }

    pub fn save_alarms(&self, fleet: &Mutex<Fleet>) -> std::io::Result<()> {
        let mut kept = self.alarms.lock();
        let Some(saved) = &mut *kept else { return Ok(()) };
        let alarms: Vec<_> =
            fleet.lock().feeds().flat_map(|it| it.alarms.open()).cloned().collect();
        if alarms != *saved {
            let file = SavedAlarms { format: ALARMS_FORMAT, alarms: &alarms };
            files::replace(&self.folder, ALARMS_FILE, &serde_json::to_vec(&file)?)?;
            *saved = alarms;
        }
        Ok(())
    }

    fn write(&self, (name, channel): &Unsaved) -> std::io::Result<()> {
        // A channel's name is a client's text, and never part of a path.
        let name = format!("{}.{EXTENSION}", digest(name));
        if let Some(channel) = channel {
            return files::replace(&self.folder, &name, &channel.encode_to_vec());
        }
        let path = self.folder.join(name);
        if path.exists() {
            fs::remove_file(path)?;
        }
        File::open(&self.folder)?.sync_all()
    }
}

/// A damaged file is set aside, so that it costs only its own channel.
fn load(path: &Path, hub: &mut Hub) -> anyhow::Result<()> {
    let saved = SavedChannel::decode(fs::read(path)?.as_slice());
    let version = saved.as_ref().map_or(0, |saved| saved.version);
    ensure!(version <= SavedChannel::VERSION, "a newer release wrote it, in format {version}");
    if let Err(error) = saved.map_err(anyhow::Error::from).and_then(|saved| hub.restore(&saved)) {
        let aside = path.with_extension("damaged");
        fs::rename(path, &aside)?;
        tracing::error!("a saved channel is damaged ({error:#}); it is now {}", aside.display());
    }
    Ok(())
}

/// A damaged file costs only the alarms.
fn load_alarms(path: &Path) -> anyhow::Result<Vec<VehicleEvent>> {
    let saved = serde_json::from_slice::<SavedAlarms<serde_json::Value>>(&fs::read(path)?);
    let format = saved.as_ref().map_or(0, |saved| saved.format);
    ensure!(
        format <= ALARMS_FORMAT,
        "a newer release wrote {}, in format {format}",
        path.display()
    );
    Ok(saved.and_then(|saved| serde_json::from_value(saved.alarms)).unwrap_or_else(|error| {
        tracing::error!(
            "{} is damaged ({error}), so the map starts without alarms",
            path.display()
        );
        Vec::new()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(folder: &Path) -> anyhow::Result<Store> {
        Store::open(folder, &mut Hub::new(1, |_| false))
    }

    #[test]
    fn a_damaged_file_is_set_aside_but_a_newer_format_stops_the_start() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("a.channel"), b"\x08\x01\x12\x01a").unwrap();
        open(folder.path()).unwrap();
        assert!(folder.path().join("a.damaged").exists());

        fs::write(folder.path().join("b.channel"), b"\x08\x02").unwrap();
        assert!(format!("{:#}", open(folder.path()).err().unwrap()).contains("format 2"));
    }

    #[test]
    fn a_channel_from_before_sessions_is_still_persistent() {
        let folder = tempfile::tempdir().unwrap();
        let file =
            [b"\x08\x01\x12\x01a\xa2\x06\x24", uuid::Uuid::nil().to_string().as_bytes()].concat();
        fs::write(folder.path().join("a.channel"), file).unwrap();
        let mut hub = Hub::new(1, |_| false);
        Store::open(folder.path(), &mut hub).unwrap();
        [0, i64::MAX].into_iter().for_each(|now| hub.end_abandoned_channels(now));
        assert_eq!(hub.report_channels()[0]["type"], "PERSISTENT");
    }

    #[test]
    fn two_gateways_cannot_share_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        let _first = open(folder.path()).unwrap();
        assert!(open(folder.path()).err().unwrap().to_string().contains("STATE_DIR"));
    }
}
