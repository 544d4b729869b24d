//! Spring Boot's three monitoring paths.

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use rtd_service::Monitor;
use serde_json::{Map, Value, json};

pub fn routes(monitor: &Monitor) -> Router {
    let info = json!({"app": {"name": "mec-sink", "version": env!("CARGO_PKG_VERSION")}});
    Router::new()
        .route("/actuator/prometheus", Monitor::metrics_route())
        .route("/actuator/health", get(health))
        .route("/actuator/info", get(async || Json(info)))
        .with_state(monitor.clone())
}

/// Orchestrators restart what is down, and one absent broker or topic is no reason to interrupt
/// the others. So this is down only when no input, or no broker, is working.
async fn health(State(monitor): State<Monitor>) -> (StatusCode, Json<Value>) {
    let checks = monitor.health();
    let is_up = [true, false].into_iter().all(|wants_brokers| {
        let group = checks.iter().filter(|(name, _)| name.starts_with("broker-") == wants_brokers);
        group.map(|(_, check)| check.healthy).reduce(|a, b| a || b).unwrap_or(wants_brokers)
    });
    let status = |healthy| if healthy { "UP" } else { "DOWN" };
    let components: Map<_, _> = (checks.into_iter())
        .map(|(name, it)| {
            (name, json!({"status": status(it.healthy), "details": {"detail": it.detail}}))
        })
        .collect();
    let code = if is_up { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (code, Json(json!({"status": status(is_up), "components": components})))
}
