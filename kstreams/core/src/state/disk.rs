//! Where the databases of an instance are kept, each in a folder of its own.

use std::fs;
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
    fn open(&self, folder: &str) -> Result<Arc<dyn Database>> {
        let missing =
            || Error::Config("persistent stores need the rocksdb or the redb feature".into());
        let (open, path) = (self.opener.as_ref().ok_or_else(missing)?, self.root.join(folder));
        fs::create_dir_all(&path).map_err(|cause| Error::state(&path, cause))?;
        open(&path)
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
