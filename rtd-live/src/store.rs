//! Keeps persistent channels on disk, one file each. A file is replaced whole, so a crash leaves
//! either the old channel or the new one.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use prost::Message;

use crate::hub::{Hub, SavedChannel, Unsaved, digest};

const EXTENSION: &str = "channel";

pub struct Store {
    folder: PathBuf,
    /// The folder's lock file. Its mutex keeps an older state from overwriting a newer one.
    claim: Mutex<File>,
}

impl Store {
    /// Claims `folder`, and restores its channels into `hub`.
    pub fn open(folder: &Path, hub: &mut Hub) -> anyhow::Result<Self> {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let claim = File::create(folder.join("lock"))?;
        claim.try_lock().context("another instance is using it; give each its own STATE_DIR")?;
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == EXTENSION) {
                load(&path, hub).with_context(|| format!("cannot load {}", path.display()))?;
            }
        }
        Ok(Self { folder: folder.to_owned(), claim: Mutex::new(claim) })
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

    fn write(&self, (name, channel): &Unsaved) -> std::io::Result<()> {
        // A channel's name is a client's text, and never part of a path.
        let path = self.folder.join(digest(name).to_string()).with_extension(EXTENSION);
        match channel {
            Some(channel) => {
                let draft = path.with_extension("new");
                let mut file = File::create(&draft)?;
                file.write_all(&channel.encode_to_vec())?;
                file.sync_all()?;
                fs::rename(draft, path)?;
            }
            None if path.exists() => fs::remove_file(path)?,
            None => {}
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
    fn two_gateways_cannot_share_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        let _first = open(folder.path()).unwrap();
        assert!(open(folder.path()).err().unwrap().to_string().contains("STATE_DIR"));
    }
}
