//! Interactive queries. A query runs on the thread that owns the store, between transactions, so it
//! sees committed state only and processing needs no locks.

mod hosts;
mod kinds;
mod reads;
mod router;

use std::collections::BTreeSet;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_timer::Delay;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};

pub use hosts::{AnyStore, KeyHosts};
pub use kinds::Queries;
pub(crate) use router::{Held, Inbox, OpenStore, Router};

use crate::Error;
use crate::bell::Bell;

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);

/// Why a query has no answer. A key that does not exist is an answer: `Ok(None)`.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    /// Another instance owns the key's partition, or one that the key may be in: ask that one. Pass
    /// a query on only once, since two instances can name each other while tasks move.
    #[error("partition {partition} belongs to the instance at {address}")]
    OnHost {
        /// That partition.
        partition: i32,
        /// Its owner's [`advertised_address`](crate::Config::advertised_address).
        address: String,
    },
    /// As `OnHost`, for an owner that advertises no address.
    #[error("partition {partition} belongs to another instance, which advertises no address")]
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
    /// Whether this instance has all of the store's partitions, or all of those that were
    /// [asked for](Query::in_partitions).
    pub is_complete: bool,
}

/// An answer that may have come from a standby.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer<T> {
    /// What the query gives without standbys.
    pub value: T,
    /// `None` if only running tasks answered. Otherwise the changelog offsets that the standby
    /// lacked when it last heard from Kafka; of several standbys, the most.
    pub lag: Option<u64>,
}

/// A query that has not been sent yet. `.await` it, on any runtime, or [`wait`](Self::wait) for it.
#[must_use = "a query does nothing until it is awaited"]
pub struct Query<T> {
    reach: Reach,
    send: Box<dyn FnOnce(Reach) -> Answering<T> + Send>,
}

type Answering<T> = BoxFuture<'static, Result<Answer<T>, QueryError>>;

/// What a query may read.
#[derive(Default)]
struct Reach {
    /// `None` reads no standby.
    max_lag: Option<u64>,
    /// `None` reads all.
    partitions: Option<BTreeSet<i32>>,
}

impl<T: Send + 'static> Query<T> {
    fn new<F>(send: impl FnOnce(Reach) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Answer<T>, QueryError>> + Send + 'static,
    {
        Self { reach: Reach::default(), send: Box::new(|reach| send(reach).boxed()) }
    }

    fn map<U: Send + 'static>(
        self,
        change: impl FnOnce(Answer<T>) -> U + Send + 'static,
    ) -> Query<U> {
        let Self { reach, send } = self;
        let changed = Query::new(|reach| async {
            send(reach).await.map(|answer| Answer { lag: answer.lag, value: change(answer) })
        });
        Query { reach, ..changed }
    }

    /// Where another instance runs the task, lets this one's standby answer, if it lacks at most
    /// `max_lag` changelog offsets. The answer may be out of date, and shows by how much.
    pub fn or_standby(mut self, max_lag: u64) -> Query<Answer<T>> {
        self.reach.max_lag = Some(max_lag);
        self.map(|answer| answer)
    }

    /// Blocks the thread until the answer is there.
    pub fn wait(self) -> Result<T, QueryError> {
        // Unlike an executor's `block_on`, this works within another executor too.
        let (bell, deadline) = (Bell::default(), Instant::now() + QUERY_TIMEOUT);
        let (waker, mut answering) = (bell.waker(), (self.send)(self.reach));
        loop {
            if let Poll::Ready(answer) = answering.poll_unpin(&mut Context::from_waker(&waker)) {
                return Ok(answer?.value);
            }
            let left = deadline.checked_duration_since(Instant::now());
            bell.wait(left.ok_or(QueryError::Unavailable)?);
        }
    }
}

impl<K, V> Query<LocalEntries<K, V>> {
    /// Reads only these partitions. To read a whole store, ask each of its
    /// [`hosts`](crate::Handle::hosts) for its partitions, and check that each part is complete.
    pub fn in_partitions(mut self, partitions: impl IntoIterator<Item = i32>) -> Self {
        self.reach.partitions = Some(partitions.into_iter().collect());
        self
    }
}

impl<T: Send + 'static> IntoFuture for Query<T> {
    type Output = Result<T, QueryError>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async {
            match select((self.send)(self.reach), pin!(Delay::new(QUERY_TIMEOUT))).await {
                Either::Left((answer, _)) => Ok(answer?.value),
                Either::Right(_) => Err(QueryError::Unavailable),
            }
        })
    }
}
