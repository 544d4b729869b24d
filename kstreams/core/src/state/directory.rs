//! An application's state folder: locked, versioned, and with an identity that outlives the process.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::disk::{Disk, FileSystem};
use super::engine::{Database, Engine, engines};
use crate::{Config, Error, Result};

const FORMAT: u32 = 1;
/// Names the engine of the databases beside it. Where it is missing, they are RocksDB's.
const ENGINE_FILE: &str = "engine";
pub(super) const ROCKSDB: &str = "rocksdb";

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
        let mut disk = FileSystem { root, opener: None };
        disk.opener = choose_engine(&disk, config)?.map(|it| it.opener(config.rocksdb_bytes));
        Ok(Self {
            application_id: config.application_id.clone(),
            instance_id: instance.id,
            disk: Box::new(disk),
            _lock: Some(lock),
        })
    }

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

    pub(super) fn open_database(&self, folder: &str) -> Result<Arc<dyn Database>> {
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

/// The one that wrote the folder's databases. While it has none, any engine can take it.
fn choose_engine(disk: &FileSystem, config: &Config) -> Result<Option<Arc<dyn Engine>>> {
    let (path, failed) = (disk.root.join(ENGINE_FILE), |cause| Error::state(&disk.root, cause));
    let recorded = match fs::read_to_string(&path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => ROCKSDB.to_owned(),
        text => text.map_err(failed)?.trim().to_owned(),
    };
    let mut available = config.engine.clone().map_or_else(engines, |it| vec![it]).into_iter();
    if disk.folders()?.is_empty() {
        let first = available.next();
        if let Some(engine) = &first {
            replace(&path, engine.name().as_bytes()).map_err(failed)?;
        }
        return Ok(first);
    }
    match available.find(|engine| engine.name() == recorded) {
        None => Err(Error::Config(format!(
            "{} holds the state of the engine {recorded:.40}; run a build with that engine, or use \
             another state folder",
            disk.root.display()
        ))),
        found => Ok(found),
    }
}

/// The draft has a fixed name, so the next start writes over one that a crash has left.
fn replace(path: &Path, content: &[u8]) -> std::io::Result<()> {
    let draft = path.with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(content)?;
    file.sync_all()?;
    fs::rename(draft, path)
}

/// A damaged file is replaced: a new identity costs only one session timeout.
fn read_or_create_instance(root: &Path) -> std::io::Result<Instance> {
    let path = root.join("instance.json");
    if let Some(instance) = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok())
    {
        return Ok(instance);
    }
    let instance = Instance { format: FORMAT, id: uuid::Uuid::new_v4().to_string() };
    replace(&path, &serde_json::to_vec(&instance)?)?;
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
    fn a_folder_keeps_its_engine_and_any_other_leaves_it_alone() -> Result<()> {
        for (own, other) in engines().into_iter().zip(engines().into_iter().rev()) {
            let folder = tempfile::tempdir().unwrap();
            let lock = |engine| {
                StateDirectory::lock(&Config { engine, ..Config::new("app", folder.path()) })
            };
            lock(Some(own.clone()))?
                .open_database("0_0")?
                .write(&mut |put| put(b"key", Some(b"x")))?;
            if other.name() != own.name() {
                let refusal = lock(Some(other.clone())).err().unwrap().to_string();
                assert!(refusal.contains(&format!("the engine {}", own.name())), "{refusal}");
            }
            assert_eq!(lock(None)?.open_database("0_0")?.get(b"key")?, Some(b"x".into()));
            lock(None)?.remove("0_0")?;
            assert_eq!(lock(Some(other))?.open_database("0_0")?.get(b"key")?, None);
        }
        Ok(())
    }

    #[test]
    fn a_start_that_was_killed_halfway_leaves_no_file_for_good() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("app");
        fs::create_dir(&root).unwrap();
        for draft in ["instance.new", "engine.new"] {
            fs::write(root.join(draft), "{").unwrap();
        }
        StateDirectory::lock(&Config::new("app", folder.path())).unwrap();
        let mut left =
            Vec::from_iter(fs::read_dir(root).unwrap().map(|it| it.unwrap().file_name()));
        left.sort();
        assert_eq!(left, ["engine", "instance.json", "lock"]);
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
