//! The versions of timetables, kept where every stage of a pipeline finds them.
//!
//! A feed [puts](Shelf::put) a timetable on the shelf before it names that version in a snapshot.
//! So whoever reads the snapshot, in any process and at any later time, can [get](Shelf::get) the
//! same timetable. A process loads each version once.

mod keeper;
mod listing;
mod loaded;
mod store;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crossbeam_channel::Sender;
use kstreams::kafka::Connection;
use parking_lot::{Mutex, MutexGuard};
use rtd_service::{Monitor, TopicSettings};
use rtd_timetable::{LoadError, Timetable, version_of};

use loaded::Loaded;
use store::{Folder, Kafka, Memory, Store};

/// There is no answer yet, so ask again later.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("the timetable is still being loaded")]
    Loading,
    /// Kafka cannot be reached.
    #[error("{0}")]
    Away(String),
    /// It needs somebody's help, such as rights on the topic or room on the disk.
    #[error("{0}")]
    Failed(String),
}

#[derive(Debug, thiserror::Error)]
pub enum PutError {
    /// Trying again with the same zip is of no use.
    #[error(transparent)]
    Unusable(#[from] LoadError),
    #[error("the timetable cannot be kept: {0}")]
    Unavailable(#[from] Unavailable),
}

/// `Ok(None)` means that the version is gone for good.
pub type Answer = Result<Option<Arc<Timetable>>, Unavailable>;

/// Shared by its clones. It touches no disk and no cluster until it is used.
#[derive(Clone)]
pub struct Shelf(Arc<Inner>);

struct Inner {
    store: Box<dyn Store>,
    loaded: Loaded,
    /// Held while a version is parsed, so that it is parsed once.
    turns: [Mutex<()>; 16],
    /// Whether this process gets versions that another has put, and so should load them ahead.
    has_missed: AtomicBool,
    keeper: OnceLock<Sender<()>>,
    monitor: OnceLock<Monitor>,
    last_tidied: Mutex<Option<Instant>>,
}

impl Default for Shelf {
    /// An empty shelf in memory.
    fn default() -> Self {
        Self::new(Memory::default())
    }
}

impl Shelf {
    /// For one process, across its restarts.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self::new(Folder(folder.into()))
    }

    /// In a folder beside the state of the embedded job that has `config`.
    pub fn beside(config: &kstreams::Config) -> Self {
        Self::in_folder(config.state_dir.join(format!("{}.timetables", config.application_id)))
    }

    /// For all stages of the pipeline that has these topics.
    pub fn on_kafka(connection: &Connection, topics: &TopicSettings) -> Self {
        Self::new(Kafka::new(connection, topics))
    }

    fn new(store: impl Store + 'static) -> Self {
        Self(Arc::new(Inner {
            store: Box::new(store),
            loaded: Loaded::default(),
            turns: Default::default(),
            has_missed: false.into(),
            keeper: OnceLock::new(),
            monitor: OnceLock::new(),
            last_tidied: Mutex::default(),
        }))
    }

    /// Adds a health check to `monitor` as soon as a version that is asked for cannot be had.
    pub fn report_to(&self, monitor: &Monitor) {
        self.0.monitor.get_or_init(|| monitor.clone());
    }

    /// Checks a GTFS zip and keeps it. When this returns, every stage can get its version.
    pub fn put(&self, zip: &[u8]) -> Result<Arc<Timetable>, PutError> {
        let version = version_of(zip);
        let _turn = self.turn(&version);
        let loaded = self.0.loaded.timetable(&version);
        if let (true, Some(timetable)) = (self.0.store.has(&version)?, &loaded) {
            return Ok(timetable.clone());
        }
        // A damaged zip can have a sound one's version, so none is kept without being read.
        let timetable = Timetable::load(zip)?;
        self.0.store.write(&version, zip)?;
        let timetable = loaded.unwrap_or_else(|| Arc::new(timetable));
        self.remember(&version, Ok(Some(timetable.clone())));
        Ok(timetable)
    }

    /// A version that is in use costs a look-up. Any other is loaded: from Kafka in the background,
    /// and from memory or a folder by this call.
    pub fn get(&self, version: &str) -> Answer {
        if let Some(answer) = self.0.loaded.answer(version) {
            return answer;
        }
        if !self.0.store.is_shared() {
            let answer = self.wait_for(version);
            self.remember(version, answer.clone());
            return answer;
        }
        self.0.has_missed.store(true, Ordering::Relaxed);
        self.remember(version, Err(Unavailable::Loading));
        Err(Unavailable::Loading)
    }

    /// As [`get`](Self::get), but always loads by itself, however long that takes.
    pub fn wait_for(&self, version: &str) -> Answer {
        let _turn = self.turn(version);
        if let Some(timetable) = self.0.loaded.timetable(version) {
            return Ok(Some(timetable));
        }
        let zip = if is_version(version) { self.0.store.read(version)? } else { None };
        let Some(zip) = zip else { return Ok(None) };
        match Timetable::load(&zip) {
            Ok(timetable) => {
                let answer = Ok(Some(Arc::new(timetable)));
                self.remember(version, answer.clone());
                answer
            }
            Err(error) => {
                tracing::error!("the kept copy of timetable {version} is damaged: {error}");
                Ok(None)
            }
        }
    }

    /// Whether the zip of `version` is still kept, whatever this process has loaded.
    pub fn has(&self, version: &str) -> Result<bool, Unavailable> {
        Ok(is_version(version) && self.0.store.has(version)?)
    }

    fn remember(&self, version: &str, answer: Answer) {
        self.0.loaded.set(version, answer);
        self.wake_keeper();
    }

    fn wake_keeper(&self) {
        // A full channel means that it is about to wake.
        let _ = self.0.keeper.get_or_init(|| keeper::start(Arc::downgrade(&self.0))).try_send(());
    }

    fn turn(&self, version: &str) -> MutexGuard<'_, ()> {
        let hash = foldhash::fast::FixedState::default().hash_one(version);
        self.0.turns[hash as usize % self.0.turns.len()].lock()
    }
}

/// A version comes from a record's header, and becomes part of a file's name.
fn is_version(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}
