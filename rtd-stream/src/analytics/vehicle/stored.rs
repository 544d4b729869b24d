//! A [`Vehicle`] as earlier releases stored it.

use rtd_model::{BusPositionSpeed, EventKind, Location, Match, TimeSource, VehicleStatus};

use super::{Vehicle, Visits};
use crate::stored::Stored;

type Text = Option<String>;
type Number = Option<f64>;
type Report = (
    (String, i64, Location, Number, Number, String),
    (Text, Text, Text, Option<i32>, Text, Number, Number, Number),
);
/// What format 3 added to the report: from the feed, and from the timetable.
type Details = (
    (Text, Text, Option<i64>, Text, Text, Text, Text, Option<i64>, Number),
    (Option<Match>, Number, Number, Text, Text, Text, Text, Option<bool>, Text),
);
/// The status, when it was heard, its anchor with that one's time, and the visits.
type Rest = (VehicleStatus, i64, Location, i64, Visits);

/// The default of `SILENT_AFTER`, which dated the alarms of format 1.
const SILENT_AFTER: i64 = 300_000;

impl Stored for Vehicle {
    const FORMAT: u8 = 4;

    /// Format 1 had no time source in its report, and an alarm for every status but `active`.
    fn upgrade(format: u8, bytes: &[u8]) -> Option<Self> {
        if format == 3 {
            // Its report ends before the snapshot's time.
            let (_, rest) =
                postcard::take_from_bytes::<(Report, TimeSource, Details)>(bytes).ok()?;
            let report = &bytes[..bytes.len() - rest.len()];
            return postcard::from_bytes(&[report, &[0], rest].concat()).ok();
        }
        let (report, time_source, rest, alarm, last_event_at): (Report, _, Rest, _, _) =
            match format {
                1 => {
                    let (report, rest): (Report, Rest) = postcard::from_bytes(bytes).ok()?;
                    let (alarm, last_event_at) = match rest.0 {
                        VehicleStatus::Active => (None, 0),
                        VehicleStatus::Stuck => (Some(EventKind::Stuck), report.0.1),
                        VehicleStatus::Silent => (Some(EventKind::Silent), rest.1 + SILENT_AFTER),
                    };
                    (report, TimeSource::Vehicle, rest, alarm, last_event_at)
                }
                2 => postcard::from_bytes(bytes).ok()?,
                _ => return None,
            };
        let (id, timestamp, location, bearing, miles_per_hour, h3) = report.0;
        let (label, route_id, trip_id, direction_id, stop_id, reported_speed, meters, seconds) =
            report.1;
        let last = BusPositionSpeed {
            id,
            timestamp,
            location,
            bearing,
            miles_per_hour,
            h3,
            label,
            route_id,
            trip_id,
            direction_id,
            stop_id,
            reported_speed,
            meters,
            seconds,
            time_source,
            ..BusPositionSpeed::default()
        };
        let (status, heard_at, anchor, anchored_at, visits) = rest;
        Some(Self {
            status,
            anchor,
            anchored_at,
            visits,
            alarm,
            last_event_at,
            ..Self::new(last, None, heard_at)
        })
    }
}
