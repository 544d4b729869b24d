//! What one instance is asked for, and what it gives. Between instances both travel as JSON.

use std::ops::Bound;

use kstreams::{Answer, Handle, Query, QueryError};
use rtd_model::VehicleState;
use serde::{Deserialize, Serialize};

use crate::analytics::tracker::vehicle_store;

pub(super) const PAGE_SIZE: usize = 5000;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Selection {
    One(String),
    Page { after: Option<String>, feed: Option<String>, limit: usize },
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Request {
    /// An address can pass to another pipeline, whose vehicles must not be taken for ours.
    pub application_id: String,
    pub selection: Selection,
    /// `None` for all that may hold the selection.
    pub partitions: Option<Vec<i32>>,
    /// `None` reads no standby.
    pub max_lag: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Part {
    /// In key order.
    pub entries: Vec<(String, VehicleState)>,
    /// Whether every partition that was asked for has been read.
    pub is_complete: bool,
    /// The most that a standby lacked, if any was read.
    pub lag: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error(transparent)]
    Query(#[from] QueryError),
    #[error("the instance at {address} {problem}")]
    Peer { address: String, problem: String },
    #[error(
        "{0} does not have the partitions that it was asked for; if this lasts, give each instance \
         its own ADVERTISED_ADDRESS, and a METRICS_LISTEN that the others can reach"
    )]
    Misdirected(String),
    #[error("another instance has some of the vehicles, but no ADVERTISED_ADDRESS")]
    NoAddress,
    #[error("this is an instance of another application")]
    OtherApplication,
}

impl Request {
    /// Reads this instance's state alone.
    pub async fn read(self, job: &Handle) -> Result<Part, QueryError> {
        let (store, Self { selection, partitions, max_lag, .. }) = (vehicle_store(), self);
        let (keys, limit) = match selection {
            Selection::One(id) if partitions.is_none() => {
                let (found, lag) = answer(job.query().get(&store, id.clone()), max_lag).await?;
                let entries = Vec::from_iter(found.map(|vehicle| (id, vehicle.into_state())));
                return Ok(Part { entries, is_complete: true, lag });
            }
            Selection::One(id) => ((Bound::Included(id.clone()), Bound::Included(id)), 1),
            Selection::Page { after, feed, limit } => {
                // A feed's keys lie between its name with `:` and with the character after that.
                let [first, end] =
                    [':', ';'].map(|mark| feed.as_ref().map(|feed| format!("{feed}{mark}")));
                let bound = |key: Option<_>| key.map_or(Bound::Unbounded, Bound::Excluded);
                ((bound(after.max(first)), bound(end)), limit.min(PAGE_SIZE))
            }
        };
        let mut query = job.query().range(&store, keys, limit);
        if let Some(partitions) = partitions {
            query = query.in_partitions(partitions);
        }
        let (found, lag) = answer(query, max_lag).await?;
        let entries = found.entries.into_iter().map(|(key, vehicle)| (key, vehicle.into_state()));
        Ok(Part { entries: entries.collect(), is_complete: found.is_complete, lag })
    }
}

async fn answer<T: Send + 'static>(
    query: Query<T>,
    max_lag: Option<u64>,
) -> Result<(T, Option<u64>), QueryError> {
    match max_lag {
        Some(max_lag) => {
            query.or_standby(max_lag).await.map(|Answer { value, lag, .. }| (value, lag))
        }
        None => query.await.map(|value| (value, None)),
    }
}
