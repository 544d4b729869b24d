//! The job on Kafka, from waiting for the cluster to a clean stop.

use kstreams::kafka::{Connection, KafkaStreams};
use kstreams::{Config, Topology};
use rtd_service::{Monitor, Shutdown, wait_for_kafka};

use crate::monitoring::{CHECK_NAME, watch};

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
        let start = || KafkaStreams::start(topology, config, connection);
        let Some(streams) = wait_for_kafka(monitor, CHECK_NAME, shutdown, start)? else {
            return Ok(None);
        };
        watch(monitor, streams.handle())?;
        Ok(Some(Self { streams }))
    }

    /// Runs until `shutdown` or an error that retrying cannot cure, then commits and stops.
    pub fn run_until(self, shutdown: &Shutdown) -> anyhow::Result<()> {
        let (shutdown, handle) = (shutdown.clone(), self.streams.handle());
        std::thread::Builder::new().name("stop".into()).spawn(move || {
            shutdown.wait();
            handle.stop();
        })?;
        Ok(self.streams.wait()?)
    }
}
