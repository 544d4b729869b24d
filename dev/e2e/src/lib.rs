//! Support for running the built binaries against the servers of `./x up`, in tests and
//! benchmarks. Whatever is started or created here is removed when its value is dropped.

mod agency;
pub mod chained;
mod depositor;
mod disk;
mod gtfs_realtime;
mod job;
mod mqtt;
mod offsets;
mod pipeline;
mod process;
mod relay;
mod search;
mod servers;
pub mod v2x;
mod wait;
mod web;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use rtd_service::http::{Client, client_builder};

pub use agency::Agency;
pub use depositor::Depositor;
pub use disk::Disk;
pub use gtfs_realtime::feed_message;
pub use job::{run_job, setting};
pub use mqtt::{Mosquitto, Received, Subscriber};
pub use offsets::Offsets;
pub use pipeline::{Pipeline, unique_name};
pub use process::{Process, binary};
pub use relay::{Relay, SlowSubscriber, Version, class_rules};
pub use search::Search;
pub use servers::{PrivateServers, Servers};
pub use wait::wait_until;
pub use web::WebService;

/// The root of the checkout.
pub fn root() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

/// A file or folder of real captures. Tests that call this are `#[ignore]`d.
pub fn capture(path: &str) -> Result<PathBuf> {
    let folder = std::env::var_os("SHARED_DATA").context("SHARED_DATA must name the captures")?;
    let path = Path::new(&folder).join(path);
    path.canonicalize().with_context(|| format!("no capture at {}", path.display()))
}

/// Patient enough for a server on a busy machine.
pub fn http_client() -> Result<Client> {
    // Making one reads every certificate of the system, and polling loops ask for it many times.
    static CLIENT: OnceLock<Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client.clone());
    }
    let builder = client_builder(Duration::from_secs(300), None)?.pool_max_idle_per_host(0);
    let client = builder.build()?;
    Ok(CLIENT.get_or_init(|| client).clone())
}
