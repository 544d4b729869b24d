//! Which instance has a key, by the last assignment that this one has heard of.

use super::{QueryError, Router};
use crate::partitioner::Partitioner;
use crate::runtime::{Holders, Host};
use crate::state::{Store, VersionedStore, WindowedStore};
use crate::{Handle, TaskId};

/// A store of any kind.
pub trait AnyStore {
    /// Its keys, without their windows.
    type Key;
    /// Its values.
    type Value;

    #[doc(hidden)]
    fn plain(&self) -> &Store<Self::Key, Self::Value>;
}

impl<K, V> AnyStore for Store<K, V> {
    type Key = K;
    type Value = V;

    fn plain(&self) -> &Self {
        self
    }
}

impl<K, V> AnyStore for WindowedStore<K, V> {
    type Key = K;
    type Value = V;

    fn plain(&self) -> &Store<K, V> {
        &self.store
    }
}

impl<K, V> AnyStore for VersionedStore<K, V> {
    type Key = K;
    type Value = V;

    fn plain(&self) -> &Store<K, V> {
        &self.store
    }
}

/// Where a key belongs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyHosts {
    /// `None` in a global store, which every instance has whole.
    pub partition: Option<i32>,
    /// It may still be restoring. `None` for the moment that the task is between two instances.
    pub active: Option<Host>,
    /// Those that have caught up come first.
    pub standbys: Vec<Host>,
}

/// Both calls answer at once, from what this instance last heard of the group. Before it has heard
/// anything, they fail with [`QueryError::Restoring`].
impl Handle {
    /// The partition that Java's partitioner gives `key`, and the instances that have it. For keys
    /// that were written with another partitioner, take your own partition from
    /// [`hosts`](Self::hosts).
    pub fn locate<S: AnyStore>(&self, store: &S, key: &S::Key) -> Result<KeyHosts, QueryError> {
        let (router, store) = (&self.router, store.plain());
        let count = router.partitions(store.name())?;
        let home = Partitioner::Murmur2.partition(&router.key_encoder(store)(key)?, count);
        let holders = router.holders(store.name(), home).ok_or(QueryError::Restoring)?;
        let partition = Some(home).filter(|_| !router.global_stores.contains(store.name()));
        Ok(KeyHosts { partition, active: holders.active, standbys: holders.standbys })
    }

    /// The instances that have each partition of `store`, by partition number.
    pub fn hosts(&self, store: &impl AnyStore) -> Result<Vec<Holders>, QueryError> {
        let (router, store) = (&self.router, store.plain().name());
        let holders = (0..router.partitions(store)?).map(|number| router.holders(store, number));
        holders.collect::<Option<_>>().ok_or(QueryError::Restoring)
    }
}

impl Router {
    fn holders(&self, store: &str, partition: i32) -> Option<Holders> {
        match &self.hosts {
            Some(hosts) if !self.global_stores.contains(store) => {
                hosts.of(TaskId { partition, ..TaskId::default() })
            }
            _ => {
                let this = Host { address: self.address.clone(), is_this_instance: true };
                Some(Holders { active: Some(this), standbys: Vec::new() })
            }
        }
    }

    /// For a partition that none of this instance's threads has.
    pub(super) fn elsewhere(&self, store: &str, partition: i32) -> QueryError {
        match self.holders(store, partition).map(|holders| holders.active) {
            Some(None | Some(Host { is_this_instance: true, .. })) => QueryError::Restoring,
            Some(Some(Host { address: Some(address), .. })) => {
                QueryError::OnHost { partition, address }
            }
            _ => QueryError::NotHere { partition },
        }
    }
}
