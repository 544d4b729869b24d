use std::collections::HashMap;
use std::fmt::Debug;

use apache_avro::AvroSchema;
use serde_json::{Value, json};

use super::*;

/// Reads `item` back, and gives what any other reader makes of it.
fn written<T>(item: T) -> Value
where
    T: AvroSchema + Serialize + DeserializeOwned + Debug + PartialEq + 'static,
{
    let registry = Registry::in_memory();
    let mut serde = Avro::<T>::derived(&registry).unwrap();
    apache_avro::Schema::parse_str(&serde.link.own.as_ref().unwrap().whole).unwrap();
    let record = RawRecord::new("t", "k", serde.encode_value("t", &item).unwrap(), 0);
    assert_eq!(serde.decode_value(&record), Ok(item));
    Avro::any(&registry).decode_value(&record).unwrap()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, AvroSchema)]
struct Stop {
    riders: u64,
}

#[test]
fn rusts_usual_types_get_the_forms_that_other_languages_expect() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, AvroSchema)]
    #[serde(transparent)]
    struct Depot {
        stop: Stop,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize, AvroSchema)]
    enum Side {
        Left,
    }

    #[derive(Debug, PartialEq, Serialize, Deserialize, AvroSchema)]
    #[serde(rename_all = "camelCase")]
    #[avro(namespace = "city")]
    struct Ride {
        ride_id: uuid::Uuid,
        from: Depot,
        to: Option<Depot>,
        meters: Option<u64>,
        seats: u32,
        door: Option<Side>,
        stops: Vec<Stop>,
        fares: HashMap<String, f32>,
        next: Option<Box<Ride>>,
    }

    let (stop, id) = (Stop { riders: 3 }, uuid::Uuid::max());
    let ride = Ride {
        ride_id: id,
        from: Depot { stop: stop.clone() },
        to: Some(Depot { stop: stop.clone() }),
        meters: Some(5_000_000_000),
        seats: u32::MAX,
        door: Some(Side::Left),
        stops: vec![stop],
        fares: [("day".into(), 1.5)].into(),
        next: None,
    };
    let stop = json!({"riders": 3});
    assert_eq!(
        written(ride),
        json!({"rideId": id.to_string(), "from": stop, "to": stop, "meters": 5_000_000_000u64,
            "seats": u32::MAX, "door": "Left", "stops": [stop], "fares": {"day": 1.5}, "next": null})
    );
}

#[test]
fn an_enum_with_named_fields_is_a_union() {
    #[derive(Debug, PartialEq, Serialize, Deserialize, AvroSchema)]
    enum Event {
        Came { minute: i32 },
        Left { minute: i32 },
    }
    for event in [Event::Came { minute: 1 }, Event::Left { minute: 1 }] {
        assert_eq!(written(event), json!({"minute": 1}));
    }
}

#[test]
fn a_type_can_gain_fields_with_defaults() {
    #[derive(Debug, PartialEq, Serialize, Deserialize, AvroSchema)]
    struct Later {
        riders: u64,
        name: Option<String>,
        #[avro(default = "2")]
        doors: u64,
    }
    let registry = Registry::in_memory();
    let bytes = Avro::derived(&registry).unwrap().encode_value("t", &Stop { riders: 3 }).unwrap();
    let mut later = Avro::derived(&registry).unwrap();
    let read = later.decode_value(&RawRecord::new("t", "k", bytes, 0));
    assert_eq!(read, Ok(Later { riders: 3, name: None, doors: 2 }));
    let schema: Value = serde_json::from_str(&later.link.own.unwrap().definition.text).unwrap();
    assert_eq!(schema["fields"][1].get("default"), Some(&Value::Null));
}

#[test]
fn a_type_that_avro_has_no_form_for_is_refused_at_once() {
    #[derive(Serialize, Deserialize, AvroSchema)]
    enum Mixed {
        Came { minute: i32 },
        Vanished,
    }
    #[derive(Serialize, Deserialize, AvroSchema)]
    struct Id(String);

    let registry = Registry::in_memory();
    for (refused, why) in [
        (Avro::<(i32, String)>::derived(&registry).err(), "tuples"),
        (Avro::<Vec<u128>>::derived(&registry).err(), "128-bit"),
        (Avro::<Id>::derived(&registry).err(), "Id needs a name for its field"),
        (Avro::<Mixed>::derived(&registry).err(), "named fields"),
    ] {
        assert!(refused.is_some_and(|error| error.to_string().contains(why)), "{why}");
    }
}
