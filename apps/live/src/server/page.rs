//! The map and the status page: their files, which are built into the binary, and their data.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;

use crate::gateway::Shared;

/// Nothing but tiles comes from elsewhere, and no text can become a script.
const CONTENT_POLICY: &str =
    "default-src 'self'; img-src 'self' data: http: https:; base-uri 'none'";

/// The points of recent paths that a page starts with.
const TRACE_POINTS: usize = 20_000;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$((concat!("/", $name), include_str!(concat!("../../web/", $name)))),*]
    };
}

pub fn routes() -> Router<Arc<Shared>> {
    let files = files![
        "index.html",
        "status.html",
        "icon.svg",
        "style.css",
        "js/basemap.js",
        "js/canvas.js",
        "js/connection.js",
        "js/details.js",
        "js/dom.js",
        "js/fleet.js",
        "js/health.js",
        "js/layers.js",
        "js/main.js",
        "js/search.js",
        "js/share.js",
        "js/speed.js",
        "js/status.js",
        "js/wire.js",
        "vendor/leaflet/leaflet.css",
        "vendor/leaflet/leaflet.js",
        "vendor/pbf/index.js",
    ];
    let pages = files.into_iter().fold(Router::new(), |router, (path, text)| {
        let headers = [
            (header::CONTENT_TYPE, media_type(path)),
            (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        ];
        let path = if path == "/index.html" { "/" } else { path };
        router.route(path, get((headers, text)))
    });
    pages
        .route("/client", get(Redirect::temporary("./")))
        .route("/map/config", get(config))
        .route("/map/traces", get(traces))
        .route("/map/trail", get(trail))
}

fn media_type(path: &str) -> &'static str {
    match path.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    }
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
