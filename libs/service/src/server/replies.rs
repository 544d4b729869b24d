//! Bounds the time that a reply may take to make, and the memory of those that wait to be sent.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use parking_lot::Mutex;

use super::Limits;

/// The socket's own buffer takes a reply of this size at once.
const SMALL_BYTES: usize = super::SEND_BUFFER_BYTES;

/// The bodies that wait, by their place in memory, so that one which clients share counts once.
#[derive(Default)]
struct Waiting {
    clients: HashMap<(usize, usize), usize>,
    bytes: usize,
}

/// A body that counts as waiting until it is sent, or its connection closed.
struct Held {
    body: Bytes,
    waiting: Arc<Mutex<Waiting>>,
}

pub(super) fn bounded(routes: Router, limits: Limits) -> Router {
    let waiting = Arc::<Mutex<Waiting>>::default();
    routes.layer(middleware::from_fn(move |request: Request, next: Next| {
        let waiting = waiting.clone();
        async move {
            let answer = async {
                let (head, body) = next.run(request).await.into_parts();
                (head, to_bytes(body, usize::MAX).await)
            };
            match tokio::time::timeout(limits.answer_time, answer).await {
                Err(_) => busy("the answer took too long"),
                Ok((_, Err(_))) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
                Ok((head, Ok(body))) => match hold(body, waiting, limits.reply_bytes) {
                    Some(body) => Response::from_parts(head, Body::from(body)),
                    None => busy("too many replies wait for clients that read slowly"),
                },
            }
        }
    }))
}

fn busy(why: &str) -> Response {
    let body = Json(serde_json::json!({ "error": why }));
    (StatusCode::SERVICE_UNAVAILABLE, [(header::RETRY_AFTER, "1")], body).into_response()
}

/// `None` if there is no room. The last body may pass the limit, so that none is too large to send.
fn hold(body: Bytes, waiting: Arc<Mutex<Waiting>>, limit: usize) -> Option<Bytes> {
    if body.len() <= SMALL_BYTES {
        return Some(body);
    }
    let mut all = waiting.lock();
    if !all.clients.contains_key(&identity(&body)) {
        if all.bytes >= limit {
            return None;
        }
        all.bytes += body.len();
    }
    *all.clients.entry(identity(&body)).or_default() += 1;
    drop(all);
    Some(Bytes::from_owner(Held { body, waiting }))
}

fn identity(body: &Bytes) -> (usize, usize) {
    (body.as_ptr().addr(), body.len())
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let (mut all, identity) = (self.waiting.lock(), identity(&self.body));
        match all.clients.get_mut(&identity) {
            Some(clients @ 2..) => *clients -= 1,
            _ => {
                all.clients.remove(&identity);
                all.bytes -= self.body.len();
            }
        }
    }
}
