//! The API's replies: their refusals, their compression, and a memory of those that cost most.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use axum::Json;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use foldhash::HashMap;
use foldhash::quality::FixedState;
use parking_lot::Mutex;
use serde_json::json;

use crate::publisher::batch::gzip;

const SMALLEST_COMPRESSED: usize = 1024;
const REMEMBERED_BYTES: usize = 32 << 20;
/// Roughly what remembering a reply costs beside its key and its body.
const ENTRY_BYTES: usize = 256;

#[derive(Debug)]
pub struct Refused(pub StatusCode, pub String);

impl Refused {
    pub fn invalid(why: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, why.to_string())
    }

    pub fn missing(why: impl ToString) -> Self {
        Self(StatusCode::NOT_FOUND, why.to_string())
    }

    pub fn not_yet(why: impl ToString) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, why.to_string())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let retry =
            (self.0 == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
        (self.0, retry, Json(json!({"error": self.1}))).into_response()
    }
}

pub type Answer = Result<Arc<Reply>, Refused>;

pub struct Reply {
    media_type: &'static str,
    is_attachment: bool,
    body: Bytes,
    compressed: OnceLock<Bytes>,
}

impl Reply {
    pub fn new(media_type: &'static str, body: impl Into<Bytes>) -> Self {
        Self { media_type, is_attachment: false, body: body.into(), compressed: OnceLock::new() }
    }

    pub fn json(body: &impl serde::Serialize) -> Answer {
        let body = serde_json::to_vec(body).expect("our answers have only text keys");
        Ok(Arc::new(Self::new("application/json", body)))
    }

    pub fn geojson_file(body: &serde_json::Value) -> Answer {
        Ok(Arc::new(Self {
            is_attachment: true,
            ..Self::new("application/geo+json", body.to_string())
        }))
    }

    pub fn respond_to(&self, request: &HeaderMap) -> Response {
        let text = |name| request.get(name).and_then(|it: &HeaderValue| it.to_str().ok());
        let tag = format!("W/\"{:x}\"", FixedState::default().hash_one(&self.body));
        let is_unchanged = text(header::IF_NONE_MATCH) == Some(&tag);
        let headers = [(header::ETAG, tag), (header::VARY, header::ACCEPT_ENCODING.to_string())];
        if is_unchanged {
            return (StatusCode::NOT_MODIFIED, headers).into_response();
        }
        let takes_gzip = |list: &str| list.split(',').any(|coding| coding.trim() == "gzip");
        let is_compressed = self.body.len() >= SMALLEST_COMPRESSED
            && text(header::ACCEPT_ENCODING).is_some_and(takes_gzip);
        let body = if is_compressed {
            self.compressed.get_or_init(|| gzip(&self.body))
        } else {
            &self.body
        };
        let coding = is_compressed.then_some([(header::CONTENT_ENCODING, "gzip")]);
        let file = self.is_attachment.then_some([(
            header::CONTENT_DISPOSITION,
            "attachment; filename=\"overlays.geojson\"",
        )]);
        (headers, [(header::CONTENT_TYPE, self.media_type)], coding, file, body.clone())
            .into_response()
    }
}

struct Entry {
    revision: u64,
    expires: Instant,
    reply: Arc<Reply>,
}

/// Lets many pages that ask the same share one answer.
#[derive(Default)]
pub struct Memory(Mutex<HashMap<String, Entry>>);

impl Memory {
    /// The reply that was made for `key` at this `revision` within the last `life`, or a new one.
    pub fn recall(
        &self,
        key: &str,
        revision: u64,
        life: Duration,
        make: impl FnOnce() -> Answer,
    ) -> Answer {
        let now = Instant::now();
        if let Some(entry) =
            self.0.lock().get(key).filter(|it| it.revision == revision && it.expires > now)
        {
            return Ok(entry.reply.clone());
        }
        let reply = make()?;
        let mut entries = self.0.lock();
        entries.retain(|_, entry| entry.expires > now);
        let sizes = entries.iter().map(|(key, it)| ENTRY_BYTES + key.len() + it.reply.body.len());
        if sizes.sum::<usize>() > REMEMBERED_BYTES {
            entries.clear();
        }
        entries.insert(key.into(), Entry { revision, expires: now + life, reply: reply.clone() });
        Ok(reply)
    }
}
