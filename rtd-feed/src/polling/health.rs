//! The health of all feeds, and of each.
//!
//! An orchestrator restarts a process whose `/health` fails, which mends no agency's server and
//! interrupts every other feed. So the `feed` check passes while any feed is healthy.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use rtd_service::{Health, Monitor};

use super::status::Status;

/// Keeps the summary to one line.
const MOST_NAMES: usize = 5;

#[derive(Clone)]
pub struct FeedsHealth(Arc<[Arc<Status>]>);

impl FeedsHealth {
    pub(super) fn register(monitor: &Monitor, statuses: Vec<Arc<Status>>) -> Self {
        let health = Self(statuses.into());
        let checked = health.clone();
        monitor.add_check("feed", move || checked.summary());
        health
    }

    /// The `feed` check.
    pub fn summary(&self) -> Health {
        if let [only] = &*self.0 {
            let Health { healthy, detail } = only.health();
            return Health { healthy, detail: only.about(detail) };
        }
        let failing = self.0.iter().filter(|status| status.is_failing());
        let failing: Vec<_> = failing.filter_map(|status| status.name.as_deref()).collect();
        let healthy = self.0.iter().filter(|status| status.health().healthy).count();
        let mut detail = format!("{healthy} of {} feeds are healthy", self.0.len());
        if !failing.is_empty() {
            detail +=
                &format!("; failing: {}", failing[..failing.len().min(MOST_NAMES)].join(", "));
        }
        if failing.len() > MOST_NAMES {
            detail += &format!(" and {} more", failing.len() - MOST_NAMES);
        }
        Health { healthy: healthy > 0, detail }
    }

    /// Each feed's own check, in the order of the feeds.
    pub fn checks(&self) -> impl Iterator<Item = impl Fn() -> Health + Send + use<>> {
        self.0.iter().cloned().map(|status| move || status.health())
    }

    /// `/health/feeds`, and `/health/feeds/<name>` with 503 while that feed is not healthy.
    pub fn routes(&self) -> Router {
        Router::new()
            .route("/health/feeds", get(all))
            .route("/health/feeds/{name}", get(one))
            .with_state(self.clone())
    }
}

async fn all(State(feeds): State<FeedsHealth>) -> Json<BTreeMap<String, Health>> {
    Json(feeds.0.iter().filter_map(|feed| Some((feed.name.clone()?, feed.health()))).collect())
}

async fn one(
    State(feeds): State<FeedsHealth>,
    Path(name): Path<String>,
) -> (StatusCode, Json<Health>) {
    match feeds.0.iter().find(|feed| feed.name.as_ref() == Some(&name)).map(|feed| feed.health()) {
        Some(health) if health.healthy => (StatusCode::OK, Json(health)),
        Some(health) => (StatusCode::SERVICE_UNAVAILABLE, Json(health)),
        None => (StatusCode::NOT_FOUND, Json(Health::failing("no feed has this name"))),
    }
}
