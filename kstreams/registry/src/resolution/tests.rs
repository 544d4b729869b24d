use kstreams_core::RawRecord;
use kstreams_core::serdes::{Serde, SerdeError};
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::{Avro, AvroRecord, Registry};

fn record(name: &str, fields: Value) -> Value {
    json!({"type": "record", "name": name, "fields": fields})
}

fn one_field(kind: Value) -> Value {
    record("R", json!([{"name": "a", "type": kind}]))
}

/// As `Avro` reads it, given the two schemas.
fn read<T: Serialize + DeserializeOwned>(
    writer: &Value,
    reader: &Value,
    datum: &[u8],
) -> Result<T, String> {
    let [written, own] = [writer, reader].map(|it| Schema::new(&it.to_string(), &[]).unwrap());
    let mut resolution = Resolution::new(&written, &reader.to_string()).unwrap();
    resolution.read(datum, written.read(datum), &own)
}

/// By the specification alone, as JSON.
fn resolved(writer: &Value, reader: &Value, datum: &[u8]) -> Result<Value, String> {
    let [written, own] = [writer, reader].map(|it| Schema::new(&it.to_string(), &[]).unwrap());
    own.read(&Resolution::new(&written, &reader.to_string())?.resolve(datum)?)
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Trip {
    stops: Option<i64>,
    route: String,
}

impl AvroRecord for Trip {
    const SCHEMA: &str = r#"{"type": "record", "name": "Trip", "fields": [
        {"name": "stops", "type": ["null", "long"], "default": null, "aliases": ["halts"]},
        {"name": "route", "type": "string", "default": "none"}]}"#;
}

fn framed(registry: &Registry, schema: Value, datum: &[u8]) -> RawRecord {
    let id = registry.register_avro(&schema.to_string());
    RawRecord::new("t", "k", [&[0][..], &id.to_be_bytes(), datum].concat(), 0)
}

#[test]
fn the_readers_defaults_and_aliases_need_no_serde_attributes() {
    let registry = Registry::in_memory();
    let halts = json!([{"name": "driver", "type": "string"}, {"name": "halts", "type": "int"}]);
    let older = framed(&registry, record("Journey", halts), b"\x02x\x06");
    let oldest = framed(&registry, record("Trip", json!([])), b"");
    let mut serde = Avro::<Trip>::new(&registry);
    for _ in 0..2 {
        assert_eq!(serde.decode_value(&older), Ok(Trip { stops: Some(3), route: "none".into() }));
        assert_eq!(serde.decode_value(&oldest), Ok(Trip { stops: None, route: "none".into() }));
    }
}

#[test]
fn a_schema_that_breaks_the_rules_for_names_or_defaults_is_still_read() {
    let registry = Registry::in_memory();
    let fields = json!([{"name": "route", "type": "string", "default": null}]);
    for name in ["Trip", "my-trip"] {
        let record = framed(&registry, record(name, fields.clone()), b"\x02x");
        let read = Avro::<Trip>::new(&registry).decode_value(&record);
        assert_eq!(read, Ok(Trip { stops: None, route: "x".into() }));
    }
}

#[test]
fn data_that_fits_in_neither_way_is_invalid_and_names_the_field() {
    let registry = Registry::in_memory();
    let record = framed(&registry, record("Trip", json!([{"name": "route", "type": "int"}])), &[2]);
    let error = Avro::<Trip>::new(&registry).decode_value(&record).unwrap_err();
    assert!(matches!(&error, SerdeError::Invalid(it) if it.contains("field `route`")), "{error}");
}

#[test]
fn every_kind_of_default_is_filled_in() {
    let point = record("P", json!([{"name": "x", "type": "double"}]));
    for (kind, default) in [
        (json!("long"), json!(5_000_000_000i64)),
        (json!(["string", "null"]), json!("text")),
        (json!({"type": "enum", "name": "E", "symbols": ["a", "b"]}), json!("b")),
        (json!({"type": "array", "items": "int"}), json!([1, 2])),
        (json!({"type": "map", "values": "boolean"}), json!({"k": true})),
        (json!({"type": "long", "logicalType": "timestamp-millis"}), json!(7)),
        (point, json!({"x": 1.5})),
    ] {
        let reader = record("R", json!([{"name": "a", "type": kind, "default": default}]));
        assert_eq!(read(&record("R", json!([])), &reader, b""), Ok(json!({"a": default})));
    }
    let reader = record("R", json!([{"name": "a", "type": "bytes", "default": "\u{ff}"}]));
    let writer = Schema::new(&record("R", json!([])).to_string(), &[]).unwrap();
    assert_eq!(
        Resolution::new(&writer, &reader.to_string()).unwrap().resolve(b""),
        Ok(vec![2, 0xff])
    );
}

