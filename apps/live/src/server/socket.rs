//! One WebSocket connection: its handshake, a loop that reads and a loop that writes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use futures_util::stream::{SplitSink, SplitStream};
use futures_util::{FutureExt, SinkExt, StreamExt};
use kstreams::now_millis;
use rtd_service::server::open_files_allowed;
use tokio::sync::Semaphore;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, sleep_until, timeout};
use uuid::Uuid;

use super::policy::bearer_token;
use crate::hub::{Client, digest};
use crate::limits;
use crate::outbox::{Frame, Outbox};
use crate::request::{self, BadRequest};
use crate::shared::Shared;
use crate::wire::{Envelope, Operation};

/// After a write, updates gather for this long. A system call for every update to every client
/// would cost more than all the rest.
const GATHER: Duration = Duration::from_millis(50);
const WRITE_BYTES: usize = 64 * 1024;
const READ_BUFFER_BYTES: usize = 4096;

/// A peer that has gone without a close is noticed by its silence.
const PING_INTERVAL: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(45);
/// For a connection that others are told is there.
const PATIENCE_WHEN_PRESENT: Duration = Duration::from_secs(12);
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(serde::Deserialize)]
struct Parameters {
    #[serde(default)]
    agent: String,
    token: Option<String>,
    key: Option<String>,
}

/// Why the gateway ends a connection.
#[derive(Clone, Copy)]
enum Fault {
    Text,
    Undecodable,
    Oversized,
    OversizedOperation,
    Overflow,
    Silent,
}

impl Fault {
    /// A metric's label, a close code, and a reason for the client.
    fn describe(self) -> (&'static str, u16, &'static str) {
        match self {
            Self::Text => ("text", close_code::UNSUPPORTED, "only binary messages are accepted"),
            Self::Undecodable => ("undecodable", close_code::INVALID, "not a ProtoMessage"),
            Self::Oversized => ("oversized", close_code::SIZE, "larger than LIVE_MAX_FRAME"),
            Self::OversizedOperation => ("oversized", close_code::SIZE, "operation over 16 KiB"),
            Self::Overflow => ("overflow", close_code::AGAIN, "too many objects were waiting"),
            Self::Silent => ("silent", close_code::POLICY, "pings went unanswered"),
        }
    }
}

pub fn routes(shared: &Shared) -> Router<Arc<Shared>> {
    // Half of the descriptors stay for HTTP and for the process's own work.
    let (wanted, room) = (shared.settings.live_max_connections.into(), open_files_allowed() / 2);
    if room < wanted {
        tracing::warn!("the limit on open files lowers LIVE_MAX_CONNECTIONS to {room}");
    }
    let places = Arc::new(Semaphore::new(room.min(wanted)));
    Router::new().route("/mirrorcache", get(handshake)).layer(Extension(places))
}

async fn handshake(
    State(shared): State<Arc<Shared>>,
    Extension(places): Extension<Arc<Semaphore>>,
    Query(Parameters { mut agent, token, key }): Query<Parameters>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let refuse = |reason, status: StatusCode, text: &'static str| {
        shared.metrics.turn_away(reason);
        (status, text).into_response()
    };
    let Some(access) = shared.policy.access(token.as_deref().or(bearer_token(&headers))) else {
        return refuse("token", StatusCode::UNAUTHORIZED, "wrong token\n");
    };
    if key.as_ref().is_some_and(|key| key.len() < limits::SHORTEST_SECRET) {
        return refuse("key", StatusCode::BAD_REQUEST, "a key needs at least 16 characters\n");
    }
    let Ok(place) = places.try_acquire_owned() else {
        return refuse("full", StatusCode::SERVICE_UNAVAILABLE, "LIVE_MAX_CONNECTIONS reached\n");
    };

    agent.truncate(agent.floor_char_boundary(limits::NAME_BYTES));
    let id = Uuid::new_v4();
    let client = Client { id, identity: key.map_or(id, |key| digest(&key)), access };
    upgrade
        .max_message_size(shared.settings.live_max_frame)
        .max_frame_size(shared.settings.live_max_frame)
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(WRITE_BYTES * 2)
        .on_upgrade(move |socket| async move {
            serve(&shared, socket, client, agent).await;
            drop(place);
        })
}

