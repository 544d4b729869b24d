//! How a store is declared.

use std::sync::Arc;
use std::time::Duration;

use crate::clock::millis;
use crate::serdes::{Codec, Serde};

/// A store's declaration: its name, serdes and kind. Clones declare the same store.
///
/// The name is part of the changelog topic, `<application id>-<name>-changelog`, so renaming a
/// store starts it empty.
pub struct Store<K, V> {
    pub(crate) spec: Arc<StoreSpec>,
    pub(crate) key: Codec<K>,
    pub(crate) value: Codec<V>,
}

#[derive(Clone, Debug)]
pub(crate) struct StoreSpec {
    pub name: String,
    pub persistent: bool,
    pub is_logged: bool,
    pub time_to_live: Option<i64>,
    /// Whether it holds windows, and so depends on event time.
    pub is_timed: bool,
}

impl StoreSpec {
    pub fn in_memory(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            persistent: false,
            is_logged: true,
            time_to_live: None,
            is_timed: false,
        }
    }

    pub fn changelog(&self, application_id: &str) -> String {
        format!("{application_id}-{}-changelog", self.name)
    }
}

impl<K: 'static, V: 'static> Store<K, V> {
    /// A store on disk. After a restart only the changelog's tail is read.
    pub fn persistent(name: &str, key: impl Serde<Item = K>, value: impl Serde<Item = V>) -> Self {
        let mut store = Self::in_memory(name, key, value);
        Arc::make_mut(&mut store.spec).persistent = true;
        store
    }

    /// A store that has to fit in memory. After a restart the whole changelog is read; the embedded
    /// runner, which has none, starts it empty.
    pub fn in_memory(name: &str, key: impl Serde<Item = K>, value: impl Serde<Item = V>) -> Self {
        let spec = StoreSpec::in_memory(name);
        Self { spec: Arc::new(spec), key: Codec::new(key), value: Codec::new(value) }
    }

    /// Keeps no changelog, for state that the application can do without, such as a cache.
    ///
    /// When its task starts, the store holds either exactly what the committed input put in it, or
    /// nothing. It is empty after the task has moved, after a crash at the moment of a commit, and
    /// after every restart if it is in memory. The input is not read again. Each loss is logged,
    /// and counted as `store-emptied`.
    ///
    /// ```
    /// # use kstreams::prelude::*;
    /// let geocoded = Store::persistent("geocoded", Utf8, Utf8).without_changelog();
    /// ```
    #[must_use]
    pub fn without_changelog(mut self) -> Self {
        Arc::make_mut(&mut self.spec).is_logged = false;
        self
    }

    /// Forgets an entry once stream time is more than `duration` past its last write. It is gone
    /// for readers at that moment, and deleted from disk and changelog soon after. A table
    /// passes that on as a deletion.
    #[must_use]
    pub fn time_to_live(mut self, duration: Duration) -> Self {
        Arc::make_mut(&mut self.spec).time_to_live = Some(millis(duration));
        self
    }
}

impl<K, V> Store<K, V> {
    /// Makes it a store of values by key and window, for windowed aggregations and sessions. Its
    /// [`retention`](WindowedStore::retention) takes the place of a time to live.
    pub fn windowed(mut self) -> WindowedStore<K, V> {
        let spec = Arc::make_mut(&mut self.spec);
        (spec.is_timed, spec.time_to_live) = (true, None);
        WindowedStore { store: self, retention: 0 }
    }

    /// The store's name.
    pub fn name(&self) -> &str {
        &self.spec.name
    }
}

impl<K, V> Clone for Store<K, V> {
    fn clone(&self) -> Self {
        Self { spec: self.spec.clone(), key: self.key.clone(), value: self.value.clone() }
    }
}

/// The declaration of a store of values by key and window, from [`Store::windowed`].
pub struct WindowedStore<K, V> {
    pub(crate) store: Store<K, V>,
    pub(crate) retention: i64,
}

impl<K, V> WindowedStore<K, V> {
    /// Keeps a window at least until stream time is this far past its end. The default is none, but
    /// an aggregation always keeps a window until it has closed.
    #[must_use]
    pub fn retention(self, duration: Duration) -> Self {
        Self { retention: millis(duration), ..self }
    }

    /// The store's name.
    pub fn name(&self) -> &str {
        self.store.name()
    }
}

impl<K, V> Clone for WindowedStore<K, V> {
    fn clone(&self) -> Self {
        Self { store: self.store.clone(), retention: self.retention }
    }
}
