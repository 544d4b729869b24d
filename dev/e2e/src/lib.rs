//! Support for running the built binaries against the servers of `./x up`, in tests and
//! benchmarks. Whatever is started or created here is removed when its value is dropped.

pub mod chained;
mod depositor;
mod disk;
mod job;
mod mqtt;
mod offsets;
mod pipeline;
mod process;
mod relay;
mod search;
mod servers;
mod wait;
mod web;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use depositor::Depositor;
pub use disk::Disk;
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
pub fn http_client() -> Result<rtd_service::http::Client> {
    Ok(rtd_service::http::client_builder(std::time::Duration::from_secs(300), None)?.build()?)
}
