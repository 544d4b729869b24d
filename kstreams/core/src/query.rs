//! Interactive queries. A query runs on the thread that owns the store, between transactions, so it
//! sees committed state only and processing needs no locks.

use std::collections::{HashMap, HashSet};
use std::ops::RangeBounds;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender, bounded};

use crate::metrics::Shared;
use crate::partitioner::Partitioner;
use crate::processor::TaskClock;
use crate::serdes::Place;
use crate::state::{Entries, KeyValueStore, SharedStore, Store, WindowStore, WindowedStore};
use crate::{Error, Handle, Result, Window};

const WAITING_QUERIES: usize = 1024;
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a query has no answer. A key that does not exist is an answer: `Ok(None)`.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// Another instance owns the key's partition, or one that the key may be in: ask that one.
    #[error("partition {partition} belongs to another instance")]
    NotHere {
        /// That partition.
        partition: i32,
    },
    /// The state is being restored, or the group is rebalancing: try again.
    #[error("the state is being restored")]
    Restoring,
    /// The instance has stopped, or did not answer within 5 s.
    #[error("the instance does not answer")]
    Unavailable,
    /// The store is not part of the topology, or could not be read.
    #[error(transparent)]
    Failed(#[from] Error),
}

/// What one instance holds of a range of keys.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LocalEntries<K, V> {
    /// In key order.
    pub entries: Vec<(K, V)>,
    /// Whether this instance has all of the store's partitions.
    pub is_complete: bool,
}

/// What a thread has of one partition of a store.
pub(crate) enum Held<T> {
    Ready(T),
    Restoring,
    Elsewhere,
}

pub(crate) type OpenStore = (SharedStore, Rc<TaskClock>);

/// Runs on a thread, which it can ask for a store by name and partition.
pub(crate) type Query = Box<dyn FnOnce(&dyn Fn(&str, i32) -> Held<OpenStore>) + Send>;

#[derive(Default)]
pub(crate) struct Router {
    application_id: String,
    /// By store name.
    partitions: HashMap<String, i32>,
    threads: Vec<Sender<Query>>,
    /// The stores that have every key in the partition that murmur2 gives it, on all instances.
    pub orderly: Shared<HashSet<String>>,
}

impl Router {
    /// Also gives each thread's queue.
    pub fn new(
        application_id: &str,
        partitions: HashMap<String, i32>,
        threads: usize,
    ) -> (Self, Vec<Receiver<Query>>) {
        let (threads, queues) = (0..threads).map(|_| bounded(WAITING_QUERIES)).unzip();
        let (application_id, orderly) = (application_id.to_owned(), Shared::default());
        (Self { application_id, partitions, threads, orderly }, queues)
    }

    fn partitions(&self, store: &str) -> Result<i32> {
        self.partitions
            .get(store)
            .copied()
            .ok_or_else(|| Error::topology(store, "no node uses this store"))
    }

    /// Runs `read` on each partition that some thread has ready.
    fn ask<T: Send + 'static>(
        &self,
        store: &str,
        read: impl Fn(i32, OpenStore) -> Result<T> + Send + Sync + 'static,
    ) -> Result<Vec<Held<T>>, QueryError> {
        let partitions = 0..self.partitions(store)?;
        let (deadline, read) = (Instant::now() + QUERY_TIMEOUT, Arc::new(read));
        let (reply, replies) = bounded(self.threads.len());
        for thread in &self.threads {
            let (store, partitions, read, reply) =
                (store.to_owned(), partitions.clone(), read.clone(), reply.clone());
            let query: Query = Box::new(move |find| {
                let answer = |partition| match find(&store, partition) {
                    Held::Ready(open) => Held::Ready(read(partition, open)),
                    Held::Restoring => Held::Restoring,
                    Held::Elsewhere => Held::Elsewhere,
                };
                let _ = reply.send(partitions.map(answer).collect::<Vec<_>>());
            });
            thread.send_deadline(query, deadline).map_err(|_| QueryError::Unavailable)?;
        }
        drop(reply);
        let mut best: Vec<_> = partitions.map(|_| Held::Elsewhere).collect();
        for _ in &self.threads {
            let answers = replies.recv_deadline(deadline).map_err(|_| QueryError::Unavailable)?;
            for (best, answer) in best.iter_mut().zip(answers) {
                if matches!(
                    (&*best, &answer),
                    (Held::Elsewhere, _) | (Held::Restoring, Held::Ready(_))
                ) {
                    *best = answer;
                }
            }
        }
        let settled = best.into_iter().map(|held| match held {
            Held::Ready(result) => Ok(Held::Ready(result?)),
            Held::Restoring => Ok(Held::Restoring),
            Held::Elsewhere => Ok(Held::Elsewhere),
        });
        settled.collect()
    }

    /// Looks in the partition that murmur2 gives the key, and in any that holds keys of others.
    fn look_up<K, V, T: Send + 'static>(
        &self,
        store: &Store<K, V>,
        key: K,
        read: impl Fn(OpenStore, &K) -> Result<Option<T>> + Send + Sync + 'static,
    ) -> Result<Option<T>, QueryError>
    where
        K: Send + Sync + 'static,
    {
        let count = self.partitions(store.name())?;
        let home = Partitioner::Murmur2.partition(&self.key_bytes(store, &key)?, count);
        let answers = self.ask(store.name(), move |partition, open| {
            let has_strays = open.0.borrow().has_strays;
            let found = if has_strays || partition == home { read(open, &key)? } else { None };
            Ok((found, has_strays))
        })?;
        let is_orderly = self.orderly.lock().contains(store.name())
            && !answers.iter().any(|answer| matches!(answer, Held::Ready((_, true))));
        let mut answers: Vec<_> = (0..).zip(answers).collect();
        answers.swap(0, home as usize);
        let mut doubt = None;
        for (partition, answer) in answers {
            match answer {
                Held::Ready((Some(found), _)) => return Ok(Some(found)),
                Held::Ready(_) => {}
                _ if is_orderly && partition != home => {}
                Held::Restoring => doubt = doubt.or(Some(QueryError::Restoring)),
                Held::Elsewhere => doubt = doubt.or(Some(QueryError::NotHere { partition })),
            }
        }
        doubt.map_or(Ok(None), Err)
    }

    fn key_bytes<K, V>(&self, store: &Store<K, V>, key: &K) -> Result<Vec<u8>> {
        let changelog = store.spec.changelog(&self.application_id);
        Ok(store.key.clone().encode(Place::key(&changelog), key)?.unwrap_or_default().to_vec())
    }
}

