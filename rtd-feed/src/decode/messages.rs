//! The parts of `gtfs-realtime.proto` that the pipeline reads, for protobuf and for its JSON
//! rendering alike.
//!
//! Every field is optional and text is bytes, so that one incomplete entity or one id in a
//! legacy encoding cannot fail a snapshot.

use prost::Message;
use serde::Deserialize;

use super::enums::{Occupancy, Relationship, Status, word};
use super::keys::message;
use super::scalars::{flag, float, integer, or_unknown, text, time};

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct FeedHeader {
    #[prost(uint64, optional, tag = "3")]
    #[serde(deserialize_with = "time")]
    pub timestamp: Option<u64>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct FeedEntity {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "text")]
    pub id: Vec<u8>,
    #[prost(bool, optional, tag = "2")]
    #[serde(deserialize_with = "flag")]
    pub is_deleted: Option<bool>,
    #[prost(message, optional, tag = "3")]
    #[serde(deserialize_with = "message")]
    pub trip_update: Option<TripUpdate>,
    #[prost(message, optional, tag = "4")]
    #[serde(deserialize_with = "message")]
    pub vehicle: Option<VehiclePosition>,
}

/// Only noticed, to say that the wrong feed was given.
#[derive(Clone, PartialEq, Message, Deserialize)]
pub(crate) struct TripUpdate {}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct VehiclePosition {
    #[prost(message, optional, tag = "1")]
    #[serde(deserialize_with = "message")]
    pub trip: Option<TripDescriptor>,
    #[prost(message, optional, tag = "2")]
    #[serde(deserialize_with = "message")]
    pub position: Option<Position>,
    #[prost(int32, optional, tag = "3")]
    #[serde(deserialize_with = "or_unknown")]
    pub current_stop_sequence: Option<i32>,
    #[prost(int32, optional, tag = "4")]
    #[serde(deserialize_with = "word::<Status, _>")]
    pub current_status: Option<i32>,
    #[prost(uint64, optional, tag = "5")]
    #[serde(deserialize_with = "time")]
    pub timestamp: Option<u64>,
    #[prost(bytes = "vec", tag = "7")]
    #[serde(deserialize_with = "text")]
    pub stop_id: Vec<u8>,
    #[prost(message, optional, tag = "8")]
    #[serde(deserialize_with = "message")]
    pub vehicle: Option<VehicleDescriptor>,
    #[prost(int32, optional, tag = "9")]
    #[serde(deserialize_with = "word::<Occupancy, _>")]
    pub occupancy_status: Option<i32>,
    #[prost(int32, optional, tag = "10")]
    #[serde(deserialize_with = "or_unknown")]
    pub occupancy_percentage: Option<i32>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct TripDescriptor {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "text")]
    pub trip_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    #[serde(deserialize_with = "text")]
    pub start_time: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    #[serde(deserialize_with = "text")]
    pub start_date: Vec<u8>,
    #[prost(int32, optional, tag = "4")]
    #[serde(deserialize_with = "word::<Relationship, _>")]
    pub schedule_relationship: Option<i32>,
    #[prost(bytes = "vec", tag = "5")]
    #[serde(deserialize_with = "text")]
    pub route_id: Vec<u8>,
    #[prost(uint64, optional, tag = "6")]
    #[serde(deserialize_with = "integer")]
    pub direction_id: Option<u64>,
    #[prost(message, optional, tag = "7")]
    #[serde(deserialize_with = "message")]
    pub modified_trip: Option<ModifiedTripSelector>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct ModifiedTripSelector {
    #[prost(bytes = "vec", tag = "2")]
    #[serde(deserialize_with = "text")]
    pub affected_trip_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "3")]
    #[serde(deserialize_with = "text")]
    pub start_time: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    #[serde(deserialize_with = "text")]
    pub start_date: Vec<u8>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct Position {
    #[prost(float, optional, tag = "1")]
    #[serde(deserialize_with = "float")]
    pub latitude: Option<f32>,
    #[prost(float, optional, tag = "2")]
    #[serde(deserialize_with = "float")]
    pub longitude: Option<f32>,
    #[prost(float, optional, tag = "3")]
    #[serde(deserialize_with = "float")]
    pub bearing: Option<f32>,
    #[prost(double, optional, tag = "4")]
    #[serde(deserialize_with = "or_unknown")]
    pub odometer: Option<f64>,
    #[prost(float, optional, tag = "5")]
    #[serde(deserialize_with = "float")]
    pub speed: Option<f32>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct VehicleDescriptor {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "text")]
    pub id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    #[serde(deserialize_with = "text")]
    pub label: Vec<u8>,
}
