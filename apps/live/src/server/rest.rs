//! MirrorCache's REST endpoints.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::update;
use crate::hub::Hub;
use crate::outbox::Outbox;
use crate::publisher::names;
use crate::shared::Shared;

/// Entries of each queue in the listing of all queues.
const LISTED_ENTRIES: usize = 100;

type Gateway = State<Arc<Shared>>;

pub fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route("/rest/channels", report(Hub::report_channels))
        .route("/rest/channelgroups", report(Hub::report_groups))
        .route("/rest/status", report(Hub::report_status))
        .route("/rest/queues", get(queues))
        .route("/rest/queues/{name}", get(queue))
        .route("/rest/cache/channel", report(Hub::report_channel_caches))
        .route("/rest/cache/channelgroup", report(Hub::report_group_caches))
        .route("/rest/cache/entity", get(entities))
        .route("/rest/cache/entity/{id}", get(entity))
}

fn report(body: fn(&Hub) -> Value) -> MethodRouter<Arc<Shared>> {
    get(async move |State(shared): Gateway| {
        update(&shared, names::UPDATED).await;
        Json(body(&shared.hub.lock()))
    })
}

async fn queues(State(shared): Gateway) -> Json<Value> {
    let outboxes = shared.hub.lock().outboxes();
    let queues = outboxes.iter().map(
        |(id, outbox)| json!({"name": id.to_string(), "entries": entries(outbox, LISTED_ENTRIES)}),
    );
    Json(json!({"outboundQueues": {"queues": queues.collect::<Value>()}}))
}

async fn queue(State(shared): Gateway, Path(name): Path<String>) -> Json<Value> {
    let outboxes = shared.hub.lock().outboxes();
    let found = outboxes.iter().find(|(id, _)| id.to_string() == name);
    Json(found.map_or(json!([]), |(_, outbox)| entries(outbox, usize::MAX)))
}

fn entries(outbox: &Outbox, limit: usize) -> Value {
    outbox.describe(limit).into_iter().map(|entry| json!({"entry": entry})).collect()
}

async fn entities(State(shared): Gateway) -> Json<Value> {
    update(&shared, names::UPDATED).await;
    let entities = shared.hub.lock().report_entities(None);
    Json(entities.collect())
}

async fn entity(State(shared): Gateway, Path(id): Path<String>) -> Result<Json<Value>, StatusCode> {
    update(&shared, names::UPDATED).await;
    let found = id.parse().ok().and_then(|id| shared.hub.lock().report_entities(Some(id)).next());
    found.map(Json).ok_or(StatusCode::NOT_FOUND)
}
