//! The listener, and the routes behind the check of `Origin` and `Host`.

mod api;
mod page;
mod policy;
mod reply;
mod rest;
mod socket;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use rtd_service::server::{Limits, Listener, Protocol};

use crate::shared::Shared;
pub use policy::Policy;

const DEFAULT_PORT: u16 = 8080;

/// A browser opens several, and they all come back at once after a restart.
const HTTP_CONNECTIONS: usize = 1024;

/// Serves on the current runtime until that is dropped.
pub fn start(shared: Arc<Shared>) -> anyhow::Result<SocketAddr> {
    let listener = Listener::for_setting("LIVE_LISTEN", shared.settings.live_listen, DEFAULT_PORT)?;
    let address = listener.address();
    let routes = socket::routes(&shared)
        .merge(rest::routes())
        .merge(page::routes())
        .merge(api::routes())
        .layer(middleware::from_fn_with_state(shared.clone(), check_origin))
        .with_state(shared);
    let limits = Limits { connections: HTTP_CONNECTIONS, ..Limits::default() };
    tokio::spawn(listener.serve(Protocol::Http, limits, routes));
    Ok(address)
}

async fn check_origin(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    if !shared.policy.admits(text(header::HOST).unwrap_or_default(), text(header::ORIGIN)) {
        shared.metrics.turn_away("origin");
        let reason = "this site is not in LIVE_ALLOWED_ORIGINS\n";
        return (StatusCode::FORBIDDEN, reason).into_response();
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}

/// Brings the pipeline's `channels` up to date, on a thread that serves no connection.
async fn update(shared: &Arc<Shared>, channels: impl IntoIterator<Item = impl ToString>) {
    for name in channels.into_iter().map(|name| name.to_string()).collect::<Vec<_>>() {
        let shared = shared.clone();
        // Only a runtime that is ending refuses the task.
        let _ = tokio::task::spawn_blocking(move || shared.update(&name)).await;
    }
}
