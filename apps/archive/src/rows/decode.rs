//! Avro records into columns, by field name, whichever version of a schema wrote them.

use std::fmt;

use kstreams::RawRecord;
use kstreams::serdes::{Avro, Registry, SerdeError};
use rtd_model::Table;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use super::layout::{Layout, Member, Shape};
use super::{Batch, DAY_MILLIS, Kind, TIMESTAMP, Value, date_of, days_of, place_of};

pub(super) const REPORT_TIME: &str = "report_time";

/// Predictions for stops that are further ahead are not kept.
const HORIZON_MILLIS: i64 = 30 * 60_000;

/// Gathers the rows of the records of some tables.
pub(crate) struct Decoder {
    avro: Avro<Json>,
    tables: Vec<Gathered>,
}

struct Gathered {
    table: Table,
    topic: String,
    layout: &'static Layout,
    time: usize,
    rows: Batch,
}

impl Decoder {
    pub fn new(tables: &[Table], enriched_topic: &str, registry: &Registry) -> Self {
        let gathered = |&table: &Table| {
            let (topic, layout) = (table.topic(enriched_topic), Layout::of(table));
            let (time, rows) = (place_of(&layout.fields, TIMESTAMP), Batch::new(&layout.fields));
            Gathered { table, topic, layout, time, rows }
        };
        Self { avro: Avro::any(registry), tables: tables.iter().map(gathered).collect() }
    }

    pub fn reads(&self, topic: &str) -> bool {
        self.tables.iter().any(|table| table.topic == topic)
    }

    /// Passes over tombstones and other topics. A record that fails leaves nothing behind.
    pub fn add(&mut self, record: &RawRecord) -> Result<(), SerdeError> {
        let table = self.tables.iter_mut().find(|table| table.topic == record.topic);
        let Some(table) = table.filter(|_| record.value.is_some()) else { return Ok(()) };
        rtd_service::input::check_record(record)?;
        let before = table.rows.len();
        let seed = Fill { members: &table.layout.members, rows: &mut table.rows };
        let added = self.avro.read_with(record, seed).and_then(|it| table.complete(before, it));
        if added.is_err() {
            table.rows.columns.iter_mut().for_each(|column| column.truncate(before));
        }
        added
    }

    /// The rows so far, of each table that has any.
    pub fn take(&mut self) -> Vec<(Table, Batch)> {
        let take = |gathered: &mut Gathered| {
            let empty = Batch::new(&gathered.layout.fields);
            let rows = std::mem::replace(&mut gathered.rows, empty);
            let is_predictions = gathered.table == Table::PREDICTIONS;
            (gathered.table, if is_predictions { near_predictions(rows) } else { rows })
        };
        let taken = self.tables.iter_mut().filter(|it| !it.rows.is_empty()).map(take);
        taken.filter(|(_, rows)| !rows.is_empty()).collect()
    }
}

impl Gathered {
    /// Gives every column as many values as the record has rows.
    fn complete(&mut self, before: usize, items: Option<usize>) -> Result<(), SerdeError> {
        let after = before + items.unwrap_or(1);
        for (column, default) in self.rows.columns.iter_mut().zip(&self.layout.defaults) {
            if column.len() == before {
                column.push(value_of(default));
            }
            if column.len() < after {
                column.repeat_to(after);
            } else if column.len() > after {
                column.truncate(after);
            }
        }
        let has_date = |time: i64| time >= 0 && date_of(time / DAY_MILLIS).is_some();
        if after > before && !self.rows.row(before).integer(self.time).is_some_and(has_date) {
            return Err(SerdeError::invalid("it has no timestamp between 1970 and 9999"));
        }
        Ok(())
    }
}

fn value_of(default: &Json) -> Value<'_> {
    (default.as_str().map(Value::Text))
        .or(default.as_i64().or(default.as_bool().map(i64::from)).map(Value::Integer))
        .or(default.as_f64().map(Value::Real))
        .unwrap_or(Value::Null)
}

fn near_predictions(mut rows: Batch) -> Batch {
    let [time, report, arrival] =
        [TIMESTAMP, REPORT_TIME, "arrival_time"].map(|name| place_of(&rows.fields, name));
    rows.columns[report] = rows.columns[time].clone();
    rows.filter(|row| row.integer(arrival) <= row.integer(time).map(|time| time + HORIZON_MILLIS))
}

/// Reads a record. Like [`Put`], it gives the number of items if it met a list.
struct Fill<'a> {
    members: &'a [Member],
    rows: &'a mut Batch,
}

impl<'de> DeserializeSeed<'de> for Fill<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Fill<'_> {
    type Value = Option<usize>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a record")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut record: A) -> Result<Self::Value, A::Error> {
        let (members, mut next, mut items) = (self.members, 0, None);
        while let Some(found) = record.next_key_seed(Find { members, next })? {
            let Some(index) = found else {
                record.next_value::<IgnoredAny>()?;
                continue;
            };
            next = index + 1;
            let put = Put { shape: &members[index].shape, rows: self.rows };
            items = record.next_value_seed(put)?.or(items);
        }
        Ok(items)
    }
}

/// Looks a field up by name. It is nearly always the next one.
struct Find<'a> {
    members: &'a [Member],
    next: usize,
}

impl<'de> DeserializeSeed<'de> for Find<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        from.deserialize_str(self)
    }
}

impl Visitor<'_> for Find<'_> {
    type Value = Option<usize>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a field's name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        let mut indices = (self.next..self.members.len()).chain(0..self.next);
        Ok(indices.find(|&index| self.members[index].name == name))
    }
}

/// Reads a field's value.
struct Put<'a> {
    shape: &'a Shape,
    rows: &'a mut Batch,
}

impl Put<'_> {
    #[inline]
    fn put<E: Error>(self, value: Value<'_>) -> Result<Option<usize>, E> {
        let (&Shape::Column(index) | &Shape::Symbol(index)) = self.shape else {
            return Err(E::custom("a single value stands where a list should"));
        };
        let field = &self.rows.fields[index];
        let value = match (field.kind, value) {
            (Kind::Date, Value::Text(date)) => days_of(date).map_or(Value::Null, Value::Integer),
            (_, Value::Null) | (Kind::Text, Value::Text(_)) | (Kind::Real, Value::Real(_)) => value,
            (kind, Value::Integer(_)) if kind != Kind::Text => value,
            _ => return Err(E::custom(format_args!("{} is of another type", field.name))),
        };
        self.rows.columns[index].push(value);
        Ok(None)
    }
}

impl<'de> DeserializeSeed<'de> for Put<'_> {
    type Value = Option<usize>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        match self.shape {
            Shape::Record(members) => from.deserialize_any(Fill { members, rows: self.rows }),
            _ => from.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Put<'_> {
    type Value = Option<usize>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a value that a column can hold")
    }

    fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
        self.put(Value::Null)
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Self::Value, E> {
        self.put(Value::Integer(value.into()))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Self::Value, E> {
        self.put(Value::Integer(value))
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Self::Value, E> {
        self.put(if value.is_finite() { Value::Real(value) } else { Value::Null })
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        match self.shape {
            Shape::Symbol(_) if text.contains('_') => {
                self.put(Value::Text(&text.replace('_', "-")))
            }
            _ => self.put(Value::Text(text)),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let Shape::Rows(shape) = self.shape else {
            return Err(A::Error::custom("a list stands where a single value should"));
        };
        let mut items = 0;
        while list.next_element_seed(Put { shape, rows: self.rows })?.is_some() {
            items += 1;
        }
        Ok(Some(items))
    }
}
