//! The feed's settings: where positions come from, how often, and within which limits.

use std::time::Duration;

use anyhow::ensure;
use clap::builder::RangedU64ValueParser;
use rtd_service::Secret;
use rtd_service::settings::{FeedsSettings, defaults, duration, positive_duration};

use crate::{FetchSettings, TimetableSettings};

/// Denver RTD's vehicle positions.
pub const DEFAULT_FEED_URL: &str =
    "https://open-data.rtd-denver.com/files/gtfs-rt/rtd/VehiclePosition.pb";

/// RTD asks everyone who uses its feed to accept this.
pub const DEFAULT_FEED_LICENCE: &str = "https://www.rtd-denver.com/open-records/open-spatial-information/gtfs-realtime-license-agreement";

const SOURCE_HELP: &str =
    "GTFS-Realtime vehicle positions: a URL, a file, or a folder or archive to replay";

/// The default backlog of one feed, and of all together.
const USUAL_BACKLOG: usize = 100_000;
const USUAL_TOTAL_BACKLOG: usize = 1_000_000;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Feed")]
pub struct FeedSettings {
    #[arg(help = SOURCE_HELP, long_help = format!(
        "{SOURCE_HELP}. The default is Denver RTD's feed, and by using it you accept RTD's \
         licence: {DEFAULT_FEED_LICENCE}"
    ))]
    #[arg(long, env, value_name = "SOURCE", default_value = DEFAULT_FEED_URL)]
    pub feed_url: Secret,

    /// Time between polls. 0 reads a folder at full speed, or a file once
    #[arg(long, env, value_name = "DURATION", default_value = "30s", value_parser = duration)]
    pub poll_interval: Duration,

    /// How long the feed may stay unchanged before it counts as frozen
    #[arg(long, env, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    pub feed_frozen_after: Duration,

    /// Positions of a live feed to hold while they cannot be published. Past it the oldest go
    /// [default: 100000, or an equal share of 1000000 among more than 10 feeds]
    #[arg(long, env, value_name = "N")]
    pub feed_backlog: Option<usize>,

    #[command(flatten)]
    pub fetch: FetchSettings,

    #[command(flatten)]
    pub timetable: TimetableSettings,

    /// Time between downloads of the timetable. A zip or folder is read whenever it changes
    #[arg(long, env, value_name = "DURATION", default_value = "1h", value_parser = positive_duration)]
    #[arg(help_heading = "Timetable")]
    pub gtfs_refresh: Duration,

    #[command(flatten)]
    pub simulation: SimulationSettings,
}

impl FeedSettings {
    /// Whether RTD's feed is read because no other was named.
    pub fn is_default_feed(&self, feeds: &FeedsSettings) -> bool {
        self.has_default_url() && !self.simulation.simulate && feeds.feeds_file.is_none()
    }

    fn has_default_url(&self) -> bool {
        self.feed_url.expose() == DEFAULT_FEED_URL
    }

    /// The name and the settings of each feed that this process reads.
    pub fn for_each(&self, feeds: &FeedsSettings) -> anyhow::Result<Vec<(Option<String>, Self)>> {
        if feeds.feeds_file.is_none() {
            return Ok(vec![(feeds.feed_name.clone(), self.clone())]);
        }
        ensure!(
            self.has_default_url(),
            "FEED_URL and FEEDS_FILE are both set; give that address a [[feed]] in the file"
        );
        self.timetable.check_suits_every_feed()?;
        let (shared, entries) = (self.shared(), feeds.chosen_entries()?);
        entries.iter().map(|entry| Ok((Some(entry.name.clone()), entry.over(&shared)?))).collect()
    }

    /// What the feeds of a file take from the process. Whatever is meant for one agency's server,
    /// such as a login, must not go to another's.
    fn shared(&self) -> Self {
        let fetch = FetchSettings {
            feed_timeout: self.fetch.feed_timeout,
            feed_max_size: self.fetch.feed_max_size,
            feed_ca_file: self.fetch.feed_ca_file.clone(),
            ..defaults()
        };
        Self {
            feed_url: Secret::new(""),
            poll_interval: self.poll_interval,
            feed_frozen_after: self.feed_frozen_after,
            feed_backlog: self.feed_backlog,
            fetch,
            timetable: self.timetable.clone(),
            gtfs_refresh: self.gtfs_refresh,
            simulation: self.simulation.clone(),
        }
    }

    /// For one of so many `feeds`.
    pub(crate) fn backlog(&self, feeds: usize) -> usize {
        self.feed_backlog.unwrap_or(USUAL_BACKLOG.min(USUAL_TOTAL_BACKLOG / feeds))
    }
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

    /// Make this many snapshots at full speed, and end
    #[arg(long, env, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub simulate_snapshots: Option<u32>,

    /// The date of the last of those snapshots, such as 2026-06-02T15:00:00Z [default: now]
    #[arg(long, env, value_name = "TIME")]
    pub simulate_until: Option<jiff::Timestamp>,
}
