//! The databases beneath a set of stores. Unlike the caches above them, threads can share them.

use std::sync::{Arc, Weak};

use super::engine::{Database, Memory, Put, Visit};
use super::{StateDirectory, StoreSpec};
use crate::Result;

#[derive(Clone)]
pub(crate) struct Databases {
    pub(super) memory: Arc<dyn Database>,
    /// If any of the stores is persistent.
    pub(super) disk: Option<Arc<dyn Database>>,
}

impl Databases {
    pub fn open(
        directory: &StateDirectory,
        folder: &str,
        specs: &[Arc<StoreSpec>],
    ) -> Result<Self> {
        let needs_disk = specs.iter().any(|spec| spec.persistent);
        let disk = needs_disk.then(|| directory.open_database(folder)).transpose()?;
        Ok(Self { memory: Arc::new(Memory::default()), disk })
    }

    /// For a cache whose changes someone else has already saved.
    pub fn ignoring_writes(&self) -> Self {
        let wrap = |inner: &Arc<dyn Database>| Arc::new(Unwritten(inner.clone())) as _;
        Self { memory: wrap(&self.memory), disk: self.disk.as_ref().map(wrap) }
    }

    pub fn has_folder(&self) -> bool {
        self.disk.is_some()
    }

    /// Tells whether anything still uses them.
    pub fn watch(&self) -> Weak<dyn Database> {
        Arc::downgrade(self.disk.as_ref().unwrap_or(&self.memory))
    }
}

struct Unwritten(Arc<dyn Database>);

impl Database for Unwritten {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.0.get(key)
    }

    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<()> {
        self.0.scan(from, to, reverse, visit)
    }

    fn write(&self, fill: &mut dyn FnMut(Put<'_>)) -> Result<()> {
        fill(&mut |_, _| {});
        Ok(())
    }
}
