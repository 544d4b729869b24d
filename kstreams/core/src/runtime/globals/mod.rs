//! An instance's one copy of the global stores.
//!
//! The first worker feeds it. Every worker reads it through a cache of its own, so a lookup takes no
//! lock, and is told of each change between its batches.

mod exchange;
mod feed;
mod mirror;

use std::rc::Rc;
use std::sync::Arc;

pub(super) use self::exchange::Exchange;
use self::feed::Feed;
use self::mirror::Mirror;
use super::Instance;
use crate::Result;
use crate::processor::{TaskClock, check_unwritten};
use crate::query::OpenStore;
use crate::state::StoreSet;

/// One worker's access to the global stores.
pub(super) enum GlobalTables {
    Fed(Feed),
    Mirrored(Mirror),
}

impl GlobalTables {
    pub fn open(instance: &Arc<Instance>, worker: usize) -> Result<Self> {
        let has_none = !instance.topology.sub_topologies().iter().any(|sub| sub.is_global());
        match worker == 0 || has_none {
            true => Feed::open(instance, worker).map(Self::Fed),
            false => Mirror::open(instance, worker).map(Self::Mirrored),
        }
    }

    /// Whether they have caught up with their topics as of opening.
    pub fn are_loaded(&self) -> bool {
        match self {
            Self::Fed(feed) => feed.is_loaded(),
            Self::Mirrored(mirror) => mirror.is_loaded(),
        }
    }

    pub fn stores(&self) -> impl Iterator<Item = &StoreSet> + Clone {
        self.parts().stores.iter()
    }

    pub fn find(&self, store: &str) -> Option<OpenStore> {
        let Parts { stores, clocks } = self.parts();
        stores
            .iter()
            .zip(clocks)
            .find_map(|(set, clock)| Some((set.find(store)?.clone(), clock.clone())))
    }

    /// Applies the updates that have arrived, and says whether there were any. After an error they
    /// must be opened again.
    pub fn step(&mut self) -> Result<bool> {
        match self {
            Self::Fed(feed) => feed.step(),
            Self::Mirrored(mirror) => mirror.step(),
        }
    }

    /// A run of refused records.
    pub fn problem(&self) -> Option<String> {
        match self {
            Self::Fed(feed) => feed.problem(),
            Self::Mirrored(_) => None,
        }
    }

    pub fn save(&mut self) -> Result<()> {
        match self {
            Self::Fed(feed) => feed.close(),
            Self::Mirrored(_) => Ok(()),
        }
    }

    fn parts(&self) -> &Parts {
        match self {
            Self::Fed(feed) => &feed.parts,
            Self::Mirrored(mirror) => &mirror.parts,
        }
    }
}

/// One of each for each global sub-topology.
#[derive(Default)]
struct Parts {
    stores: Vec<StoreSet>,
    clocks: Vec<Rc<TaskClock>>,
}

impl Parts {
    fn check_unwritten(&self) -> Result<()> {
        check_unwritten(self.stores.iter().flat_map(StoreSet::iter))
    }
}
