//! The Avro serde on the real schema registry.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kstreams::RawRecord;
use kstreams::serdes::{Avro, AvroRecord, Serde, SerdeError, SubjectNaming};
use rtd_e2e::{Servers, unique_name};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Stop {
    side: String,
    sheltered: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Ride {
    from: Stop,
    to: Stop,
}

impl AvroRecord for Ride {
    const SCHEMA: &str = r#"{"type": "record", "name": "Ride", "namespace": "e2e", "fields": [
        {"name": "from", "type": {"type": "record", "name": "Stop", "fields": [
            {"name": "side", "type": {"type": "enum", "name": "Side", "symbols": ["right", "left"]}},
            {"name": "sheltered", "type": "boolean", "default": true}]}},
        {"name": "to", "type": "Stop", "aliases": ["until"]}]}"#;
}

fn ride() -> Ride {
    let stop = |side: &str| Stop { side: side.into(), sheltered: true };
    Ride { from: stop("left"), to: stop("right") }
}

/// Posts `body` if there is one.
fn call(url: &str, body: Option<Value>) -> Result<Value> {
    let http = rtd_service::http::client_builder(Duration::from_secs(30), None)?.build()?;
    let response = body.map_or_else(|| http.get(url), |body| http.post(url).json(&body)).send()?;
    let (status, text) = (response.status(), response.text()?);
    ensure!(status.is_success(), "{url}: {status} {text}");
    Ok(serde_json::from_str(&text).unwrap_or_default())
}

/// Makes a subject that takes any Avro schema as its version 2, and gives the address of its
/// versions. Apicurio 2.3 checks compatibility without the references, and lets the check be turned
/// off only for a subject that exists.
pub fn unchecked_subject(servers: &Servers, subject: &str) -> Result<String> {
    let url = servers.get("SCHEMA_REGISTRY_URL")?;
    let versions = format!("{url}/subjects/{subject}/versions");
    call(&versions, Some(json!({"schema": "\"long\""})))?;
    let artifacts = url.replace("ccompat/v6", "registry/v2/groups/default/artifacts");
    let rule = json!({"type": "COMPATIBILITY", "config": "NONE"});
    call(&format!("{artifacts}/{subject}/rules"), Some(rule))?;
    Ok(versions)
}

/// Registers version 2 of `subject`, and gives its id.
fn register(servers: &Servers, subject: &str, schema: Value, references: Value) -> Result<u32> {
    let versions = unchecked_subject(servers, subject)?;
    let body = json!({"schema": schema.to_string(), "references": references});
    Ok(call(&versions, Some(body))?["id"].as_u64().context("no id")?.try_into()?)
}

#[test]
fn a_writers_references_are_followed_and_resolved() -> Result<()> {
    let (servers, topic) = (Servers::shared()?, unique_name("references"));
    // Apicurio knows a schema by its text alone, so each run has a text of its own.
    let record = |name: &str, fields: Value| json!({"type": "record", "name": name, "doc": topic, "fields": fields});
    let subject = |name: &str| format!("{topic}-{name}");
    let uses = |name: &str| json!({"name": name, "subject": subject(name), "version": 2});

    let side = json!({"type": "enum", "name": "Side", "doc": topic, "symbols": ["left", "right"]});
    register(&servers, &subject("Side"), side, json!([]))?;
    let stop = record("Stop", json!([{"name": "side", "type": "Side"}]));
    register(&servers, &subject("Stop"), stop, json!([uses("Side")]))?;
    let fields = [("from", "Stop"), ("until", "Stop"), ("door", "Side")];
    let main =
        record("Ride", fields.map(|(name, kind)| json!({"name": name, "type": kind})).into());
    let id = register(&servers, &subject("value"), main, json!([uses("Stop"), uses("Side")]))?;

    let record = RawRecord::new(&topic, "k", [&[0][..], &id.to_be_bytes(), &[0, 2, 2]].concat(), 0);
    assert_eq!(Avro::<Ride>::new(&servers.registry()?).decode_value(&record)?, ride());
    assert_eq!(
        Avro::any(&servers.registry()?).decode_value(&record)?,
        json!({"from": {"side": "left"}, "until": {"side": "right"}, "door": "right"})
    );
    Ok(())
}

#[test]
fn each_naming_registers_its_subject_and_any_reader_finds_the_schema() -> Result<()> {
    let (servers, topic) = (Servers::shared()?, unique_name("subjects"));
    let url = servers.get("SCHEMA_REGISTRY_URL")?;
    for (naming, subject) in [
        (SubjectNaming::Topic, format!("{topic}-value")),
        (SubjectNaming::Record, "e2e.Ride".into()),
        (SubjectNaming::TopicRecord, format!("{topic}-e2e.Ride")),
    ] {
        let mut writer = Avro::new(&servers.registry()?).subject_naming(naming);
        let bytes = writer.encode_value(&topic, &ride())?;
        let latest = call(&format!("{url}/subjects/{subject}/versions/latest"), None)?;
        assert_eq!(latest["id"], u32::from_be_bytes(bytes[1..5].try_into()?));
        let record = RawRecord::new("elsewhere", "k", bytes, 0);
        assert_eq!(Avro::<Ride>::new(&servers.registry()?).decode_value(&record)?, ride());
    }
    Ok(())
}

#[test]
fn an_unknown_id_and_an_incompatible_schema_are_invalid() -> Result<()> {
    let (servers, topic) = (Servers::shared()?, unique_name("verdicts"));
    let mut serde = Avro::<Ride>::new(&servers.registry()?);
    for frame in [vec![0, 0x7f, 0, 0, 0], vec![1; 17]] {
        let read = serde.decode_value(&RawRecord::new(&topic, "k", frame, 0));
        assert!(
            matches!(&read, Err(SerdeError::Invalid(it)) if it.contains("not in the")),
            "{read:?}"
        );
    }
    let url = servers.get("SCHEMA_REGISTRY_URL")?;
    call(&format!("{url}/subjects/{topic}-value/versions"), Some(json!({"schema": "\"long\""})))?;
    let written = serde.encode_value(&topic, &ride());
    assert!(
        matches!(&written, Err(SerdeError::Invalid(it)) if it.contains("refused")),
        "{written:?}"
    );
    Ok(())
}
