//! The `rtd-live` binary.

use std::path::PathBuf;
use std::process::ExitCode;

use rtd_live::{Gateway, LiveSettings, OnTime, Sources};
use rtd_service::settings::{FeedsSettings, OnTimeSettings};
use rtd_service::{
    ApplicationSettings, KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings,
    UnitSettings, ports,
};
use rtd_shelf::Shelf;

/// Serves a live map of the enriched positions in Kafka, and WebSocket channels for other clients.
#[derive(clap::Parser)]
#[command(version)]
struct Settings {
    #[command(flatten)]
    live: LiveSettings,
    /// The folder that the archive is written to, from which the map shows the past
    #[arg(long, env, value_name = "DIR", help_heading = "Live map")]
    archive_dir: Option<PathBuf>,
    #[command(flatten)]
    on_time: OnTimeSettings,
    #[command(flatten)]
    feeds: FeedsSettings,
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[command(flatten)]
    application: ApplicationSettings,
    #[command(flatten)]
    monitor: MonitorSettings,
    #[command(flatten)]
    display: UnitSettings,
}

fn main() -> ExitCode {
    rtd_service::main(run)
}

fn run(settings: Settings) -> anyhow::Result<()> {
    let (shutdown, monitor) = (Shutdown::on_signals()?, Monitor::new());
    let (connection, registry) = (settings.kafka.connection()?, settings.kafka.registry()?);
    let shelf = Shelf::on_kafka(&connection, &settings.topics);
    shelf.report_to(&monitor);
    let sources = Sources {
        registry,
        shelf,
        archive: settings.archive_dir,
        units: settings.display.units,
        on_time: OnTime::read(settings.on_time, &settings.feeds)?,
    };
    let mut gateway = Gateway::start(&settings.live, &settings.application, sources, &monitor)?;
    monitor.serve(&settings.monitor, ports::LIVE)?;
    gateway.follow(&settings.topics, &connection, &shutdown)?;
    shutdown.wait();
    gateway.close()
}
