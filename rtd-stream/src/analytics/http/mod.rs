//! The latest state of each vehicle over HTTP, from the committed state of all instances.

mod address;
mod fleet;
mod part;
mod peers;

use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use kstreams::{Config, Handle, QueryError};
use rtd_model::{BusPositionSpeed, VehicleState};
use rtd_service::{KafkaSettings, Monitor, MonitorSettings};
use serde::{Deserialize, Serialize};

pub(crate) use self::address::advertised_url;
use self::fleet::Fleet;
use self::part::{Failure, PAGE_SIZE, Part, Request, Selection};
use super::tracker::vehicle_store;

/// Serves `/vehicles` and `/vehicles/{id}`, with 503 until a running job is attached.
#[derive(Clone)]
pub struct VehicleQueries(Arc<Fleet>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    after: Option<String>,
    limit: Option<usize>,
    feed: Option<String>,
    #[serde(default)]
    local: bool,
    max_lag: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Page<'a> {
    vehicles: Vec<&'a VehicleState>,
    next: Option<&'a str>,
    all_partitions: bool,
    standby_lag: Option<u64>,
}

impl VehicleQueries {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        Ok(Self(Arc::new(Fleet::new(&config.application_id)?)))
    }

    /// None if the analytics are off.
    pub fn routes(&self, settings: &crate::StreamSettings) -> Router {
        match settings.analytics.is_enabled {
            true => Router::new()
                .route("/vehicles", get(list))
                .route("/vehicles/{id}", get(one))
                .route(peers::PATH, post(for_peer))
                .with_state(self.0.clone()),
            false => Router::new(),
        }
    }

    pub fn attach(&self, job: Handle) {
        let _ = self.0.job.set(job);
    }

    /// The last report of every vehicle that the attached job remembers.
    pub fn last_reports(&self) -> Result<Vec<BusPositionSpeed>, QueryError> {
        let found = self.0.job()?.range(&vehicle_store(), .., usize::MAX)?;
        Ok(found.entries.iter().map(|(_, vehicle)| vehicle.last().clone()).collect())
    }
}

/// Serves `routes` beside the metrics, and has the job advertise where, unless it has an address.
pub fn serve(
    monitor: &Monitor,
    (settings, default_port): (&MonitorSettings, u16),
    routes: Router,
    kafka: &KafkaSettings,
    config: &mut Config,
) -> anyhow::Result<()> {
    let (mut settings, given) = (settings.clone(), config.advertised_address.take());
    let name = given.as_deref().and_then(|url| rtd_service::server::host_name(url).ok());
    settings.metrics_allowed_hosts.extend(name);
    let listening = monitor.serve_with(&settings, default_port, routes)?;
    config.advertised_address =
        given.or_else(|| address::default_url(listening, kafka.bootstrap_servers.as_deref()?));
    Ok(())
}

async fn one(
    State(fleet): State<Arc<Fleet>>,
    Path(id): Path<String>,
    Query(Parameters { local, max_lag, .. }): Query<Parameters>,
) -> Result<Response, Failure> {
    let request = fleet.request(Selection::One(id), max_lag);
    let part = if local { fleet.read_here(request).await? } else { fleet.find(request).await? };
    let (status, mut body) = match part.entries.first() {
        Some((_, state)) => (StatusCode::OK, serde_json::json!(state)),
        None => (StatusCode::NOT_FOUND, serde_json::json!({ "error": "no such vehicle" })),
    };
    if max_lag.is_some() {
        body["standbyLag"] = part.lag.into();
    }
    Ok((status, Json(body)).into_response())
}

async fn list(
    State(fleet): State<Arc<Fleet>>,
    Query(Parameters { after, limit, feed, local, max_lag }): Query<Parameters>,
) -> Result<Response, Failure> {
    let limit = limit.unwrap_or(PAGE_SIZE).clamp(1, PAGE_SIZE);
    let request = fleet.request(Selection::Page { after, feed, limit }, max_lag);
    let part = if local { fleet.read_here(request).await? } else { fleet.gather(request).await? };
    let entries = &part.entries[..limit.min(part.entries.len())];
    let page = Page {
        vehicles: entries.iter().map(|(_, state)| state).collect(),
        next: entries.get(limit - 1).map(|(key, _)| key.as_str()),
        all_partitions: part.is_complete,
        standby_lag: part.lag,
    };
    Ok(Json(page).into_response())
}

/// It never asks another instance, so no request can go round in a circle.
async fn for_peer(
    State(fleet): State<Arc<Fleet>>,
    Json(request): Json<Request>,
) -> Result<Json<Part>, Failure> {
    fleet.read_here(request).await.map(Json)
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = Json(serde_json::json!({ "error": self.to_string() }));
        match self {
            Self::Query(QueryError::OnHost { .. } | QueryError::NotHere { .. }) => {
                (StatusCode::MISDIRECTED_REQUEST, body).into_response()
            }
            Self::Query(QueryError::Failed(_)) => {
                (StatusCode::INTERNAL_SERVER_ERROR, body).into_response()
            }
            _ => (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")], body)
                .into_response(),
        }
    }
}
