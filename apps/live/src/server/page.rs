//! The files of the map and the status page.

use std::sync::Arc;

use axum::Router;
use axum::http::header;
use axum::response::Redirect;
use axum::routing::get;

use crate::shared::Shared;
use crate::web;

/// Nothing but tiles comes from elsewhere, and no text can become a script.
const CONTENT_POLICY: &str =
    "default-src 'self'; img-src 'self' data: http: https:; base-uri 'none'";

pub fn routes() -> Router<Arc<Shared>> {
    let pages = web::FILES.iter().fold(Router::new(), |router, file| {
        let headers = [
            (header::CONTENT_TYPE, file.media_type()),
            (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        ];
        let path = if file.path == "index.html" { "" } else { file.path };
        router.route(&format!("/{path}"), get((headers, file.bytes)))
    });
    pages.route("/client", get(Redirect::temporary("./")))
}
