//! Reads Parquet: ours of any release, and what DuckDB or pandas made of it.

use std::fs::File;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::metadata::RowGroupMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescriptor;

use super::{FORMAT, FORMAT_KEY, TABLE_KEY, batches_of, cannot_read};
use crate::rows::{BATCH_ROWS, Batch, Batches, Column, Field, Fields, Kind, TIMESTAMP, Value};

pub(crate) struct ParquetFile {
    path: PathBuf,
    reader: SerializedFileReader<File>,
    leaves: Vec<Leaf>,
}

/// A column of the file whose type is one of ours.
#[derive(Clone)]
struct Leaf {
    field: Field,
    index: usize,
    /// The definition level of a value that is not null.
    level: i16,
    /// What brings an instant to milliseconds.
    divisor: i64,
}

impl ParquetFile {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let reader = SerializedFileReader::new(File::open(path)?)?;
            let columns = reader.metadata().file_metadata().schema_descr().columns();
            let leaves =
                columns.iter().enumerate().filter_map(|(index, it)| leaf(index, it)).collect();
            let file = Self { path: path.into(), reader, leaves };
            ensure!(
                file.note(FORMAT_KEY).is_none_or(|it| it == FORMAT),
                "a later release wrote it"
            );
            ensure!(file.time().is_some(), "it has no column {TIMESTAMP} that holds timestamps");
            Ok(file)
        };
        open().with_context(|| cannot_read(path))
    }

    /// Its table, if we wrote it, so that it is sorted. Another tool may copy the note.
    pub fn table(&self) -> Option<&str> {
        let writer = self.reader.metadata().file_metadata().created_by()?;
        self.note(TABLE_KEY).filter(|_| writer.starts_with("parquet-rs"))
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.leaves.iter().map(|leaf| &leaf.field)
    }

    /// The first and the last timestamp of each row group.
    pub fn spans(&self) -> impl Iterator<Item = RangeInclusive<i64>> {
        let span = |group: &RowGroupMetaData| {
            let time = self.time()?;
            let Statistics::Int64(known) = group.column(time.index).statistics()? else {
                return None;
            };
            Some(
                known.min_opt()?.div_euclid(time.divisor)
                    ..=known.max_opt()?.div_euclid(time.divisor),
            )
        };
        let groups = self.reader.metadata().row_groups().iter();
        groups.map(move |group| span(group).unwrap_or(i64::MIN..=i64::MAX))
    }

    /// The rows of the row groups with a wanted span. A column that the file lacks is null.
    pub fn rows(
        self,
        fields: &Fields,
        is_wanted: impl Fn(&RangeInclusive<i64>) -> bool,
    ) -> Batches {
        let groups = self.spans().enumerate().filter(|(_, span)| is_wanted(span));
        let mut groups = Vec::from_iter(groups.map(|(index, _)| index)).into_iter();
        let (path, fields) = (self.path.clone(), fields.clone());
        let (mut readers, mut left) = (Vec::new(), 0);
        batches_of(&path, move || {
            while left == 0 {
                let Some(index) = groups.next() else { return Ok(None) };
                readers.clear();
                let group = self.reader.get_row_group(index)?;
                left = usize::try_from(group.metadata().num_rows())?;
                for field in fields.iter() {
                    let open = |leaf: &Leaf| {
                        group.get_column_reader(leaf.index).map(|it| (leaf.clone(), it))
                    };
                    readers.push(self.leaf(&field.name).map(open).transpose()?);
                }
            }
            let count = left.min(BATCH_ROWS);
            left -= count;
            let read = |(field, reader): (&Field, &mut Option<(Leaf, ColumnReader)>)| match reader {
                Some((leaf, reader)) => leaf.read(reader, field.kind, count),
                None => Ok(Column::nulls(field.kind, count)),
            };
            let columns = fields.iter().zip(&mut readers).map(read).collect::<Result<_>>()?;
            Ok(Some(Batch { fields: fields.clone(), columns }))
        })
    }

    fn leaf(&self, name: &str) -> Option<&Leaf> {
        self.leaves.iter().find(|leaf| leaf.field.name == name)
    }

    fn time(&self) -> Option<&Leaf> {
        self.leaf(TIMESTAMP).filter(|leaf| leaf.field.kind == Kind::Instant)
    }

    fn note(&self, key: &str) -> Option<&str> {
        let notes = self.reader.metadata().file_metadata().key_value_metadata()?;
        notes.iter().find(|note| note.key == key)?.value.as_deref()
    }
}

