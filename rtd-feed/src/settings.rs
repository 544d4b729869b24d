//! The feed's settings: where positions come from, how often, and within which limits.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use rtd_service::Secret;
use rtd_service::settings::{duration, positive_duration};

use crate::FetchSettings;

/// Denver RTD's vehicle positions.
pub const DEFAULT_FEED_URL: &str =
    "https://open-data.rtd-denver.com/files/gtfs-rt/rtd/VehiclePosition.pb";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Feed")]
pub struct FeedSettings {
    /// GTFS-Realtime vehicle positions: a URL, a file, or a folder or archive to replay
    #[arg(long, env, value_name = "SOURCE", default_value = DEFAULT_FEED_URL)]
    pub feed_url: Secret,

    /// Time between polls. 0 reads a folder at full speed, or a file once
    #[arg(long, env, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub poll_interval: Duration,

    /// How long the feed may stay unchanged before it counts as frozen
    #[arg(long, env, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    pub feed_frozen_after: Duration,

    /// Positions of a live feed to hold while they cannot be published. Past it the oldest go
    #[arg(long, env, value_name = "N", default_value = "100000")]
    pub feed_backlog: usize,

    #[command(flatten)]
    pub fetch: FetchSettings,

    #[command(flatten)]
    pub simulation: SimulationSettings,
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Simulation")]
pub struct SimulationSettings {
    /// Make up a fleet around Denver, and leave FEED_URL alone
    #[arg(long, env)]
    pub simulate: bool,

    /// Size of the simulated fleet
    #[arg(long, env, value_name = "N", default_value = "400")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=10_000_000))]
    pub simulate_vehicles: usize,

    /// The same seed gives the same fleet
    #[arg(long, env, value_name = "N", default_value = "1")]
    pub simulate_seed: u64,

    /// Make this many snapshots at full speed, the last dated now, and end
    #[arg(long, env, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub simulate_snapshots: Option<u32>,
}
