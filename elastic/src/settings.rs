//! The sink's settings.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;
use rtd_model::Table;
use rtd_service::settings::{positive_duration, topic_name};
use rtd_service::{Secret, TopicSettings};

use crate::Client;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Elasticsearch")]
pub struct ElasticSettings {
    /// Elasticsearch or OpenSearch. Of several, separated by commas, a failure moves to the next
    #[arg(long, env, value_name = "URL")]
    pub elasticsearch_url: Option<Secret>,

    /// User name for basic authentication [default: the one in the URL]
    #[arg(long, env, value_name = "NAME")]
    pub elasticsearch_username: Option<Secret>,

    /// Password for basic authentication [default: the one in the URL]
    #[arg(long, env, value_name = "PASSWORD")]
    pub elasticsearch_password: Option<Secret>,

    /// An API key, encoded or as ID:KEY
    #[arg(long, env, value_name = "KEY")]
    pub elasticsearch_api_key: Option<Secret>,

    /// PEM file of the authorities to trust [default: the system's]
    #[arg(long, env, value_name = "FILE")]
    pub elasticsearch_ca_file: Option<PathBuf>,

    /// Registry Avro topics to index [default: the enriched topic and the job's other results,
    /// without predictions]
    #[arg(long, env, value_name = "TOPIC,TOPIC", value_delimiter = ',')]
    #[arg(value_parser = |name: &str| topic_name(name.trim()))]
    pub elasticsearch_topics: Vec<String>,

    /// Consumer group. connect-rtd-elastic carries on where the connector stopped [default:
    /// <APPLICATION_ID>-elastic]
    #[arg(long, env, value_name = "GROUP")]
    pub elasticsearch_group_id: Option<String>,

    /// Delete a day's documents this many days after it has ended [default: never]
    #[arg(long, env, value_name = "DAYS", value_parser = value_parser!(u16).range(1..))]
    pub elasticsearch_retention_days: Option<u16>,

    /// Give each day an index of its own, for a lifecycle policy, in place of an alias on its month's
    #[arg(long, env)]
    pub elasticsearch_daily_indices: bool,

    /// Leave the index templates to somebody else, for an account that may only write
    #[arg(long, env)]
    pub elasticsearch_skip_template: bool,

    /// Most documents in one request
    #[arg(long, env, value_name = "N", default_value = "2000", value_parser = value_parser!(u16).range(1..=8000))]
    pub elasticsearch_batch_size: u16,

    /// Requests in flight
    #[arg(long, env, value_name = "N", default_value = "2", value_parser = value_parser!(u8).range(1..=32))]
    pub elasticsearch_concurrency: u8,

    /// Deadline for one request
    #[arg(long, env, value_name = "DURATION", default_value = "90s", value_parser = positive_duration)]
    pub elasticsearch_timeout: Duration,
}

impl ElasticSettings {
    pub fn is_configured(&self) -> bool {
        self.elasticsearch_url.is_some()
    }

    pub fn client(&self) -> anyhow::Result<Client> {
        let urls = self.elasticsearch_url.as_ref().context(
            "ELASTICSEARCH_URL is not set: name the cluster, such as http://localhost:9200",
        )?;
        Client::new("ELASTICSEARCH_URL", urls, self)
    }

    /// The topics to index, each once.
    pub fn topics(&self, names: &TopicSettings) -> Vec<String> {
        let mut chosen = self.elasticsearch_topics.clone();
        if chosen.is_empty() {
            // Predictions are many times the size of all the rest, and out of date in a minute.
            let tables = Table::ALL.into_iter().filter(|table| *table != Table::PREDICTIONS);
            chosen.extend(tables.map(|table| table.topic(&names.enriched_topic)));
        }
        chosen.sort();
        chosen.dedup();
        chosen
    }
}
