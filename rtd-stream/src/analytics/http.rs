//! The latest state of each vehicle over HTTP, from the job's own committed state.

use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use kstreams::{Handle, QueryError};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::tracker::vehicle_store;

const PAGE_SIZE: usize = 5000;
/// Each query in progress has a thread; further ones wait their turn.
const CONCURRENT_QUERIES: usize = 16;

/// Serves `/vehicles` and `/vehicles/{id}`, with 503 until a running job is attached.
#[derive(Clone)]
pub struct VehicleQueries {
    job: Arc<OnceLock<Handle>>,
    turns: Arc<Semaphore>,
}

impl Default for VehicleQueries {
    fn default() -> Self {
        Self { job: Arc::default(), turns: Arc::new(Semaphore::new(CONCURRENT_QUERIES)) }
    }
}

#[derive(Deserialize)]
struct Page {
    after: Option<String>,
    limit: Option<usize>,
    feed: Option<String>,
}

impl VehicleQueries {
    /// None if the analytics are off.
    pub fn routes(&self, settings: &crate::StreamSettings) -> Router {
        match settings.analytics.is_enabled {
            true => Router::new()
                .route("/vehicles", get(list))
                .route("/vehicles/{id}", get(one))
                .with_state(self.clone()),
            false => Router::new(),
        }
    }

    pub fn attach(&self, job: Handle) {
        let _ = self.job.set(job);
    }

    /// The last report of every vehicle that the attached job remembers.
    pub fn last_reports(&self) -> Result<Vec<rtd_model::BusPositionSpeed>, QueryError> {
        let job = self.job.get().ok_or(QueryError::Restoring)?;
        let found = job.range(&vehicle_store(), .., usize::MAX)?;
        Ok(found.entries.iter().map(|(_, vehicle)| vehicle.last().clone()).collect())
    }

    async fn run(
        self,
        query: impl FnOnce(&Handle) -> Result<Response, QueryError> + Send + 'static,
    ) -> Response {
        let (job, turn) = (self.job, self.turns.acquire_owned().await);
        let answer = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            query(job.get().ok_or(QueryError::Restoring)?)
        });
        answer.await.unwrap_or(Err(QueryError::Unavailable)).unwrap_or_else(|error| match error {
            QueryError::NotHere { .. } => refusal(StatusCode::MISDIRECTED_REQUEST, error),
            QueryError::Failed(_) => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
            _ => ([(header::RETRY_AFTER, "1")], refusal(StatusCode::SERVICE_UNAVAILABLE, error))
                .into_response(),
        })
    }
}

fn refusal(status: StatusCode, cause: impl std::fmt::Display) -> Response {
    (status, Json(json!({ "error": cause.to_string() }))).into_response()
}

async fn one(State(queries): State<VehicleQueries>, Path(id): Path<String>) -> Response {
    let query = move |job: &Handle| {
        Ok(match job.get(&vehicle_store(), id)? {
            Some(vehicle) => Json(vehicle.state()).into_response(),
            None => refusal(StatusCode::NOT_FOUND, "no such vehicle"),
        })
    };
    queries.run(query).await
}

async fn list(State(queries): State<VehicleQueries>, Query(page): Query<Page>) -> Response {
    let query = move |job: &Handle| {
        let limit = page.limit.unwrap_or(PAGE_SIZE).clamp(1, PAGE_SIZE);
        // A feed's keys lie between its name with `:` and with the character after that.
        let [first, end] =
            [':', ';'].map(|mark| page.feed.as_ref().map(|feed| format!("{feed}{mark}")));
        let after = page.after.max(first).map_or(Bound::Unbounded, Bound::Excluded);
        let ids = (after, end.map_or(Bound::Unbounded, Bound::Excluded));
        let found = job.range(&vehicle_store(), ids, limit)?;
        let next = found.entries.get(limit - 1).map(|(id, _)| id);
        let vehicles: Vec<_> = found.entries.iter().map(|(_, vehicle)| vehicle.state()).collect();
        Ok(Json(json!({ "vehicles": vehicles, "next": next, "allPartitions": found.is_complete }))
            .into_response())
    };
    queries.run(query).await
}