#[test]
fn values_are_promoted_and_move_in_and_out_of_unions() {
    let millis = json!({"type": "long", "logicalType": "timestamp-millis"});
    let symbols =
        |symbols| json!({"type": "enum", "name": "E", "symbols": symbols, "default": "a"});
    for (written, wanted, datum, expected) in [
        (json!("int"), json!("double"), &[6][..], Some(json!(3.0))),
        (json!("long"), json!(["int", "double"]), &[6], Some(json!(3.0))),
        (json!("long"), json!(["double", "long"]), &[6], Some(json!(3))),
        (json!("bytes"), json!("string"), b"\x02x", Some(json!("x"))),
        (millis.clone(), json!("long"), &[6], Some(json!(3))),
        (json!("int"), millis, &[6], Some(json!(3))),
        (json!(["null", "int"]), json!("long"), &[2, 6], Some(json!(3))),
        (json!(["null", "int"]), json!("long"), &[0], None),
        (json!(["null", "int"]), json!(["long", "null"]), &[0], Some(Value::Null)),
        (symbols(json!(["a", "b"])), symbols(json!(["b", "a"])), &[2], Some(json!("b"))),
        (symbols(json!(["a", "c"])), symbols(json!(["b", "a"])), &[2], Some(json!("a"))),
        (json!("string"), json!("int"), b"\x021", None),
    ] {
        let read = resolved(&one_field(written.clone()), &one_field(wanted.clone()), datum);
        assert_eq!(read.ok(), expected.map(|it| json!({"a": it})), "{written} as {wanted}");
    }
}

#[test]
fn a_branch_is_chosen_by_its_name_or_alias_and_not_by_its_shape() {
    let event = |name: &str, aliases: Value| {
        let kind = json!([{"name": "kind", "type": "string", "default": name}]);
        json!({"type": "record", "name": name, "aliases": aliases, "fields": kind})
    };
    let reader = json!([event("Came", json!([])), event("Left", json!(["Went"]))]);
    let kind = |name| resolved(&record(name, json!([])), &reader, b"").map(|it| it["kind"].clone());
    assert_eq!(
        [kind("Came"), kind("Left"), kind("Went")],
        ["Came", "Left", "Left"].map(|it| Ok(json!(it)))
    );
    assert!(kind("Other").is_err());
}

#[test]
fn a_rust_enum_is_read_from_a_union() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    enum Side {
        Left,
    }
    let side = json!({"type": "enum", "name": "Side", "symbols": ["Left"]});
    assert_eq!(read(&json!(["null", side]), &side, &[2, 0]), Ok(Side::Left));
}

#[test]
fn a_decimal_keeps_its_value_whatever_the_readers_scale() {
    let decimal = |scale: Option<u8>| {
        let mut kind = json!({"type": "bytes", "logicalType": "decimal", "precision": 60});
        scale.inspect(|scale| kind["scale"] = json!(scale));
        kind
    };
    let added = json!({"name": "b", "type": "int", "default": 1});
    let reader = |kind| record("R", json!([{"name": "a", "type": kind}, added]));
    let (cents, datum) = (one_field(decimal(Some(2))), [4, 0x04, 0xd2]);
    assert_eq!(read(&cents, &reader(decimal(Some(2))), &datum), Ok(json!({"a": "12.34", "b": 1})));
    for other in [decimal(Some(3)), json!("string")] {
        assert_eq!(read::<Value>(&cents, &reader(other), &datum).unwrap()["a"], "12.34");
    }
    let whole = read(&one_field(decimal(None)), &reader(decimal(None)), &datum);
    assert_eq!(whole, Ok(json!({"a": "1234", "b": 1})));
    let huge = [&[40][..], &[0x11; 20]].concat();
    assert_eq!(read(&cents, &record("R", json!([added])), &huge), Ok(json!({"b": 1})));
}

