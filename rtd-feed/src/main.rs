//! The `rtd-feed` binary.

use std::process::ExitCode;

use rtd_feed::{DEFAULT_FEED_LICENCE, FeedSettings, Feeds, KafkaPublisher};
use rtd_service::settings::FeedsSettings;
use rtd_service::{KafkaSettings, Monitor, MonitorSettings, Shutdown, TopicSettings, ports};
use rtd_shelf::Shelf;

/// Polls GTFS-Realtime vehicle positions into Kafka.
#[derive(clap::Parser)]
#[command(version)]
struct Settings {
    #[command(flatten)]
    feed: FeedSettings,
    #[command(flatten)]
    feeds: FeedsSettings,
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
    rtd_service::give_back_freed_memory()?;
    let shutdown = Shutdown::on_signals()?;
    let topic = &settings.topics.position_topic;
    let (connection, registry) = (settings.kafka.connection()?, settings.kafka.registry()?);
    let shelf = Shelf::on_kafka(&connection, &settings.topics);
    let mut publisher =
        KafkaPublisher::new(connection, &registry, settings.topics.spec(topic), &shutdown)?;
    let monitor = Monitor::new();
    let mut feeds = Feeds::open(&settings.feed, &settings.feeds, &monitor)?;
    feeds.put_timetables_on(&shelf);
    monitor.serve_with(&settings.monitor, ports::FEED, feeds.health().routes())?;

    let label =
        |name: &Option<String>| name.as_ref().map_or(String::new(), |it| format!("feed {it}: "));
    for feed in feeds.iter() {
        tracing::info!("{}{}, into {topic}", label(&feed.name), feed.description);
    }
    if settings.feed.is_default_feed(&settings.feeds) {
        tracing::info!("by using RTD's feed you accept its licence: {DEFAULT_FEED_LICENCE}");
    }
    feeds.run(&shutdown, |snapshots| {
        publisher.publish_all(snapshots)?;
        for snapshot in snapshots.iter().filter(|snapshot| !snapshot.is_end) {
            tracing::info!("{}published {}", label(&snapshot.feed), snapshot.counts);
        }
        Ok(())
    })
}
