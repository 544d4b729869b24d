//! A row as one of the model's records.

use serde::de::value::{Error, MapDeserializer};
use serde::de::{DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::{Kind, Row, Value};

impl Row<'_> {
    /// It goes by column names, and passes over those that `T` lacks.
    pub(crate) fn to_record<T: DeserializeOwned>(self) -> anyhow::Result<T> {
        let end = self.batch.fields.len();
        Ok(T::deserialize(Part { row: self, start: 0, end, prefix: 0 })?)
    }
}

/// One column, or those of a record.
#[derive(Clone, Copy)]
struct Part<'a> {
    row: Row<'a>,
    start: usize,
    end: usize,
    /// How much of the columns' names leads to it.
    prefix: usize,
}

impl<'a> Part<'a> {
    /// `None` for a record.
    fn value(self) -> Option<Value<'a>> {
        (self.prefix > self.row.batch.fields[self.start].name.len())
            .then(|| self.row.get(self.start))
    }

    /// Without nulls, so that a missing value gets its default.
    fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        let (fields, mut next) = (&self.row.batch.fields[..self.end], self.start);
        let member = move |column: usize| {
            let path = &fields.get(column)?.name[self.prefix..];
            Some(path.split_once('.').map_or(path, |(name, _)| name))
        };
        let members = std::iter::from_fn(move || {
            let (start, name) = (next, member(next)?);
            let prefix = self.prefix + name.len() + 1;
            next += 1;
            while prefix <= fields[start].name.len() && member(next) == Some(name) {
                next += 1;
            }
            Some((name, Self { row: self.row, start, end: next, prefix }))
        });
        members.filter(|(_, part)| part.value() != Some(Value::Null))
    }
}

impl<'de> Deserializer<'de> for Part<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match (self.value(), self.row.batch.fields[self.start].kind) {
            (None, _) => visitor.visit_map(MapDeserializer::new(self.members())),
            (Some(Value::Null), _) => visitor.visit_unit(),
            (Some(Value::Text(text)), _) => visitor.visit_str(text),
            (Some(Value::Real(number)), _) => visitor.visit_f64(number),
            (Some(Value::Integer(flag)), Kind::Flag) => visitor.visit_bool(flag != 0),
            (Some(Value::Integer(_)), Kind::Date) => {
                visitor.visit_string(self.row.date(self.start).unwrap_or_default().to_string())
            }
            (Some(Value::Integer(number)), _) => visitor.visit_i64(number),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let name = self.value().and_then(Value::text).unwrap_or_default();
        visitor.visit_enum(name.replace('-', "_").into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct identifier
    }
}

impl<'de> IntoDeserializer<'de, Error> for Part<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
