//! The clients that feeds share. Each costs a thread and a store of authorities, and holds nothing
//! of any feed: the deadline, login and cookies go with each request.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use rtd_service::http::header::{self, HeaderMap, HeaderValue};
use rtd_service::http::{self, Client};

pub(super) const USER_AGENT: &str = concat!("rtd-feed/", env!("CARGO_PKG_VERSION"));

/// Some servers answer in JSON or in protobuf's text form unless they are asked for this.
const ACCEPT: &str = "application/x-protobuf, application/protobuf, \
    application/x-google-protobuf, application/octet-stream, application/json;q=0.5, */*;q=0.1";

/// Never in force, since each request has its own.
const TIMEOUT: Duration = Duration::from_secs(60);

static BY_CA_FILE: Mutex<BTreeMap<Option<PathBuf>, Weak<Client>>> = Mutex::new(BTreeMap::new());

/// The client that trusts the authorities in `ca_file`, or the system's.
pub(super) fn shared(ca_file: Option<&Path>) -> anyhow::Result<Arc<Client>> {
    let mut clients = BY_CA_FILE.lock();
    let known = clients.entry(ca_file.map(Path::to_owned)).or_default();
    if let Some(client) = known.upgrade() {
        return Ok(client);
    }
    let accepted = [(header::ACCEPT, ACCEPT), (header::ACCEPT_ENCODING, "gzip")]
        .map(|(name, value)| (name, HeaderValue::from_static(value)));
    let client = http::client_builder(TIMEOUT, ca_file)
        .context("FEED_CA_FILE")?
        .user_agent(USER_AGENT)
        .default_headers(HeaderMap::from_iter(accepted))
        // Servers close idle connections between polls, which would fail the next one.
        .pool_max_idle_per_host(0)
        .build()?;
    let client = Arc::new(client);
    *known = Arc::downgrade(&client);
    Ok(client)
}
