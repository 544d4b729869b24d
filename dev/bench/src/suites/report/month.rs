//! A long archive made of a short one, whose rows are written again and again with later instants.
//!
//! Only the columns of instants are encoded anew. The others are copied as they are, which is quick
//! and leaves them as costly to read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use parquet::basic::{Compression, LogicalType, ZstdLevel};
use parquet::column::reader::get_typed_column_reader;
use parquet::column::writer::ColumnCloseResult;
use parquet::data_type::Int64Type;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{FileReader, RowGroupReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use rtd_model::Table;

pub const SAMPLE_HOURS: i64 = 3;
/// The whole fleet runs 18 hours a day.
const COPIES_A_DAY: i64 = 6;

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

#[derive(Default)]
pub struct Size {
    /// By table.
    pub rows: BTreeMap<&'static str, i64>,
    pub bytes: u64,
}

/// `sample` is an archive of the last few hours. Each table gets one file for each day.
pub fn write(sample: &Path, archive: &Path, days: u16) -> Result<Size> {
    let now = Timestamp::now().as_millisecond();
    // Whole hours keep the job's windows whole. With this, a day's copies all lie within its date.
    let to_early_morning = (SAMPLE_HOURS + 3 - now % DAY / HOUR) * HOUR;
    let mut size = Size::default();
    for table in Table::ALL.into_iter().filter(|table| sample.join(table.name).exists()) {
        let files = files_of(&sample.join(table.name))?;
        for day in 0..i64::from(days) {
            let date = Timestamp::from_millisecond(now + day * DAY)?.strftime("%F").to_string();
            let folder = archive.join(table.name).join(format!("date={date}"));
            fs::create_dir_all(&folder)?;
            let shift = |copy| day * DAY + to_early_morning + copy * SAMPLE_HOURS * HOUR;
            let path = folder.join("day.parquet");
            *size.rows.entry(table.name).or_default() +=
                write_copies(&files, (0..COPIES_A_DAY).map(shift), &path)?;
            size.bytes += path.metadata()?.len();
        }
    }
    Ok(size)
}

fn files_of(table: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for day in fs::read_dir(table)? {
        let day = day?;
        if day.file_name().to_string_lossy().starts_with("date=") {
            for file in fs::read_dir(day.path())? {
                files.push(file?.path());
            }
        }
    }
    Ok(files)
}

/// Returns the number of rows.
fn write_copies(files: &[PathBuf], shifts: impl Iterator<Item = i64>, path: &Path) -> Result<i64> {
    let first = SerializedFileReader::new(File::open(files.first().context("a table is empty")?)?)?;
    let schema = first.metadata().file_metadata().schema_descr().root_schema_ptr();
    let zstd = Compression::ZSTD(ZstdLevel::default());
    let properties =
        WriterProperties::builder().set_compression(zstd).set_offset_index_disabled(true);
    let mut writer =
        SerializedFileWriter::new(File::create(path)?, schema, Arc::new(properties.build()))?;
    for shift in shifts {
        for path in files {
            let (file, reader) = (File::open(path)?, SerializedFileReader::new(File::open(path)?)?);
            for group in 0..reader.num_row_groups() {
                copy_group(&file, &*reader.get_row_group(group)?, shift, &mut writer)?;
            }
        }
    }
    Ok(writer.close()?.file_metadata().num_rows())
}

fn copy_group(
    file: &File,
    group: &dyn RowGroupReader,
    shift: i64,
    writer: &mut SerializedFileWriter<File>,
) -> Result<()> {
    let (mut copy, rows) = (writer.next_row_group()?, group.metadata().num_rows());
    for (index, chunk) in group.metadata().columns().iter().enumerate() {
        if matches!(chunk.column_descr().logical_type_ref(), Some(LogicalType::Timestamp(_))) {
            let mut reader = get_typed_column_reader::<Int64Type>(group.get_column_reader(index)?);
            let (mut levels, mut times) = (Vec::new(), Vec::new());
            reader.read_records(rows.try_into()?, Some(&mut levels), None, &mut times)?;
            times.iter_mut().for_each(|time| *time += shift);
            let mut column = copy.next_column()?.context("the files differ in their columns")?;
            column.typed::<Int64Type>().write_batch(&times, Some(&levels), None)?;
            column.close()?;
        } else {
            let written = ColumnCloseResult {
                bytes_written: chunk.compressed_size().try_into()?,
                rows_written: rows.try_into()?,
                metadata: chunk.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            copy.append_column(file, written)?;
        }
    }
    copy.close()?;
    Ok(())
}
