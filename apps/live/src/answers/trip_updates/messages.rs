//! The parts of `gtfs-realtime.proto` that a TripUpdates feed has. Its enums are numbers here.

use prost::Message;

pub const FULL_DATASET: i32 = 0;

/// Of a trip, and also of a stop.
pub const SCHEDULED: i32 = 0;
pub const TRIP_ADDED: i32 = 1;
pub const TRIP_UNSCHEDULED: i32 = 2;
pub const TRIP_DUPLICATED: i32 = 6;
pub const STOP_UNSCHEDULED: i32 = 3;

#[derive(Clone, PartialEq, Message)]
pub struct FeedMessage {
    #[prost(message, optional, tag = "1")]
    pub header: Option<FeedHeader>,
    #[prost(message, repeated, tag = "2")]
    pub entity: Vec<FeedEntity>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FeedHeader {
    #[prost(string, required, tag = "1")]
    pub gtfs_realtime_version: String,
    #[prost(int32, required, tag = "2")]
    pub incrementality: i32,
    #[prost(int64, required, tag = "3")]
    pub timestamp: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct FeedEntity {
    #[prost(string, required, tag = "1")]
    pub id: String,
    #[prost(message, required, tag = "3")]
    pub trip_update: TripUpdate,
}

#[derive(Clone, PartialEq, Message)]
pub struct TripUpdate {
    #[prost(message, required, tag = "1")]
    pub trip: TripDescriptor,
    #[prost(message, repeated, tag = "2")]
    pub stop_time_update: Vec<StopTimeUpdate>,
    #[prost(message, required, tag = "3")]
    pub vehicle: VehicleDescriptor,
    #[prost(int64, required, tag = "4")]
    pub timestamp: i64,
    #[prost(int32, optional, tag = "5")]
    pub delay: Option<i32>,
    #[prost(message, optional, tag = "6")]
    pub trip_properties: Option<TripProperties>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TripDescriptor {
    #[prost(string, required, tag = "1")]
    pub trip_id: String,
    #[prost(string, optional, tag = "2")]
    pub start_time: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub start_date: Option<String>,
    #[prost(int32, required, tag = "4")]
    pub schedule_relationship: i32,
    #[prost(string, required, tag = "5")]
    pub route_id: String,
    #[prost(int32, optional, tag = "6")]
    pub direction_id: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TripProperties {
    #[prost(string, required, tag = "1")]
    pub trip_id: String,
    #[prost(string, optional, tag = "2")]
    pub start_date: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub start_time: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct VehicleDescriptor {
    #[prost(string, required, tag = "1")]
    pub id: String,
    #[prost(string, optional, tag = "2")]
    pub label: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StopTimeUpdate {
    #[prost(int64, required, tag = "1")]
    pub stop_sequence: i64,
    #[prost(message, required, tag = "2")]
    pub arrival: StopTimeEvent,
    #[prost(message, required, tag = "3")]
    pub departure: StopTimeEvent,
    #[prost(string, required, tag = "4")]
    pub stop_id: String,
    #[prost(int32, required, tag = "5")]
    pub schedule_relationship: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct StopTimeEvent {
    #[prost(int64, required, tag = "2")]
    pub time: i64,
}
