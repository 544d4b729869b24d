//! The records of the fleet analytics. Their fields are in schema order; the schemas in `schemas/`
//! document each.

use kstreams_registry::{AvroRecord, Datum, Direct, avro_datum};
use serde::{Deserialize, Serialize};

use crate::{BusPositionSpeed, Location, Match, TimeSource};

/// The speed in one H3 cell during one window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CellSpeed {
    pub h3: String,
    pub location: Location,
    pub timestamp: i64,
    pub end_timestamp: i64,
    pub meters: f64,
    pub seconds: f64,
    pub miles_per_hour: f64,
    pub samples: i64,
    pub vehicles: i64,
    pub feed: Option<String>,
}

avro_datum!(CellSpeed {
    h3,
    location,
    timestamp,
    end_timestamp,
    meters,
    seconds,
    miles_per_hour,
    samples,
    vehicles,
    feed
});

impl AvroRecord for CellSpeed {
    const SCHEMA: &str = include_str!("../schemas/CellSpeed.avsc");
    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
}

/// The speed on one route, in one direction, during one window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RouteSpeed {
    pub route_id: String,
    pub direction_id: Option<i32>,
    pub timestamp: i64,
    pub end_timestamp: i64,
    pub meters: f64,
    pub seconds: f64,
    pub miles_per_hour: f64,
    pub samples: i64,
    pub vehicles: i64,
    pub feed: Option<String>,
}

impl AvroRecord for RouteSpeed {
    const SCHEMA: &str = include_str!("../schemas/RouteSpeed.avsc");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Silent,
    Stuck,
    Recovered,
    OffRoute,
    Bunched,
}

impl EventKind {
    /// Its name in tables and on the map. An Avro symbol cannot have the hyphen.
    pub fn name(self) -> &'static str {
        match self {
            Self::Silent => "silent",
            Self::Stuck => "stuck",
            Self::Recovered => "recovered",
            Self::OffRoute => "off-route",
            Self::Bunched => "bunched",
        }
    }
}

/// An alarm about a vehicle in service, or the end of one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VehicleEvent {
    pub id: String,
    pub timestamp: i64,
    pub kind: EventKind,
    pub location: Location,
    pub route_id: Option<String>,
    pub label: Option<String>,
    pub seconds: f64,
    pub trip_id: Option<String>,
    pub stop_id: Option<String>,
    pub feed: Option<String>,
}

impl AvroRecord for VehicleEvent {
    const SCHEMA: &str = include_str!("../schemas/VehicleEvent.avsc");
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VehicleStatus {
    Active,
    Stuck,
    Silent,
}

impl Datum for VehicleStatus {
    fn write(&self, out: &mut Vec<u8>) {
        (*self as i32).write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let symbols = [Self::Active, Self::Stuck, Self::Silent];
        symbols.get(usize::try_from(i32::read(bytes)?).ok()?).copied()
    }
}

/// A vehicle's last enriched record, and its status. It can also be read as a [`BusPositionSpeed`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VehicleState {
    pub id: String,
    pub timestamp: i64,
    pub location: Location,
    pub bearing: Option<f64>,
    pub miles_per_hour: Option<f64>,
    pub h3: String,
    pub label: Option<String>,
    pub route_id: Option<String>,
    pub trip_id: Option<String>,
    pub direction_id: Option<i32>,
    pub stop_id: Option<String>,
    pub reported_speed: Option<f64>,
    pub meters: Option<f64>,
    pub seconds: Option<f64>,
    pub status: VehicleStatus,
    #[serde(default)]
    pub time_source: TimeSource,
    pub feed: Option<String>,
    pub current_status: Option<String>,
    pub current_stop_sequence: Option<i64>,
    pub start_date: Option<String>,
    pub start_time: Option<String>,
    pub schedule_relationship: Option<String>,
    pub occupancy_status: Option<String>,
    pub occupancy_percentage: Option<i64>,
    pub odometer: Option<f64>,
    #[serde(rename = "match")]
    pub matching: Option<Match>,
    pub along_meters: Option<f64>,
    pub delay_seconds: Option<f64>,
    pub next_stop_id: Option<String>,
    pub route_name: Option<String>,
    pub headsign: Option<String>,
    pub service_date: Option<String>,
    pub layover: Option<bool>,
    pub timetable: Option<String>,
}

avro_datum!(VehicleState {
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
    status,
    time_source,
    feed,
    current_status,
    current_stop_sequence,
    start_date,
    start_time,
    schedule_relationship,
    occupancy_status,
    occupancy_percentage,
    odometer,
    matching,
    along_meters,
    delay_seconds,
    next_stop_id,
    route_name,
    headsign,
    service_date,
    layover,
    timetable
});

impl VehicleState {
    pub fn new(last: BusPositionSpeed, status: VehicleStatus) -> Self {
        Self {
            id: last.id,
            timestamp: last.timestamp,
            location: last.location,
            bearing: last.bearing,
            miles_per_hour: last.miles_per_hour,
            h3: last.h3,
            label: last.label,
            route_id: last.route_id,
            trip_id: last.trip_id,
            direction_id: last.direction_id,
            stop_id: last.stop_id,
            reported_speed: last.reported_speed,
            meters: last.meters,
            seconds: last.seconds,
            status,
            time_source: last.time_source,
            feed: last.feed,
            current_status: last.current_status,
            current_stop_sequence: last.current_stop_sequence,
            start_date: last.start_date,
            start_time: last.start_time,
            schedule_relationship: last.schedule_relationship,
            occupancy_status: last.occupancy_status,
            occupancy_percentage: last.occupancy_percentage,
            odometer: last.odometer,
            matching: last.matching,
            along_meters: last.along_meters,
            delay_seconds: last.delay_seconds,
            next_stop_id: last.next_stop_id,
            route_name: last.route_name,
            headsign: last.headsign,
            service_date: last.service_date,
            layover: last.layover,
            timetable: last.timetable,
        }
    }
}

impl AvroRecord for VehicleState {
    const SCHEMA: &str = include_str!("../schemas/VehicleState.avsc");
    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
}
