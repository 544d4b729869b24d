//! What can be wrong with a timetable: faults that refuse it, and faults that cost a row.

use std::fmt;

const MAX_KEPT_WARNINGS: usize = 100;
/// Messages go to logs, so they do not grow with the input.
const MAX_QUOTED_CHARS: usize = 40;

/// Why a timetable cannot be used at all.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the timetable is not a zip file that can be read: {0}")]
    NotAZip(String),
    #[error("the timetable has no {0}")]
    MissingFile(&'static str),
    #[error("there is more than one timetable, in {0} and {1}")]
    SeveralTimetables(String, String),
    #[error("the timetable's {file} cannot be read: {cause}")]
    Unreadable { file: String, cause: String },
    #[error("the timetable's {file} has no column {column}; its first line is {header}")]
    MissingColumn { file: &'static str, column: &'static str, header: String },
    #[error("the timetable's agency.txt names no known time zone{0}")]
    NoTimeZone(Warnings),
    #[error("the timetable has no trip that can be used{0}")]
    NoTrips(Warnings),
    #[error("the timetable is too large: it has more than {limit} {what}")]
    TooLarge { what: String, limit: u64 },
}

impl LoadError {
    pub(super) fn unreadable(file: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self::Unreadable { file: file.to_string(), cause: cause.to_string() }
    }

    pub(super) fn check_size(size: u64, limit: u64, what: impl fmt::Display) -> Result<(), Self> {
        if size > limit { Err(Self::TooLarge { what: what.to_string(), limit }) } else { Ok(()) }
    }
}

/// A row that was skipped or mended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub file: &'static str,
    /// Counted from 1, which is the header.
    pub line: u32,
    pub problem: String,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} line {}: {}", self.file, self.line, self.problem)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Warnings {
    /// The first hundred.
    pub first: Vec<Warning>,
    pub total: u64,
}

impl Warnings {
    pub(super) fn add(&mut self, file: &'static str, line: u32, problem: impl fmt::Display) {
        self.total += 1;
        if self.first.len() < MAX_KEPT_WARNINGS {
            self.first.push(Warning { file, line, problem: problem.to_string() });
        }
    }
}

/// The end of a sentence, which is empty without warnings.
impl fmt::Display for Warnings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.first.first(), self.total) {
            (None, _) => Ok(()),
            (Some(first), 1) => write!(f, " ({first})"),
            (Some(first), total) => write!(f, " ({first}; and {} more)", total - 1),
        }
    }
}

/// The start of a text from the timetable, in quotation marks and without control characters.
pub(super) fn quoted(text: &str) -> String {
    let start: String = text.chars().take(MAX_QUOTED_CHARS).collect();
    let more = if start.len() < text.len() { "..." } else { "" };
    format!("\"{}{more}\"", start.replace(char::is_control, "\u{fffd}"))
}
