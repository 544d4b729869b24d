//! The queries that can be asked, to await or to wait for.

use std::ops::RangeBounds;

use super::reads::{look_up, scan};
use super::{LocalEntries, Query, QueryError};
use crate::state::{
    KeyValueStore, Store, Version, VersionStore, VersionedStore, WindowStore, WindowedStore,
};
use crate::{Handle, Window};

/// Makes the [`Query`] for each of the handle's blocking calls.
#[derive(Clone, Copy)]
pub struct Queries<'a>(&'a Handle);

impl Queries<'_> {
    /// As [`Handle::get`].
    pub fn get<K: Send + Sync + 'static, V: Send + 'static>(
        self,
        store: &Store<K, V>,
        key: K,
    ) -> Query<Option<V>> {
        let declared = store.clone();
        look_up(&self.0.router, store, key, move |(bytes, clock), key| {
            KeyValueStore::new(&declared, bytes, clock).get(key)
        })
    }

    /// As [`Handle::windows`].
    pub fn windows<K: Send + Sync + 'static, V: Send + 'static>(
        self,
        store: &WindowedStore<K, V>,
        key: K,
        starts: impl RangeBounds<i64>,
    ) -> Query<Vec<(Window, V)>> {
        let (declared, starts) =
            (store.clone(), (starts.start_bound().cloned(), starts.end_bound().cloned()));
        let found = look_up(&self.0.router, &store.store, key, move |(bytes, clock), key| {
            let windows = WindowStore::new(&declared, bytes, clock).fetch(key, starts)?;
            Ok(Some(windows).filter(|windows| !windows.is_empty()))
        });
        found.map(|found| found.value.unwrap_or_default())
    }

    /// As [`Handle::version`].
    pub fn version<K: Send + Sync + 'static, V: Send + 'static>(
        self,
        store: &VersionedStore<K, V>,
        key: K,
        as_of: Option<i64>,
    ) -> Query<Option<Version<V>>> {
        let declared = store.clone();
        look_up(&self.0.router, &store.store, key, move |(bytes, _), key| {
            let mut versions = VersionStore::new(&declared, bytes);
            match as_of {
                Some(time) => versions.get_as_of(key, time),
                None => versions.get(key),
            }
        })
    }

    /// As [`Handle::range`].
    pub fn range<K: Clone + Send + Sync + 'static, V: Send + 'static>(
        self,
        store: &Store<K, V>,
        keys: impl RangeBounds<K>,
        limit: usize,
    ) -> Query<LocalEntries<K, V>> {
        let keys = (keys.start_bound().cloned(), keys.end_bound().cloned());
        scan(&self.0.router, store, limit, move |store| store.range(keys.clone()))
    }

    /// As [`Handle::prefix`].
    pub fn prefix<K: Send + 'static, V: Send + 'static>(
        self,
        store: &Store<K, V>,
        prefix: impl Into<Vec<u8>>,
        limit: usize,
    ) -> Query<LocalEntries<K, V>> {
        let prefix = prefix.into();
        scan(&self.0.router, store, limit, move |store| Ok(store.prefix(&prefix)))
    }
}

