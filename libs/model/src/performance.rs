//! The records that a timetable makes possible. Their fields are in schema order and have the names
//! of TIDES; the schemas in `schemas/` document each. Instants are epoch milliseconds.

use kstreams_registry::{AvroRecord, Direct, avro_datum};
use serde::{Deserialize, Serialize};

use crate::{Adherence, Location, Spacing};

/// A vehicle at a stop, in the form of TIDES.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StopVisit {
    pub feed: Option<String>,
    pub timestamp: i64,
    pub service_date: String,
    pub trip_id_performed: String,
    pub trip_stop_sequence: i32,
    pub scheduled_stop_sequence: Option<i64>,
    pub pattern_id: String,
    pub vehicle_id: String,
    pub trip_id_scheduled: Option<String>,
    pub route_id: String,
    pub route_name: String,
    pub direction_id: Option<i32>,
    pub stop_id: String,
    pub stop_name: String,
    pub location: Location,
    pub timepoint: bool,
    pub schedule_arrival_time: Option<i64>,
    pub schedule_departure_time: Option<i64>,
    pub actual_arrival_time: Option<i64>,
    pub actual_departure_time: Option<i64>,
    pub dwell: Option<i32>,
    pub distance: Option<i32>,
    pub along_meters: f64,
    pub schedule_relationship: String,
    pub delay_seconds: Option<f64>,
    pub adherence: Option<Adherence>,
    pub report_before: Option<i64>,
    pub report_after: Option<i64>,
    pub timetable: String,
}

avro_datum!(StopVisit {
    feed,
    timestamp,
    service_date,
    trip_id_performed,
    trip_stop_sequence,
    scheduled_stop_sequence,
    pattern_id,
    vehicle_id,
    trip_id_scheduled,
    route_id,
    route_name,
    direction_id,
    stop_id,
    stop_name,
    location,
    timepoint,
    schedule_arrival_time,
    schedule_departure_time,
    actual_arrival_time,
    actual_departure_time,
    dwell,
    distance,
    along_meters,
    schedule_relationship,
    delay_seconds,
    adherence,
    report_before,
    report_after,
    timetable
});

impl AvroRecord for StopVisit {
    const SCHEMA: &str = include_str!("../schemas/StopVisit.avsc");
    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
}

/// A trip that was seen, in the form of TIDES.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TripPerformed {
    pub feed: Option<String>,
    pub timestamp: i64,
    pub service_date: String,
    pub trip_id_performed: String,
    pub vehicle_id: String,
    pub trip_id_scheduled: Option<String>,
    pub route_id: String,
    pub route_name: String,
    pub direction_id: Option<i32>,
    pub route_type: Option<String>,
    pub shape_id: Option<String>,
    pub pattern_id: String,
    pub block_id: Option<String>,
    pub trip_start_stop_id: String,
    pub trip_end_stop_id: String,
    pub schedule_trip_start: Option<i64>,
    pub schedule_trip_end: Option<i64>,
    pub actual_trip_start: Option<i64>,
    pub actual_trip_end: Option<i64>,
    pub trip_type: String,
    pub schedule_relationship: String,
    pub reports: i64,
    pub timetable: String,
}

impl AvroRecord for TripPerformed {
    const SCHEMA: &str = include_str!("../schemas/TripPerformed.avsc");
}

/// A vehicle between two successive stops.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SegmentSpeed {
    pub feed: Option<String>,
    pub timestamp: i64,
    pub service_date: String,
    pub trip_id_performed: String,
    pub vehicle_id: String,
    pub route_id: String,
    pub route_name: String,
    pub direction_id: Option<i32>,
    pub from_stop_id: String,
    pub from_stop_name: String,
    pub to_stop_id: String,
    pub to_stop_name: String,
    pub start_time: i64,
    pub meters: f64,
    pub seconds: f64,
    pub miles_per_hour: f64,
    pub scheduled_seconds: Option<f64>,
    pub location: Location,
    pub path: String,
    pub timetable: String,
}

avro_datum!(SegmentSpeed {
    feed,
    timestamp,
    service_date,
    trip_id_performed,
    vehicle_id,
    route_id,
    route_name,
    direction_id,
    from_stop_id,
    from_stop_name,
    to_stop_id,
    to_stop_name,
    start_time,
    meters,
    seconds,
    miles_per_hour,
    scheduled_seconds,
    location,
    path,
    timetable
});

impl AvroRecord for SegmentSpeed {
    const SCHEMA: &str = include_str!("../schemas/SegmentSpeed.avsc");
    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
}

