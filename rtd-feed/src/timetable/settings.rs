//! Where a feed's timetable is, and within which limits it is read.

use std::time::Duration;

use anyhow::ensure;
use rtd_service::Secret;
use rtd_service::settings::{byte_size, positive_duration};

use crate::DEFAULT_FEED_URL;

/// Denver RTD's static GTFS.
const DEFAULT_GTFS_URL: &str = "https://www.rtd-denver.com/files/gtfs/google_transit.zip";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Timetable")]
pub struct TimetableSettings {
    /// Static GTFS: a URL, a zip, a folder, or `none` [default: RTD's for RTD's feed, the
    /// simulator's own for a simulation, and otherwise none]
    #[arg(long, env, value_name = "SOURCE")]
    pub gtfs_url: Option<Secret>,

    /// Deadline for downloading a timetable
    #[arg(long, env, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    pub gtfs_timeout: Duration,

    /// Largest timetable, as a zip
    #[arg(long, env, value_name = "SIZE", default_value = "512MiB", value_parser = byte_size)]
    pub gtfs_max_size: usize,
}

impl TimetableSettings {
    fn given(&self) -> Option<&str> {
        self.gtfs_url.as_ref().map(|url| url.expose().trim()).filter(|url| !url.is_empty())
    }

    pub(super) fn is_off(&self) -> bool {
        self.given().is_some_and(|url| url.eq_ignore_ascii_case("none"))
    }

    /// Whether the feed that is read from `feed_urls` has a timetable.
    pub fn applies_to(&self, feed_urls: &[&str]) -> bool {
        self.address(feed_urls).is_some()
    }

    /// The timetable of the feed that is read from `feed_urls`.
    pub(super) fn address(&self, feed_urls: &[&str]) -> Option<&str> {
        let default = feed_urls.contains(&DEFAULT_FEED_URL).then_some(DEFAULT_GTFS_URL);
        self.given().or(default).filter(|_| !self.is_off())
    }

    /// One agency's timetable would make nonsense of another's reports.
    pub(crate) fn check_suits_every_feed(&self) -> anyhow::Result<()> {
        ensure!(
            self.given().is_none() || self.is_off(),
            "GTFS_URL and FEEDS_FILE are both set; give its feed a gtfs_url in the file"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rtds_feed_brings_rtds_timetable() {
        for (given, feed, expected) in [
            ("", DEFAULT_FEED_URL, Some(DEFAULT_GTFS_URL)),
            ("", "http://127.0.0.1/feed", None),
            (" None ", DEFAULT_FEED_URL, None),
            ("own.zip", DEFAULT_FEED_URL, Some("own.zip")),
        ] {
            let gtfs_url = Some(Secret::new(given));
            let settings = TimetableSettings { gtfs_url, ..rtd_service::settings::defaults() };
            assert_eq!(settings.address(&[feed]), expected);
        }
    }
}
