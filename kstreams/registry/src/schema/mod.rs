//! An Avro schema that serde reads and writes with, and the limits on what it may make of a few
//! bytes. This is `serde_avro_fast`: `apache-avro`'s serde wants each struct named as its record is,
//! and its JSON loses a map's order and a decimal's scale.
//!
//! Nulls and records take no bytes, so four bytes can stand for a million values, and a schema that
//! uses a record twice at each level for any number.

pub(crate) mod names;
mod survey;
#[cfg(test)]
mod tests;

use std::cell::Cell;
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

use crate::registry::{Parsed, Texts};
use survey::Survey;

/// The fields of all of a schema's records, each with those of the records that it holds.
const MAX_SCHEMA_PARTS: usize = 100_000;
/// In a schema, once each name is replaced by what it names.
const MAX_SCHEMA_LEVELS: usize = 128;
const MAX_COLLECTION_ITEMS: usize = 1_000_000;
pub(super) const MAX_DEPTH: usize = 64;

/// What a datum may weigh: this much, and `WEIGHT_PER_BYTE` for each of its bytes.
const FREE_WEIGHT: usize = 1 << 20;
const WEIGHT_PER_BYTE: usize = 128;
/// Of a value or a field name, beside the length of its text.
const VALUE_WEIGHT: usize = 16;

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
        let mut survey = Survey::default();
        trees.iter_mut().try_for_each(|tree| survey.add(tree, "").map(drop))?;
        survey.check()?;
        let texts: Vec<_> = trees.iter().map(Value::to_string).collect();
        let (references, main) = texts.split_at(references.len());
        let nodes = SchemaMut::from_schemata(&main[0], references).map_err(|it| it.to_string())?;
        let mut walk = Walk { seen: vec![false; nodes.nodes().len()], repeats: false };
        walk.visit(&nodes, SchemaKey::root(), 0)?;
        Self::from_nodes(nodes, walk.repeats)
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

impl Parsed for Schema {
    const FORMAT: &str = "AVRO";
    const NEEDS_REFERENCES: bool = true;

    fn parse(texts: &Texts) -> Result<Self, String> {
        Self::new(&texts.main, &texts.references)
    }

    fn local_id(&self) -> Option<u32> {
        Some((u64::from_le_bytes(*self.rabin_fingerprint()) >> 33) as u32)
    }
}

fn too_deep() -> String {
    format!("written out, it has over {MAX_SCHEMA_LEVELS} levels, or a record always holds itself")
}

/// Goes through the schema as its fingerprint will, which has no limit but the stack.
struct Walk {
    seen: Vec<bool>,
    repeats: bool,
}

impl Walk {
    fn visit(&mut self, nodes: &SchemaMut, key: SchemaKey, level: usize) -> Result<(), String> {
        if std::mem::replace(&mut self.seen[key.idx()], true) {
            self.repeats = true;
            return Ok(());
        }
        if level > MAX_SCHEMA_LEVELS {
            return Err(too_deep());
        }
        let (inner, repeats) = match &nodes[key].type_ {
            RegularType::Array(array) => (vec![array.items], true),
            RegularType::Map(map) => (vec![map.values], true),
            RegularType::Union(union) => (union.variants.clone(), false),
            RegularType::Record(it) => (it.fields.iter().map(|it| it.type_).collect(), false),
            _ => (Vec::new(), false),
        };
        self.repeats |= repeats;
        inner.into_iter().try_for_each(|inner| self.visit(nodes, inner, level + 1))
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
