//! Decoding, from bytes to records or to an error that names the cause.

use std::io::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message;
use rtd_model::{BusPositionFeed, Location};
use serde_json::json;

use super::messages::*;
use super::*;
use crate::EntityOutcome;

const LIMIT: usize = 4 << 20;

#[derive(Message)]
struct FeedMessage {
    #[prost(message, optional, tag = "1")]
    header: Option<FeedHeader>,
    #[prost(message, repeated, tag = "2")]
    entity: Vec<FeedEntity>,
}

fn protobuf(id: &[u8], timestamp: u64, latitude: f32) -> Vec<u8> {
    let vehicle = VehiclePosition {
        trip: Some(TripDescriptor {
            trip_id: b"t".into(),
            route_id: b"15".into(),
            direction_id: Some(1),
            start_time: b"08:01:00".into(),
            start_date: b"20231114".into(),
            schedule_relationship: Some(5),
            modified_trip: None,
        }),
        position: Some(Position {
            latitude: Some(latitude),
            longitude: Some(-105.0),
            bearing: Some(90.0),
            speed: Some(4.5),
            odometer: Some(1200.5),
        }),
        timestamp: Some(timestamp),
        stop_id: b"s".into(),
        current_status: Some(0),
        current_stop_sequence: Some(7),
        occupancy_status: Some(2),
        occupancy_percentage: Some(40),
        vehicle: Some(VehicleDescriptor { id: id.into(), label: b"l".into() }),
    };
    let entity = vec![FeedEntity { vehicle: Some(vehicle), ..FeedEntity::default() }];
    FeedMessage { header: Some(FeedHeader { timestamp: Some(timestamp) }), entity }.encode_to_vec()
}

