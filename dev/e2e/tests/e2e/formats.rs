//! Protobuf, JSON Schema and Avro's further forms, on the real registry with Confluent's Python
//! client.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::Result;
use kstreams::RawRecord;
use kstreams::serdes::{
    Avro, AvroRecord, AvroReference, Protobuf, RegistryJson, Serde, SerdeError,
};
use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::Timestamp;
use rtd_e2e::Pipeline;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::confluent::python;
use crate::registry::unchecked_subject;

const MONEY: &str = r#"syntax = "proto3"; package shop; message Money { int64 cents = 1; }"#;
const ORDERS: &str = r#"syntax = "proto3";
    package shop;
    import "google/protobuf/timestamp.proto";
    import "RUN/money.proto";
    message Note { string text = 1; }
    message Order {
        map<string, string> tags = 1;
        message Line {
            string item_name = 1;
            Money price = 2;
            google.protobuf.Timestamp added = 3;
        }
    }"#;

#[derive(Clone, PartialEq, prost::Message)]
struct Money {
    #[prost(int64, tag = "1")]
    cents: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Note {
    #[prost(string, tag = "1")]
    text: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Line {
    #[prost(string, tag = "1")]
    item_name: String,
    #[prost(message, optional, tag = "2")]
    price: Option<Money>,
    #[prost(message, optional, tag = "3")]
    added: Option<Timestamp>,
}

impl prost::Name for Note {
    const NAME: &str = "Note";
    const PACKAGE: &str = "shop";
}

impl prost::Name for Line {
    const NAME: &str = "Line";
    const PACKAGE: &str = "shop.Order";
}

/// The files are named after the run, since an import's name is its subject.
fn descriptors(run: &str) -> Result<Vec<u8>> {
    let mut pool = DescriptorPool::global();
    for (name, text) in [("money", MONEY), ("orders", ORDERS)] {
        let (name, text) = (format!("{run}/{name}.proto"), text.replace("RUN", run));
        pool.add_file_descriptor_proto(protox_parse::parse(&name, &text)?)?;
    }
    Ok(pool.encode_to_vec())
}

/// Writes `item` to the position topic.
fn write<S: Serde>(pipeline: &Pipeline, mut serde: S, item: &S::Item) -> Result<Vec<u8>> {
    pipeline.create_topics()?;
    let bytes = serde.encode_value(&pipeline.positions, item)?;
    pipeline.write_positions(&[RawRecord::new("", "key", &bytes[..], kstreams::now_millis())])?;
    Ok(bytes)
}

/// Has Python read `item` and write it again, and reads that back. Gives what Python made of it,
/// and the two frames.
fn through_python<S: Serde<Item: Debug + PartialEq>>(
    pipeline: &Pipeline,
    serde: impl Fn() -> Result<S>,
    item: S::Item,
    arguments: &[&str],
) -> Result<(Value, [Vec<u8>; 2])> {
    let ours = write(pipeline, serde()?, &item)?;
    let topics = [&pipeline.positions[..], &pipeline.enriched];
    let seen = python(pipeline, "confluent_formats", &[&topics, arguments].concat())?;
    let theirs = pipeline.committed_records(&pipeline.enriched)?.remove(0);
    assert_eq!(serde()?.decode_value(&theirs)?, item);
    Ok((seen.parse()?, [ours, theirs.value.unwrap_or_default()]))
}

/// Gives what Python made of `item`.
fn protobuf_through_python<T>(item: T) -> Result<Value>
where
    T: prost::Name + Debug + Default + PartialEq + 'static,
{
    let pipeline = Pipeline::new("protobuf")?;
    let (descriptors, file) = (descriptors(&pipeline.name)?, pipeline.path("descriptors"));
    std::fs::write(&file, &descriptors)?;
    let serde = || Ok(Protobuf::<T>::new(&pipeline.servers.registry()?, &descriptors)?);
    // So that the next serde meets a schema that is already registered, as after a restart.
    serde()?.encode_value(&pipeline.positions, &item)?;
    let arguments = ["--protobuf", &file.to_string_lossy(), &T::full_name()];
    let (seen, [ours, theirs]) = through_python(&pipeline, serde, item, &arguments)?;
    assert_eq!(ours[5..], theirs[5..], "the indexes and the data");
    Ok(seen)
}

#[test]
fn python_reads_and_writes_a_files_first_protobuf_message() -> Result<()> {
    assert_eq!(protobuf_through_python(Note { text: "é".into() })?, json!({"text": "é"}));
    Ok(())
}

#[test]
fn python_reads_and_writes_a_nested_message_with_an_import_and_a_well_known_type() -> Result<()> {
    let added = Some(Timestamp { seconds: 1_700_000_000, nanos: 0 });
    let line = Line { item_name: "pass".into(), price: Some(Money { cents: -275 }), added };
    assert_eq!(
        protobuf_through_python(line)?,
        json!({"itemName": "pass", "price": {"cents": "-275"}, "added": "2023-11-14T22:13:20Z"})
    );
    Ok(())
}

#[derive(
    Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema, apache_avro::AvroSchema,
)]
struct Stop {
    riders: u64,
}

