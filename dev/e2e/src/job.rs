//! Runs a `kstreams` topology as a process with a pipeline's settings, as `rtd-stream` runs its own.

use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::{Config, Topology};
use rtd_service::Shutdown;

/// One of the variables that [`Pipeline::configure`](crate::Pipeline::configure) sets.
pub fn setting(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set"))
}

/// Runs until SIGTERM.
pub fn run_job(topology: &Topology, adjust: impl FnOnce(&mut Config)) -> Result<()> {
    let shutdown = Shutdown::on_signals()?;
    let mut config = Config::new(setting("APPLICATION_ID")?, setting("STATE_DIR")?);
    config.partitions = setting("PARTITIONS")?.parse()?;
    adjust(&mut config);
    // Output then reaches the broker well before a slow commit, so a test can strike in between.
    let connection = Connection::new(setting("BOOTSTRAP_SERVERS")?).set("linger.ms", "100");
    let streams = KafkaStreams::start(topology, &config, &connection)?;
    while !shutdown.is_requested() && !streams.has_stopped() {
        shutdown.sleep(Duration::from_millis(200));
    }
    Ok(streams.close()?)
}
