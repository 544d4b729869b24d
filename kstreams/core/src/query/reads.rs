//! Makes one answer of what the threads hold, and never one that claims more than they have seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::TryStreamExt;

use super::{Answer, Held, LocalEntries, OpenStore, Query, QueryError, Router};
use crate::Result;
use crate::partitioner::Partitioner;
use crate::state::{Entries, KeyValueStore, Store};

/// By partition.
type Holdings<T> = BTreeMap<i32, Held<T>>;

/// What one partition has for a key.
struct Finding<T> {
    value: Option<T>,
    has_strays: bool,
}

impl Held<OpenStore> {
    fn read<T>(
        self,
        max_lag: Option<u64>,
        read: impl FnOnce(OpenStore) -> Result<T>,
    ) -> Result<Held<T>> {
        Ok(match self {
            Self::Ready(open) => Held::Ready(read(open)?),
            Self::Standby(open, lag) if Some(lag) <= max_lag => Held::Standby(read(open)?, lag),
            Self::Restoring => Held::Restoring,
            Self::Standby(..) | Self::Elsewhere => Held::Elsewhere,
        })
    }
}

/// Keeps the best that any thread has of each partition.
fn merge<T>(best: &mut Holdings<T>, reply: Holdings<T>) {
    let rank = |held: &Held<T>| match held {
        Held::Elsewhere => 0,
        Held::Restoring => 1,
        Held::Standby(..) => 2,
        Held::Ready(_) => 3,
    };
    for (partition, held) in reply {
        if best.get(&partition).is_none_or(|known| rank(known) < rank(&held)) {
            best.insert(partition, held);
        }
    }
}

/// Looks in the key's home, which is the partition that murmur2 gives it, and in any partition that
/// may hold keys of others.
pub(super) fn look_up<K, V, T>(
    router: &Arc<Router>,
    store: &Store<K, V>,
    key: K,
    read: impl Fn(OpenStore, &K) -> Result<Option<T>> + Send + Sync + 'static,
) -> Query<Option<T>>
where
    K: Send + Sync + 'static,
    V: 'static,
    T: Send + 'static,
{
    let (router, name, encode) =
        (router.clone(), store.name().to_owned(), router.key_encoder(store));
    Query::new(move |reach| async move {
        let (count, store) = (router.partitions(&name)?, name.clone());
        let is_orderly = router.orderly.lock().contains(&name);
        let mut replies = router.ask(move |find| {
            let home = Partitioner::Murmur2.partition(&encode(&key)?, count);
            let look = |partition| {
                let held = find(&store, partition);
                // A standby does not know whether it has strays.
                let is_unsure = matches!(held, Held::Standby(..)) && !is_orderly;
                let found = held.read(reach.max_lag, |open| {
                    let has_strays = open.0.borrow().has_strays;
                    let may_have = partition == home || has_strays || is_unsure;
                    Ok(Finding {
                        value: if may_have { read(open, &key)? } else { None },
                        has_strays,
                    })
                });
                Ok((partition, found?))
            };
            Ok((home, (0..count).map(look).collect::<Result<_>>()?))
        });
        let (mut home, mut best) = (0, Holdings::new());
        while !matches!(best.get(&home), Some(Held::Ready(Finding { value: Some(_), .. })))
            && let Some(reply) = replies.try_next().await?
        {
            home = reply.0;
            merge(&mut best, reply.1);
        }
        conclude(home, best, is_orderly, |partition| router.elsewhere(&name, partition))
    })
}

/// A key is absent only if every partition that may have it has been looked at.
fn conclude<T>(
    home: i32,
    mut best: Holdings<Finding<T>>,
    is_orderly: bool,
    elsewhere: impl Fn(i32) -> QueryError,
) -> Result<Answer<Option<T>>, QueryError> {
    let has_strays = |held: &_| matches!(held, Held::Ready(Finding { has_strays: true, .. }));
    let is_orderly = is_orderly && !best.values().any(has_strays);
    let places =
        best.remove_entry(&home).into_iter().chain(best.into_iter().filter(|_| !is_orderly));
    let (mut doubt, mut worst_lag) = (None, None);
    for (partition, held) in places {
        let (value, lag) = match held {
            Held::Ready(finding) => (finding.value, None),
            Held::Standby(finding, lag) => (finding.value, Some(lag)),
            Held::Restoring => {
                doubt.get_or_insert(QueryError::Restoring);
                continue;
            }
            Held::Elsewhere => {
                doubt.get_or_insert_with(|| elsewhere(partition));
                continue;
            }
        };
        if value.is_some() {
            return Ok(Answer { value, lag });
        }
        worst_lag = worst_lag.max(lag);
    }
    doubt.map_or(Ok(Answer { value: None, lag: worst_lag }), Err)
}

