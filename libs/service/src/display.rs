//! Speeds, distances and times as a person reads them. Records keep their own units, and UTC.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rtd_model::METERS_PER_MILE;

pub(crate) const METERS_PER_FOOT: f64 = 0.3048;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Display")]
pub struct UnitSettings {
    /// What the terminal, map and report show. Records keep their units
    #[arg(long, env, value_enum, default_value_t)]
    pub units: Units,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Units {
    #[default]
    Imperial,
    Metric,
}

impl Units {
    /// A record's miles per hour, as a number of [`Self::speed_unit`].
    pub fn speed(self, miles_per_hour: f64) -> f64 {
        match self {
            Self::Imperial => miles_per_hour,
            Self::Metric => miles_per_hour * METERS_PER_MILE / 1000.0,
        }
    }

    pub fn speed_unit(self) -> &'static str {
        match self {
            Self::Imperial => "mph",
            Self::Metric => "km/h",
        }
    }

    /// Such as `12.4 mph` or `20.0 km/h`.
    pub fn speed_text(self, miles_per_hour: f64) -> String {
        format!("{:.1} {}", self.speed(miles_per_hour), self.speed_unit())
    }

    /// Such as `160 ft` or `2.5 mi`; `50 m` or `4.0 km`.
    pub fn distance_text(self, meters: f64) -> String {
        let [short, long] = match self {
            Self::Imperial => [(METERS_PER_FOOT, "ft"), (METERS_PER_MILE, "mi")],
            Self::Metric => [(1.0, "m"), (1000.0, "km")],
        };
        match (meters / short.0).round() {
            count if count.abs() < 1000.0 => format!("{count} {}", short.1),
            _ => format!("{:.1} {}", meters / long.0, long.1),
        }
    }
}

/// Epoch milliseconds in the zone of `TZ`, or else the machine's: `2024-03-09 07:30:00 MST`.
/// None outside the years -9999 to 9999.
pub fn local_time(epoch_millis: i64) -> Option<String> {
    time_in(TimeZone::system(), epoch_millis)
}

fn time_in(zone: TimeZone, epoch_millis: i64) -> Option<String> {
    let time = Timestamp::from_millisecond(epoch_millis).ok()?.to_zoned(zone);
    Some(time.strftime("%Y-%m-%d %H:%M:%S %Z").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speeds_and_distances_are_shown_in_either_system() {
        assert_eq!(Units::Imperial.speed_text(25.0), "25.0 mph");
        assert_eq!(Units::Metric.speed_text(25.0), "40.2 km/h");
        for (meters, imperial, metric) in
            [(50.0, "164 ft", "50 m"), (999.6, "0.6 mi", "1.0 km"), (4023.4, "2.5 mi", "4.0 km")]
        {
            assert_eq!(Units::Imperial.distance_text(meters), imperial);
            assert_eq!(Units::Metric.distance_text(meters), metric);
        }
    }

    #[test]
    fn the_zone_tells_a_repeated_hour_apart() {
        let denver = |millis| time_in(TimeZone::get("America/Denver").unwrap(), millis);
        assert_eq!(denver(1_730_619_000_000).unwrap(), "2024-11-03 01:30:00 MDT");
        assert_eq!(denver(1_730_622_600_000).unwrap(), "2024-11-03 01:30:00 MST");
        assert_eq!(denver(i64::MAX), None);
    }
}
