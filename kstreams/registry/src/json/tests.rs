use kstreams_core::RawRecord;
use serde::Deserialize;
use serde_json::json;

use super::*;

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Stop {
    name: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Ride {
    from: Stop,
    to: Option<Stop>,
    fare: Option<f64>,
    #[serde(default)]
    riders: u8,
}

#[test]
fn a_derived_schema_is_closed_and_requires_only_what_a_reader_needs() {
    let schema = derive::<Ride>();
    assert_eq!(schema["$schema"], "http://json-schema.org/draft-07/schema#");
    assert_eq!(schema["required"], json!(["from"]));
    assert_eq!(schema["additionalProperties"], false);
    assert_eq!(schema["definitions"]["Stop"]["additionalProperties"], false);
}

#[test]
fn objects_that_are_merged_stay_open() {
    #[derive(Serialize, JsonSchema)]
    #[serde(tag = "kind")]
    enum Event {
        Arrived(Stop),
    }
    assert_eq!(json!(Event::Arrived(Stop { name: "Zoo".into() }))["kind"], "Arrived");
    assert!(!derive::<Event>().to_string().contains("additionalProperties"));
}

#[test]
fn the_id_may_be_in_a_header_and_bad_data_is_invalid_and_brief() {
    let mut serde = RegistryJson::<Stop>::new(&Registry::in_memory());
    let mut headers = Headers::default();
    headers.add("__value_schema_id", [1; 17]);
    let read = serde.deserialize(Place::value("t"), br#"{"name": "Zoo", "new": 1}"#, &mut headers);
    assert_eq!(read, Ok(Stop { name: "Zoo".into() }));
    assert!(headers.is_empty());

    let long = format!("\0\0\0\0\x07\"{}\"", "x".repeat(10_000));
    for (bytes, why) in [(r#"{"name": "Zoo"}"#, "not registry JSON"), (&long, "invalid type")] {
        let read = serde.decode_value(&RawRecord::new("t", "k", bytes, 0));
        assert!(matches!(read, Err(SerdeError::Invalid(it)) if it.contains(why) && it.len() < 400));
    }
}

#[test]
fn a_schema_of_ones_own_must_be_json() {
    let with = |text| RegistryJson::<Stop>::with_schema(&Registry::in_memory(), text);
    assert_eq!(with("\u{feff}{\"title\": \"Halt\"}\r\n").unwrap().title.0.as_deref(), Some("Halt"));
    assert!(with("{").is_err());
}
