//! The ordered byte map beneath the caches, and its in-memory form.

use std::collections::BTreeMap;
use std::ops::Bound;

use crate::Result;
use crate::metrics::Shared;

/// Takes a key with its new value, or with `None` to delete it.
pub(super) type Put<'a> = &'a mut dyn FnMut(&[u8], Option<&[u8]>);
/// Takes an entry, and says whether to go on.
pub(super) type Visit<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> bool;

pub(super) trait Backing: Send + Sync {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Visits the keys in `from..to`, which is not empty.
    fn scan(&self, from: &[u8], to: &[u8], reverse: bool, visit: Visit<'_>) -> Result<()>;

    /// Applies all that `fill` puts, or nothing.
    fn write(&self, fill: &mut dyn FnMut(Put<'_>)) -> Result<()>;
}

#[derive(Default)]
pub(super) struct Memory(Shared<BTreeMap<Vec<u8>, Vec<u8>>>);

impl Backing for Memory {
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
