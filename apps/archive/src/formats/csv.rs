//! CSV that a spreadsheet opens safely, and that reads back to the same rows.
//!
//! Null is an empty cell, so an empty text reads back as null.

use std::fmt::Write;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::{batches_of, cannot_read};
use crate::rows::{BATCH_ROWS, Batch, Batches, Fields, Kind, TIMESTAMP, Value, date_of, days_of};

/// Before a text, it tells a spreadsheet that no formula follows.
const GUARD: char = '\'';

pub(super) fn write(
    file: &File,
    fields: &Fields,
    rows: impl Iterator<Item = Result<Batch>>,
) -> Result<()> {
    let (mut writer, mut cell) = (csv::Writer::from_writer(file), String::new());
    writer.write_record(fields.iter().map(|field| &field.name))?;
    for rows in rows {
        for row in rows?.rows() {
            for (index, field) in fields.iter().enumerate() {
                cell.clear();
                print(&mut cell, field.kind, row.get(index))?;
                writer.write_field(&cell)?;
            }
            writer.write_record(None::<&str>)?;
        }
    }
    Ok(writer.flush()?)
}

fn print(cell: &mut String, kind: Kind, value: Value<'_>) -> std::fmt::Result {
    match (kind, value) {
        (_, Value::Null) => Ok(()),
        (_, Value::Text(text)) if needs_guard(text) => write!(cell, "{GUARD}{text}"),
        (_, Value::Text(text)) => cell.write_str(text),
        (_, Value::Real(number)) => write!(cell, "{number:?}"),
        (Kind::Flag, Value::Integer(flag)) => write!(cell, "{}", flag != 0),
        (Kind::Date, Value::Integer(days)) => {
            date_of(days).map_or(Ok(()), |it| write!(cell, "{it}"))
        }
        (Kind::Instant, Value::Integer(millis)) => {
            Timestamp::from_millisecond(millis).map_or(Ok(()), |it| write!(cell, "{it:.3}"))
        }
        (_, Value::Integer(number)) => write!(cell, "{number}"),
    }
}

/// Whether it could be taken for a formula, or for a text that has been guarded.
fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches(GUARD);
    let is_digits = |it: &str| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_digit());
    let is_negative_number =
        text.strip_prefix('-').is_some_and(|it| it.splitn(2, '.').all(is_digits));
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    text.starts_with(['\t', '\r', '\n']) || is_formula && !is_negative_number
}

pub(super) fn names(path: &Path) -> Result<Vec<String>> {
    Ok(csv::Reader::from_path(path)?.headers()?.iter().map(String::from).collect())
}

pub(super) fn read(path: &Path, fields: &Fields) -> Result<Batches> {
    let open = || {
        let mut reader = csv::Reader::from_path(path)?;
        let names = reader.headers()?;
        let place = |name: &str| names.iter().position(|it| it.trim().eq_ignore_ascii_case(name));
        ensure!(
            place(TIMESTAMP).is_some(),
            "it has no column {TIMESTAMP}, with commas between columns"
        );
        let places: Vec<_> = fields.iter().map(|field| place(&field.name)).collect();
        Ok((reader, places))
    };
    let (mut reader, places) = open().with_context(|| cannot_read(path))?;
    let (fields, mut record) = (fields.clone(), csv::StringRecord::new());
    Ok(batches_of(path, move || {
        let mut rows = Batch::new(&fields);
        while rows.len() < BATCH_ROWS && reader.read_record(&mut record)? {
            for ((column, field), place) in rows.columns.iter_mut().zip(&*fields).zip(&places) {
                let cell = place.and_then(|place| record.get(place)).unwrap_or_default();
                column.push(parse(field.kind, cell).with_context(|| {
                    let line = record.position().map_or(0, csv::Position::line);
                    format!("line {line}: {} cannot be \"{cell:.40}\"", field.name)
                })?);
            }
        }
        Ok(Some(rows).filter(|rows| !rows.is_empty()))
    }))
}

fn parse(kind: Kind, cell: &str) -> Option<Value<'_>> {
    let word = cell.trim();
    Some(match kind {
        _ if cell.is_empty() => Value::Null,
        Kind::Text => {
            Value::Text(cell.strip_prefix(GUARD).filter(|it| needs_guard(it)).unwrap_or(cell))
        }
        Kind::Flag => Value::Integer(word.to_ascii_lowercase().parse::<bool>().ok()?.into()),
        Kind::Int | Kind::Long => {
            Value::Integer(word.strip_suffix(".0").unwrap_or(word).parse().ok()?)
        }
        Kind::Real => Value::Real(word.parse().ok()?),
        Kind::Instant => Value::Integer(word.parse::<Timestamp>().ok()?.as_millisecond()),
        Kind::Date => Value::Integer(days_of(word)?),
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn printed(kind: Kind, value: Value<'_>) -> String {
        let mut cell = String::new();
        print(&mut cell, kind, value).unwrap();
        cell
    }

    #[test]
    fn a_formula_is_guarded_and_a_negative_number_is_not() {
        for text in ["=1+1", "+1", "-1+1", "@SUM(A1)", " =A1", "\t1", "-", "-1e9"] {
            assert_eq!(printed(Kind::Text, Value::Text(text)), format!("'{text}"));
        }
        for text in ["-12", "-104.5", "15L", "'tis", "a=b"] {
            assert_eq!(printed(Kind::Text, Value::Text(text)), text);
        }
        assert_eq!(printed(Kind::Real, Value::Real(-105.0)), "-105.0");
        assert_eq!(printed(Kind::Instant, Value::Integer(86_400_000)), "1970-01-02T00:00:00.000Z");
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_cell_reads_back(text in "[-'=+ \t1.a]{1,5}", number: f64) {
            for (kind, value) in [(Kind::Text, Value::Text(&text)), (Kind::Real, Value::Real(number))] {
                let cell = printed(kind, value);
                prop_assert_eq!(parse(kind, &cell), Some(value));
            }
        }
    }
}
