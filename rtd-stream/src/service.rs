//! The job as a process of its own: its settings, its HTTP endpoint and its life.

use rtd_service::{
    ApplicationSettings, KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings, ports,
};
use rtd_shelf::Shelf;

use crate::{Job, RuntimeSettings, StreamSettings, VehicleQueries};

/// Adds speed, an H3 cell and delay to the vehicle positions in Kafka, exactly once.
#[derive(clap::Parser)]
#[command(version)]
pub struct Settings {
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[command(flatten)]
    application: ApplicationSettings,
    #[command(flatten)]
    stream: StreamSettings,
    #[command(flatten)]
    runtime: RuntimeSettings,
    #[command(flatten)]
    monitor: MonitorSettings,
}

/// Runs until SIGTERM or SIGINT.
pub fn run(settings: Settings) -> anyhow::Result<()> {
    let shutdown = Shutdown::on_signals()?;
    let (connection, registry) = (settings.kafka.connection()?, settings.kafka.registry()?);
    let (shelf, monitor) = (Shelf::on_kafka(&connection, &settings.topics), Monitor::new());
    shelf.report_to(&monitor);
    let topology = crate::topology(&settings.stream, &settings.topics, &registry, &shelf)?;
    let mut config = settings.runtime.config(&settings.application, &settings.topics)?;
    let queries = VehicleQueries::new(&config)?;
    let routes = queries.routes(&settings.stream);
    crate::serve(
        &monitor,
        (&settings.monitor, ports::STREAM),
        routes,
        &settings.kafka,
        &mut config,
    )?;
    match Job::start(&topology, &config, &connection, &monitor, &shutdown)? {
        Some(job) => {
            queries.attach(job.streams.handle());
            job.run_until(&shutdown)
        }
        None => Ok(()),
    }
}
