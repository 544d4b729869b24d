//! The columns that a table's Avro schema gives it.

use std::sync::{Arc, LazyLock};

use rtd_model::Table;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub(crate) const TIMESTAMP: &str = "timestamp";
pub(crate) const SNAPSHOT_TIMESTAMP: &str = "snapshotTimestamp";

/// The released schemas have no logical types, and dates are text in Avro.
const INSTANTS: [&str; 3] = [TIMESTAMP, "endTimestamp", SNAPSHOT_TIMESTAMP];
const DATES: [&str; 2] = ["service_date", "serviceDate"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Text,
    Flag,
    Int,
    Long,
    Real,
    /// Epoch milliseconds.
    Instant,
    /// Days since 1970-01-01.
    Date,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Field {
    /// A nested record's field has a path, as in `location.lon`.
    pub name: String,
    pub kind: Kind,
}

impl Field {
    pub fn new(name: &str, kind: Kind) -> Self {
        Self { name: name.into(), kind }
    }
}

pub(crate) type Fields = Arc<[Field]>;

pub(super) struct Layout {
    pub fields: Fields,
    pub members: Vec<Member>,
    /// For each column, its value in a record whose schema lacks it.
    pub defaults: Vec<Json>,
}

/// A field of the schema, and where its values go.
pub(super) struct Member {
    pub name: String,
    pub shape: Shape,
}

pub(super) enum Shape {
    Column(usize),
    /// An enum's symbols have `_` where their names have `-`.
    Symbol(usize),
    Record(Vec<Member>),
    /// Each item makes a row, which repeats the rest of the record.
    Rows(Box<Shape>),
}

pub(crate) fn fields_of(table: Table) -> Fields {
    Layout::of(table).fields.clone()
}

/// The index of a column that `fields` is known to have.
pub(crate) fn place_of(fields: &[Field], name: &str) -> usize {
    let place = fields.iter().position(|field| field.name == name);
    place.unwrap_or_else(|| unreachable!("there is no column {name}"))
}

impl Layout {
    pub fn of(table: Table) -> &'static Self {
        static ALL: LazyLock<Vec<Layout>> = LazyLock::new(|| Table::ALL.map(Layout::new).into());
        let index = Table::ALL.iter().position(|it| it.name == table.name);
        &ALL[index.expect("every table is in Table::ALL")]
    }

    fn new(table: Table) -> Self {
        let schema = serde_json::from_str(table.schema).expect("the model's schemas are JSON");
        let mut columns = Vec::new();
        let members = members(&schema, "", &mut columns);
        if table == Table::PREDICTIONS {
            columns.push((Field::new(super::decode::REPORT_TIME, Kind::Instant), Json::Null));
        }
        let (fields, defaults): (Vec<_>, _) = columns.into_iter().unzip();
        Self { fields: fields.into(), members, defaults }
    }
}

fn members(record: &Json, prefix: &str, columns: &mut Vec<(Field, Json)>) -> Vec<Member> {
    let member = |field: &Json| {
        let name = field["name"].as_str().unwrap_or_default().to_owned();
        let shape = shape(&field["type"], &field["default"], &format!("{prefix}{name}"), columns);
        Member { name, shape }
    };
    record["fields"].as_array().into_iter().flatten().map(member).collect()
}

fn shape(schema: &Json, default: &Json, path: &str, columns: &mut Vec<(Field, Json)>) -> Shape {
    let schema = schema.as_array().and_then(|union| union.last()).unwrap_or(schema);
    let name = schema.as_str().or(schema["type"].as_str()).unwrap_or_default();
    let kind = match name {
        "record" => return Shape::Record(members(schema, &format!("{path}."), columns)),
        "array" => {
            let item = Shape::Record(members(&schema["items"], "", columns));
            return Shape::Rows(Box::new(item));
        }
        "string" if DATES.contains(&path) => Kind::Date,
        "string" | "enum" => Kind::Text,
        "long" if INSTANTS.contains(&path) || schema["logicalType"] == "timestamp-millis" => {
            Kind::Instant
        }
        "long" => Kind::Long,
        "int" => Kind::Int,
        "double" | "float" => Kind::Real,
        "boolean" => Kind::Flag,
        _ => unreachable!("no column holds {schema}, the type of {path}"),
    };
    columns.push((Field::new(path, kind), default.clone()));
    if name == "enum" { Shape::Symbol(columns.len() - 1) } else { Shape::Column(columns.len() - 1) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_has_columns_of_different_names_and_a_timestamp() {
        for table in Table::ALL {
            let fields = fields_of(table);
            let names: std::collections::HashSet<_> = fields.iter().map(|it| &it.name).collect();
            assert_eq!(names.len(), fields.len(), "{}", table.name);
            assert!(fields.contains(&Field::new(TIMESTAMP, Kind::Instant)), "{}", table.name);
        }
    }
}
