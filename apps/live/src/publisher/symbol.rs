//! A vehicle as the `MilStdSymbol` that MirrorCache's Java client decodes.

use std::collections::BTreeMap;

use prost::Message;
use rtd_model::BusPositionSpeed;
use uuid::Uuid;

use crate::wire::Payload;

const PAYLOAD_TYPE: &str = "org.cmapi.primitives.proto.CmapiProto$MilStdSymbol";

/// MIL-STD-2525C: a neutral civilian ground vehicle.
const SYMBOL_CODE: &str = "SNGPEVC--------";

/// The fields that we leave out default to 2525C, clamped to the ground.
#[derive(Clone, PartialEq, Message)]
struct MilStdSymbol {
    #[prost(string, tag = "1")]
    geo_id: String,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, tag = "3")]
    symbol_code: String,
    #[prost(message, repeated, tag = "6")]
    position: Vec<GeoPosition>,
    #[prost(btree_map = "string, string", tag = "7")]
    modifier: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
struct GeoPosition {
    #[prost(double, tag = "1")]
    latitude: f64,
    #[prost(double, tag = "2")]
    longitude: f64,
}

/// The client needs a UUID. This one is the same for a vehicle on every gateway and every run.
pub(super) fn geo_id(vehicle_key: &str) -> String {
    Uuid::new_v5(&Uuid::NAMESPACE_URL, format!("rtd:vehicle:{vehicle_key}").as_bytes()).to_string()
}

pub(super) fn payload(position: &BusPositionSpeed) -> Payload {
    let time = jiff::Timestamp::from_millisecond(position.timestamp).ok();
    let modifiers = [
        ("UNIQUE_DESIGNATOR_1", Some(position.id.clone())),
        ("SPEED", position.miles_per_hour.map(|speed| format!("{speed:.0} MPH"))),
        ("DIRECTION_OF_MOVEMENT", position.bearing.map(|bearing| format!("{bearing:.0}"))),
        ("DATE_TIME_GROUP", time.map(|time| time.strftime("%d%H%M%SZ%^b%Y").to_string())),
        ("ADDITIONAL_INFO_1", position.route_id.clone()),
        ("ADDITIONAL_INFO_2", position.feed.clone()),
        ("ADDITIONAL_INFO_3", position.headsign.clone()),
    ];
    let known = modifiers.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let symbol = MilStdSymbol {
        geo_id: geo_id(&position.key()),
        name: position.label.as_ref().unwrap_or(&position.id).clone(),
        symbol_code: SYMBOL_CODE.into(),
        position: vec![GeoPosition {
            latitude: position.location.lat,
            longitude: position.location.lon,
        }],
        modifier: known.collect(),
    };
    let data = symbol.encode_to_vec().into();
    Payload { id: symbol.geo_id, r#type: PAYLOAD_TYPE.into(), data }
}
