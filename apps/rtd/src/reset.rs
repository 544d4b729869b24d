//! `rtd reset`: makes the job start again from nothing.

use kstreams::Config;
use kstreams::serdes::Registry;
use rtd_service::{ApplicationSettings, KafkaSettings, TopicSettings};
use rtd_stream::StreamSettings;

#[derive(clap::Args)]
pub struct Settings {
    /// Really do it. On Kafka the next run writes all of its output again
    #[arg(long)]
    yes: bool,

    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[command(flatten)]
    application: ApplicationSettings,
    #[command(flatten)]
    stream: StreamSettings,
}

pub fn run(mut settings: Settings) -> anyhow::Result<()> {
    let config =
        Config::new(&settings.application.application_id, settings.application.state_dir()?);
    let (id, folder) = (&config.application_id, config.state_dir.display());
    let what = match &settings.kafka.bootstrap_servers {
        Some(servers) => {
            format!("the offsets, internal topics and state of {id} at {servers} and in {folder}")
        }
        None => format!("the embedded state of {id} in {folder}"),
    };
    anyhow::ensure!(settings.yes, "this would delete {what}; add --yes to go ahead");

    if settings.kafka.is_configured() {
        // Their topics are there if they were ever on.
        settings.stream.analytics.is_enabled = true;
        let topology = rtd_stream::topology(
            &settings.stream,
            &settings.topics,
            &Registry::in_memory(),
            &Default::default(),
        )?;
        for topic in kstreams::kafka::reset(&topology, &config, &settings.kafka.connection()?)? {
            tracing::info!("deleted topic {topic}");
        }
    } else {
        kstreams::embedded::reset(&config)?;
    }
    tracing::info!("deleted {what}");
    Ok(())
}
