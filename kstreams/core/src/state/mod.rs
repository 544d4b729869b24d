//! State stores.
//!
//! A store is a stack: a typed handle, a write-back cache, and an [`Engine`] or memory beneath. A change
//! goes to the changelog at the next commit, and to the layer beneath at the next checkpoint, in one
//! batch with the changelog offset. The invariant: **what is saved equals the committed changelog up
//! to the saved offset.** Dropping the cache is therefore a complete rollback.

mod cached;
mod compact;
mod databases;
mod definition;
mod directory;
mod disk;
mod engine;
mod key_value;
mod queue;
#[cfg(feature = "redb")]
mod redb;
#[cfg(feature = "rocksdb")]
mod rocks;
mod scan;
mod set;
mod timeline;
mod versioned;
mod windowed;

#[cfg(feature = "redb")]
pub use self::redb::Redb;
pub(crate) use cached::{Bulk, CachedStore, Checkpoint, SharedStore};
pub(crate) use databases::Databases;
pub(crate) use definition::StoreSpec;
pub use definition::{Store, WindowedStore};
pub(crate) use directory::StateDirectory;
pub use disk::MemoryDisk;
pub use engine::{Database, Engine, Opener, Put, Visit, engines};
pub use key_value::{Entries, KeyValueStore};
pub(crate) use queue::Queue;
#[cfg(feature = "rocksdb")]
pub use rocks::RocksDb;
/// The version of the crate that [`RocksDb::tuned`] takes its types from.
#[cfg(feature = "rocksdb")]
pub use rocksdb;
pub(crate) use scan::{KeyRange, Scan, Stored};
pub(crate) use set::{Notes, StoreSet, trim_caches};
pub(crate) use timeline::{Due, Listed, Slot, Timeline};
pub(crate) use versioned::AsOf;
pub use versioned::{Version, VersionStore, VersionedStore, Written};
pub(crate) use windowed::Pane;
pub use windowed::WindowStore;
