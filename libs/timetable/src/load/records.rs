//! Splits a table into records, so that a stray quotation mark costs one row and no more.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::{LoadError, Warnings};

const MAX_ROW_BYTES: usize = 64 << 10;
/// GTFS allows no line break in a field, but descriptions have them.
const MAX_ROW_LINES: usize = 20;

pub(super) struct Records<R> {
    file: &'static str,
    input: BufReader<R>,
    parser: Reader,
    /// Lines that were read to look for a closing quotation mark.
    ahead: VecDeque<Vec<u8>>,
    line: Vec<u8>,
    lines_taken: u32,
    /// The number of fields in the header, once it is read.
    width: Option<usize>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

pub(super) struct Record<'a> {
    pub line: u32,
    bytes: &'a [u8],
    ends: &'a [usize],
}

impl<'a> Record<'a> {
    /// A field that the record lacks is empty.
    pub fn field(&self, index: usize) -> &'a [u8] {
        let Some(&end) = self.ends.get(index) else { return &[] };
        self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end].trim_ascii()
    }

    pub fn fields(&self) -> impl Iterator<Item = &'a [u8]> {
        (0..self.ends.len()).map(|index| self.field(index))
    }
}

impl<R: Read> Records<R> {
    pub fn new(file: &'static str, input: R) -> Result<Self, LoadError> {
        let mut input = BufReader::with_capacity(MAX_ROW_BYTES, input);
        let start = input.fill_buf().map_err(|error| LoadError::unreadable(file, error))?;
        let separator = start.iter().copied().find(|byte| b",;\t".contains(byte));
        Ok(Self {
            file,
            parser: ReaderBuilder::new().delimiter(separator.unwrap_or(b',')).build(),
            input,
            ahead: VecDeque::new(),
            line: Vec::new(),
            lines_taken: 0,
            width: None,
            bytes: vec![0; MAX_ROW_BYTES + 1],
            ends: vec![0; MAX_ROW_BYTES + 1],
        })
    }

    /// The next record that has anything in it.
    pub fn next(&mut self, warnings: &mut Warnings) -> Result<Option<Record<'_>>, LoadError> {
        loop {
            match self.ahead.pop_front() {
                Some(line) => self.line = line,
                None if read_line(self.file, &mut self.input, &mut self.line)? => {}
                None => return Ok(None),
            }
            self.lines_taken += 1;
            let line = self.lines_taken;
            if self.line.trim_ascii().is_empty() {
                continue;
            }
            match self.parse()? {
                Some((bytes, _)) if self.bytes[..bytes].trim_ascii().is_empty() => {}
                Some((_, fields)) => {
                    self.width.get_or_insert(fields);
                    return Ok(Some(Record {
                        line,
                        bytes: &self.bytes,
                        ends: &self.ends[..fields],
                    }));
                }
                None => warnings.add(self.file, line, "a quotation mark is not closed"),
            }
        }
    }

    /// The numbers of bytes and fields in the record that starts with `self.line`.
    fn parse(&mut self) -> Result<Option<(usize, usize)>, LoadError> {
        // After a reset, the parser also drops a byte order mark.
        self.parser.reset();
        let (mut bytes, mut fields) = (0, 0);
        for more in 0..MAX_ROW_LINES {
            if more > self.ahead.len() {
                let mut line = Vec::new();
                if !read_line(self.file, &mut self.input, &mut line)? {
                    break;
                }
                self.ahead.push_back(line);
            }
            let line = if more == 0 { &self.line } else { &self.ahead[more - 1] };
            let (result, _, new_bytes, new_fields) =
                self.parser.read_record(line, &mut self.bytes[bytes..], &mut self.ends[fields..]);
            (bytes, fields) = (bytes + new_bytes, fields + new_fields);
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::Record if more == 0 => return Ok(Some((bytes, fields))),
                ReadRecordResult::Record if Some(fields) == self.width && closes_a_field(line) => {
                    self.ahead.drain(..more);
                    self.lines_taken += more as u32;
                    return Ok(Some((bytes, fields)));
                }
                _ => break,
            }
        }
        Ok(None)
    }
}

/// A line whose quotation marks pair up among themselves is a row of its own.
fn closes_a_field(line: &[u8]) -> bool {
    line.iter().filter(|byte| **byte == b'"').count() % 2 == 1
}

/// Reads up to a line feed, a carriage return or both, and ends the line with a line feed.
fn read_line(file: &str, input: &mut impl BufRead, line: &mut Vec<u8>) -> Result<bool, LoadError> {
    let unreadable = |error| LoadError::unreadable(file, error);
    line.clear();
    loop {
        let buffer = input.fill_buf().map_err(unreadable)?;
        if buffer.is_empty() && line.is_empty() {
            return Ok(false);
        }
        let length = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
        let length = length.unwrap_or(buffer.len());
        let (ending, is_last) = (buffer.get(length).copied(), buffer.is_empty());
        line.extend_from_slice(&buffer[..length]);
        input.consume(length + usize::from(ending.is_some()));
        let what = format_args!("bytes in a row of {file}");
        LoadError::check_size(line.len() as u64, MAX_ROW_BYTES as u64, what)?;
        if ending == Some(b'\r') && input.fill_buf().map_err(unreadable)?.starts_with(b"\n") {
            input.consume(1);
        }
        if ending.is_some() || is_last {
            line.push(b'\n');
            return Ok(true);
        }
    }
}

/// The number of lines, which is refused as soon as it passes `limit`.
pub(super) fn count_lines(file: &str, input: impl Read, limit: u64) -> Result<usize, LoadError> {
    let mut input = BufReader::with_capacity(MAX_ROW_BYTES, input);
    let (mut feeds, mut returns) = (0, 0);
    loop {
        let buffer = input.fill_buf().map_err(|error| LoadError::unreadable(file, error))?;
        let length = buffer.len();
        if length == 0 {
            return Ok(feeds.max(returns));
        }
        feeds += buffer.iter().filter(|byte| **byte == b'\n').count();
        returns += buffer.iter().filter(|byte| **byte == b'\r').count();
        LoadError::check_size(feeds.max(returns) as u64, limit, format_args!("lines in {file}"))?;
        input.consume(length);
    }
}
