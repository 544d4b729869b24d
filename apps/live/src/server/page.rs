//! The map and the status page: their files, which are built into the binary, and their data.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;

use crate::gateway::Shared;
use crate::web;

/// Nothing but tiles comes from elsewhere, and no text can become a script.
const CONTENT_POLICY: &str =
    "default-src 'self'; img-src 'self' data: http: https:; base-uri 'none'";

/// The points of recent paths that a page starts with.
const TRACE_POINTS: usize = 20_000;

pub fn routes() -> Router<Arc<Shared>> {
    let pages = web::FILES.iter().fold(Router::new(), |router, file| {
        let headers = [
            (header::CONTENT_TYPE, file.media_type()),
            (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        ];
        let path = if file.path == "index.html" { "" } else { file.path };
        router.route(&format!("/{path}"), get((headers, file.bytes)))
    });
    pages
        .route("/client", get(Redirect::temporary("./")))
        .route("/map/config", get(config))
        .route("/map/traces", get(traces))
        .route("/map/trail", get(trail))
}

async fn config(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    Json(json!({"tiles": shared.tiles, "credit": shared.settings.live_basemap_credit}))
}

async fn traces(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    Json(shared.fleet.lock().traces(TRACE_POINTS))
}

#[derive(serde::Deserialize)]
struct TrailQuery {
    vehicle: String,
}

async fn trail(
    State(shared): State<Arc<Shared>>,
    Query(query): Query<TrailQuery>,
) -> impl IntoResponse {
    shared.fleet.lock().trail(&query.vehicle).map(Json).ok_or(StatusCode::NOT_FOUND)
}