async fn serve(shared: &Arc<Shared>, socket: WebSocket, client: Client, agent: String) {
    let outbox = shared.hub.lock().connect(client, agent);
    let (mut sink, mut stream) = socket.split();
    let fault = tokio::select! {
        fault = read(shared, &mut stream, client.id, &outbox) => fault,
        _ = write(shared, &mut sink, &outbox) => None,
        () = outbox.overflowed.notified() => Some(Fault::Overflow),
    };
    shared.hub.lock().disconnect(client.id);
    shared.wake();

    let farewell = async {
        if let Some((label, code, reason)) = fault.map(Fault::describe) {
            shared.metrics.turn_away(label);
            sink.send(Message::Close(Some(CloseFrame { code, reason: reason.into() }))).await?;
        }
        sink.close().await
    };
    // The client may be gone, or not reading.
    let _ = timeout(CLOSE_PATIENCE, farewell).await;
}

async fn read(
    shared: &Arc<Shared>,
    stream: &mut SplitStream<WebSocket>,
    id: Uuid,
    outbox: &Outbox,
) -> Option<Fault> {
    let mut patience = PATIENCE;
    loop {
        let second_ends = Instant::now() + Duration::from_secs(1);
        for _ in 0..limits::MESSAGES_PER_SECOND {
            let next = async {
                // Replies are neither shared nor merged, so a client must read them to get more.
                while outbox.reply_bytes() > limits::REPLY_BYTES {
                    outbox.drained.notified().await;
                }
                stream.next().await
            };
            let Ok(next) = timeout(patience, next).await else { return Some(Fault::Silent) };
            match next? {
                Ok(Message::Binary(bytes)) => match request::decode(&bytes) {
                    Ok(request) => {
                        if matches!(request.kind(), Some(Operation::ChannelOpen(it)) if it.presence)
                        {
                            patience = PATIENCE_WHEN_PRESENT;
                        }
                        handle(shared, id, request, outbox).await;
                    }
                    Err(BadRequest::Undecodable(_)) => return Some(Fault::Undecodable),
                    Err(BadRequest::OversizedOperation) => return Some(Fault::OversizedOperation),
                },
                Ok(Message::Text(_)) => return Some(Fault::Text),
                Ok(Message::Close(_)) => return None,
                Ok(Message::Ping(_) | Message::Pong(_)) => {}
                Err(error) => return fault_behind(error),
            }
        }
        sleep_until(second_ends).await;
    }
}

/// A link that merely broke is nobody's fault.
fn fault_behind(error: axum::Error) -> Option<Fault> {
    let error = error.into_inner().downcast::<tungstenite::Error>().ok()?;
    match *error {
        tungstenite::Error::Capacity(_) => Some(Fault::Oversized),
        tungstenite::Error::Utf8(_) => Some(Fault::Text),
        _ => None,
    }
}

async fn handle(shared: &Arc<Shared>, id: Uuid, request: Envelope, outbox: &Outbox) {
    let operation = request.kind().map_or("NONE", Operation::name);
    super::update(shared, shared.looked_at(&request)).await;
    let is_publish = matches!(request.kind(), Some(Operation::ChannelPublish(_)));
    let handled = shared.hub.lock().handle(id, request, now_millis());
    if !is_publish {
        shared.wake();
    }
    let outcome = if handled.refusal.is_some() { "refused" } else { "ok" };
    shared.metrics.requests.with_label_values(&[operation, outcome]).inc();

    if let Some(mut reply) = handled.reply_after_saving {
        let shared = shared.clone();
        let saved = tokio::task::spawn_blocking(move || shared.store.save(&shared.hub)).await;
        if !matches!(saved, Ok(Ok(()))) {
            reply.fail("done, but not saved yet: a restart could undo it");
        }
        outbox.push(&Frame::new(&reply, None));
    }
}

async fn write(
    shared: &Shared,
    sink: &mut SplitSink<WebSocket, Message>,
    outbox: &Outbox,
) -> Result<(), axum::Error> {
    let mut pings = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
    pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let ping = || Message::Ping(bytes::Bytes::new());
    loop {
        tokio::select! {
            _ = pings.tick() => sink.send(ping()).await?,
            () = outbox.filled.notified() => {}
        }
        while let batch @ [_, ..] = outbox.take(WRITE_BYTES).as_slice() {
            // A slow reader's queue may never be empty, and it must still get pings to answer.
            if pings.tick().now_or_never().is_some() {
                sink.feed(ping()).await?;
            }
            for frame in batch {
                sink.feed(Message::Binary(frame.bytes.clone())).await?;
            }
            sink.flush().await?;
            shared.metrics.sent.inc_by(batch.len() as u64);
        }
        tokio::select! {
            () = sleep(GATHER) => {}
            () = outbox.replied.notified() => {}
        }
    }
}
