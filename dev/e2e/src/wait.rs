//! Waiting for a condition, so that no test depends on how fast the machine is.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(180);
const PAUSE: Duration = Duration::from_millis(20);

/// Calls `condition` until it holds or fails. `what` completes "gave up waiting until".
pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !condition()? {
        ensure!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(PAUSE);
    }
    Ok(())
}
