//! What lies beneath the caches: an engine, its databases, and their in-memory form.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use crate::Result;
use crate::metrics::Shared;

/// Keeps persistent stores on disk. [`Config::engine`](crate::Config::engine) chooses one.
pub trait Engine: Debug + Send + Sync {
    /// The state folder records it, and is refused by an engine of another name.
    fn name(&self) -> &str;

    /// For the databases of one instance, which together may use `memory` bytes.
    fn opener(&self, memory: usize) -> Opener;
}

/// Opens the database in a folder of its own, which may be empty. If it is damaged, it must fail
/// with [`Error::State`](crate::Error::State) or hold an earlier write in full.
pub type Opener = Box<dyn Fn(&Path) -> Result<Arc<dyn Database>> + Send + Sync>;
/// Takes a key with its new value, or with `None` to delete it.
pub type Put<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);
/// Takes an entry, and says whether to go on.
pub type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> bool;

/// A map of bytes, ordered by key.
pub trait Database: Send + Sync {
    /// The value of `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Visits the keys in `from..to`, which is not empty.
    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<()>;

    /// Applies all that `fill` puts, or nothing. Once it returns, that survives the process.
    fn write(&self, fill: &mut dyn FnMut(Put<'_>)) -> Result<()>;

    /// As `write`, for many keys: at least one, each once, and in ascending order.
    fn load(&self, fill: &mut dyn FnMut(Put<'_>)) -> Result<()> {
        self.write(fill)
    }
}

/// The engines that this build has, the default first.
pub fn engines() -> Vec<Arc<dyn Engine>> {
    vec![
        #[cfg(feature = "rocksdb")]
        Arc::new(super::RocksDb),
        #[cfg(feature = "redb")]
        Arc::new(super::Redb),
    ]
}

#[derive(Default)]
pub(super) struct Memory(Shared<BTreeMap<Vec<u8>, Vec<u8>>>);

impl Database for Memory {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.lock().get(key).cloned())
    }

    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<()> {
        let map = self.0.lock();
        let mut range = map.range::<[u8], _>((Bound::Included(from), Bound::Excluded(to)));
        while let Some((key, value)) = if reverse { range.next_back() } else { range.next() } {
            if !visit(key, value) {
                break;
            }
        }
        Ok(())
    }

    fn write(&self, fill: &mut dyn FnMut(Put<'_>)) -> Result<()> {
        let mut map = self.0.lock();
        fill(&mut |key, value| {
            match value {
                Some(value) => map.insert(key.to_vec(), value.to_vec()),
                None => map.remove(key),
            };
        });
        Ok(())
    }
}
