//! An Avro frame under one of several writer schemas, read in each way that the stages read one.
//! An enriched record goes on to the map and to the MQTT encoders.

use std::cell::RefCell;

use h3o::Resolution;
use kstreams::RawRecord;
use kstreams::serdes::{Avro, AvroRecord, Place, Registry, Serde, SerdeError};
use mec_sink::fuzzing::{BsmWriter, Reach, as_json};
use rtd_live::fuzzing::{Fleet, Hub, Mutex, Publisher};
use rtd_model::{BusPositionFeed, BusPositionSpeed};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{NOW, assert_brief, position};

const TOPIC: &str = "topic";

/// What other producers might register: every type, recursion, and items that take no bytes.
const FOREIGN_SCHEMAS: [&str; 4] = [
    include_str!("../../../e2e/java-schemas/BusPositionFeed.avsc"),
    r#"{"type": "record", "name": "Every", "fields": [
        {"name": "timestamp", "type": ["null", "string", "int", "float", "boolean", "bytes"]},
        {"name": "id", "type": {"type": "enum", "name": "Id", "symbols": ["A", "B"]}},
        {"name": "label", "type": {"type": "fixed", "name": "Two", "size": 2}},
        {"name": "bearing", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "location", "type": {"type": "map", "values": "double"}}]}"#,
    r#"{"type": "record", "name": "Tree", "fields": [{"name": "next", "type": ["null", "Tree"]},
        {"name": "children", "type": {"type": "array", "items": "Tree"}}]}"#,
    r#"{"type": "record", "name": "Empty", "fields": [{"name": "lists", "type":
        {"type": "array", "items": {"type": "array", "items": "null"}}}]}"#,
];

/// Fits no schema, and is only there to register one.
#[derive(Serialize, Deserialize)]
struct Foreign<const N: usize>;

impl<const N: usize> AvroRecord for Foreign<N> {
    const SCHEMA: &str = FOREIGN_SCHEMAS[N];
}

/// A position that is read through serde alone.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Indirect(BusPositionFeed);

impl AvroRecord for Indirect {
    const SCHEMA: &str = BusPositionFeed::SCHEMA;
}

struct Readers {
    registry: Registry,
    direct: Avro<BusPositionFeed>,
    indirect: Avro<Indirect>,
    enriched: Avro<BusPositionSpeed>,
    any: Avro<Value>,
}

thread_local! {
    static READERS: RefCell<Readers> = {
        let registry = Registry::in_memory();
        frames(&registry);
        RefCell::new(Readers {
            direct: Avro::new(&registry),
            indirect: Avro::new(&registry),
            enriched: Avro::new(&registry),
            any: Avro::any(&registry),
            registry,
        })
    };
}

pub fn run(input: &[u8]) {
    let record = RawRecord::new(TOPIC, "key", input.to_vec(), NOW);
    READERS.with_borrow_mut(|readers| {
        let direct = usable(readers.direct.decode_value(&record));
        let indirect = usable(readers.indirect.decode_value(&record)).map(|it| it.0);
        // As text, in which NaN equals itself.
        assert_eq!(format!("{direct:?}"), format!("{indirect:?}"));

        let mut text = Vec::new();
        if usable(readers.any.write_json(&record, &mut text)).is_some() {
            serde_json::from_slice::<serde::de::IgnoredAny>(&text).expect("the document is JSON");
            assert!(
                !text.contains(&b'\n'),
                "a line break would end the document in a bulk request"
            );
        }
        usable(readers.any.decode_value(&record));
        usable(readers.enriched.decode_value(&record)).iter().for_each(deliver);
    });
}

fn usable<T>(read: Result<T, SerdeError>) -> Option<T> {
    match read {
        Ok(item) => return Some(item),
        Err(SerdeError::Invalid(cause)) => assert_brief(cause),
        Err(outage) => panic!("bad input would be retried for ever: {outage}"),
    }
    None
}

fn deliver(bus: &BusPositionSpeed) {
    let hub = Mutex::new(Hub::new(1, |_| true));
    let fleet = Mutex::new(Fleet::new(1000, Resolution::Eight));
    let publisher = Publisher::new(Resolution::Six);
    fleet.lock().report(bus, NOW, NOW);
    // A report that is dated a little ahead, or comes from a recording, stays for under two windows.
    for now in [NOW, NOW + 1000, NOW + 2000] {
        fleet.lock().tick(now);
        publisher.update_vehicles(&fleet, &hub, now);
        publisher.update_cells(&fleet, &hub, now);
    }
    assert_eq!(fleet.lock().summary().vehicles, 0);

    if let Ok(Reach::Topic(topic)) = as_json(bus, "bus").map(|deposit| deposit.reach) {
        let levels = 10 + usize::from(bus.feed.is_some());
        assert!(!topic.contains(['+', '#', '\0']) && topic.split('/').count() == levels, "{topic}");
    }
    if let Ok(deposit) = BsmWriter::default().as_bsm(bus) {
        assert_eq!(mec_sink::fuzzing::detect(&deposit.payload), Ok(deposit.kind));
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    READERS.with_borrow(|readers| frames(&readers.registry))
}

/// Registers every schema, and gives a frame of each.
fn frames(registry: &Registry) -> Vec<Vec<u8>> {
    fn frame<T: AvroRecord>(registry: &Registry, item: T, more: &[u8]) -> Vec<u8> {
        let mut frame = Vec::new();
        // A foreign item fails after the schema's id is written, and `more` is its datum.
        let written = Avro::new(registry).serialize(Place::value(TOPIC), &item, &mut frame);
        assert!(written.is_ok() || frame.len() == 5, "{written:?}");
        [&frame, more].concat()
    }

    let BusPositionFeed { id, timestamp, location, bearing, label, route_id, .. } = position(0);
    let (miles_per_hour, meters, seconds) = (Some(25.0), Some(330.0), Some(30.0));
    let moving = BusPositionSpeed { miles_per_hour, meters, seconds, ..Default::default() };
    let enriched = BusPositionSpeed { id, timestamp, location, bearing, label, route_id, ..moving };
    vec![
        frame(registry, position(0), b""),
        frame(registry, enriched, b""),
        frame(registry, Foreign::<0>, &[b"\x02a\x02", &[0x40; 24][..]].concat()),
        frame(registry, Foreign::<1>, b"\x04\x02\x02ab\x02\x07\x02\x06lat@@@@@@@@\0"),
        frame(registry, Foreign::<1>, b"\x02\x06now"),
        frame(registry, Foreign::<2>, b"\x02\0\0\x02\0\0\0"),
        frame(registry, Foreign::<3>, b"\x04\x02\0\x04\0\0"),
    ]
}
