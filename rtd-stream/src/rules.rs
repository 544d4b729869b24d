//! What becomes of a report, given the vehicle's last accepted one.

use std::time::Duration;

use kstreams::Counts;
use rtd_model::{BusPositionFeed, miles_per_hour};
use rtd_service::settings::positive_duration;

use crate::last_position::LastPosition;

/// The limits in the rules.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Rules")]
pub struct Limits {
    /// A report that implies this speed or more is rejected
    #[arg(long, env, value_name = "MPH", default_value = "140", value_parser = positive_number)]
    pub max_speed_mph: f64,

    /// No speed is measured across a longer gap between two reports
    #[arg(long, env, value_name = "DURATION", default_value = "300s", value_parser = positive_duration)]
    pub max_gap: Duration,

    /// A report dated further than this after it was published is rejected
    #[arg(long, env, value_name = "DURATION", default_value = "300s", value_parser = positive_duration)]
    pub max_ahead: Duration,

    /// A vehicle that the feed has not mentioned for this long is forgotten
    #[arg(long, env, value_name = "DURATION", default_value = "24h", value_parser = positive_duration)]
    pub forget_after: Duration,
}

pub(crate) fn positive_number(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| *number > 0.0).ok_or("expected a number above 0")
}

/// Every input record ends as exactly one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Measured,
    FirstSighting,
    AfterGap,
    Repeat,
    Older,
    Future,
    TooFast,
    Invalid,
    /// Counted by the library: not a position record.
    Undecodable,
    /// Counted by the library: the Kafka timestamp is negative or in the future.
    InvalidTimestamp,
}

impl Outcome {
    pub const ALL: [Self; 10] = [
        Self::Measured,
        Self::FirstSighting,
        Self::AfterGap,
        Self::Repeat,
        Self::Older,
        Self::Future,
        Self::TooFast,
        Self::Invalid,
        Self::Undecodable,
        Self::InvalidTimestamp,
    ];

    /// Its name in metrics, in summaries and as the reason for a rejected record.
    pub fn name(self) -> &'static str {
        match self {
            Self::Measured => "measured",
            Self::FirstSighting => "first-sighting",
            Self::AfterGap => "after-gap",
            Self::Repeat => "repeat",
            Self::Older => "older",
            Self::Future => "future",
            Self::TooFast => "too-fast",
            Self::Invalid => "invalid",
            Self::Undecodable => "undecodable",
            Self::InvalidTimestamp => "invalid-timestamp",
        }
    }

    /// Whether such a report gives an enriched record.
    pub fn is_emitted(self) -> bool {
        matches!(self, Self::Measured | Self::FirstSighting | Self::AfterGap)
    }

    /// Each outcome with its count.
    pub fn tally(counts: &Counts) -> impl Iterator<Item = (Self, u64)> {
        Self::ALL.into_iter().map(|outcome| (outcome, counts.get(outcome.name())))
    }
}

/// The way from the last accepted position.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leg {
    pub meters: f64,
    pub seconds: f64,
}

pub(crate) enum Verdict {
    Accept(Outcome, Option<Leg>),
    Repeat,
    Reject(Outcome, String),
}

impl Limits {
    /// Why a report cannot be used at all, whatever came before it. Times are in milliseconds.
    pub(crate) fn fault(
        &self,
        report: &BusPositionFeed,
        published: i64,
    ) -> Option<(Outcome, String)> {
        let invalid = |cause: &str| Some((Outcome::Invalid, cause.to_owned()));
        let ahead = report.timestamp.saturating_sub(published) as f64 / 1000.0;
        if report.id.is_empty() {
            invalid("the vehicle id is empty")
        } else if report.has_oversized_text() {
            invalid(&format!("an id or label is over {} bytes", rtd_model::MAX_TEXT_BYTES))
        } else if !report.location.is_valid() {
            invalid("the position is 0,0 or not on Earth")
        } else if report.timestamp <= 0 {
            invalid("it has no timestamp")
        } else if ahead > self.max_ahead.as_secs_f64() {
            Some((Outcome::Future, format!("it is dated {ahead:.0} s after it was published")))
        } else {
            None
        }
    }

    pub(crate) fn judge(&self, report: &BusPositionFeed, last: Option<LastPosition>) -> Verdict {
        let Some(last) = last else { return Verdict::Accept(Outcome::FirstSighting, None) };
        let seconds = (report.timestamp - last.timestamp) as f64 / 1000.0;
        if seconds == 0.0 {
            return Verdict::Repeat;
        }
        if seconds < 0.0 {
            return Verdict::Reject(
                Outcome::Older,
                format!("it is {} s older than the last accepted report", -seconds),
            );
        }
        if seconds > self.max_gap.as_secs_f64() {
            return Verdict::Accept(Outcome::AfterGap, None);
        }
        let meters = last.location.meters_to(report.location);
        match miles_per_hour(meters, seconds) {
            speed if speed < self.max_speed_mph => {
                Verdict::Accept(Outcome::Measured, Some(Leg { meters, seconds }))
            }
            speed => Verdict::Reject(
                Outcome::TooFast,
                format!("{meters:.0} m in {seconds} s is {speed:.0} mph"),
            ),
        }
    }
}
