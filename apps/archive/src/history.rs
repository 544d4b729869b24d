//! Reads tables from an archive, from a folder that `rtd enrich --out` wrote, or from one file.

use std::io::{self, ErrorKind};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rtd_model::Table;
use serde::de::DeserializeOwned;

use crate::formats::{Format, ParquetFile, cannot_read};
use crate::rows::{
    Batch, Batches, DAY_MILLIS, Fields, Row, TIMESTAMP, days_of, fields_of, place_of,
};
use crate::sorting::{Pending, Runs, merge, paths_in};

/// As a time range, no limit.
pub const ALL_TIME: Range<i64> = i64::MIN..i64::MAX;

/// Starts the name of a day's folder.
pub(crate) const DAY_PREFIX: &str = "date=";

/// How often a day is listed again because a writer merged its files meanwhile.
const ATTEMPTS: usize = 5;

/// Stored tables. It keeps nothing open, so each call sees what is there by then.
///
/// ```no_run
/// use rtd_archive::{ALL_TIME, History};
/// use rtd_model::Table;
///
/// let history = History::open("archive".as_ref())?;
/// for batch in history.read(Table::POSITIONS, &["routeId", "milesPerHour"], ALL_TIME)? {
///     for row in batch?.rows() {
///         println!("{:?} {:?}", row.text(0), row.real(1));
///     }
/// }
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct History {
    path: PathBuf,
}

/// What is read at once.
enum Part {
    File(PathBuf, Format),
    Day(PathBuf),
}

impl History {
    /// `path` may also be one table's folder in an archive, one day's, or one file. A folder need
    /// not have any table yet.
    pub fn open(path: &Path) -> Result<Self> {
        path.metadata().with_context(|| cannot_read(path))?;
        Ok(Self { path: path.into() })
    }

    /// Whether it has files of `table`, even without rows.
    pub fn has(&self, table: Table) -> bool {
        self.parts(table, &ALL_TIME).is_ok_and(|parts| !parts.is_empty())
    }

    /// The rows whose `timestamp` is within `time`, with `columns` in that order. A nested column
    /// is named as in `location.lon`, and one that an older file lacks is null.
    ///
    /// Days come in order, and so do the rows of each file, but a day's files overlap in time.
    pub fn read(
        &self,
        table: Table,
        columns: &[&str],
        time: Range<i64>,
    ) -> Result<impl Iterator<Item = Result<Batch>> + Send + use<>> {
        let known = fields_of(table);
        let field = |name: &&str| {
            let field = known.iter().find(|field| field.name == *name);
            field.cloned().with_context(|| format!("{} has no column {name}", table.name))
        };
        let extra = Some(&TIMESTAMP).filter(|name| !columns.contains(name));
        let fields: Fields = columns.iter().chain(extra).map(field).collect::<Result<_>>()?;
        let (parts, at) = (self.parts(table, &time)?, place_of(&fields, TIMESTAMP));
        Ok(parts.into_iter().flat_map(move |part| {
            let files = part.open(|path, format| format.read(path, &fields, &time));
            let rows = or_error(files.map(|files| Box::new(files.into_iter().flatten()) as _));
            let time = time.clone();
            rows.map(move |rows| {
                Ok(rows?.filter(|row| row.integer(at).is_some_and(|it| time.contains(&it))))
            })
        }))
    }