/// Queries of committed state. An idle instance answers at once, and a busy one after its next
/// commit. A key is found wherever its producer or the topology has put it.
impl Handle {
    /// The same queries to await, and to put to standbys.
    ///
    /// ```
    /// # use kstreams::{prelude::*, embedded::EmbeddedStreams, RawRecord};
    /// # let builder = StreamsBuilder::new();
    /// # let names = Store::in_memory("names", Utf8, Utf8);
    /// # builder.table("in", Consumed::with(Utf8, Utf8), &names);
    /// # let state_dir = tempfile::tempdir().unwrap();
    /// # let streams = EmbeddedStreams::start(&builder.build()?, &Config::new("app", state_dir.path()), drop)?;
    /// # streams.input().send(vec![RawRecord::new("in", "7", "seven", 0)])?;
    /// # streams.input().flush()?;
    /// # let handle = streams.handle();
    /// # futures_executor::block_on(async {
    /// let name = handle.query().get(&names, "7".into()).await?;
    /// assert_eq!(name.as_deref(), Some("seven"));
    ///
    /// let answer = handle.query().get(&names, "7".into()).or_standby(1000).await?;
    /// assert_eq!((answer.value, answer.lag), (name, None));
    /// # Ok::<(), kstreams::QueryError>(()) })?;
    /// # Ok::<(), kstreams::QueryError>(())
    /// ```
    pub fn query(&self) -> Queries<'_> {
        Queries(self)
    }

    /// The value of `key`.
    ///
    /// ```
    /// # use kstreams::{prelude::*, embedded::EmbeddedStreams, RawRecord};
    /// let builder = StreamsBuilder::new();
    /// let names = Store::in_memory("names", Utf8, Utf8);
    /// builder.table("in", Consumed::with(Utf8, Utf8), &names);
    /// # let state_dir = tempfile::tempdir().unwrap();
    /// let streams = EmbeddedStreams::start(&builder.build()?, &Config::new("app", state_dir.path()), drop)?;
    /// streams.input().send(vec![RawRecord::new("in", "7", "seven", 0), RawRecord::new("in", "70", "seventy", 0)])?;
    /// streams.input().flush()?;
    ///
    /// let handle = streams.handle();
    /// assert_eq!(handle.get(&names, "7".into())?.as_deref(), Some("seven"));
    /// assert_eq!(handle.get(&names, "8".into())?, None);
    /// assert_eq!(handle.prefix(&names, "7", 100)?.entries.len(), 2);
    /// assert_eq!(handle.range(&names, "70".to_owned().., 100)?.entries.len(), 1);
    /// # Ok::<(), kstreams::QueryError>(())
    /// ```
    pub fn get<K: Send + Sync + 'static, V: Send + 'static>(
        &self,
        store: &Store<K, V>,
        key: K,
    ) -> Result<Option<V>, QueryError> {
        self.query().get(store, key).wait()
    }

    /// The windows or sessions of `key` whose start is in `starts`, open ones included.
    pub fn windows<K: Send + Sync + 'static, V: Send + 'static>(
        &self,
        store: &WindowedStore<K, V>,
        key: K,
        starts: impl RangeBounds<i64>,
    ) -> Result<Vec<(Window, V)>, QueryError> {
        self.query().windows(store, key, starts).wait()
    }

    /// The version of `key` that was in force at `as_of`, or its latest for `None`.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, embedded::EmbeddedStreams, RawRecord}, std::time::Duration};
    /// # let (builder, state_dir) = (StreamsBuilder::new(), tempfile::tempdir().unwrap());
    /// let names = Store::in_memory("names", Utf8, Utf8).versioned(Duration::from_secs(60));
    /// builder.versioned_table("in", Consumed::with(Utf8, Utf8), &names);
    /// # let streams = EmbeddedStreams::start(&builder.build()?, &Config::new("app", state_dir.path()), drop)?;
    /// streams.input().send(vec![RawRecord::new("in", "7", "old", 10), RawRecord::new("in", "7", "new", 20)])?;
    /// streams.input().flush()?;
    /// for (as_of, name) in [(Some(15), "old"), (None, "new")] {
    ///     assert_eq!(streams.handle().version(&names, "7".into(), as_of)?.unwrap().value, name);
    /// }
    /// # Ok::<(), kstreams::QueryError>(())
    /// ```
    pub fn version<K: Send + Sync + 'static, V: Send + 'static>(
        &self,
        store: &VersionedStore<K, V>,
        key: K,
        as_of: Option<i64>,
    ) -> Result<Option<Version<V>>, QueryError> {
        self.query().version(store, key, as_of).wait()
    }

    /// This instance's first `limit` entries with a key in `keys`.
    pub fn range<K: Clone + Send + Sync + 'static, V: Send + 'static>(
        &self,
        store: &Store<K, V>,
        keys: impl RangeBounds<K>,
        limit: usize,
    ) -> Result<LocalEntries<K, V>, QueryError> {
        self.query().range(store, keys, limit).wait()
    }

    /// This instance's first `limit` entries whose serialized key starts with `prefix`.
    pub fn prefix<K: Send + 'static, V: Send + 'static>(
        &self,
        store: &Store<K, V>,
        prefix: impl Into<Vec<u8>>,
        limit: usize,
    ) -> Result<LocalEntries<K, V>, QueryError> {
        self.query().prefix(store, prefix, limit).wait()
    }
}
