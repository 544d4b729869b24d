use proptest::prelude::*;
use serde::Deserialize;

use super::*;

mod derived;
mod references;

#[derive(Serialize, Deserialize)]
struct Old {
    count: i32,
    dropped: String,
    level: f32,
}

impl AvroRecord for Old {
    const SCHEMA: &str = r#"{"type":"record","name":"R","fields":[{"name":"count","type":"int"},
            {"name":"dropped","type":"string"},{"name":"level","type":"float"}]}"#;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct New {
    level: Option<f64>,
    count: i64,
    added: Option<String>,
}

impl AvroRecord for New {
    const SCHEMA: &str = r#"{"type":"record","name":"R","fields":[
            {"name":"level","type":["null","double"]},{"name":"count","type":"long"},
            {"name":"added","type":["null","string"],"default":null}]}"#;
}

fn old_record(registry: &Registry) -> RawRecord {
    let old = Old { count: 7, dropped: "x".into(), level: 1.5 };
    RawRecord::new("t", "k", Avro::new(registry).encode_value("t", &old).unwrap(), 0)
}

#[test]
fn a_registry_in_a_folder_knows_the_schemas_of_an_earlier_run() {
    let folder = tempfile::tempdir().unwrap();
    let record = old_record(&Registry::in_folder(folder.path()));
    let read = |registry| Avro::<New>::new(&registry).decode_value(&record);
    let new = read(Registry::in_folder(folder.path())).unwrap();
    assert_eq!(new, New { level: Some(1.5), count: 7, added: None });
    assert!(read(Registry::in_folder(folder.path().join("other"))).is_err());
}

#[test]
fn data_is_resolved_against_the_schema_that_wrote_it() {
    let registry = Registry::in_memory();
    let record = old_record(&registry);
    let read = Avro::<New>::new(&registry).decode_value(&record);
    assert_eq!(read, Ok(New { level: Some(1.5), count: 7, added: None }));
    let json = Avro::any(&registry).decode_value(&record).unwrap();
    assert_eq!(json, serde_json::json!({"count": 7, "dropped": "x", "level": 1.5}));
    let mut text = Vec::new();
    Avro::any(&registry).write_json(&record, &mut text).unwrap();
    assert_eq!(text, json.to_string().as_bytes());
}