/// Queries of committed state. Each waits for the current transaction to end, so it takes up to one
/// commit interval. A key is found wherever its producer or the topology has put it.
impl Handle {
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
        let declared = store.clone();
        self.router.look_up(store, key, move |(bytes, clock), key| {
            KeyValueStore::new(&declared, bytes, clock).get(key)
        })
    }

    /// The windows or sessions of `key` whose start is in `starts`, open ones included.
    pub fn windows<K: Send + Sync + 'static, V: Send + 'static>(
        &self,
        store: &WindowedStore<K, V>,
        key: K,
        starts: impl RangeBounds<i64>,
    ) -> Result<Vec<(Window, V)>, QueryError> {
        let (declared, starts) =
            (store.clone(), (starts.start_bound().cloned(), starts.end_bound().cloned()));
        let found = self.router.look_up(&store.store, key, move |(bytes, clock), key| {
            let windows = WindowStore::new(&declared, bytes, clock).fetch(key, starts)?;
            Ok(Some(windows).filter(|windows| !windows.is_empty()))
        });
        Ok(found?.unwrap_or_default())
    }

    /// This instance's first `limit` entries with a key in `keys`.
    pub fn range<K: Clone + Send + Sync + 'static, V: Send + 'static>(
        &self,
        store: &Store<K, V>,
        keys: impl RangeBounds<K>,
        limit: usize,
    ) -> Result<LocalEntries<K, V>, QueryError> {
        let keys = (keys.start_bound().cloned(), keys.end_bound().cloned());
        self.scan(store, limit, move |store| store.range(keys.clone()))
    }

    /// This instance's first `limit` entries whose serialized key starts with `prefix`.
    pub fn prefix<K: Send + 'static, V: Send + 'static>(
        &self,
        store: &Store<K, V>,
        prefix: impl Into<Vec<u8>>,
        limit: usize,
    ) -> Result<LocalEntries<K, V>, QueryError> {
        let prefix = prefix.into();
        self.scan(store, limit, move |store| Ok(store.prefix(&prefix)))
    }

    fn scan<K: Send + 'static, V: Send + 'static>(
        &self,
        store: &Store<K, V>,
        limit: usize,
        select: impl Fn(&mut KeyValueStore<K, V>) -> Result<Entries<K, V>> + Send + Sync + 'static,
    ) -> Result<LocalEntries<K, V>, QueryError> {
        let declared = store.clone();
        let read = move |_, (bytes, clock)| {
            select(&mut KeyValueStore::new(&declared, bytes, clock))?.take(limit).collect()
        };
        let (mut found, mut is_complete) = (Vec::<Vec<(K, V)>>::new(), true);
        for part in self.router.ask(store.name(), read)? {
            match part {
                Held::Ready(entries) => found.push(entries),
                Held::Restoring => return Err(QueryError::Restoring),
                Held::Elsewhere => is_complete = false,
            }
        }
        let keyed = found.into_iter().flatten();
        let keyed = keyed.map(|entry| Ok((self.router.key_bytes(store, &entry.0)?, entry)));
        let mut keyed = keyed.collect::<Result<Vec<_>>>()?;
        keyed.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(LocalEntries {
            entries: keyed.into_iter().take(limit).map(|(_, entry)| entry).collect(),
            is_complete,
        })
    }
}