pub(super) fn names(path: &Path) -> Result<Vec<String>> {
    let reader = SerializedFileReader::new(File::open(path)?)?;
    let columns = reader.metadata().file_metadata().schema_descr().columns();
    Ok(columns.iter().map(|column| column.path().string()).collect())
}

fn leaf(index: usize, column: &ColumnDescriptor) -> Option<Leaf> {
    let (kind, divisor) = match (column.physical_type(), column.logical_type_ref()) {
        _ if column.max_rep_level() > 0 => return None,
        (Physical::INT64, Some(LogicalType::Timestamp(timestamp))) => match timestamp.unit {
            TimeUnit::MILLIS => (Kind::Instant, 1),
            TimeUnit::MICROS => (Kind::Instant, 1000),
            TimeUnit::NANOS => (Kind::Instant, 1_000_000),
        },
        (Physical::INT64, _) => (Kind::Long, 1),
        (Physical::INT32, _) if column.converted_type() == ConvertedType::DATE => (Kind::Date, 1),
        (Physical::INT32, _) => (Kind::Int, 1),
        (Physical::DOUBLE, _) => (Kind::Real, 1),
        (Physical::BOOLEAN, _) => (Kind::Flag, 1),
        (Physical::BYTE_ARRAY, _) => (Kind::Text, 1),
        _ => return None,
    };
    let field = Field { name: column.path().string(), kind };
    Some(Leaf { field, index, level: column.max_def_level(), divisor })
}

impl Leaf {
    fn read(&self, reader: &mut ColumnReader, kind: Kind, count: usize) -> Result<Column> {
        match reader {
            ColumnReader::BoolColumnReader(it) => {
                self.decode(it, kind, count, |&value| Ok(Value::Integer(value.into())))
            }
            ColumnReader::Int32ColumnReader(it) => {
                self.decode(it, kind, count, |&value| Ok(Value::Integer(value.into())))
            }
            ColumnReader::Int64ColumnReader(it) => self.decode(it, kind, count, |value| {
                Ok(Value::Integer(value.div_euclid(self.divisor)))
            }),
            // pandas turns whole numbers into these when some are null.
            ColumnReader::DoubleColumnReader(it) => self.decode(it, kind, count, |&value| {
                Ok(if kind == Kind::Real {
                    Value::Real(value)
                } else {
                    Value::Integer(value as i64)
                })
            }),
            ColumnReader::ByteArrayColumnReader(it) => {
                self.decode(it, kind, count, |value| Ok(Value::Text(value.as_utf8()?)))
            }
            _ => bail!("{} has an unknown type", self.field.name),
        }
    }

    fn decode<T: DataType>(
        &self,
        reader: &mut ColumnReaderImpl<T>,
        kind: Kind,
        count: usize,
        convert: impl Fn(&T::T) -> Result<Value<'_>>,
    ) -> Result<Column> {
        let name = &self.field.name;
        let (mut levels, mut values) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let (read, ..) = reader.read_records(count, Some(&mut levels), None, &mut values)?;
        ensure!(read == count, "the column {name} is cut short");
        let is_mismatch = (kind == Kind::Text) != (self.field.kind == Kind::Text);
        ensure!(!is_mismatch || values.is_empty(), "the column {name} is of another type");
        // A column that cannot be null has no levels.
        levels.resize(count, self.level);
        let (mut column, mut values) = (Column::new(kind), values.iter());
        for level in levels {
            let value = if level == self.level { values.next() } else { None };
            column.push(value.map_or(Ok(Value::Null), &convert)?);
        }
        Ok(column)
    }
}