#[test]
fn a_direct_codec_that_departs_from_its_schema_changes_no_data() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Point<const CASE: usize> {
        lon: f64,
        lat: f64,
        name: Option<String>,
    }
    crate::avro_datum!(Point<0> { lon, lat, name });
    crate::avro_datum!(Point<1> { lat, lon, name });
    crate::avro_datum!(Point<2> { lon, lat, name });
    crate::avro_datum!(Point<3> { lon, lat, name });
    macro_rules! check {
            ($case:literal, $lat:literal, $name:literal, $is_direct:literal) => {
                impl AvroRecord for Point<$case> {
                    const SCHEMA: &str = concat!(
                        r#"{"type":"record","name":"P","fields":[{"name":"lon","type":"double"},"#,
                        r#"{"name":"lat","type":"#, $lat, r#"},{"name":"name","type":"#, $name, "}]}"
                    );
                    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
                }
                let registry = Registry::in_memory();
                let (mut serde, point) =
                    (Avro::new(&registry), Point::<$case> { lon: 1.5, lat: 2.5, name: None });
                let record = RawRecord::new("t", "k", serde.encode_value("t", &point).unwrap(), 0);
                let json = Avro::any(&registry).decode_value(&record);
                assert_eq!(json, Ok(serde_json::json!({"lon": 1.5, "lat": 2.5, "name": null})));
                assert_eq!(serde.decode_value(&record), Ok(point));
                assert_eq!(serde.direct.is_some(), $is_direct);
            };
        }
    check!(0, r#""double""#, r#"["null","string"]"#, true);
    check!(1, r#""double""#, r#"["null","string"]"#, false);
    check!(2, r#""double""#, r#"["string","null"]"#, false);
    check!(3, r#"["null","double"]"#, r#"["null","string"]"#, false);
}

#[test]
fn an_id_in_a_header_is_used_and_does_not_follow_the_record() {
    let registry = Registry::in_memory();
    let bytes = old_record(&registry).value.unwrap();
    let mut headers = Headers::default();
    headers.add("__value_schema_id", &bytes[..5]);
    let read =
        Avro::<New>::new(&registry).deserialize(Place::value("t"), &bytes[5..], &mut headers);
    assert_eq!(read.unwrap().count, 7);
    assert!(headers.is_empty());
}

#[test]
fn an_error_does_not_grow_with_the_text_that_it_is_about() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Mistyped {
        dropped: i64,
    }

    let registry = Registry::in_memory();
    let old = Old { count: 7, dropped: "x".repeat(100_000), level: 1.5 };
    let bytes = Avro::new(&registry).encode_value("t", &old).unwrap();
    let read = Avro::<Mistyped>::with_schema(&registry, Err(String::new()), None)
        .decode_value(&RawRecord::new("t", "k", bytes, 0));
    let error = read.unwrap_err().to_string();
    assert!(error.contains("invalid type") && error.len() < 400, "{}", error.len());
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn every_truncation_is_invalid_and_no_damage_panics(cut in 0..12usize, at in 0..12usize, byte: u8) {
        let registry = Registry::in_memory();
        let mut serde = Avro::<New>::new(&registry);
        let mut damaged = old_record(&registry);
        let mut short = damaged.clone();
        short.value.as_mut().unwrap().truncate(cut);
        prop_assert!(matches!(serde.decode_value(&short), Err(SerdeError::Invalid(_))));
        damaged.value.as_mut().unwrap()[at] = byte;
        prop_assert!(!matches!(serde.decode_value(&damaged), Err(SerdeError::Unavailable(_))));
    }
}

#[test]
fn the_id_in_memory_is_the_top_of_the_schemas_fingerprint() {
    #[derive(Serialize, Deserialize)]
    struct Count(i32);

    impl AvroRecord for Count {
        const SCHEMA: &str = r#"{"type": "int", "doc": "Not in the canonical form"}"#;
    }

    // The CRC-64-AVRO of `"int"`.
    let id = (8_247_732_601_305_521_295u64 >> 33) as u32;
    let mut serde = Avro::new(&Registry::in_memory());
    assert_eq!(
        serde.encode_value("t", &Count(-2)),
        Ok([&[0][..], &id.to_be_bytes(), &[3]].concat())
    );
    let unnamed = serde.subject_naming(SubjectNaming::Record).encode_value("t", &Count(1));
    assert!(unnamed.is_err_and(|cause| cause.to_string().contains("no name")));
}

#[test]
fn json_keeps_the_writers_order_and_spells_each_type_one_way() {
    let schema = r#"{"type": "record", "name": "Every", "fields": [
        {"name": "union", "type": ["null", "string"]},
        {"name": "enum", "type": {"type": "enum", "name": "E", "symbols": ["A", "B"]}},
        {"name": "bytes", "type": "bytes"},
        {"name": "decimal", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "map", "type": {"type": "map", "values": "boolean"}}]}"#;
    let registry = Registry::in_memory();
    let id = registry.register_avro(schema);
    let datum = b"\x02\x02x\x02\x02\x07\x02\x07\x06\x04\x02z\x01\x02a\0\0";
    let record = RawRecord::new("t", "k", [&[0][..], &id.to_be_bytes(), datum].concat(), 0);
    let mut text = Vec::new();
    Avro::any(&registry).write_json(&record, &mut text).unwrap();
    assert_eq!(
        String::from_utf8(text).unwrap(),
        r#"{"union":"x","enum":"B","bytes":[7],"decimal":"0.07","time":3,"map":{"z":true,"a":false}}"#
    );
}
