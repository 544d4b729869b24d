//! An Avro schema that serde reads and writes with, and the limits on what it may make of a few
//! bytes. This is `serde_avro_fast`: `apache-avro`'s serde wants each struct named as its record is,
//! and its JSON loses a map's order and a decimal's scale.
//!
//! Nulls and records take no bytes, so four bytes can stand for a million values, and a schema that
//! uses a record twice at each level for any number.

#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;

use serde::Serialize;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor,
};
use serde_avro_fast::de::read::SliceRead;
use serde_avro_fast::de::{DeserializerConfig, DeserializerState};
use serde_avro_fast::schema::{RegularType, SchemaKey, SchemaMut};
use serde_avro_fast::ser::SerializerConfig;
use serde_json::Value;

/// In a schema, once each name is replaced by what it names.
const MAX_SCHEMA_PARTS: usize = 100_000;
/// In a schema, once its references are written in. One text alone cannot nest this far.
const MAX_SCHEMA_LEVELS: usize = 128;
const MAX_COLLECTION_ITEMS: usize = 1_000_000;
pub(super) const MAX_DEPTH: usize = 64;

/// What a datum may weigh: this much, and `WEIGHT_PER_BYTE` for each of its bytes.
const FREE_WEIGHT: usize = 1 << 20;
const WEIGHT_PER_BYTE: usize = 128;
/// Of a value or a field name, beside the length of its text.
const VALUE_WEIGHT: usize = 16;

const PRIMITIVES: [&str; 8] =
    ["null", "boolean", "int", "long", "float", "double", "bytes", "string"];

type Reader<'a> = DeserializerState<'a, SliceRead<'a>>;

pub(super) struct Schema {
    pub nodes: SchemaMut,
    parsed: serde_avro_fast::Schema,
    /// Whether a part can occur more than once in a datum. If not, the schema's text bounds it.
    repeats: bool,
}

impl Schema {
    /// `references` define the names that `text` uses, each before its first user.
    pub fn new(text: &str, references: &[String]) -> Result<Self, String> {
        let texts = references.iter().map(String::as_str).chain([text]);
        let trees: Result<Vec<Value>, _> = texts.map(serde_json::from_str).collect();
        let mut trees = trees.map_err(|cause| cause.to_string())?;
        trees.iter_mut().for_each(add_default_scales);
        // Measured first, since the parser takes time in proportion to the written-out size.
        let mut survey = Survey::default();
        if trees.iter().any(|tree| survey.parts(tree) > MAX_SCHEMA_PARTS) {
            return Err(format!("written out, it has over {MAX_SCHEMA_PARTS} parts"));
        }
        let texts: Vec<_> = trees.iter().map(Value::to_string).collect();
        let (references, main) = texts.split_at(references.len());
        let nodes = SchemaMut::from_schemata(&main[0], references).map_err(|it| it.to_string())?;
        let mut seen = vec![false; nodes.nodes().len()];
        if !references.is_empty() && is_too_deep(&nodes, SchemaKey::root(), 0, &mut seen) {
            return Err(format!("with its references, it has over {MAX_SCHEMA_LEVELS} levels"));
        }
        Self::from_nodes(nodes, survey.repeats)
    }

    fn from_nodes(nodes: SchemaMut, repeats: bool) -> Result<Self, String> {
        let parsed = nodes.clone().freeze().map_err(|cause| cause.to_string())?;
        Ok(Self { nodes, parsed, repeats })
    }

    /// A copy after `edit`, which must not make a part repeat.
    pub fn edited(&self, edit: impl FnOnce(&mut SchemaMut)) -> Result<Self, String> {
        let mut nodes = self.nodes.clone();
        edit(&mut nodes);
        Self::from_nodes(nodes, self.repeats)
    }

    /// The full name of the outermost type.
    pub fn name(&self) -> Option<&str> {
        self.nodes.root().type_.name().map(|name| name.fully_qualified_name())
    }

    pub fn write<T: Serialize>(&self, item: &T, out: &mut Vec<u8>) -> Result<(), String> {
        let written = serde_avro_fast::to_datum(item, out, &mut SerializerConfig::new(self));
        written.map(drop).map_err(|cause| cause.to_string())
    }

    /// Matches the fields of `datum` to those of `T` by name.
    pub fn read<T: DeserializeOwned>(&self, datum: &[u8]) -> Result<T, String> {
        T::deserialize(self.reader(datum)?.deserializer()).map_err(|cause| cause.to_string())
    }

    /// A reader of `datum`, unless that would grow out of all proportion.
    pub fn reader<'a>(&'a self, datum: &'a [u8]) -> Result<Reader<'a>, String> {
        if self.repeats {
            self.weigh(datum)?;
        }
        Ok(self.unweighed_reader(datum))
    }

    /// Checks that `datum` is whole, and within the limits.
    pub fn weigh(&self, datum: &[u8]) -> Result<(), String> {
        let allowed = Cell::new(FREE_WEIGHT + WEIGHT_PER_BYTE * datum.len());
        let weighed = Scales(&allowed).deserialize(self.unweighed_reader(datum).deserializer());
        weighed.map_err(|cause| cause.to_string())
    }

    fn unweighed_reader<'a>(&'a self, datum: &'a [u8]) -> Reader<'a> {
        let mut config = DeserializerConfig::new(&self.parsed);
        config.max_seq_size = MAX_COLLECTION_ITEMS;
        config.allowed_depth = MAX_DEPTH;
        DeserializerState::with_config(SliceRead::new(datum), config)
    }
}

impl Deref for Schema {
    type Target = serde_avro_fast::Schema;

    fn deref(&self) -> &Self::Target {
        &self.parsed
    }
}

/// Walks the schema as its parser will, which has no limit but the stack.
fn is_too_deep(nodes: &SchemaMut, key: SchemaKey, level: usize, seen: &mut [bool]) -> bool {
    if std::mem::replace(&mut seen[key.idx()], true) {
        return false;
    }
    let inner = match &nodes[key].type_ {
        RegularType::Array(array) => vec![array.items],
        RegularType::Map(map) => vec![map.values],
        RegularType::Union(union) => union.variants.clone(),
        RegularType::Record(record) => record.fields.iter().map(|field| field.type_).collect(),
        _ => Vec::new(),
    };
    level > MAX_SCHEMA_LEVELS || inner.into_iter().any(|it| is_too_deep(nodes, it, level + 1, seen))
}

/// A decimal's scale is 0 unless it is given, but the parser requires it.
fn add_default_scales(node: &mut Value) {
    match node {
        Value::Array(list) => list.iter_mut().for_each(add_default_scales),
        Value::Object(object) => {
            if object.get("logicalType").is_some_and(|it| it == "decimal") {
                object.entry("scale").or_insert(0.into());
            }
            object.values_mut().for_each(add_default_scales);
        }
        _ => {}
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
