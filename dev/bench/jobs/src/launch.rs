//! Runs a job with the settings that the benchmarks give it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::{Config, Topology};

pub fn setting(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set"))
}

/// Runs until SIGTERM.
pub fn run_job(topology: &Topology, adjust: impl FnOnce(&mut Config)) -> Result<()> {
    let is_stopping = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGTERM, is_stopping.clone())?;
    let mut config = Config::new(setting("APPLICATION_ID")?, setting("STATE_DIR")?);
    config.partitions = setting("PARTITIONS")?.parse()?;
    adjust(&mut config);
    let streams =
        KafkaStreams::start(topology, &config, &Connection::new(setting("BOOTSTRAP_SERVERS")?))?;
    while !is_stopping.load(Ordering::Relaxed) && !streams.has_stopped() {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(streams.close()?)
}