#[derive(
    Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema, apache_avro::AvroSchema,
)]
struct Ride {
    from: Stop,
    to: Option<Stop>,
}

const RIDE: Ride = Ride { from: Stop { riders: 5_000_000_000 }, to: None };

#[test]
fn python_validates_reads_and_writes_json_under_our_schema() -> Result<()> {
    #[derive(Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
    #[serde(rename_all = "camelCase")]
    struct Day {
        first_ride: Ride,
        fares: BTreeMap<String, f64>,
    }

    let pipeline = Pipeline::new("json-schema")?;
    let serde = || Ok(RegistryJson::new(&pipeline.servers.registry()?));
    let day = Day { first_ride: RIDE, fares: [("é".into(), 2.75)].into() };
    assert_eq!(
        through_python(&pipeline, serde, day, &[])?.0,
        json!({"firstRide": {"from": {"riders": 5_000_000_000u64}, "to": null}, "fares": {"é": 2.75}})
    );
    Ok(())
}

impl AvroRecord for Stop {
    const SCHEMA: &str = r#"{"type": "record", "name": "formats.Stop",
        "fields": [{"name": "riders", "type": "long"}]}"#;
}

impl AvroRecord for Ride {
    const SCHEMA: &str = r#"{"type": "record", "name": "formats.Ride", "fields": [
        {"name": "from", "type": "formats.Stop"}, {"name": "to", "type": ["null", "formats.Stop"]}]}"#;
    const REFERENCES: &[AvroReference] = &[AvroReference::to::<Stop>()];
}

#[test]
fn python_reads_avro_with_a_derived_schema_and_with_references() -> Result<()> {
    for is_derived in [true, false] {
        let pipeline = Pipeline::new("avro-forms")?;
        let registry = pipeline.servers.registry()?;
        let serde = if is_derived { Avro::derived(&registry)? } else { Avro::new(&registry) };
        unchecked_subject(&pipeline.servers, &format!("{}-value", pipeline.positions))?;
        write(&pipeline, serde, &RIDE)?;
        let seen: Value =
            python(&pipeline, "confluent_client", &["read", &pipeline.positions])?.parse()?;
        assert_eq!(seen["value"], json!(RIDE));
        assert_eq!(pipeline.committed_values::<Ride>(&pipeline.positions)?, [RIDE]);
    }
    Ok(())
}

#[test]
fn a_read_only_client_writes_once_someone_else_has_registered_the_schema() -> Result<()> {
    let pipeline = Pipeline::new("read-only")?;
    let (descriptors, topic) = (descriptors(&pipeline.name)?, &pipeline.positions);
    let serde = |registry| Protobuf::new(&registry, &descriptors);
    let (mut reader, note) = (serde(pipeline.servers.registry()?.read_only())?, Note::default());
    for _ in 0..2 {
        let refused = reader.encode_value(topic, &note);
        assert!(
            matches!(refused, Err(SerdeError::Unavailable(it)) if it.contains("not registered"))
        );
    }
    let bytes = serde(pipeline.servers.registry()?)?.encode_value(topic, &note)?;
    assert_eq!(reader.encode_value(topic, &note)?, bytes);
    Ok(())
}
