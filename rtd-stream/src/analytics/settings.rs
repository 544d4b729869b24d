//! The analytics' settings.

use std::time::Duration;

use clap::ArgAction;
use clap::builder::BoolishValueParser;
use h3o::Resolution;
use kstreams::Window;
use rtd_model::Spacing;
use rtd_service::settings::{OnTimeSettings, distance, duration, positive_duration};

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Analytics")]
pub struct AnalyticsSettings {
    /// Whether to compute speeds by cell and route, vehicle events and the latest states
    #[arg(long = "analytics", env = "ANALYTICS", value_name = "BOOL", default_value = "true")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    pub is_enabled: bool,

    /// H3 resolution of the speed cells, 0 to 15
    #[arg(long, env, value_name = "N", default_value = "9", value_parser = resolution)]
    pub cell_resolution: Resolution,

    /// Length of the speed windows
    #[arg(long, env, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    pub speed_window: Duration,

    /// How long a window waits for late reports. A fast clock can use up 5 minutes of it
    #[arg(long, env, value_name = "DURATION", default_value = "10m", value_parser = duration)]
    pub speed_grace: Duration,

    /// After this long without input from a producer other than rtd-feed, open windows are written
    #[arg(long, env, value_name = "DURATION", default_value = "60s", value_parser = positive_duration)]
    pub idle_timeout: Duration,

    /// A vehicle with no new report for this long is silent
    #[arg(long, env, value_name = "DURATION", default_value = "5m", value_parser = positive_duration)]
    pub silent_after: Duration,

    /// A vehicle in mid-trip that stays within STUCK_RADIUS for this long is stuck
    #[arg(long, env, value_name = "DURATION", default_value = "10m", value_parser = positive_duration)]
    pub stuck_after: Duration,

    /// Without a timetable, no alarm is raised for a silence or a stand shorter than this
    #[arg(long, env, value_name = "DURATION", default_value = "30m", value_parser = duration)]
    pub max_layover: Duration,

    /// Movement within this distance counts as standing
    #[arg(long, env, value_name = "DISTANCE", default_value = "50m", value_parser = distance)]
    pub stuck_radius: f64,

    /// A vehicle in mid-trip that is away from its route for this long raises an alarm
    #[arg(long, env, value_name = "DURATION", default_value = "1m", value_parser = positive_duration)]
    pub off_route_after: Duration,

    #[command(flatten)]
    pub on_time: OnTimeSettings,

    /// A headway of this share of the scheduled one, or less, is bunched
    #[arg(long, env, value_name = "SHARE", default_value = "50%", value_parser = share)]
    pub bunched_below: f64,

    /// A headway of this share of the scheduled one, or more, is gapped
    #[arg(long, env, value_name = "SHARE", default_value = "150%", value_parser = share)]
    pub gapped_above: f64,
}

impl AnalyticsSettings {
    pub(super) fn spacing(&self, seconds: f64, scheduled: Option<f64>) -> Option<Spacing> {
        Some(match seconds / scheduled.filter(|scheduled| *scheduled > 0.0)? {
            share if share <= self.bunched_below => Spacing::Bunched,
            share if share >= self.gapped_above => Spacing::Gapped,
            _ => Spacing::Regular,
        })
    }

    pub(super) fn window_of(&self, time: i64) -> Window {
        let size = millis(self.speed_window);
        let start = time - time % size;
        Window { start, end: start + size }
    }

    /// The end of the last window whose grace is over at `now`.
    pub(super) fn closed_until(&self, now: i64) -> i64 {
        let grace = i64::try_from(self.speed_grace.as_millis()).unwrap_or(i64::MAX);
        self.window_of((now - grace).max(0)).start
    }
}

/// A bare 25 could be meant as either, so it is refused.
fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    let share = number.trim().parse::<f64>().ok().map(|number| number / whole);
    share
        .filter(|share| (0.0..=5.0).contains(share))
        .ok_or("expected a share up to 500%, such as 25% or 0.25")
}

fn resolution(text: &str) -> Result<Resolution, &'static str> {
    text.parse().map_err(|_| "expected a number from 0 to 15")
}

/// Saturates low enough that sums with timestamps cannot overflow.
pub(super) fn millis(duration: Duration) -> i64 {
    duration.as_millis().clamp(1, i64::MAX as u128 / 16) as i64
}