#[test]
fn serde_aliases_and_defaults_still_count() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Renamed {
        #[serde(alias = "old")]
        new: i64,
        #[serde(default)]
        added: i64,
    }
    let writer = |name| record("Earlier", json!([{"name": name, "type": "int"}]));
    let new = json!({"name": "new", "type": "long", "default": 9});
    let reader = record("R", json!([new, {"name": "added", "type": "long"}]));
    assert_eq!(read(&writer("new"), &reader, &[6]), Ok(Renamed { new: 3, added: 0 }));
    let reader = record("R", json!([new, {"name": "added", "type": "long", "default": 0}]));
    assert_eq!(read(&writer("old"), &reader, &[6]), Ok(Renamed { new: 3, added: 0 }));
    assert_eq!(read(&writer("other"), &reader, &[6]), Ok(Renamed { new: 9, added: 0 }));
}

#[test]
fn the_tree_is_left_out_only_where_serde_has_the_schemas_defaults() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Counted {
        #[serde(default)]
        count: i64,
    }
    let written = Schema::new(&record("R", json!([])).to_string(), &[]).unwrap();
    for (count, adds) in [(0, Adds::Nothing), (5, Adds::OuterDefaults)] {
        let reader = record("R", json!([{"name": "count", "type": "long", "default": count}]));
        let own = Schema::new(&reader.to_string(), &[]).unwrap();
        let mut resolution = Resolution::new(&written, &reader.to_string()).unwrap();
        for _ in 0..2 {
            assert_eq!(resolution.read(b"", written.read(b""), &own), Ok(Counted { count }));
            assert_eq!(resolution.plan.adds, adds);
        }
    }
}

#[test]
fn resolving_keeps_the_limits_on_depth_and_size() {
    let next = json!({"name": "next", "type": ["null", "Link"]});
    let writer = record("Link", json!([next]));
    let reader = record("Link", json!([next, {"name": "b", "type": "int", "default": 1}]));
    let chain = |links| resolved(&writer, &reader, &[vec![2; links], vec![0]].concat());
    assert_eq!(chain(9).unwrap().pointer(&("/next".repeat(9) + "/b")), Some(&json!(1)));
    assert!(chain(31).is_err_and(|cause| cause.contains("recursion")));

    let nulls = one_field(json!({"type": "array", "items": "null"}));
    let million = resolved(&nulls, &record("R", json!([])), &[0x80, 0x89, 0x7a, 0]);
    assert!(million.is_err_and(|cause| cause.contains("too many values")));
}

#[test]
fn data_too_deep_to_resolve_is_matched_by_name() {
    let next = json!({"name": "next", "type": ["null", "Link"]});
    let reader = record("Link", json!([next, {"name": "b", "type": "int", "default": 1}]));
    let chain = |links| {
        read::<Value>(&record("Link", json!([next])), &reader, &[vec![2; links], vec![0]].concat())
    };
    assert_eq!(chain(31).unwrap().pointer(&"/next".repeat(32)), Some(&Value::Null));
    assert!(chain(32).is_err_and(|cause| cause.contains("limit")));
}

#[test]
fn the_deepest_schemas_and_data_fit_on_the_stack() {
    let registry = Registry::in_memory();
    let array = |inner, _| json!({"type": "array", "items": inner});
    let nested = |inner, n| record(&format!("R{n}"), json!([{"name": "a", "type": inner}]));
    let lists = |filled| [vec![2; filled], vec![0; filled + 1]].concat();
    for (deep, datum) in [
        ((0..120).fold(json!("int"), array), lists(40)),
        ((0..40).fold(json!("int"), nested), vec![0]),
    ] {
        let fields = json!([{"name": "deep", "type": deep}, {"name": "route", "type": "string"}]);
        let record = framed(&registry, record("Trip", fields), &[&datum[..], b"\x02x"].concat());
        assert_eq!(Avro::<Trip>::new(&registry).decode_value(&record).unwrap().route, "x");
        let cut = RawRecord::new("t", "k", &record.value.unwrap()[..5 + datum.len()], 0);
        assert!(Avro::<Trip>::new(&registry).decode_value(&cut).is_err());
    }
}
