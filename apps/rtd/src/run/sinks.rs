//! The sinks as stages of `rtd run`: the archive, Elasticsearch, buses over MQTT, and topics on demand.

use std::path::PathBuf;

use kstreams::Config;
use kstreams::kafka::Connection;
use kstreams::serdes::Registry;
use mec_sink::BusSink;
use rtd_inbox::{Overflow, WhenFull};
use rtd_pubsub::Service as PubSub;
use rtd_service::settings::byte_size;
use rtd_service::{Monitor, Shutdown};

use super::Settings;
use super::stages::Stages;

#[derive(clap::Args)]
#[command(next_help_heading = "Sinks")]
pub(super) struct BacklogSettings {
    /// Without Kafka, how much each sink may have waiting in STATE_DIR. Past it a replay waits, and
    /// a live feed loses the oldest
    #[arg(long, env, value_name = "SIZE", default_value = "1GiB", value_parser = byte_size)]
    sink_backlog: usize,
}

impl BacklogSettings {
    pub fn overflow(&self, config: &Config, is_replay: bool) -> Overflow {
        let when_full = if is_replay { WhenFull::Wait } else { WhenFull::DropOldest };
        Overflow { folder: backlog_folder(config), bytes: self.sink_backlog as u64, when_full }
    }
}

/// Where the sinks of an embedded job keep what they still owe.
pub(super) fn backlog_folder(config: &Config) -> PathBuf {
    config.state_dir.join(format!("{}.backlog", config.application_id))
}

/// For an embedded job with sinks, whose backlogs can outlast the run and the release.
pub(super) fn lasting_registry(config: &Config) -> Registry {
    Registry::in_folder(backlog_folder(config).join("schemas"))
}

pub(super) fn has_any(settings: &Settings) -> bool {
    settings.archive.archive_dir.is_some()
        || settings.elastic.is_configured()
        || settings.mqtt.is_configured()
        || settings.pubsub.is_configured()
}

/// Starts those whose address is set.
pub(super) fn start(
    settings: &Settings,
    kafka: Option<&Connection>,
    registry: &Registry,
    monitor: &Monitor,
    shutdown: &Shutdown,
    stages: &mut Stages,
) -> anyhow::Result<()> {
    if settings.archive.archive_dir.is_some() {
        let sink = rtd_archive::Sink::start(
            &settings.archive,
            &settings.topics,
            registry,
            monitor,
            shutdown,
        )?;
        match kafka {
            None => stages.add_archive(sink, monitor)?,
            Some(connection) => {
                sink.create_topics(connection, monitor)?;
                let subscription = sink.subscription(&settings.application);
                let run = move |inbox: &_, _: &_| sink.run(inbox);
                stages.add_sink(rtd_archive::STAGE, kafka, &subscription, monitor, run)?;
            }
        }
    }
    if settings.elastic.is_configured() {
        let sink =
            elastic_sink::Sink::new(&settings.elastic, &settings.topics, kafka, registry, monitor)?;
        sink.create_topics(monitor, shutdown)?;
        let subscription = sink.subscription(&settings.application);
        stages.add_sink(
            elastic_sink::STAGE,
            kafka,
            &subscription,
            monitor,
            move |inbox, stop| sink.run(inbox, stop),
        )?;
    }
    if settings.mqtt.is_configured() {
        let sink = BusSink::new(&settings.mqtt, &settings.priorities, registry, monitor)?;
        let subscription = BusSink::subscription(&settings.application, &settings.topics);
        let records_keep = kafka.is_some();
        let run = move |inbox: &_, stop: &_| sink.run(inbox, records_keep, stop);
        stages.add_sink(BusSink::STAGE, kafka, &subscription, monitor, run)?;
    }
    if settings.pubsub.is_configured() {
        let config = settings.pubsub.config()?;
        let service = PubSub::start(config, &settings.priorities, &settings.application, monitor)?;
        let subscription = service.subscription(&settings.application, &settings.topics);
        let (records_keep, registry) = (kafka.is_some(), registry.clone());
        let run = move |inbox: &_, stop: &_| service.publish(inbox, records_keep, &registry, stop);
        stages.add_sink(PubSub::STAGE, kafka, &subscription, monitor, run)?;
    }
    Ok(())
}