/// A departure that follows another of its route and direction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Headway {
    pub feed: Option<String>,
    pub timestamp: i64,
    pub service_date: String,
    pub trip_id_performed: String,
    pub vehicle_id: String,
    pub route_id: String,
    pub route_name: String,
    pub direction_id: Option<i32>,
    pub stop_id: String,
    pub stop_name: String,
    pub location: Location,
    pub departure_time: i64,
    pub seconds: f64,
    pub scheduled_seconds: Option<f64>,
    pub previous_vehicle_id: String,
    pub spacing: Option<Spacing>,
}

avro_datum!(Headway {
    feed,
    timestamp,
    service_date,
    trip_id_performed,
    vehicle_id,
    route_id,
    route_name,
    direction_id,
    stop_id,
    stop_name,
    location,
    departure_time,
    seconds,
    scheduled_seconds,
    previous_vehicle_id,
    spacing
});

impl AvroRecord for Headway {
    const SCHEMA: &str = include_str!("../schemas/Headway.avsc");
    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
}

/// How one route served one stop, in one direction, during one hour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Punctuality {
    pub feed: Option<String>,
    pub timestamp: i64,
    pub end_time: i64,
    pub route_id: String,
    pub route_name: String,
    pub direction_id: Option<i32>,
    pub stop_id: String,
    pub stop_name: String,
    pub location: Location,
    pub scheduled: i64,
    pub early: i64,
    pub on_time: i64,
    pub late: i64,
    pub on_time_share: Option<f64>,
    pub coverage: Option<f64>,
    pub headways: i64,
    pub bunched: i64,
    pub gapped: i64,
    pub headway_seconds: f64,
    pub headway_squares: f64,
    pub scheduled_headway_seconds: f64,
    pub scheduled_headway_squares: f64,
    pub excess_wait_seconds: Option<f64>,
}

impl AvroRecord for Punctuality {
    const SCHEMA: &str = include_str!("../schemas/Punctuality.avsc");
}

/// What is predicted of a trip, as of one report.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TripUpdate {
    pub feed: Option<String>,
    pub timestamp: i64,
    pub vehicle_id: String,
    pub label: Option<String>,
    pub trip_id: String,
    pub service_date: String,
    pub start_time: Option<String>,
    pub route_id: String,
    pub route_name: String,
    pub direction_id: Option<i32>,
    pub headsign: Option<String>,
    pub schedule_relationship: String,
    pub delay_seconds: Option<f64>,
    pub timetable: String,
    pub stops: Vec<Prediction>,
}

avro_datum!(TripUpdate {
    feed,
    timestamp,
    vehicle_id,
    label,
    trip_id,
    service_date,
    start_time,
    route_id,
    route_name,
    direction_id,
    headsign,
    schedule_relationship,
    delay_seconds,
    timetable,
    stops
});

impl AvroRecord for TripUpdate {
    const SCHEMA: &str = include_str!("../schemas/TripUpdate.avsc");
    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
}

/// One stop of a [`TripUpdate`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub stop_sequence: i64,
    pub stop_id: String,
    pub arrival_time: i64,
    pub departure_time: i64,
    pub scheduled_time: Option<i64>,
}

avro_datum!(Prediction { stop_sequence, stop_id, arrival_time, departure_time, scheduled_time });

#[cfg(test)]
mod tests {
    use kstreams_core::RawRecord;
    use kstreams_core::serdes::Serde;
    use kstreams_registry::{Avro, Registry};

    use super::*;

    fn assert_follows_its_schema<T: AvroRecord + PartialEq + std::fmt::Debug>(record: T) {
        let registry = Registry::in_memory();
        let mut serde = Avro::<T>::new(&registry);
        let raw = RawRecord::new("t", "k", serde.encode_value("t", &record).unwrap(), 0);
        assert_eq!(serde.decode_value(&raw).unwrap(), record);
        assert_eq!(Avro::any(&registry).decode_value(&raw).unwrap(), serde_json::json!(record));
    }

    #[test]
    fn each_record_follows_its_schema() {
        let (adherence, actual_arrival_time) = (Some(Adherence::OnTime), Some(7));
        assert_follows_its_schema(StopVisit {
            adherence,
            actual_arrival_time,
            ..Default::default()
        });
        assert_follows_its_schema(TripPerformed::default());
        assert_follows_its_schema(SegmentSpeed::default());
        assert_follows_its_schema(Headway { spacing: Some(Spacing::Gapped), ..Default::default() });
        assert_follows_its_schema(Punctuality::default());
        assert_follows_its_schema(TripUpdate {
            stops: vec![Prediction::default()],
            ..Default::default()
        });
    }
}