/// The first `limit` of the entries that `select` gives in each partition.
pub(super) fn scan<K: Send + 'static, V: Send + 'static>(
    router: &Arc<Router>,
    store: &Store<K, V>,
    limit: usize,
    select: impl Fn(&mut KeyValueStore<K, V>) -> Result<Entries<K, V>> + Send + Sync + 'static,
) -> Query<LocalEntries<K, V>> {
    let (router, store, encode) = (router.clone(), store.clone(), router.key_encoder(store));
    Query::new(move |reach| async move {
        let all = 0..router.partitions(store.name())?;
        let partitions = reach.partitions.unwrap_or_else(|| all.clone().collect());
        let mut replies = router.ask(move |find| {
            let read = |(bytes, clock)| {
                let entries = select(&mut KeyValueStore::new(&store, bytes, clock))?.take(limit);
                let keyed = entries.map(|entry| entry.and_then(|it| Ok((encode(&it.0)?, it))));
                keyed.collect::<Result<Vec<_>>>()
            };
            let look = |&partition| match all.contains(&partition) {
                true => Ok((partition, find(store.name(), partition).read(reach.max_lag, read)?)),
                false => Ok((partition, Held::Elsewhere)),
            };
            partitions.iter().map(look).collect()
        });
        let mut best = Holdings::new();
        while let Some(reply) = replies.try_next().await? {
            merge(&mut best, reply);
        }
        let (mut keyed, mut is_complete, mut worst_lag) = (Vec::new(), true, None);
        for held in best.into_values() {
            match held {
                Held::Ready(entries) => keyed.extend(entries),
                Held::Standby(entries, lag) => {
                    keyed.extend(entries);
                    worst_lag = worst_lag.max(Some(lag));
                }
                Held::Restoring => return Err(QueryError::Restoring),
                Held::Elsewhere => is_complete = false,
            }
        }
        keyed.sort_by(|(a, _), (b, _)| a.cmp(b));
        let entries = keyed.into_iter().take(limit).map(|(_, entry)| entry).collect();
        Ok(Answer { value: LocalEntries { entries, is_complete }, lag: worst_lag })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finding(value: Option<u8>) -> Finding<u8> {
        Finding { value, has_strays: false }
    }

    /// For a key whose home is the second of two partitions.
    fn answer(held: [Held<Finding<u8>>; 2], is_orderly: bool) -> String {
        let elsewhere = |partition| QueryError::NotHere { partition };
        match conclude(1, (0..).zip(held).collect(), is_orderly, elsewhere) {
            Ok(Answer { value, lag }) => format!("{value:?}, lag {lag:?}"),
            Err(error) => format!("{error:?}"),
        }
    }

    #[test]
    fn a_key_is_absent_only_if_every_partition_that_may_have_it_was_looked_at() {
        let half = || [Held::Elsewhere, Held::Ready(finding(None))];
        assert_eq!(answer(half(), true), "None, lag None");
        assert_eq!(answer(half(), false), "NotHere { partition: 0 }");
        assert_eq!(answer([Held::Restoring, Held::Elsewhere], false), "NotHere { partition: 1 }");
        let stray = Held::Ready(Finding { value: Some(7), has_strays: true });
        assert_eq!(answer([stray, Held::Elsewhere], true), "Some(7), lag None");
    }

    #[test]
    fn an_answer_shows_the_lag_of_each_standby_that_it_rests_on() {
        let standby = |value, lag| Held::Standby(finding(value), lag);
        assert_eq!(answer([standby(None, 9), standby(Some(7), 2)], false), "Some(7), lag Some(2)");
        assert_eq!(answer([standby(None, 9), standby(None, 2)], false), "None, lag Some(9)");
        assert_eq!(answer([standby(None, 9), Held::Ready(finding(None))], true), "None, lag None");
    }
}
