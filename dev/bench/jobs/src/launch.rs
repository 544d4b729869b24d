//! Runs a job with the settings that the benchmarks give it.

use std::num::ParseIntError;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::{Config, Topology};

pub fn setting(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set"))
}

fn number<T: FromStr<Err = ParseIntError>>(name: &str) -> Result<Option<T>> {
    let parse = |text: String| text.parse().with_context(|| format!("{name} is not a number"));
    std::env::var(name).ok().map(parse).transpose()
}

/// Runs until SIGTERM.
pub fn run_job(topology: &Topology, adjust: impl FnOnce(&mut Config)) -> Result<()> {
    let is_stopping = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(signal_hook::consts::SIGTERM, is_stopping.clone())?;
    let mut config = Config::new(setting("APPLICATION_ID")?, setting("STATE_DIR")?);
    config.partitions = setting("PARTITIONS")?.parse()?;
    config.threads = number("NUM_STREAM_THREADS")?.unwrap_or(config.threads);
    if let Some(millis) = number("COMMIT_INTERVAL_MS")? {
        config.commit_interval = Duration::from_millis(millis);
    }
    if let Some(millis) = number("SAVE_INTERVAL_MS")? {
        config.checkpoint_interval = Duration::from_millis(millis);
    }
    if let Some(bytes) = number::<usize>("STATE_BUDGET_BYTES")? {
        (config.cache_bytes, config.rocksdb_bytes) = (bytes / 2, bytes / 2);
    }
    // A process that starts without its state folder would wait out its predecessor's session.
    config.static_membership &= std::env::var_os("LEAVE_GROUP").is_none();
    adjust(&mut config);
    let streams =
        KafkaStreams::start(topology, &config, &Connection::new(setting("BOOTSTRAP_SERVERS")?))?;
    while !is_stopping.load(Ordering::Relaxed) && !streams.has_stopped() {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(streams.close()?)
}
