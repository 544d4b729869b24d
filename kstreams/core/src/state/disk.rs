//! Where the databases of an instance are kept, each in a folder of its own.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use super::engine::{Database, Opener};
use crate::{Error, Result};

pub(super) trait Disk: Send + Sync {
    fn open(&self, folder: &str) -> Result<Arc<dyn Database>>;

    fn folders(&self) -> Result<Vec<String>>;

    /// Deletes a database, which must be closed.
    fn remove(&self, folder: &str) -> Result<()>;
}

pub(super) struct FileSystem {
    pub root: PathBuf,
    /// `None` in a build without an engine.
    pub opener: Option<Opener>,
}

impl Disk for FileSystem {
    /// An engine that is killed while it creates a database may take the remains for damage. So a
    /// file beside the folder says that it is unfinished, and can go.
    fn open(&self, folder: &str) -> Result<Arc<dyn Database>> {
        let missing =
            || Error::Config("persistent stores need the rocksdb or the redb feature".into());
        let (open, path) = (self.opener.as_ref().ok_or_else(missing)?, self.root.join(folder));
        let (unfinished, failed) =
            (path.with_added_extension("unfinished"), |cause| Error::state(&path, cause));
        if fs::exists(&path).map_err(failed)? && !unfinished.exists() {
            return open(&path);
        }
        self.remove(folder)?;
        (fs::create_dir_all(&self.root).and_then(|()| File::create(&unfinished)))
            .and_then(|_| fs::create_dir(&path))
            .map_err(failed)?;
        let database = open(&path)?;
        // Synced, or a power cut could bring the file back beside real state.
        fs::remove_file(unfinished)
            .and_then(|()| File::open(&self.root)?.sync_all())
            .map_err(failed)?;
        Ok(database)
    }

    fn folders(&self) -> Result<Vec<String>> {
        let entries =
            fs::read_dir(&self.root).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        let entries = entries.map_err(|cause| Error::state(&self.root, cause))?.into_iter();
        let folders = entries.filter(|entry| entry.path().is_dir());
        Ok(folders.filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    fn remove(&self, folder: &str) -> Result<()> {
        let path = self.root.join(folder);
        match fs::remove_dir_all(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::state(path, cause)),
            _ => Ok(()),
        }
    }
}

/// A stand-in for a state folder. Clones share it, so it can outlive an instance.
#[derive(Clone, Default)]
pub struct MemoryDisk(
    crate::metrics::Shared<std::collections::BTreeMap<String, Arc<dyn Database>>>,
);

impl Disk for MemoryDisk {
    fn open(&self, folder: &str) -> Result<Arc<dyn Database>> {
        let new = || Arc::new(super::engine::Memory::default()) as Arc<dyn Database>;
        Ok(self.0.lock().entry(folder.to_owned()).or_insert_with(new).clone())
    }

    fn folders(&self) -> Result<Vec<String>> {
        Ok(self.0.lock().keys().cloned().collect())
    }

    fn remove(&self, folder: &str) -> Result<()> {
        self.0.lock().remove(folder);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::engine::Memory;

    #[test]
    fn a_database_whose_creation_was_cut_short_is_created_afresh_and_a_finished_one_is_kept() {
        let root = tempfile::tempdir().unwrap();
        let open = |file: &'static str, is_cut_short| {
            let opener: Opener = Box::new(move |folder| {
                fs::write(folder.join(file), "").unwrap();
                match is_cut_short {
                    true => Err(Error::Stopped),
                    false => Ok(Arc::new(Memory::default())),
                }
            });
            FileSystem { root: root.path().into(), opener: Some(opener) }.open("0_0").is_ok()
        };
        assert!(!open("remains", true) && open("state", false));
        assert!(!open("later", true) && open("later", false));
        let has = |file| root.path().join("0_0").join(file).exists();
        assert!(!has("remains") && has("state"));
    }
}
