//! State stores.
//!
//! A store is a stack: a typed handle, a write-back cache, and RocksDB or memory beneath. A change
//! goes to the changelog at the next commit, and to the layer beneath at the next checkpoint, in one
//! batch with the changelog offset. The invariant: **what is saved equals the committed changelog up
//! to the saved offset.** Dropping the cache is therefore a complete rollback.

mod backing;
mod cached;
mod compact;
mod definition;
mod directory;
mod disk;
mod key_value;
#[cfg(feature = "rocksdb")]
mod rocks;
mod scan;
mod set;
mod timeline;
mod windowed;

pub(crate) use cached::{CachedStore, Checkpoint, SharedStore};
pub(crate) use definition::StoreSpec;
pub use definition::{Store, WindowedStore};
pub(crate) use directory::StateDirectory;
#[cfg(feature = "simulation")]
pub use disk::MemoryDisk;
pub use key_value::{Entries, KeyValueStore};
pub(crate) use scan::{KeyRange, Scan, Stored};
pub(crate) use set::{Notes, StoreSet, trim_caches};
pub(crate) use timeline::{Due, Listed, Slot, Timeline};
pub(crate) use windowed::Pane;
pub use windowed::WindowStore;
