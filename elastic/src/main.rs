//! The `elastic-sink` binary.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, Result};
use elastic_sink::{
    Client, ElasticSettings, STAGE, Sink, kibana, months, naming, retention, template,
};
use rtd_inbox::Inbox;
use rtd_service::{
    ApplicationSettings, KafkaSettings, Monitor, MonitorSettings, Secret, Shutdown, TopicSettings,
    ports,
};

/// Indexes the pipeline's Kafka topics into Elasticsearch or OpenSearch.
#[derive(clap::Parser)]
#[command(version)]
struct Settings {
    /// What to do
    #[arg(default_value = "run")]
    action: Action,

    /// Kibana, for `setup`. It is given the Elasticsearch credentials and authorities
    #[arg(long, env, value_name = "URL")]
    kibana_url: Option<Secret>,

    #[command(flatten)]
    elastic: ElasticSettings,
    #[command(flatten)]
    kafka: KafkaSettings,
    #[command(flatten)]
    topics: TopicSettings,
    #[command(flatten)]
    application: ApplicationSettings,
    #[command(flatten)]
    monitor: MonitorSettings,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Index until stopped
    Run,
    /// Install the index templates, and import the dashboards if KIBANA_URL is set
    Setup,
    /// Install the templates and create the daily names of the next three years, for Kafka Connect
    Reserve,
    /// Print the Kibana objects, to import by hand
    Dashboard,
    /// Print the topics to index, for Kafka Connect
    Topics,
    /// Apply ELASTICSEARCH_RETENTION_DAYS once
    Prune,
}

fn main() -> ExitCode {
    rtd_service::main(|settings: Settings| match settings.action {
        Action::Run => run(&settings),
        Action::Setup => set_up(&settings),
        Action::Reserve => reserve(&settings),
        Action::Dashboard => {
            let objects = kibana::export(&settings.topics.enriched_topic);
            Ok(std::io::stdout().write_all(objects.as_bytes())?)
        }
        Action::Topics => {
            let topics = settings.elastic.topics(&settings.topics);
            Ok(writeln!(std::io::stdout(), "{}", topics.join(","))?)
        }
        Action::Prune => prune(&settings),
    })
}

fn run(settings: &Settings) -> Result<()> {
    let (shutdown, monitor) = (Shutdown::on_signals()?, Monitor::new());
    let (kafka, registry) = (settings.kafka.connection()?, settings.kafka.registry()?);
    let sink = Sink::new(&settings.elastic, &settings.topics, Some(&kafka), &registry, &monitor)?;
    monitor.serve(&settings.monitor, ports::ELASTIC)?;
    sink.create_topics(&monitor, &shutdown)?;
    let inbox = Inbox::kafka(&kafka, &sink.subscription(&settings.application))?;
    inbox.status().watch(&monitor, STAGE)?;
    sink.run(&inbox, &shutdown)
}

fn set_up(Settings { elastic, topics, kibana_url, .. }: &Settings) -> Result<()> {
    template::install(&elastic.client()?, &elastic.topics(topics))?;
    match kibana_url {
        Some(url) => {
            kibana::import(&Client::new("KIBANA_URL", url, elastic)?, &topics.enriched_topic)?
        }
        None => tracing::info!("the templates are in place; set KIBANA_URL for the dashboard"),
    }
    Ok(())
}

fn reserve(Settings { elastic, topics, .. }: &Settings) -> Result<()> {
    let (client, topics) = (elastic.client()?, elastic.topics(topics));
    template::install(&client, &topics)?;
    if elastic.elasticsearch_daily_indices {
        tracing::info!("ELASTICSEARCH_DAILY_INDICES is set, so there is nothing to reserve");
        return Ok(());
    }
    let today = naming::day(kstreams::now_millis()).context("the clock is before 1970")?;
    months::reserve(&client, &topics, today)
}

fn prune(Settings { elastic, topics, .. }: &Settings) -> Result<()> {
    let days = elastic.elasticsearch_retention_days;
    let days = days.context("ELASTICSEARCH_RETENTION_DAYS is not set")?;
    retention::prune(&elastic.client()?, &elastic.topics(topics), days, kstreams::now_millis())
}
