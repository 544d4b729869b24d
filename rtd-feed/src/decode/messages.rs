//! The parts of `gtfs-realtime.proto` that the pipeline reads, for protobuf and for its JSON
//! rendering alike.
//!
//! Every field is optional and text is bytes, so that one incomplete entity or one id in a
//! legacy encoding cannot fail a snapshot.

use prost::Message;
use serde::Deserialize;

use super::scalars::{float, integer, text};

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct FeedHeader {
    #[prost(uint64, optional, tag = "3")]
    #[serde(deserialize_with = "integer")]
    pub timestamp: Option<u64>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct FeedEntity {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(deserialize_with = "text")]
    pub id: Vec<u8>,
    #[prost(bool, optional, tag = "2")]
    #[serde(alias = "isDeleted")]
    pub is_deleted: Option<bool>,
    #[prost(message, optional, tag = "4")]
    pub vehicle: Option<VehiclePosition>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct VehiclePosition {
    #[prost(message, optional, tag = "1")]
    pub trip: Option<TripDescriptor>,
    #[prost(message, optional, tag = "2")]
    pub position: Option<Position>,
    #[prost(uint64, optional, tag = "5")]
    #[serde(deserialize_with = "integer")]
    pub timestamp: Option<u64>,
    #[prost(bytes = "vec", tag = "7")]
    #[serde(alias = "stopId", deserialize_with = "text")]
    pub stop_id: Vec<u8>,
    #[prost(message, optional, tag = "8")]
    pub vehicle: Option<VehicleDescriptor>,
}

#[derive(Clone, PartialEq, Message, Deserialize)]
#[serde(default)]
pub(crate) struct TripDescriptor {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(alias = "tripId", deserialize_with = "text")]
    pub trip_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "5")]
    #[serde(alias = "routeId", deserialize_with = "text")]
    pub route_id: Vec<u8>,
    #[prost(uint64, optional, tag = "6")]
    #[serde(alias = "directionId", deserialize_with = "integer")]
    pub direction_id: Option<u64>,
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
