//! The `rtd-live` binary.

use std::process::ExitCode;

use rtd_live::{Gateway, LiveSettings};
use rtd_service::{
    ApplicationSettings, KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings, ports,
};

/// Serves a live map of the enriched positions in Kafka, and WebSocket channels for other clients.
#[derive(clap::Parser)]
#[command(version)]
struct Settings {
    #[command(flatten)]
    live: LiveSettings,
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[command(flatten)]
    application: ApplicationSettings,
    #[command(flatten)]
    monitor: MonitorSettings,
}

fn main() -> ExitCode {
    rtd_service::main(run)
}

fn run(settings: Settings) -> anyhow::Result<()> {
    let (shutdown, monitor) = (Shutdown::on_signals()?, Monitor::new());
    let (connection, registry) = (settings.kafka.connection()?, settings.kafka.registry()?);
    let mut gateway = Gateway::start(&settings.live, &settings.application, &monitor)?;
    monitor.serve(&settings.monitor, ports::LIVE)?;
    let intake = gateway.intake(&registry, &settings.topics.enriched_topic);
    gateway.follow(intake, connection, &shutdown)?;
    shutdown.wait();
    gateway.close()
}
