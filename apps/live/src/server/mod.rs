//! The listener, and the routes behind the check of `Origin` and `Host`.

mod api;
mod page;
mod policy;
mod reply;
mod rest;
mod socket;

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use tokio::net::{TcpListener, TcpSocket};

use crate::shared::Shared;
pub use policy::Policy;

const DEFAULT_PORT: u16 = 8080;

/// What the kernel holds can no longer be replaced by something newer. Left alone, it would hold
/// megabytes of old positions for each stalled client.
const SEND_BUFFER_BYTES: u32 = 64 * 1024;

/// Enough for every client to come back at once after a restart.
const BACKLOG: u32 = 4096;

/// Serves on the current runtime until that is dropped.
pub fn start(shared: Arc<Shared>) -> anyhow::Result<SocketAddr> {
    let listener = match shared.settings.live_listen {
        Some(address) => {
            bind(address).with_context(|| format!("LIVE_LISTEN: cannot listen on {address}"))?
        }
        None => bind_or_give_way(DEFAULT_PORT).context("cannot listen; set LIVE_LISTEN")?,
    };
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let routes = socket::routes(&shared)
        .merge(rest::routes())
        .merge(page::routes())
        .merge(api::routes())
        .layer(middleware::from_fn_with_state(shared.clone(), check_origin))
        .with_state(shared);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(address)
}

fn bind_or_give_way(port: u16) -> std::io::Result<TcpListener> {
    match bind((Ipv4Addr::LOCALHOST, port).into()) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            tracing::warn!("port {port} is taken, so the map has another; LIVE_LISTEN can fix one");
            bind((Ipv4Addr::LOCALHOST, 0).into())
        }
        bound => bound,
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.set_keepalive(true)?;
    socket.set_send_buffer_size(SEND_BUFFER_BYTES)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_taken_default_port_gives_way() {
        let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let taken = holder.local_addr().unwrap();
        assert!(bind(taken).is_err());
        assert_ne!(bind_or_give_way(taken.port()).unwrap().local_addr().unwrap(), taken);
    }
}
