//! The `archive-sink` binary.

use std::process::ExitCode;

use rtd_archive::{ArchiveSettings, STAGE, Sink};
use rtd_inbox::Inbox;
use rtd_service::{
    ApplicationSettings, KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings, ports,
};

/// Keeps the pipeline's Kafka topics as Parquet in ARCHIVE_DIR.
#[derive(clap::Parser)]
#[command(name = "archive-sink", version)]
struct Settings {
    #[command(flatten)]
    archive: ArchiveSettings,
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
    rtd_service::main(|settings: Settings| {
        rtd_service::give_back_freed_memory()?;
        let (shutdown, monitor) = (Shutdown::on_signals()?, Monitor::new());
        let (kafka, registry) = (settings.kafka.connection()?, settings.kafka.registry()?);
        let sink =
            Sink::start(&settings.archive, &settings.topics, &registry, &monitor, &shutdown)?;
        monitor.serve(&settings.monitor, ports::ARCHIVE)?;
        sink.create_topics(&kafka, &monitor)?;
        let inbox = Inbox::kafka(&kafka, &sink.subscription(&settings.application))?;
        inbox.status().watch(&monitor, STAGE)?;
        sink.run(&inbox)
    })
}