/// A protobuf feed of one vehicle.
pub(crate) fn sample(timestamp: u64) -> Vec<u8> {
    protobuf(b"bus", timestamp, 39.75)
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_field_arrives_plain_or_gzipped() {
    let expected = [BusPositionFeed {
        id: "bus".into(),
        timestamp: 1_700_000_000_000,
        location: Location { lon: -105.0, lat: 39.75 },
        bearing: Some(90.0),
        label: Some("l".into()),
        route_id: Some("15".into()),
        trip_id: Some("t".into()),
        direction_id: Some(1),
        stop_id: Some("s".into()),
        reported_speed: Some(4.5),
        time_source: rtd_model::TimeSource::Vehicle,
        feed: None,
        current_status: Some("INCOMING_AT".into()),
        current_stop_sequence: Some(7),
        start_date: Some("20231114".into()),
        start_time: Some("08:01:00".into()),
        schedule_relationship: Some("REPLACEMENT".into()),
        occupancy_status: Some("FEW_SEATS_AVAILABLE".into()),
        occupancy_percentage: Some(40),
        odometer: Some(1200.5),
    }];
    let plain = sample(1_700_000_000);
    for bytes in [gzip(&gzip(&plain)), gzip(&plain), plain] {
        assert_eq!(decode(&bytes, LIMIT).unwrap().positions, expected);
    }
}

#[test]
fn an_id_in_another_encoding_is_kept() {
    let snapshot = decode(&protobuf(b"\x90\xff7", 1, 39.0), LIMIT).unwrap();
    assert_eq!(snapshot.positions[0].id, "\u{fffd}\u{fffd}7");
}

#[test]
fn a_header_whose_length_looks_like_text_is_still_protobuf() {
    for length in *b"{<" {
        let mut bytes = vec![0x0a, length, 0x0a, length - 2];
        bytes.resize(usize::from(length) + 2, b'2');
        bytes.extend(sample(1));
        assert_eq!(decode(&bytes, LIMIT).unwrap().positions.len(), 1);
    }
}

#[test]
fn errors_name_the_cause() {
    let whole = sample(1_700_000_000);
    let zipped = gzip(&whole);
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (b"\r\n", "empty"),
        (b"\n<!DOCTYPE html><html>Sign in</html>", "HTML"),
        (b"PK\x03\x04", "zip"),
        (b"Service unavailable", "not GTFS-Realtime"),
        (br#"{"error": "no key"}"#, "neither a header nor vehicles"),
        (br#"{"header": {}, "entity": [{"id""#, "JSON is cut off"),
        (br#"{"header": {}, "entity": [7]}"#, "none of its entities"),
        (br#"{"header": {}, "buses": [{"lat": 1}, {"lat": 2}]}"#, "the list under \"buses\""),
        (br#"{"a": [{"vehicle": {}}], "b": [{"vehicle": {}}]}"#, "both \"a\" and \"b\""),
        (br#"{"header": {"timestamp": "2023-11-14 22:13:20"}}"#, "with an offset from UTC"),
        (br#"{"header": {}} {"header": {}}"#, "several snapshots"),
        (b"header {\n  timestamp: 1\n}", "text form"),
        (&whole[..whole.len() - 3], "protobuf is cut off"),
        (&zipped[..zipped.len() - 3], "gzip data is cut off"),
    ] {
        let error = decode(bytes, LIMIT).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}, expected {cause}");
    }
}

#[test]
fn a_feed_without_vehicles_is_an_empty_snapshot() {
    for text in
        [r#"{"header": {"timestamp": 5}}"#, r#"{"header": {"timestamp": 5}, "entity": null}"#]
    {
        let expected = Snapshot { timestamp: Some(5000), time: Some(5000), ..Snapshot::default() };
        assert_eq!(decode(text.as_bytes(), LIMIT).unwrap(), expected);
    }
}

#[test]
fn every_rendering_of_json_gives_the_same_record() {
    let entity = r#"{"id": "NaN", "vehicle": {"timestamp": 1700000000,
        "position": {"latitude": 39.75, "longitude": -105, "bearing": null}}}"#;
    let plain = format!(r#"{{"header": {{"timestamp": 1700000000}}, "entity": [{entity}]}}"#);
    let expected = decode(plain.as_bytes(), LIMIT).unwrap().positions;
    assert_eq!(expected[0].id, "NaN");
    let renderings = [
        format!("[{entity}]"),
        format!("[{plain}]"),
        format!(r#"{{"header": {{"ok": 1}}, "notes": [{{}}], "a": {{"b": {plain}}}}}"#),
        format!(r#"{{"errors": [], "data": [{entity}]}}"#),
        format!(r#"{{"Entities": {entity}}}"#),
        plain.replace("position", "POSITION").replace("timestamp", "TimeStamp"),
        plain.replace("1700000000", r#""2023-11-14T15:13:20-07:00""#),
        plain.replace("1700000000", r#"{"low": 1700000000, "high": 0, "unsigned": true}"#),
        plain.replace("null", "NaN"),
        plain.replace("null", "-Infinity"),
    ];
    let utf16 = format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in renderings.map(String::into_bytes).into_iter().chain([utf16]) {
        let text = String::from_utf8_lossy(&bytes);
        assert_eq!(decode(&bytes, LIMIT).expect(&text).positions, expected, "{text}");
    }
}

#[test]
fn joined_messages_date_their_own_vehicles() {
    let undated = |time: u8| {
        let mut message = FeedMessage::decode(&sample(time.into())[..]).unwrap();
        message.entity[0].vehicle.as_mut().unwrap().timestamp = None;
        message.encode_to_vec()
    };
    let snapshot = decode(&[undated(10), undated(40)].concat(), LIMIT).unwrap();
    assert!(snapshot.positions.iter().map(|it| it.timestamp).eq([10_000, 40_000]));
}

#[test]
fn a_feed_of_trip_updates_is_named() {
    for bytes in [&b"\x0a\x02\x18\x01\x12\x02\x1a\x00"[..], br#"[{"tripUpdate": {"trip": {}}}]"#] {
        let warning = decode(bytes, LIMIT).unwrap().warnings().next().unwrap();
        assert!(warning.contains("it is a TripUpdates feed"), "{warning}");
    }
}

#[test]
fn a_malformed_entity_fails_alone() {
    let json = br#"{"entity": [{"vehicle": {"position": {"latitude": "north"}}},
        {"id": 7, "vehicle": {"timestamp": 1, "position": {"latitude": 1, "longitude": 2}}}]}"#;
    let protobuf = [&[0x12, 2, 0x22, 9][..], &sample(1)].concat();
    for bytes in [&json[..], &protobuf] {
        let snapshot = decode(bytes, LIMIT).unwrap();
        assert_eq!((snapshot.positions.len(), snapshot.counts[EntityOutcome::Malformed]), (1, 1));
        assert!(snapshot.first_fault.unwrap().starts_with("entity 1: "));
    }
}

#[test]
fn the_size_limit_holds_after_decompression() {
    let exact = sample(1);
    assert!(decode(&exact, exact.len()).is_ok());
    assert!(matches!(decode(&exact, exact.len() - 1), Err(DecodeError::TooLarge(_))));
    let bomb = gzip(&[0; 100_000]);
    assert!(matches!(decode(&bomb, 10_000), Err(DecodeError::TooLargeDecompressed(_))));
    let empty_members = gzip(&gzip(b"").repeat(50_000));
    assert!(decode(&empty_members, LIMIT).unwrap_err().to_string().contains("empty packing"));
}

#[test]
fn a_flood_of_empty_entities_is_refused() {
    let protobuf = [0x12, 0].repeat(MAX_ENTITIES + 1);
    let json = format!(r#"{{"entity": [{}{{}}]}}"#, "{},".repeat(MAX_ENTITIES));
    for bytes in [&protobuf, json.as_bytes()] {
        let error = decode(bytes, LIMIT).unwrap_err().to_string();
        assert!(error.contains("more than 500000 entities"), "{error}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn both_json_spellings_give_what_protobuf_gives(
        id in "\\PC{0,12}",
        timestamp in 0..4_000_000_000_000u64,
        latitude in -95.0..95.0f32,
    ) {
        let snake = json!({"header": {"timestamp": timestamp}, "entity": [{"vehicle": {
            "trip": {"trip_id": "t", "route_id": "15", "direction_id": 1, "start_time": "08:01:00",
                "start_date": "20231114", "schedule_relationship": "REPLACEMENT"},
            "current_status": "INCOMING_AT", "current_stop_sequence": 7,
            "occupancy_status": "FEW_SEATS_AVAILABLE", "occupancy_percentage": 40,
            "position": {"latitude": latitude, "longitude": -105, "bearing": 90, "speed": 4.5, "odometer": 1200.5},
            "timestamp": timestamp, "stop_id": "s", "vehicle": {"id": id, "label": "l"},
        }}]});
        let camel = json!({"entity": [{"isDeleted": false, "vehicle": {
            "trip": {"tripId": "t", "routeId": 15, "directionId": "1", "StartTime": "08:01:00",
                "START-DATE": 20231114, "scheduleRelationship": 5},
            "currentStatus": "IncomingAt", "currentStopSequence": "7",
            "occupancyStatus": "2", "occupancyPercentage": 40.0,
            "position": {"latitude": latitude.to_string(), "longitude": "-105", "bearing": "9e1", "speed": "4.5", "Odometer": "1200.5"},
            "timestamp": timestamp.to_string(), "stopId": "s", "vehicle": {"id": id, "label": "l"},
        }}], "header": {"timestamp": timestamp.to_string()}});
        let expected = decode(&protobuf(id.as_bytes(), timestamp, latitude), LIMIT).unwrap();
        for text in [snake.to_string(), format!("\u{feff}\r\n{camel:#}")] {
            prop_assert_eq!(&decode(text.as_bytes(), LIMIT).unwrap(), &expected);
        }
    }

    #[test]
    fn damaged_protobuf_gives_an_error_or_valid_records(damage in vec((0..200usize, any::<u8>()), 1..6)) {
        let mut bytes = [sample(1_700_000_000), sample(1_700_000_030)].concat();
        let length = bytes.len();
        for (at, byte) in damage {
            bytes[at % length] = byte;
        }
        if let Ok(snapshot) = decode(&bytes, LIMIT) {
            prop_assert_eq!(snapshot.counts[EntityOutcome::Accepted], snapshot.positions.len() as u64);
            for record in snapshot.positions {
                prop_assert!(record.location.is_valid() && !record.id.is_empty() && record.timestamp > 0);
            }
        }
    }
}
