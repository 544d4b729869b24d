//! Reads a table's columns by name, and turns a row that makes no sense into a warning.

use std::borrow::Cow;
use std::str::FromStr;

use rtd_model::{Location, MAX_TEXT_BYTES};

use super::archive::Archive;
use super::faults::quoted;
use super::records::{Records, count_lines};
use super::{LoadError, Warnings};
use crate::calendar::Day;
use crate::timetable::ById;

const MAX_LINES: u64 = 2_000_000;
/// For `stop_times.txt`, `shapes.txt` and `calendar_dates.txt`.
const MAX_LINES_OF_LONG_TABLES: u64 = 20_000_000;
const MAX_HOURS: i32 = 240;

/// Why a row is skipped.
pub(super) type BadRow = String;

#[derive(Clone, Copy)]
pub(super) enum Column {
    Required(&'static str),
    Optional(&'static str),
}

pub(super) struct Tables<'a> {
    pub archive: Archive<'a>,
    pub warnings: Warnings,
}

impl Tables<'_> {
    /// About how many rows a table has. One with too many is refused.
    pub fn rows(&mut self, file: &'static str) -> Result<usize, LoadError> {
        let is_long = matches!(file, "stop_times.txt" | "shapes.txt" | "calendar_dates.txt");
        let limit = if is_long { MAX_LINES_OF_LONG_TABLES } else { MAX_LINES };
        if self.archive.has(file) {
            count_lines(file, self.archive.read(file)?, limit)
        } else {
            Ok(0)
        }
    }

    /// Gives `take` each row's line and its fields in the order of `columns`.
    pub fn read<const N: usize>(
        &mut self,
        file: &'static str,
        columns: [Column; N],
        mut take: impl FnMut(u32, [Field<'_>; N]) -> Result<(), BadRow>,
    ) -> Result<(), LoadError> {
        let mut records = Records::new(file, self.archive.read(file)?)?;
        let Some(header) = records.next(&mut self.warnings)? else { return Ok(()) };
        let header: Vec<_> = header.fields().map(String::from_utf8_lossy).collect();
        let mut places = [("", usize::MAX); N];
        for (place, wanted) in places.iter_mut().zip(columns) {
            let (Column::Required(column) | Column::Optional(column)) = wanted;
            let index = header.iter().position(|it| unquoted(it).eq_ignore_ascii_case(column));
            if let (None, Column::Required(_)) = (index, wanted) {
                let header = quoted(&header.join(","));
                return Err(LoadError::MissingColumn { file, column, header });
            }
            *place = (column, index.unwrap_or(usize::MAX));
        }

        let mut is_utf8 = true;
        while let Some(record) = records.next(&mut self.warnings)? {
            let fields = places.map(|(column, index)| Field { column, bytes: record.field(index) });
            let is_garbled = |it: &Field| !it.bytes.is_ascii() && str::from_utf8(it.bytes).is_err();
            if is_utf8 && fields.iter().any(is_garbled) {
                is_utf8 = false;
                let problem = "the file is not UTF-8, so some of its letters are shown as \u{fffd}";
                self.warnings.add(file, record.line, problem);
            }
            let outcome = match fields.iter().find(|field| field.bytes.len() > MAX_TEXT_BYTES) {
                Some(field) => Err(format!("{} is over {MAX_TEXT_BYTES} bytes long", field.column)),
                None => take(record.line, fields),
            };
            if let Err(problem) = outcome {
                self.warnings.add(file, record.line, problem);
            }
        }
        Ok(())
    }
}

/// After `, ` the parser takes quotation marks for text.
fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text)
}

#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    column: &'static str,
    bytes: &'a [u8],
}

impl<'a> Field<'a> {
    /// `None` if it is blank.
    pub fn text(self) -> Option<Cow<'a, str>> {
        (!self.is_blank()).then(|| String::from_utf8_lossy(self.bytes))
    }

    pub fn string(self) -> Option<String> {
        self.text().map(Cow::into_owned)
    }

    pub fn is_blank(self) -> bool {
        self.bytes.is_empty()
    }

    pub fn is(self, digit: u8) -> bool {
        self.bytes == [b'0' + digit]
    }

    pub fn id(self) -> Result<Cow<'a, str>, BadRow> {
        self.text().ok_or_else(|| format!("{} is blank", self.column))
    }

    /// An id that `known` does not have yet.
    pub fn new_id<T>(self, known: &ById<T>) -> Result<Cow<'a, str>, BadRow> {
        let id = self.id()?;
        if known.contains_key(&*id) { Err(self.fault("is on an earlier line too")) } else { Ok(id) }
    }

    /// The place in `known` of what this field names.
    pub fn index_in<T>(self, known: &ById<T>) -> Result<u32, BadRow> {
        let index = known.get_index_of(&*self.id()?).ok_or_else(|| self.fault("is unknown"))?;
        Ok(index as u32)
    }

    pub fn number<T: FromStr>(self) -> Result<T, BadRow> {
        self.parsed("is not a number that it can be", |text| text.parse().ok())
    }

    /// For a column that only helps, so that a bad value does not cost the row.
    pub fn number_if_any<T: FromStr>(self) -> Option<T> {
        self.text()?.parse().ok()
    }

    pub fn day(self) -> Result<Day, BadRow> {
        self.parsed("is not a date as YYYYMMDD", Day::parse)
    }

    pub fn seconds(self) -> Result<i32, BadRow> {
        self.parsed("is not a time as HH:MM:SS", seconds_of)
    }

    pub fn location(lon: Self, lat: Self) -> Result<Location, BadRow> {
        let at = Location { lon: lon.number()?, lat: lat.number()? };
        at.is_valid()
            .then_some(at)
            .ok_or_else(|| format!("{:?}, {:?} is not a place", at.lat, at.lon))
    }

    pub fn fault(self, problem: &str) -> BadRow {
        format!("{} {} {problem}", self.column, quoted(&String::from_utf8_lossy(self.bytes)))
    }

    fn parsed<T>(self, problem: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T, BadRow> {
        str::from_utf8(self.bytes).ok().and_then(parse).ok_or_else(|| self.fault(problem))
    }
}

/// Reads `H:MM:SS`, or `H:MM` as a spreadsheet leaves it.
pub(crate) fn seconds_of(time: &str) -> Option<i32> {
    let mut parts = time.split(':').map(|part| part.parse::<u8>().ok().map(i32::from));
    let (hours, minutes, seconds) =
        (parts.next()??, parts.next()??, parts.next().unwrap_or(Some(0))?);
    (hours < MAX_HOURS && minutes < 60 && seconds < 60 && parts.next().is_none())
        .then_some(hours * 3600 + minutes * 60 + seconds)
}
