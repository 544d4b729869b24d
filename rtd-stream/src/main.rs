//! The `rtd-stream` binary.

use std::process::ExitCode;

use rtd_service::{
    ApplicationSettings, KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings, ports,
};
use rtd_stream::{Job, RuntimeSettings, StreamSettings, VehicleQueries};

/// It also replaces `malloc` for librdkafka, which allocates on one thread and frees on another.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Adds speed and an H3 cell to the vehicle positions in Kafka, exactly once.
#[derive(clap::Parser)]
#[command(version)]
struct Settings {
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

fn main() -> ExitCode {
    rtd_service::main(run)
}

fn run(settings: Settings) -> anyhow::Result<()> {
    let shutdown = Shutdown::on_signals()?;
    let (connection, registry) = (settings.kafka.connection()?, settings.kafka.registry()?);
    let topology = rtd_stream::topology(&settings.stream, &settings.topics, &registry)?;
    let config = settings.runtime.config(&settings.application, &settings.topics)?;
    let monitor = Monitor::new();
    let queries = VehicleQueries::default();
    monitor.serve_with(&settings.monitor, ports::STREAM, queries.routes(&settings.stream))?;
    match Job::start(&topology, &config, &connection, &monitor, &shutdown)? {
        Some(job) => {
            queries.attach(job.streams.handle());
            job.run_until(&shutdown)
        }
        None => Ok(()),
    }
}
