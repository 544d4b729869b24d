//! How other nodes read a table, and what is known about its rows.

use std::sync::Arc;

use super::KStream;
use crate::Result;
use crate::processor::{Data, Setup};
use crate::serdes::Codec;
use crate::state::{AsOf, Store};

/// Looks up a key's current value and timestamp, in one task.
pub(super) type Lookup<K, V> = Box<dyn FnMut(&K) -> Result<Option<(V, i64)>>>;
/// Creates a task's [`Lookup`], and so connects the stores behind it to the caller.
pub(super) type Reader<K, V> = Arc<dyn Fn(&mut Setup<'_>, Expired) -> Lookup<K, V> + Send + Sync>;
/// Looks up the value that a key had at some time.
pub(super) type PastLookup<K, V> = Box<dyn FnMut(&K, i64) -> Result<AsOf<V>>>;
type PastReader<K, V> = Arc<dyn Fn(&mut Setup<'_>) -> PastLookup<K, V> + Send + Sync>;
/// The row that a derived table has for a row of its parent.
pub(super) type Derivation<K, V, W> = Arc<dyn Fn(&K, V) -> Option<W> + Send + Sync>;

/// What a [`Lookup`] makes of a row that has outlived its time to live.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Expired {
    Gone,
    /// For a reader that also gets the table's changes, and must agree with them.
    KeptUntilDeleted,
}

#[derive(Clone)]
pub(super) struct View<K, V> {
    pub current: Reader<K, V>,
    /// `None` for windows, which vanish from their store with no deletion.
    pub key: Option<Codec<K>>,
    /// `None` if the values are computed for each lookup.
    pub value: Option<Codec<V>>,
    pub history: Option<History<K, V>>,
    /// Whether a lookup can see an update that has not been passed on yet.
    pub is_ahead_of_changes: bool,
}

/// What a versioned table has besides. Its ordinary changes are only those of the latest version.
#[derive(Clone)]
pub(super) struct History<K, V> {
    /// Every version that was stored, in the order of arrival.
    pub versions: KStream<K, Option<V>>,
    pub past: PastReader<K, V>,
    pub retention: i64,
}

pub(super) fn view_of<K: Data, V: Data>(store: &Store<K, V>) -> View<K, V> {
    let read = store.clone();
    let view = View::new(move |setup, expired| {
        let rows = setup.store(&read);
        let mut rows = if expired == Expired::Gone { rows } else { rows.until_swept() };
        Box::new(move |key| rows.get_timestamped(key))
    });
    view.with_serdes_of(store)
}

impl<K: Data, V: Data> View<K, V> {
    pub fn new(
        current: impl Fn(&mut Setup<'_>, Expired) -> Lookup<K, V> + Send + Sync + 'static,
    ) -> Self {
        let current = Arc::new(current);
        Self { current, key: None, value: None, history: None, is_ahead_of_changes: false }
    }

    pub fn with_serdes_of(self, store: &Store<K, V>) -> Self {
        Self { key: Some(store.key.clone()), value: Some(store.value.clone()), ..self }
    }

    /// The view of the table whose rows `row` computes from this one's, in a node of this `kind`.
    pub fn derive<W: Data>(&self, kind: &str, row: &Derivation<K, V, W>) -> View<K, W> {
        let (parent, derived) = (self.current.clone(), row.clone());
        let view = View::new(move |setup, expired| {
            let (mut lookup, row) = (parent(setup, expired), derived.clone());
            Box::new(move |key| {
                Ok(lookup(key)?.and_then(|(value, time)| Some((row(key, value)?, time))))
            })
        });
        View {
            key: self.key.clone(),
            history: self.history.as_ref().map(|history| history.derive(kind, row)),
            is_ahead_of_changes: self.is_ahead_of_changes,
            ..view
        }
    }
}

impl<K: Data, V: Data> History<K, V> {
    fn derive<W: Data>(&self, kind: &str, row: &Derivation<K, V, W>) -> History<K, W> {
        let (parent, looked_up, row) = (self.past.clone(), row.clone(), row.clone());
        let past: PastReader<K, W> = Arc::new(move |setup| {
            let (mut lookup, row) = (parent(setup), looked_up.clone());
            Box::new(move |key, time| Ok(lookup(key, time)?.and_then(|value| row(key, value))))
        });
        let versions = self.versions.step(kind, move |context, mut record| {
            let value = record.value.take().and_then(|value| row(&record.key, value));
            context.forward(record.map_value(|_| value))
        });
        History { versions, past, retention: self.retention }
    }
}
