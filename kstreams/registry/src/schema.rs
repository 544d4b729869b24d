//! A writer's Avro schema, and the limits on what it may make of a few bytes.
//!
//! Nulls and records take no bytes, so four bytes can stand for a million values, and a schema that
//! uses a record twice at each level for any number.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeError, DeserializerConfig, DeserializerState};
use serde_json::Value;

/// In a schema, once each name is replaced by what it names.
const MAX_SCHEMA_PARTS: usize = 100_000;
const MAX_COLLECTION_ITEMS: usize = 1_000_000;

/// What a datum may weigh: this much, and `WEIGHT_PER_BYTE` for each of its bytes.
const FREE_WEIGHT: usize = 1 << 20;
const WEIGHT_PER_BYTE: usize = 128;
/// Of a value or a field name, beside the length of its text.
const VALUE_WEIGHT: usize = 16;

const PRIMITIVES: [&str; 8] =
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

pub(super) struct Schema {
    parsed: serde_avro_fast::Schema,
    /// Whether a part can occur more than once in a datum. If not, the schema's text bounds it.
    repeats: bool,
}

impl Schema {
    /// A reader of `datum`, unless that would grow out of all proportion.
    pub fn reader<'a>(
        &'a self,
        datum: &'a [u8],
    ) -> Result<DeserializerState<'a, SliceRead<'a>>, DeError> {
        let reader = || {
            let mut config = DeserializerConfig::new(&self.parsed);
            config.max_seq_size = MAX_COLLECTION_ITEMS;
            DeserializerState::with_config(SliceRead::new(datum), config)
        };
        if self.repeats {
            let allowed = Cell::new(FREE_WEIGHT + WEIGHT_PER_BYTE * datum.len());
            Scales(&allowed).deserialize(reader().deserializer())?;
        }
        Ok(reader())
    }
}

impl Deref for Schema {
    type Target = serde_avro_fast::Schema;

    fn deref(&self) -> &Self::Target {
        &self.parsed
    }
}

impl FromStr for Schema {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // Measured first, since the parser takes time in proportion to the written-out size.
        let mut survey = Survey::default();
        let json = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
        if survey.parts(&json) > MAX_SCHEMA_PARTS {
            return Err(format!("written out, it has over {MAX_SCHEMA_PARTS} parts"));
        }
        let parsed = serde_avro_fast::Schema::from_str(text).map_err(|cause| cause.to_string())?;
        Ok(Self { parsed, repeats: survey.repeats })
    }
}

#[derive(Default)]
struct Survey<'a> {
    /// The parts of the largest type so far with each name, whatever its namespace.
    named: HashMap<&'a str, usize>,
    repeats: bool,
}

impl<'a> Survey<'a> {
    fn parts(&mut self, node: &'a Value) -> usize {
        let short = |name: &'a str| name.rsplit('.').next().unwrap_or(name);
        match node {
            Value::String(name) if name == "record" || PRIMITIVES.contains(&name.as_str()) => 0,
            Value::String(name) => {
                self.repeats |= name != "enum" && name != "fixed";
                self.named.get(short(name)).copied().unwrap_or(0)
            }
            Value::Array(list) => self.sum(list.iter()),
            Value::Object(object) => {
                let inner = ["type", "fields", "items", "values"].map(|key| object.get(key));
                let parts = self.sum(inner.into_iter().flatten());
                if let (Some(name), Some(_)) = (node["name"].as_str(), object.get("fields")) {
                    let largest = self.named.entry(short(name)).or_default();
                    *largest = parts.max(*largest);
                }
                parts
            }
            _ => 0,
        }
    }

    fn sum(&mut self, nodes: impl Iterator<Item = &'a Value>) -> usize {
        nodes.map(|node| self.parts(node)).fold(1, usize::saturating_add)
    }
}

/// Reads a datum without keeping it, and fails once it has used up the weight that is allowed.
#[derive(Clone, Copy)]
struct Scales<'a>(&'a Cell<usize>);

impl Scales<'_> {
    fn add<E: Error>(self, weight: usize) -> Result<(), E> {
        let left = self.0.get().checked_sub(weight);
        left.map(|left| self.0.set(left))
            .ok_or_else(|| E::custom("it stands for too many values for its size"))
    }
}

impl<'de> DeserializeSeed<'de> for Scales<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        self.add(VALUE_WEIGHT)?;
        input.deserialize_any(self)
    }
}

macro_rules! weightless {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for Scales<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any Avro value")
    }

    weightless!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64));

    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        self.add(text.len())
    }

    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<(), E> {
        self.add(bytes.len())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_entry_seed(self, self)?.is_some() {}
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;
    use crate::Datum;

    fn read(schema: Value, datum: &[u8]) -> Result<Value, String> {
        let schema: Schema = schema.to_string().parse()?;
        let value = schema.reader(datum).and_then(|mut it| Value::deserialize(it.deserializer()));
        value.map_err(|cause| cause.to_string())
    }

    fn array(items: Value) -> Value {
        json!({"type": "array", "items": items})
    }

    fn record(name: &str, fields: &[(&str, Value)]) -> Value {
        let fields: Vec<_> =
            fields.iter().map(|(name, kind)| json!({"name": name, "type": kind})).collect();
        json!({"type": "record", "name": name, "fields": fields})
    }

    fn list(count: i64, item: &[u8]) -> Vec<u8> {
        let mut datum = Vec::new();
        count.write(&mut datum);
        [datum, item.repeat(count as usize), vec![0]].concat()
    }

    #[test]
    fn a_few_bytes_cannot_stand_for_millions_of_values() {
        let long_name = record("R", &[(&"n".repeat(10_000), json!("null"))]);
        for (schema, datum) in [
            (array(array(json!("null"))), list(5, &list(1_000_000, b""))),
            (array(long_name), list(1000, b"")),
        ] {
            assert!(read(schema, &datum).is_err_and(|cause| cause.contains("too many values")));
        }
    }

    #[test]
    fn long_lists_of_sparse_records_and_short_lists_of_nulls_are_read() {
        let name = "estimatedArrivalTimeAtTheNextStopInMilliseconds";
        let sparse = array(record("R", &[(name, json!(["null", "long"]))]));
        let length = |value: Value| value.as_array().unwrap().len();
        assert_eq!(read(sparse, &list(50_000, &[0])).map(length), Ok(50_000));
        assert_eq!(read(array(json!("null")), &list(1000, b"")).map(length), Ok(1000));
    }

    #[test]
    fn a_schema_that_doubles_at_each_level_is_refused() {
        let doubling = |levels: usize| {
            let level = |n: usize| {
                let inner = json!(if n == 0 { "null".into() } else { format!("x.R{}", n - 1) });
                ("f", record(&format!("x.R{n}"), &[("a", inner.clone()), ("b", inner)]))
            };
            let fields: Vec<_> = (0..levels).map(level).collect();
            read(record("All", &fields), b"")
        };
        assert!(doubling(5).is_ok());
        assert!(doubling(100).is_err_and(|cause| cause.contains("over 100000 parts")));
    }

    #[test]
    fn a_recursive_schema_is_read_but_not_to_any_depth() {
        let chain = record("Link", &[("next", json!(["null", "Link"]))]);
        assert_eq!(read(chain.clone(), &[2, 0]), Ok(json!({"next": {"next": null}})));
        assert!(read(chain, &[2; 100_000]).is_err_and(|cause| cause.contains("limit")));
    }
}
