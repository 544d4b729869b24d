//! Writes Parquet.

use std::fs::File;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::{Compression, LogicalType, Repetition, TimeUnit, Type as Physical, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnPath, Type, TypePtr};

use super::{FORMAT, FORMAT_KEY, TABLE_KEY};
use crate::rows::{Batch, Column, Field, Fields, Kind, Value};

/// A row group is what a reader can skip, and what a writer holds in memory.
const GROUP_ROWS: usize = 64 << 10;
const GROUP_BYTES: usize = 24 << 20;

/// A merge holds a page and a dictionary for each column of each file.
const PAGE_BYTES: usize = 64 << 10;
const DICTIONARY_BYTES: usize = 128 << 10;

pub(super) fn write(
    file: &File,
    table: &str,
    fields: &Fields,
    rows: impl Iterator<Item = Result<Batch>>,
) -> Result<()> {
    let mut writer =
        SerializedFileWriter::new(file, schema(table, fields)?, properties(table, fields))?;
    let (mut rows, mut group) = (rows.peekable(), Batch::new(fields));
    while let Some(more) = rows.next() {
        group.append(&more?);
        let is_full = group.len() >= GROUP_ROWS || group.bytes() >= GROUP_BYTES;
        if (is_full || rows.peek().is_none()) && !group.is_empty() {
            let mut group_writer = writer.next_row_group()?;
            for column in &mut group.columns {
                if let Some(mut column_writer) = group_writer.next_column()? {
                    write_column(column_writer.untyped(), column)?;
                    column_writer.close()?;
                }
                column.truncate(0);
            }
            group_writer.close()?;
        }
    }
    writer.close()?;
    Ok(())
}

fn properties(table: &str, fields: &[Field]) -> Arc<WriterProperties> {
    let metadata = [(FORMAT_KEY, FORMAT), (TABLE_KEY, table)];
    let metadata = metadata.map(|(key, value)| KeyValue::new(key.into(), value.to_owned()));
    let mut builder = WriterProperties::builder()
        .set_key_value_metadata(Some(metadata.into()))
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_data_page_size_limit(PAGE_BYTES)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES);
    for field in fields.iter().filter(|field| field.kind == Kind::Real) {
        let path = ColumnPath::new(field.name.split('.').map(String::from).collect());
        builder = builder.set_column_dictionary_enabled(path, false);
    }
    Arc::new(builder.build())
}

/// Every value may be null, so that a column has one type in files of all releases.
fn schema(table: &str, fields: &[Field]) -> Result<TypePtr> {
    let paths: Vec<_> = fields.iter().map(|field| (field.name.as_str(), field.kind)).collect();
    Ok(Arc::new(Type::group_type_builder(table).with_fields(nodes(&paths)?).build()?))
}

fn nodes<'a>(paths: &[(&'a str, Kind)]) -> Result<Vec<TypePtr>> {
    let parent = |path: &'a str| path.split_once('.').map(|(parent, _)| parent);
    let node = |members: &[(&'a str, Kind)]| {
        let (path, kind) = members[0];
        let Some(name) = parent(path) else { return leaf(path, kind) };
        let inner: Vec<_> =
            members.iter().map(|&(it, kind)| (&it[name.len() + 1..], kind)).collect();
        let group = Type::group_type_builder(name).with_repetition(Repetition::REQUIRED);
        Ok(Arc::new(group.with_fields(nodes(&inner)?).build()?))
    };
    let siblings =
        paths.chunk_by(|one, other| parent(one.0).is_some() && parent(one.0) == parent(other.0));
    siblings.map(node).collect()
}

fn leaf(name: &str, kind: Kind) -> Result<TypePtr> {
    let (physical, logical) = match kind {
        Kind::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Kind::Flag => (Physical::BOOLEAN, None),
        Kind::Int => (Physical::INT32, None),
        Kind::Long => (Physical::INT64, None),
        Kind::Real => (Physical::DOUBLE, None),
        Kind::Instant => (Physical::INT64, Some(LogicalType::timestamp(true, TimeUnit::MILLIS))),
        Kind::Date => (Physical::INT32, Some(LogicalType::Date)),
    };
    let builder = Type::primitive_type_builder(name, physical).with_logical_type(logical);
    Ok(Arc::new(builder.with_repetition(Repetition::OPTIONAL).build()?))
}

fn write_column(writer: &mut ColumnWriter<'_>, column: &Column) -> Result<()> {
    let levels: Vec<_> = column.iter().map(|value| i16::from(value != Value::Null)).collect();
    let levels = Some(&levels[..]);
    let integers = || column.iter().filter_map(Value::integer);
    match writer {
        ColumnWriter::BoolColumnWriter(it) => {
            it.write_batch(&Vec::from_iter(integers().map(|value| value != 0)), levels, None)
        }
        ColumnWriter::Int32ColumnWriter(it) => {
            it.write_batch(&Vec::from_iter(integers().map(|value| value as i32)), levels, None)
        }
        ColumnWriter::Int64ColumnWriter(it) => {
            it.write_batch(&Vec::from_iter(integers()), levels, None)
        }
        ColumnWriter::DoubleColumnWriter(it) => {
            it.write_batch(&Vec::from_iter(column.iter().filter_map(Value::real)), levels, None)
        }
        ColumnWriter::ByteArrayColumnWriter(it) => it.write_batch(&texts(column), levels, None),
        _ => unreachable!("no kind of column has this type"),
    }?;
    Ok(())
}

/// They share one allocation.
fn texts(column: &Column) -> Vec<ByteArray> {
    let texts = || column.iter().filter_map(Value::text);
    let mut all = Bytes::from(String::from_iter(texts()));
    texts().map(|text| all.split_to(text.len()).into()).collect()
}
