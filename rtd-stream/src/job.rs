//! The job on Kafka, from waiting for the cluster to a clean stop.

use std::time::Duration;

use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::{Config, Recovery, Topology};
use rtd_service::{Backoff, Health, Monitor, Shutdown};

use crate::monitoring::{CHECK_NAME, watch};

const STOP_CHECK_INTERVAL: Duration = Duration::from_millis(200);

/// The running job.
pub struct Job {
    pub streams: KafkaStreams,
}

impl Job {
    /// Starts the job and adds its metrics and health to `monitor`. It waits for a cluster that is
    /// not up yet, and returns `None` if `shutdown` comes first.
    pub fn start(
        topology: &Topology,
        config: &Config,
        connection: &Connection,
        monitor: &Monitor,
        shutdown: &Shutdown,
    ) -> anyhow::Result<Option<Self>> {
        let mut backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
        while !shutdown.is_requested() {
            match KafkaStreams::start(topology, config, connection) {
                Ok(streams) => {
                    watch(monitor, streams.handle())?;
                    return Ok(Some(Self { streams }));
                }
                Err(error) if error.recovery() == Recovery::Retry => {
                    tracing::warn!("waiting for Kafka: {error}");
                    monitor.add_check(CHECK_NAME, move || Health::failing(error.to_string()));
                    shutdown.sleep(backoff.next_delay());
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(None)
    }

    /// Runs until `shutdown` or an error that retrying cannot cure, then commits and stops.
    pub fn run_until(self, shutdown: &Shutdown) -> anyhow::Result<()> {
        while !shutdown.is_requested() && !self.streams.has_stopped() {
            shutdown.sleep(STOP_CHECK_INTERVAL);
        }
        Ok(self.streams.close()?)
    }
}
