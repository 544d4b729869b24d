//! The `rtd-feed` binary.

use std::process::ExitCode;

use rtd_feed::{Feed, FeedSettings, KafkaPublisher};
use rtd_service::{KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings, ports};

/// Polls GTFS-Realtime vehicle positions into Kafka.
#[derive(clap::Parser)]
#[command(version)]
struct Settings {
    #[command(flatten)]
    feed: FeedSettings,
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[command(flatten)]
    monitor: MonitorSettings,
}

fn main() -> ExitCode {
    rtd_service::main(run)
}

fn run(settings: Settings) -> anyhow::Result<()> {
    let shutdown = Shutdown::on_signals()?;
    let topic = &settings.topics.position_topic;
    let (connection, registry) = (settings.kafka.connection()?, settings.kafka.registry()?);
    let mut publisher =
        KafkaPublisher::new(connection, &registry, settings.topics.spec(topic), &shutdown)?;
    let monitor = Monitor::new();
    let feed = Feed::open(&settings.feed, &monitor)?;
    monitor.serve(&settings.monitor, ports::FEED)?;

    tracing::info!("{}, into {topic}", feed.description());
    feed.run(&shutdown, |snapshot| {
        publisher.publish(snapshot)?;
        if !snapshot.is_end {
            tracing::info!("published {}", snapshot.counts);
        }
        Ok(())
    })
}
