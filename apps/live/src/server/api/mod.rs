//! The HTTP API's addresses. Answers are made on threads that serve no connection, a few at a time.

mod past;
mod present;
mod request;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Semaphore;

use super::policy::bearer_token;
use super::reply::{Answer, Memory, Refused, Reply};
use crate::answers::trip_updates::Served;
use crate::hub::Access;
use crate::shared::Shared;
use request::{Parameters, Request};

/// Answers that are made at once. Those of the past read files, and have turns of their own.
const TURNS: usize = 3;
const TURNS_OF_THE_PAST: usize = 2;
const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// What the API keeps between requests.
#[derive(Default)]
struct Kept {
    replies: Memory,
    /// By feed.
    trip_updates: Mutex<HashMap<Option<String>, Served>>,
}

#[derive(Clone)]
struct Lane {
    kept: Arc<Kept>,
    turns: Arc<Semaphore>,
}

pub fn routes() -> Router<Arc<Shared>> {
    let kept = Arc::<Kept>::default();
    let lane = |turns| Lane { kept: kept.clone(), turns: Arc::new(Semaphore::new(turns)) };
    let (now, then) = (lane(TURNS), lane(TURNS_OF_THE_PAST));
    Router::new()
        .route("/map/config", now.serving(config))
        .route("/map/traces", now.serving(present::traces))
        .route("/map/trail", now.serving(present::trail))
        .route("/api/access", now.serving(access))
        .route("/api/feeds", now.serving(|it| Reply::json(&it.shared.list_feeds())))
        .route("/api/vehicle", now.serving(present::vehicle))
        .route("/api/alarms", now.serving(present::alarms))
        .route("/api/cells", now.serving(present::cells))
        .route("/api/segments", now.serving(present::segments))
        .route("/api/slowest", now.serving(present::slowest))
        .route("/api/network", now.serving(present::network))
        .route("/api/departures", now.serving(present::departures))
        .route("/api/route", now.serving(present::route))
        .route("/gtfs-rt/trip-updates.pb", now.serving(present::trip_updates))
        .route("/api/products", now.serving(products))
        .route("/api/product", now.serving(product))
        .route("/api/past", then.serving(past::span))
        .route("/api/past/positions", then.serving(past::positions))
        .route("/api/past/cells", then.serving(past::cells))
}

impl Lane {
    fn serving(&self, answer: fn(&Request) -> Answer) -> MethodRouter<Arc<Shared>> {
        let lane = self.clone();
        get(
            async move |State(shared),
                        query: Result<Query<Parameters>, QueryRejection>,
                        uri: Uri,
                        headers: HeaderMap| {
                let Query(parameters) = query.map_err(Refused::invalid)?;
                let request = Request {
                    shared,
                    kept: lane.kept,
                    parameters,
                    address: uri.to_string(),
                    headers,
                };
                in_turn(lane.turns, move || Ok(answer(&request)?.respond_to(&request.headers)))
                    .await
            },
        )
    }
}

async fn in_turn(
    turns: Arc<Semaphore>,
    work: impl FnOnce() -> Result<Response, Refused> + Send + 'static,
) -> Result<Response, Refused> {
    let turn = tokio::time::timeout(LONGEST_WAIT, turns.acquire_owned()).await;
    let turn = turn.map_err(|_| Refused::not_yet("too many requests are waiting"))?;
    // The work holds the turn, since it goes on when its client has left.
    let done = tokio::task::spawn_blocking(move || (work(), turn).0).await;
    done.unwrap_or_else(|_| Ok(StatusCode::INTERNAL_SERVER_ERROR.into_response()))
}

fn config(Request { shared, .. }: &Request) -> Answer {
    Reply::json(&json!({
        "tiles": shared.tiles,
        "credit": shared.settings.live_basemap_credit,
        "units": shared.sources.units,
        "hasArchive": shared.sources.archive.is_some(),
    }))
}

/// A browser cannot see why a WebSocket was refused, so it asks here.
fn access(Request { shared, headers, .. }: &Request) -> Answer {
    let access = match shared.policy.access(bearer_token(headers)) {
        Some(Access::Read) => "read",
        Some(Access::Write) => "write",
        Some(Access::Admin) => "admin",
        None => {
            shared.metrics.turn_away("token");
            return Err(Refused(StatusCode::UNAUTHORIZED, "wrong token".into()));
        }
    };
    Reply::json(&json!({"access": access, "takesToken": shared.policy.takes_token()}))
}

fn products(request: &Request) -> Answer {
    let products = request.shared.hub.lock().list_products();
    Reply::json(&products)
}

fn product(request: &Request) -> Answer {
    let name = request::required("name", &request.parameters.name)?;
    let product = request.shared.hub.lock().product(name);
    Reply::geojson_file(
        &product.ok_or(Refused::missing("no product has this name"))?.into_geojson(name),
    )
}
