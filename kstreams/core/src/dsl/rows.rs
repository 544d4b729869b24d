//! A table's store, in the hands of the operator that writes it. A row that expires is passed on as
//! a deletion, so that everything downstream agrees with the table.

use crate::processor::{Context, Data, Setup, Sweeper};
use crate::state::{KeyValueStore, Store, Stored};
use crate::{Record, Result};

/// An update of one key. `None` is "no row".
#[derive(Clone)]
pub(super) struct Change<V> {
    pub new: Option<V>,
    pub old: Option<V>,
}

pub(super) struct Rows<K, V> {
    pub store: KeyValueStore<K, V>,
    /// If rows have a time to live.
    sweeper: Option<Sweeper>,
}

impl<K: Data, V: Data> Rows<K, V> {
    pub fn new(setup: &mut Setup<'_>, store: &Store<K, V>) -> Self {
        Self { store: setup.store(store), sweeper: setup.sweeper(store) }
    }

    /// The row that a change of `key` replaces. If it has expired, its deletion goes first.
    pub fn current(
        &mut self,
        context: &mut Context<'_, K, Change<V>>,
        key: &K,
    ) -> Result<Option<(V, i64)>> {
        if self.sweeper.is_some()
            && let Some(expired) = self.store.take_expired(key)?
        {
            return announce(&mut self.store, context, &expired).map(|()| None);
        }
        self.store.get_timestamped(key)
    }

    /// The aggregate that a record of `timestamp` is to change, and the time of the result, which
    /// never goes back.
    pub fn aggregate_so_far(
        &mut self,
        context: &mut Context<'_, K, Change<V>>,
        key: &K,
        timestamp: i64,
    ) -> Result<(Option<V>, i64)> {
        let (so_far, written_at) = self.current(context, key)?.unzip();
        Ok((so_far, timestamp.max(written_at.unwrap_or(timestamp))))
    }

    /// Deletes a slice of the expired rows.
    pub fn sweep(&mut self, context: &mut Context<'_, K, Change<V>>) -> Result<()> {
        let Some(sweeper) = &mut self.sweeper else { return Ok(()) };
        while let Some(expired) = sweeper.take_next(context.clock())? {
            announce(&mut self.store, context, &expired)?;
            context.ask_for_more_time();
            if context.is_overdue() {
                break;
            }
        }
        Ok(())
    }
}

fn announce<K: Data, V: Data>(
    store: &mut KeyValueStore<K, V>,
    context: &mut Context<'_, K, Change<V>>,
    expired: &Stored,
) -> Result<()> {
    if !context.has_children() {
        return Ok(());
    }
    let ((key, old), now) = (store.decode(expired)?, context.stream_time().unwrap_or_default());
    let stored = context.stored(&store.changelog, (Some(&expired.key), Some(&expired.value)), now);
    context.forward_stored(Record::new(key, Change { new: None, old: Some(old) }, now), &stored)
}
