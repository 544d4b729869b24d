//! An application's state folder: locked, versioned, and with an identity that outlives the process.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backing::Backing;
use super::disk::{Disk, FileSystem};
use crate::{Config, Error, Result};

const FORMAT: u32 = 1;

pub(crate) struct StateDirectory {
    application_id: String,
    instance_id: String,
    disk: Box<dyn Disk>,
    _lock: Option<File>,
}

#[derive(Serialize, Deserialize)]
struct Instance {
    format: u32,
    #[serde(default)]
    id: String,
}

impl StateDirectory {
    pub fn lock(config: &Config) -> Result<Self> {
        let root = config.state_dir.join(&config.application_id);
        let failed = |cause: std::io::Error| Error::state(&root, cause);
        fs::create_dir_all(&root).map_err(failed)?;
        let lock = File::create(root.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => Error::Config(format!(
                "another instance is using {}; give each one its own state folder",
                root.display()
            )),
            TryLockError::Error(cause) => failed(cause),
        })?;
        let instance = read_or_create_instance(&root).map_err(failed)?;
        if instance.format != FORMAT {
            return Err(Error::Config(format!(
                "{} has state format {}, and this release reads format {FORMAT}",
                root.display(),
                instance.format
            )));
        }
        let disk = FileSystem {
            root,
            #[cfg(feature = "rocksdb")]
            options: super::rocks::shared_options(config.rocksdb_bytes),
        };
        Ok(Self {
            application_id: config.application_id.clone(),
            instance_id: instance.id,
            disk: Box::new(disk),
            _lock: Some(lock),
        })
    }

    #[cfg(feature = "simulation")]
    pub fn on(disk: super::MemoryDisk, config: &Config, instance_id: &str) -> Self {
        let (application_id, instance_id) = (config.application_id.clone(), instance_id.into());
        Self { application_id, instance_id, disk: Box::new(disk), _lock: None }
    }

    pub fn application_id(&self) -> &str {
        &self.application_id
    }

    /// Lets a restarted process fence its predecessor at once, instead of waiting for timeouts.
    pub fn instance_id(&self) -> &str {
        &self.instance_id
    }

    pub(super) fn open_database(&self, folder: &str) -> Result<Arc<dyn Backing>> {
        self.disk.open(folder)
    }

    /// The names of the databases.
    pub fn folders(&self) -> Result<Vec<String>> {
        self.disk.folders()
    }

    /// Deletes a database, which must be closed.
    pub fn remove(&self, folder: &str) -> Result<()> {
        self.disk.remove(folder)
    }
}

/// A damaged file is replaced: a new identity costs only one session timeout.
fn read_or_create_instance(root: &Path) -> std::io::Result<Instance> {
    let path = root.join("instance.json");
    if let Some(instance) = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok())
    {
        return Ok(instance);
    }
    let instance = Instance { format: FORMAT, id: uuid::Uuid::new_v4().to_string() };
    let mut file = tempfile::NamedTempFile::new_in(root)?;
    file.write_all(&serde_json::to_vec(&instance)?)?;
    file.persist(path)?;
    Ok(instance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_instance_at_a_time_holds_the_folder_and_its_identity() {
        let folder = tempfile::tempdir().unwrap();
        let config = Config::new("app", folder.path());
        let first = StateDirectory::lock(&config).unwrap();
        let refusal = StateDirectory::lock(&config).err().unwrap().to_string();
        assert!(refusal.contains("another instance"), "{refusal}");
        let id = first.instance_id().to_owned();
        drop(first);
        assert_eq!(StateDirectory::lock(&config).unwrap().instance_id(), id);
    }

    #[test]
    fn a_later_format_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("app")).unwrap();
        fs::write(folder.path().join("app/instance.json"), r#"{"format": 2}"#).unwrap();
        let refusal = StateDirectory::lock(&Config::new("app", folder.path())).err().unwrap();
        assert!(refusal.to_string().contains("format 2"), "{refusal}");
    }
}
