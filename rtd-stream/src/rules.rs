//! What becomes of a report, given what is known of its vehicle.

use std::time::Duration;

use kstreams::Counts;
use rtd_model::{BusPositionFeed, TimeSource};
use rtd_service::settings::positive_duration;

use crate::track::{Fix, Leg, SPEED_SPAN, Track, seconds};

const MAX_SPEED_MPH: f64 = 140.0;

/// Above what any vehicle of a GTFS `route_type` does, with room for a late timestamp.
fn max_speed_mph_of(route_type: u16) -> f64 {
    match route_type {
        2 | 100..=117 => 250.0,
        0 | 3..=7 | 11 | 200..=209 | 700..=1099 | 1200..=1499 => 100.0,
        1100..=1199 => 800.0,
        _ => MAX_SPEED_MPH,
    }
}

/// The limits in the rules.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Rules")]
pub struct Limits {
    /// A report that implies this speed or more is rejected [default: 140, or by its route's type]
    #[arg(long, env, value_name = "MPH", value_parser = positive_number)]
    pub max_speed_mph: Option<f64>,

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

fn positive_number(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number| *number > 0.0).ok_or("expected a number above 0")
}

/// Every input record ends as exactly one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Measured,
    FirstSighting,
    AfterGap,
    /// It agrees with a report that was too fast, and not with the last accepted one.
    Restarted,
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
    pub const ALL: [Self; 11] = [
        Self::Measured,
        Self::FirstSighting,
        Self::AfterGap,
        Self::Restarted,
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
            Self::Restarted => "restarted",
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
        matches!(self, Self::Measured | Self::FirstSighting | Self::AfterGap | Self::Restarted)
    }

    /// Each outcome with its count.
    pub fn tally(counts: &Counts) -> impl Iterator<Item = (Self, u64)> {
        Self::ALL.into_iter().map(|outcome| (outcome, counts.get(outcome.name())))
    }
}

pub(crate) enum Verdict {
    /// A measured report has a leg, which the track has yet to be moved by.
    Accept(Outcome, Option<Leg>),
    Repeat,
    Reject(Outcome, String),
}

impl Limits {
    /// Decides on a report, and leaves in `track` what the next one is judged by. Times are in
    /// milliseconds.
    pub(crate) fn judge(
        &self,
        report: &BusPositionFeed,
        published: i64,
        route_type: Option<u16>,
        track: &mut Track,
    ) -> Verdict {
        let verdict = match self.fault(report, published) {
            Some((outcome, cause)) => Verdict::Reject(outcome, cause),
            None => self.follow(report, route_type, track),
        };
        match verdict {
            // A feed lists a report until the next one comes.
            Verdict::Reject(..) if track.rejected_at == Some(report.timestamp) => Verdict::Repeat,
            Verdict::Reject(..) => {
                track.rejected_at = Some(report.timestamp);
                verdict
            }
            _ => verdict,
        }
    }

    /// Why a report cannot be used at all, whatever came before it.
    fn fault(&self, report: &BusPositionFeed, published: i64) -> Option<(Outcome, String)> {
        let ahead = report.timestamp.saturating_sub(published) as f64 / 1000.0;
        if !report.location.is_valid() {
            Some((Outcome::Invalid, "the position is 0,0 or not on Earth".into()))
        } else if report.timestamp <= 0 {
            Some((Outcome::Invalid, "it has no timestamp".into()))
        } else if ahead > self.max_ahead.as_secs_f64() {
            Some((Outcome::Future, format!("it is dated {ahead:.0} s after it was published")))
        } else {
            None
        }
    }

    fn follow(
        &self,
        report: &BusPositionFeed,
        route_type: Option<u16>,
        track: &mut Track,
    ) -> Verdict {
        let fix = Fix { timestamp: report.timestamp, location: report.location };
        let start = |track: &mut Track, outcome| {
            track.start_at(fix);
            Verdict::Accept(outcome, None)
        };
        let Some(last) = track.last else { return start(track, Outcome::FirstSighting) };
        let millis = fix.timestamp - last.timestamp;
        if millis == 0 || track.doubted.is_some_and(|it| it.timestamp == fix.timestamp) {
            return Verdict::Repeat;
        }
        if millis < 0 {
            let cause = format!("it is {} s older than the last accepted report", seconds(-millis));
            return Verdict::Reject(Outcome::Older, cause);
        }
        if seconds(millis) > self.max_gap.as_secs_f64() {
            return start(track, Outcome::AfterGap);
        }
        if report.time_source == TimeSource::Header && self.is_not_renewed(fix, last, track) {
            track.repeated_at = track.repeated_at.max(Some(fix.timestamp));
            return Verdict::Repeat;
        }

        let leg = last.leg_to(fix);
        let (speed, limit) = (leg.miles_per_hour(), self.max_speed_mph(route_type, millis));
        // The old position comes within reach again as time passes, so reach alone proves nothing.
        let doubted = track.doubted.filter(|doubted| doubted.timestamp < fix.timestamp);
        if doubted.is_some_and(|it| it.leg_to(fix).miles_per_hour() < speed.min(limit)) {
            return start(track, Outcome::Restarted);
        }
        if speed < limit {
            return Verdict::Accept(Outcome::Measured, Some(leg));
        }
        if track.doubted.is_none() || doubted.is_some() {
            track.doubted = Some(fix);
        }
        let cause = format!("{:.0} m in {} s is {speed:.0} mph", leg.meters, leg.seconds());
        Verdict::Reject(Outcome::TooFast, cause)
    }

    /// For a leg of so many milliseconds. A late timestamp can double the speed of a short one.
    pub(crate) fn max_speed_mph(&self, route_type: Option<u16>, millis: i64) -> f64 {
        let least = if millis < SPEED_SPAN { MAX_SPEED_MPH } else { 0.0 };
        let by_type = route_type.map(|route_type| max_speed_mph_of(route_type).max(least));
        self.max_speed_mph.or(by_type).unwrap_or(MAX_SPEED_MPH)
    }

    /// Whether a report without a time of its own is taken for the fix before it. A vehicle that
    /// really stands must still be measured before its gap grows too long, even if a poll fails.
    fn is_not_renewed(&self, fix: Fix, last: Fix, track: &Track) -> bool {
        let latest = track.doubted.unwrap_or(last);
        let poll = fix.timestamp - track.repeated_at.unwrap_or(0).max(latest.timestamp);
        fix.location == latest.location
            && seconds(fix.timestamp - last.timestamp + 2 * poll) <= self.max_gap.as_secs_f64()
    }
}

/// Why a report cannot be tied to a vehicle, or is too large to keep.
pub(crate) fn text_fault(report: &BusPositionFeed) -> Option<String> {
    if report.id.is_empty() {
        Some("the vehicle id is empty".into())
    } else if report.has_oversized_text() {
        Some(format!("an id or label is over {} bytes", rtd_model::MAX_TEXT_BYTES))
    } else {
        None
    }
}
