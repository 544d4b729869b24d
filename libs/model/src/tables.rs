//! The job's results as tables, for the sinks that keep history.

use kstreams_registry::AvroRecord;

use crate::{
    BusPositionSpeed, CellSpeed, Headway, Punctuality, RouteSpeed, SegmentSpeed, StopVisit,
    TripPerformed, TripUpdate, VehicleEvent, topics,
};

/// One kind of result. Each of its records has a `feed` and a `timestamp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Table {
    pub name: &'static str,
    pub default_topic: &'static str,
    pub schema: &'static str,
    /// The fields that tell a record from the others of its feed and timestamp. A replay writes a
    /// record again, and so does a window or a trip that goes on after the feed had ended.
    pub identity: &'static [&'static str],
    /// Of two records with one identity, the one with the greater sum of these fields knows more.
    pub counts: &'static [&'static str],
    pub needs_timetable: bool,
}

impl Table {
    pub const POSITIONS: Self =
        Self::of::<BusPositionSpeed>("positions", topics::ENRICHED, &["id"]);
    pub const CELL_SPEEDS: Self =
        Self::of::<CellSpeed>("cell_speeds", topics::CELL_SPEED, &["h3"]).growing(&["samples"]);
    pub const ROUTE_SPEEDS: Self =
        Self::of::<RouteSpeed>("route_speeds", topics::ROUTE_SPEED, &["routeId", "directionId"])
            .growing(&["samples"]);
    pub const EVENTS: Self =
        Self::of::<VehicleEvent>("events", topics::VEHICLE_EVENTS, &["id", "kind"]);
    pub const STOP_VISITS: Self = Self::of::<StopVisit>(
        "stop_visits",
        topics::STOP_VISITS,
        &["vehicle_id", "stop_id", "scheduled_stop_sequence"],
    )
    .scheduled();
    pub const TRIPS_PERFORMED: Self = Self::of::<TripPerformed>(
        "trips_performed",
        topics::TRIPS_PERFORMED,
        &["trip_id_performed"],
    )
    .growing(&["reports"])
    .scheduled();
    pub const SEGMENT_SPEEDS: Self = Self::of::<SegmentSpeed>(
        "segment_speeds",
        topics::SEGMENT_SPEEDS,
        &["vehicle_id", "from_stop_id", "to_stop_id"],
    )
    .scheduled();
    pub const HEADWAYS: Self =
        Self::of::<Headway>("headways", topics::HEADWAYS, &["vehicle_id", "stop_id"]).scheduled();
    pub const PUNCTUALITY: Self = Self::of::<Punctuality>(
        "punctuality",
        topics::PUNCTUALITY,
        &["route_id", "direction_id", "stop_id"],
    )
    .growing(&["scheduled", "early", "on_time", "late", "headways"])
    .scheduled();
    /// A record is a [`TripUpdate`], and a row is one of its stops. A trip's end is a tombstone.
    pub const PREDICTIONS: Self =
        Self::of::<TripUpdate>("predictions", topics::TRIP_UPDATES, &["vehicle_id"]).scheduled();

    pub const ALL: [Self; 10] = [
        Self::POSITIONS,
        Self::CELL_SPEEDS,
        Self::ROUTE_SPEEDS,
        Self::EVENTS,
        Self::STOP_VISITS,
        Self::TRIPS_PERFORMED,
        Self::SEGMENT_SPEEDS,
        Self::HEADWAYS,
        Self::PUNCTUALITY,
        Self::PREDICTIONS,
    ];

    /// Its topic in the pipeline that writes `enriched_topic`.
    pub fn topic(&self, enriched_topic: &str) -> String {
        match self.default_topic {
            topics::ENRICHED => enriched_topic.to_owned(),
            default => topics::beside(default, enriched_topic),
        }
    }

    const fn of<T: AvroRecord>(
        name: &'static str,
        default_topic: &'static str,
        identity: &'static [&'static str],
    ) -> Self {
        Self {
            name,
            default_topic,
            schema: T::SCHEMA,
            identity,
            counts: &[],
            needs_timetable: false,
        }
    }

    const fn growing(self, counts: &'static [&'static str]) -> Self {
        Self { counts, ..self }
    }

    const fn scheduled(self) -> Self {
        Self { needs_timetable: true, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_table_has_the_fields_that_it_names() {
        for table in Table::ALL {
            let schema: serde_json::Value = serde_json::from_str(table.schema).unwrap();
            let fields = schema["fields"].as_array().unwrap();
            for name in [table.identity, table.counts, &["feed", "timestamp"]].concat() {
                assert!(fields.iter().any(|field| field["name"] == name), "{}: {name}", table.name);
            }
        }
    }
}
