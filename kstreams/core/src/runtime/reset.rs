//! What an application has stored, for deleting it.

use super::{members_topic, offsets_topic};
use crate::state::StateDirectory;
use crate::topology::TopicName;
use crate::{Config, Result, Topology};

/// Holds the state folder, so that no instance starts on it meanwhile.
pub struct Reset {
    /// The internal topics, which need not exist.
    pub topics: Vec<String>,
    directory: StateDirectory,
}

impl Reset {
    pub fn begin(topology: &Topology, config: &Config) -> Result<Self> {
        config.validate()?;
        let (id, mut topics) = (&config.application_id, Vec::new());
        for sub in topology.sub_topologies().iter().filter(|sub| !sub.is_global()) {
            let own = sub.inputs.iter().filter(|it| !matches!(it, TopicName::External(_)));
            topics.extend(own.map(|topic| topic.resolve(id)));
            topics.extend(sub.stores.iter().map(|store| store.changelog(id)));
        }
        topics.extend([offsets_topic(id), members_topic(id)]);
        Ok(Self { topics, directory: StateDirectory::lock(config)? })
    }

    /// Leaves that of the embedded runner.
    pub fn delete_state(self) -> Result<()> {
        let folders = self.directory.folders()?;
        let mut own = folders.iter().filter(|name| *name != crate::embedded::FOLDER);
        own.try_for_each(|folder| self.directory.remove(folder))
    }
}
