use super::*;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Stop {
    zone: i32,
}

impl AvroRecord for Stop {
    const SCHEMA: &str = r#"{"type": "record", "name": "Stop", "namespace": "map",
        "fields": [{"name": "zone", "type": "int", "default": 9}]}"#;
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Leg {
    to: Stop,
}

impl AvroRecord for Leg {
    const SCHEMA: &str =
        r#"{"type": "record", "name": "map.Leg", "fields": [{"name": "to", "type": "Stop"}]}"#;
    const REFERENCES: &[AvroReference] = &[AvroReference::to::<Stop>()];
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Ride {
    legs: Vec<Leg>,
    from: Stop,
}

impl AvroRecord for Ride {
    const SCHEMA: &str = r#"{"type": "record", "name": "city.Ride", "fields": [
        {"name": "legs", "type": {"type": "array", "items": "map.Leg"}},
        {"name": "from", "type": "map.Stop"}]}"#;
    const REFERENCES: &[AvroReference] =
        &[AvroReference::to::<Stop>(), AvroReference::to::<Leg>().under("legs-value")];
}

#[test]
fn a_type_may_be_referred_to_along_two_paths() {
    let mut serde = Avro::new(&Registry::in_memory());
    let ride = Ride { legs: vec![Leg { to: Stop { zone: 1 } }], from: Stop { zone: 2 } };
    let bytes = serde.encode_value("t", &ride).unwrap();
    assert_eq!(bytes[5..], [2, 2, 0, 4]);
    assert_eq!(serde.decode_value(&RawRecord::new("t", "k", bytes, 0)), Ok(ride));

    let own = serde.link.own.unwrap();
    let named = own.definition.references.iter().map(|it| [&it.name, &it.subject]);
    assert_eq!(named.collect::<Vec<_>>(), [["map.Stop", "map.Stop"], ["map.Leg", "legs-value"]]);
}

#[test]
fn the_defaults_of_a_referred_type_fill_in_older_data() {
    let registry = Registry::in_memory();
    let id = registry.register_avro(
        r#"{"type": "record", "name": "Leg", "fields": [
            {"name": "to", "type": {"type": "record", "name": "Stop", "fields": []}}]}"#,
    );
    let record = RawRecord::new("t", "k", [&[0][..], &id.to_be_bytes()].concat(), 0);
    assert_eq!(Avro::new(&registry).decode_value(&record), Ok(Leg { to: Stop { zone: 9 } }));
}
