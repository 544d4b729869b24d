//! The job's settings.

use std::time::Duration;

use clap::value_parser;
use kstreams::{Config, Guarantee};
use rtd_service::settings::{FeedsSettings, byte_size, positive_duration, properties};
use rtd_service::{ApplicationSettings, TopicSettings};

use crate::analytics::advertised_url;
use crate::{AnalyticsSettings, Limits};

/// What the job computes.
#[derive(Clone, Debug, clap::Args)]
pub struct StreamSettings {
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub analytics: AnalyticsSettings,
    #[command(flatten)]
    pub feeds: FeedsSettings,
}

/// How the job runs.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Runtime")]
pub struct RuntimeSettings {
    /// What a crash may do to the output on Kafka
    #[arg(
        long,
        env,
        value_name = "GUARANTEE",
        default_value = "exactly_once_v2",
        ignore_case = true
    )]
    processing_guarantee: ProcessingGuarantee,

    /// Worker threads on Kafka
    #[arg(long, env, value_name = "N", default_value = "1", value_parser = value_parser!(u16).range(1..=1024))]
    num_stream_threads: u16,

    /// Other instances that keep a copy of each task's state, to take over at once
    #[arg(long, env, value_name = "N", default_value = "1")]
    standbys: u8,

    /// Where the other instances reach this one's METRICS_LISTEN: HOST:PORT or a URL [default: that
    /// address; for 0.0.0.0, this host's address on the way to the brokers]
    #[arg(long, env, value_name = "ADDRESS", hide_env_values = true)]
    advertised_address: Option<String>,

    /// The longest that output waits to become visible on Kafka
    #[arg(long, env, value_name = "DURATION", default_value = "100ms", value_parser = positive_duration)]
    commit_interval: Duration,

    /// How long Kafka leaves a transaction open. It is at least twice the commit interval
    #[arg(long, env, value_name = "DURATION", default_value = "60s", value_parser = positive_duration)]
    transaction_timeout: Duration,

    /// Memory for the state caches. RocksDB gets as much again
    #[arg(long, env, value_name = "SIZE", default_value = "32MiB", value_parser = byte_size)]
    state_cache_size: usize,

    /// The job stops at this many undecodable or misdated records in a row. 0 never stops
    #[arg(long, env, value_name = "N", default_value = "100")]
    max_refused_in_a_row: u64,

    /// Go on when Kafka has deleted input before the job read it
    #[arg(long, env)]
    skip_lost_input: bool,

    /// Settings for the job's internal topics when it creates them, as NAME=VALUE;NAME=VALUE
    #[arg(long, env, value_name = "SETTINGS")]
    internal_topic_config: Option<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ProcessingGuarantee {
    #[value(name = "exactly_once_v2", alias = "exactly_once", alias = "exactly-once")]
    ExactlyOnce,
    #[value(name = "at_least_once", alias = "at-least-once")]
    AtLeastOnce,
}

impl RuntimeSettings {
    /// The library's configuration, for Kafka and for the embedded runner.
    pub fn config(
        &self,
        application: &ApplicationSettings,
        topics: &TopicSettings,
    ) -> anyhow::Result<Config> {
        let mut config = Config::new(&application.application_id, application.state_dir()?);
        config.guarantee = match self.processing_guarantee {
            ProcessingGuarantee::ExactlyOnce => Guarantee::ExactlyOnce,
            ProcessingGuarantee::AtLeastOnce => Guarantee::AtLeastOnce,
        };
        config.threads = self.num_stream_threads.into();
        config.standbys = self.standbys.into();
        // Not by clap, whose message would show a login in it.
        config.advertised_address = (self.advertised_address.as_deref().map(advertised_url))
            .transpose()
            .map_err(|problem| anyhow::anyhow!("ADVERTISED_ADDRESS: {problem}"))?;
        config.commit_interval = self.commit_interval;
        config.transaction_timeout =
            self.transaction_timeout.max(self.commit_interval.saturating_mul(2));
        config.cache_bytes = self.state_cache_size;
        config.rocksdb_bytes = self.state_cache_size.max(1 << 20);
        config.max_refused_in_a_row = Some(self.max_refused_in_a_row).filter(|&limit| limit > 0);
        config.skip_lost_input = self.skip_lost_input;
        let listed = self.internal_topic_config.as_deref().unwrap_or_default();
        for (name, value) in properties("INTERNAL_TOPIC_CONFIG", listed)? {
            config.internal_topic_config.insert(name.into(), value.into());
        }
        let created = topics.spec(&topics.position_topic);
        (config.partitions, config.replication_factor) =
            (created.partitions, created.replication_factor);
        Ok(config)
    }
}
