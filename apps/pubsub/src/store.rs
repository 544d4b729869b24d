//! Keeps the topics on disk, one file each. A file is replaced whole, so a crash leaves either the
//! old one or the new.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rtd_service::files;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::broker::generated_topic;
use crate::hub::Owner;

const VERSION: u64 = 1;
const INSTANCE: &str = "instance";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SavedTopic {
    pub owner: Owner,
    /// Its deletion message is still to be sent.
    pub is_deleted: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Instance {
    /// Tells this service's MQTT clients and consumer group from another's.
    pub id: String,
    pub may_have_wildcard: bool,
}

pub(crate) struct Store {
    folder: PathBuf,
    _claim: File,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        Ok(Self { folder: folder.into(), _claim: files::claim_folder(folder)? })
    }

    pub fn instance(&self) -> Result<Instance> {
        if let Some(instance) = self.read(INSTANCE)? {
            return Ok(instance);
        }
        let id = format!("{:08x}", Uuid::new_v4().as_fields().0);
        let instance = Instance { id, may_have_wildcard: false };
        self.save_instance(&instance)?;
        Ok(instance)
    }

    pub fn topics(&self) -> Result<Vec<(Uuid, SavedTopic)>> {
        let mut topics = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name();
            let id = name.to_str().and_then(|name| generated_topic(name.strip_suffix(".json")?));
            if let Some(id) = id {
                topics.extend(self.read(&id.to_string())?.map(|topic| (id, topic)));
            }
        }
        Ok(topics)
    }

    pub fn save_instance(&self, instance: &Instance) -> io::Result<()> {
        self.write(INSTANCE, instance)
    }

    pub fn save(&self, id: Uuid, topic: &SavedTopic) -> io::Result<()> {
        self.write(&id.to_string(), topic)
    }

    pub fn remove(&self, id: Uuid) -> io::Result<()> {
        fs::remove_file(self.path(&id.to_string()))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name).with_extension("json")
    }

    fn write(&self, name: &str, content: &impl Serialize) -> io::Result<()> {
        let mut json = serde_json::to_value(content)?;
        json["version"] = VERSION.into();
        files::replace(&self.folder, &format!("{name}.json"), json.to_string().as_bytes())
    }

    /// A damaged file is set aside, so that it costs nothing else.
    fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        if !path.try_exists()? {
            return Ok(None);
        }
        let json = serde_json::from_slice::<serde_json::Value>(&fs::read(&path)?);
        let version = json.as_ref().ok().and_then(|json| json["version"].as_u64());
        ensure!(version <= Some(VERSION), "a newer release wrote {name}.json");
        match json.and_then(serde_json::from_value) {
            Ok(content) => Ok(Some(content)),
            Err(error) => {
                tracing::error!("{} is damaged, and is set aside: {error}", path.display());
                fs::rename(&path, path.with_extension("damaged"))?;
                Ok(None)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subject::Subject;

    #[test]
    fn a_damaged_file_costs_one_topic_and_a_newer_format_is_refused() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let (id, other) = (Uuid::from_u128(1), Uuid::from_u128(2).to_string());
        let owner = Owner::Pipeline(Subject::H3(0x8c2_68cd_8d17_1dff));
        let topic = SavedTopic { owner, is_deleted: false };
        let store = Store::open(folder.path())?;
        let instance = store.instance()?.id;
        store.save(id, &topic)?;
        fs::write(store.path(&other), "{\"own")?;
        assert!(Store::open(folder.path()).is_err());
        drop(store);

        let store = Store::open(folder.path())?;
        assert_eq!((store.topics()?, store.instance()?.id), (vec![(id, topic)], instance));
        fs::write(store.path(&other), r#"{"version":2}"#)?;
        assert!(store.topics().is_err());
        Ok(())
    }
}
