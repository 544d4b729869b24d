//! What sets a global store apart in every runtime: only its own task writes it.

use super::TaskClock;
use crate::state::SharedStore;
use crate::{Error, Result};

/// Fails if a store that other tasks have had their turn with has changed.
pub(crate) fn check_unwritten<'a>(stores: impl IntoIterator<Item = &'a SharedStore>) -> Result<()> {
    match stores.into_iter().find(|store| store.borrow().has_unlogged()) {
        Some(store) => Err(Error::topology(
            &store.borrow().spec.name,
            "a processor wrote to this global store, and other instances would not see that; write \
             to its topic instead",
        )),
        None => Ok(()),
    }
}

impl TaskClock {
    /// For the clock of a global store that another thread feeds.
    pub fn follow(&self, stream_time: Option<i64>) {
        self.stream.set(stream_time);
    }
}
