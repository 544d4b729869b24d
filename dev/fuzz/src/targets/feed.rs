//! A feed file, through the feed rules to the records of the position topic.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use kstreams::serdes::{Avro, Registry, Serde};
use prost::encoding::{bytes, float, uint64};
use rtd_feed::{EntityOutcome, PositionEncoder, Sequence, Snapshot, decode};
use rtd_model::BusPositionFeed;
use serde_json::json;

use super::{NOW, as_on_windows, assert_brief, captures};

/// In proportion to the allocation cap, as the default is to a machine.
pub const FEED_MAX_SIZE: usize = 256 << 10;

thread_local! {
    static REGISTRY: Registry = Registry::in_memory();
    static CODECS: std::cell::RefCell<(PositionEncoder, Avro<BusPositionFeed>)> =
        REGISTRY.with(|it| (PositionEncoder::new("positions", it), Avro::new(it)).into());
}

pub fn run(input: &[u8]) {
    let snapshot = match decode(input, FEED_MAX_SIZE) {
        Ok(snapshot) => snapshot,
        Err(error) => return assert_brief(error),
    };
    check(&snapshot);
    let mut admitted = snapshot.clone();
    Sequence::default().admit(&mut admitted);
    check(&admitted);
    if let Ok(text) = str::from_utf8(input)
        && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
    {
        let saved = decode(as_on_windows(text).as_bytes(), FEED_MAX_SIZE);
        assert_eq!(saved.expect("the same JSON is read").positions, snapshot.positions);
    }
}

pub fn check(snapshot: &Snapshot) {
    assert_eq!(snapshot.counts[EntityOutcome::Accepted], snapshot.positions.len() as u64);
    assert!(snapshot.vehicles <= snapshot.positions.len());
    snapshot.warnings().for_each(assert_brief);
    for position in &snapshot.positions {
        assert!(position.location.is_valid() && position.timestamp > 0);
        assert!(!position.id.trim().is_empty() && !position.has_oversized_text());
        CODECS.with_borrow_mut(|(encoder, reader)| {
            let record = encoder.encode(position, NOW).unwrap();
            assert_eq!(reader.decode_value(&record).as_ref(), Ok(position));
        });
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let json = json!({"header": {"timestamp": "1700000100"}, "entity": [
        {"id": 1, "isDeleted": false, "vehicle": {
            "trip": {"tripId": "t", "route_id": 15, "directionId": 1},
            "position": {"latitude": 39.75, "longitude": "-105", "bearing": 9e1, "speed": 4.5},
            "timestamp": 1_700_000_090, "stop_id": "s", "vehicle": {"id": "bus", "label": "l"},
        }},
        {"id": "2", "vehicle": {"position": {"latitude": 1, "longitude": 2}}},
    ]});
    let envelope = json!({"Status": "OK", "Response": {"Entities": json["entity"]}});
    let texts = [format!("{json:#}"), envelope.to_string().replace("4.5", "NaN")];
    let own = [protobuf(), gzip(&protobuf())].into_iter().chain(texts.map(String::into_bytes));
    own.chain(captures("gtfs-rt", false)).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn protobuf() -> Vec<u8> {
    let field = |tag, parts: &[Vec<u8>]| {
        let mut out = Vec::new();
        bytes::encode(tag, &parts.concat(), &mut out);
        out
    };
    let text = |tag, text: &str| field(tag, &[text.into()]);
    let number = |tag, number| {
        let mut out = Vec::new();
        uint64::encode(tag, &number, &mut out);
        out
    };
    let mut position = Vec::new();
    for (tag, value) in [(1, 39.75), (2, -105.0), (3, 90.0), (5, 4.5)] {
        float::encode(tag, &value, &mut position);
    }
    let vehicle = [
        field(1, &[text(1, "trip"), text(5, "15"), number(6, 1)]),
        field(2, &[position]),
        number(5, 1_700_000_090),
        text(7, "stop"),
        field(8, &[text(1, "bus"), text(2, "6001")]),
    ];
    let entity = |vehicle| field(2, &[text(1, "1"), number(2, 0), field(4, vehicle)]);
    let header = field(1, &[text(1, "2.0"), number(3, 1_700_000_100)]);
    [header, entity(&vehicle), entity(&vehicle[..2])].concat()
}