    /// Like [`Self::read`] with every column, as the model's records, such as `BusPositionSpeed`.
    /// It is several times slower than reading a few columns.
    pub fn records<T: DeserializeOwned>(
        &self,
        table: Table,
        time: Range<i64>,
    ) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
        let fields = fields_of(table);
        let columns: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
        Ok(self.read(table, &columns, time)?.flat_map(|rows| match rows {
            Ok(rows) => rows.rows().map(Row::to_record).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    /// Every row in the order of time, and each record once.
    pub(crate) fn sorted(&self, table: Table) -> Result<Batches> {
        let sorted = move |part: Part| {
            let files = part.open(|path, format| sorted_file(table, path, format))?;
            merge(table, &fields_of(table), files)
        };
        Ok(Box::new(self.parts(table, &ALL_TIME)?.into_iter().map(sorted).flat_map(or_error)))
    }

    /// The first and the last `timestamp`, if there is a row. For Parquet it reads only metadata.
    pub fn span(&self, table: Table) -> Result<Option<RangeInclusive<i64>>> {
        let parts = self.parts(table, &ALL_TIME)?;
        let span = |part: &Part| part.span(table).transpose();
        let first = parts.iter().find_map(span).transpose()?;
        let last = match parts.len() {
            1 => first.clone(),
            _ => parts.iter().rev().find_map(span).transpose()?,
        };
        Ok(first.zip(last).map(|(first, last)| *first.start()..=*last.end()))
    }

    fn parts(&self, table: Table, time: &Range<i64>) -> Result<Vec<Part>> {
        let path = &self.path;
        let is_named = |path: Option<&Path>| path.is_some_and(|it| it.ends_with(table.name));
        if path.is_file() {
            let format = Format::of(path).filter(|&format| holds(path, format, table));
            return Ok(Vec::from_iter(format.map(|format| Part::File(path.clone(), format))));
        }
        if day_of(path).is_some() && is_named(path.canonicalize()?.parent()) {
            return Ok(vec![Part::Day(path.clone())]);
        }
        let mut days = days_in(&path.join(table.name))?;
        if days.is_empty() && is_named(Some(&path.canonicalize()?)) {
            days = days_in(path)?;
        }
        if days.is_empty() {
            return Ok(Vec::from_iter(self.exported(table)));
        }
        days.retain(|(day, _)| day * DAY_MILLIS < time.end && (day + 1) * DAY_MILLIS > time.start);
        Ok(days.into_iter().map(|(_, folder)| Part::Day(folder)).collect())
    }

    /// Of a folder that has both formats, the one that was written last.
    fn exported(&self, table: Table) -> Option<Part> {
        let path = |format: Format, table: Table| self.path.join(format.file_name(table.name));
        let written = |format, table| path(format, table).metadata().ok()?.modified().ok();
        let formats = Format::ALL.into_iter().rev();
        let format =
            formats.max_by_key(|&it| (written(it, Table::POSITIONS), written(it, table)))?;
        written(format, table).map(|_| Part::File(path(format, table), format))
    }
}

fn or_error(rows: Result<Batches>) -> Batches {
    rows.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
}

/// A file that has been through other hands may be in any order.
fn sorted_file(table: Table, path: &Path, format: Format) -> Result<Batches> {
    let rows = format.read(path, &fields_of(table), &ALL_TIME)?;
    if format == Format::Parquet && ParquetFile::open(path)?.table().is_some() {
        return Ok(rows);
    }
    let (folder, mut pending) = (rtd_service::files::TemporaryFolder::new()?, Pending::default());
    for rows in rows {
        pending.add(table, rows?);
        if pending.is_full() {
            pending.spill(folder.path())?;
        }
    }
    pending.spill(folder.path())?;
    // The runs are open by then, and so outlast their folder.
    Runs::of(table, folder.path())?.rows()
}

/// A file is taken for positions unless its metadata or its name says otherwise.
fn holds(path: &Path, format: Format, table: Table) -> bool {
    let file = (format == Format::Parquet).then(|| ParquetFile::open(path).ok()).flatten();
    let stem = path.file_stem().unwrap_or_default();
    let named = Table::ALL.into_iter().find(|it| stem == it.name).unwrap_or(Table::POSITIONS);
    file.as_ref().and_then(ParquetFile::table).unwrap_or(named.name) == table.name
}

impl Part {
    /// Opens all files before any is read, so that a merge cannot take one away.
    fn open<T>(&self, open: impl Fn(&Path, Format) -> Result<T>) -> Result<Vec<T>> {
        let folder = match self {
            Self::File(path, format) => return Ok(vec![open(path, *format)?]),
            Self::Day(folder) => folder,
        };
        for _ in 0..ATTEMPTS {
            let paths = files_in(folder).with_context(|| cannot_read(folder))?;
            let files: Result<_> = paths.iter().map(|path| open(path, Format::Parquet)).collect();
            if files.is_ok() || paths.iter().all(|path| path.exists()) {
                return files;
            }
        }
        bail!("the files in {} keep going missing", folder.display())
    }

    fn span(&self, table: Table) -> Result<Option<RangeInclusive<i64>>> {
        let fields = fields_of(table);
        let time: Fields = [fields[place_of(&fields, TIMESTAMP)].clone()].into();
        let spans = self.open(|path, format| match format {
            Format::Parquet => Ok(ParquetFile::open(path)?.spans().collect()),
            Format::Csv => {
                let span = |rows: Batch| {
                    cover(rows.rows().filter_map(|it| it.integer(0)).map(|it| it..=it))
                };
                let batches = format.read(path, &time, &ALL_TIME)?;
                batches.filter_map(|rows| rows.map(span).transpose()).collect::<Result<Vec<_>>>()
            }
        })?;
        Ok(cover(spans.into_iter().flatten()))
    }
}

fn cover(spans: impl Iterator<Item = RangeInclusive<i64>>) -> Option<RangeInclusive<i64>> {
    spans.reduce(|all, span| *all.start().min(span.start())..=*all.end().max(span.end()))
}

fn day_of(folder: &Path) -> Option<i64> {
    days_of(folder.file_name()?.to_str()?.strip_prefix(DAY_PREFIX)?)
}

/// The days in a table's folder, in order, each with its own folder.
pub(crate) fn days_in(folder: &Path) -> Result<Vec<(i64, PathBuf)>> {
    let paths = unless_missing(paths_in(folder)).with_context(|| cannot_read(folder))?;
    Ok(paths.into_iter().filter_map(|path| Some((day_of(&path)?, path))).collect())
}

/// The Parquet files in a day's folder, without those that a desktop adds.
pub(crate) fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_hidden =
        |path: &Path| path.file_name().is_some_and(|it| it.as_encoded_bytes()[0] == b'.');
    let mut paths = unless_missing(paths_in(folder))?;
    paths.retain(|path| Format::of(path) == Some(Format::Parquet) && !is_hidden(path));
    Ok(paths)
}

fn unless_missing(paths: io::Result<Vec<PathBuf>>) -> io::Result<Vec<PathBuf>> {
    match paths {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        paths => paths,
    }
}
