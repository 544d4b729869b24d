//! Cuts a stream into its snapshots, holding one at a time: JSON values, or protobuf messages that
//! were appended to each other with or without their lengths.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::DecodeError;
use crate::decode::{CUT_OFF, ENTITY_KEY, Format, HEADER_KEY, Prefix, Quotes, is_spelling_of};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub(super) struct Splitter<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    framing: Framing,
    max_size: usize,
    has_ended: bool,
}

#[derive(Clone, Copy)]
enum Framing {
    /// `is_list`: the snapshots are the elements of one list. `is_lines`: one has filled a line.
    Json {
        is_list: bool,
        is_lines: bool,
        is_first: bool,
    },
    Delimited(Prefix),
    Appended {
        is_header_last: bool,
    },
    Whole,
}

impl<'a> Splitter<'a> {
    /// `start` is how `input` starts.
    pub fn new(start: &[u8], input: impl Read + 'a, max_size: usize) -> Self {
        let text = UTF_8.decode(start).0;
        let json = |is_list| Framing::Json { is_list, is_lines: false, is_first: true };
        let framing = match Format::of(start) {
            Format::Json => json(is_list_of_snapshots(&text)),
            // A capture's first line may be the error that its first poll got.
            Format::Text if text.contains("\n{") => json(false),
            Format::Delimited(prefix) => Framing::Delimited(prefix),
            Format::Protobuf => Framing::Appended { is_header_last: start[0] == ENTITY_KEY },
            _ => Framing::Whole,
        };
        let input: Box<dyn Read> = match framing {
            Framing::Json { .. } => Box::new(DecodeReaderBytesBuilder::new().build(input)),
            _ => Box::new(input),
        };
        Self { input: BufReader::new(input), framing, max_size, has_ended: false }
    }

    /// The next snapshot's bytes. An empty stream has one, which is empty.
    pub fn next(&mut self) -> Option<Result<Vec<u8>, DecodeError>> {
        if self.has_ended {
            return None;
        }
        let mut piece = Vec::new();
        let read = match self.framing {
            Framing::Json { .. } => self.json(&mut piece),
            Framing::Delimited(prefix) => self.delimited(prefix, &mut piece),
            Framing::Appended { is_header_last } => self.appended(is_header_last, &mut piece),
            Framing::Whole => self.copy(u64::MAX, &mut piece).map(drop),
        };
        let is_too_large = piece.len() > self.max_size;
        // Looking ahead also checks the last piece against a compressed stream's checksum.
        let ahead = read.and_then(|()| self.peek());
        let is_lost = is_too_large && !matches!(self.framing, Framing::Json { .. });
        self.has_ended |= is_lost || !matches!(ahead, Ok(Some(_)));
        Some(match ahead {
            _ if is_too_large => Err(DecodeError::TooLarge(self.max_size)),
            Ok(_) => Ok(piece),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(DecodeError::Protobuf(CUT_OFF.into()))
            }
            Err(error) => Err(DecodeError::Unpacking(error)),
        })
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.input.fill_buf()?.first().copied())
    }

    /// Adds up to `length` bytes, and stops one byte past the limit. Says whether it got them all.
    fn copy(&mut self, length: u64, piece: &mut Vec<u8>) -> io::Result<bool> {
        let room = self.max_size.saturating_add(1).saturating_sub(piece.len()) as u64;
        Ok(self.input.by_ref().take(length.min(room)).read_to_end(piece)? as u64 == length)
    }

    fn delimited(&mut self, prefix: Prefix, piece: &mut Vec<u8>) -> io::Result<()> {
        let length = prefix.read(&mut self.input)?;
        if self.copy(length, piece)? { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// A message has one header, so a second one belongs to the next.
    fn appended(&mut self, is_header_last: bool, piece: &mut Vec<u8>) -> io::Result<()> {
        let mut has_header = false;
        while let Some(key) = self.peek()?
            && piece.len() <= self.max_size
            && !(has_header && (is_header_last || key == HEADER_KEY))
        {
            has_header |= key == HEADER_KEY;
            let key = self.copy_varint(piece)?;
            match key & 7 {
                0 => drop(self.copy_varint(piece)?),
                2 => {
                    let length = self.copy_varint(piece)?;
                    self.copy(length, piece)?;
                }
                // No feed has such a field here. The decoder says what is wrong.
                _ => drop(self.copy(u64::MAX, piece)?),
            }
        }
        Ok(())
    }

    /// A number that is cut off or too long is left for the decoder to refuse.
    fn copy_varint(&mut self, piece: &mut Vec<u8>) -> io::Result<u64> {
        let start = piece.len();
        while piece.len() < start + 10 && self.copy(1, piece)? && piece[piece.len() - 1] >= 0x80 {}
        Ok(prost::encoding::decode_varint(&mut &piece[start..]).unwrap_or(u64::MAX))
    }

    fn json(&mut self, piece: &mut Vec<u8>) -> io::Result<()> {
        let Framing::Json { is_list, is_lines, is_first } = self.framing else { return Ok(()) };
        if is_first {
            self.skip_filler(is_list)?;
        }
        let mut value = Value { is_lines, ..Value::default() };
        loop {
            let chunk = self.input.fill_buf()?;
            let end = value.end_in(chunk);
            let length = end.unwrap_or(chunk.len());
            if piece.len() <= self.max_size {
                piece.extend(&chunk[..length]);
            } else if is_first {
                // Among snapshots one that is too large is passed over, but this may be all there is.
                self.has_ended = true;
                return Ok(());
            }
            self.input.consume(length);
            if end.is_some() || length == 0 {
                break;
            }
        }
        let is_lines = is_lines || !piece.trim_ascii().contains(&b'\n');
        self.framing = Framing::Json { is_list, is_lines, is_first: false };
        self.skip_filler(is_list)
    }

    /// Joined files leave their byte order marks between values, and DOS an end-of-file mark.
    fn skip_filler(&mut self, is_list: bool) -> io::Result<()> {
        let is_filler = |byte: &&u8| {
            **byte <= b' '
                || **byte == b','
                || BYTE_ORDER_MARK.contains(byte)
                || is_list && b"[]".contains(byte)
        };
        loop {
            match self.input.fill_buf()?.iter().take_while(is_filler).count() {
                0 => return Ok(()),
                count => self.input.consume(count),
            }
        }
    }
}

/// As `jq --slurp` writes them.
fn is_list_of_snapshots(text: &str) -> bool {
    let first =
        text.trim_start().strip_prefix('[').and_then(|it| it.trim_start().strip_prefix('{'));
    let key = first.and_then(|object| object.split('"').nth(1)).unwrap_or_default();
    ["header", "entity", "entities"].iter().any(|name| is_spelling_of(key, name))
}

/// Finds where a JSON value ends, or where the next begins if this one was cut off.
#[derive(Default)]
struct Value {
    is_lines: bool,
    quotes: Quotes,
    depth: usize,
    is_line_start: bool,
    first: Option<u8>,
    /// The last byte that was neither white space nor in a string.
    last: u8,
}

impl Value {
    fn end_in(&mut self, chunk: &[u8]) -> Option<usize> {
        for (at, &byte) in chunk.iter().enumerate() {
            let is_line_start = std::mem::replace(&mut self.is_line_start, b"\r\n".contains(&byte));
            let is_json = b"{[".contains(self.first.get_or_insert(byte));
            let may_go_on = is_json && !self.is_lines && b"[,:".contains(&self.last);
            if is_line_start && byte == b'{' && !may_go_on {
                return Some(at);
            }
            if !self.quotes.is_outside(byte) {
                self.last = b'"';
            } else if is_json && byte > b' ' {
                self.last = byte;
                match byte {
                    b'{' | b'[' => self.depth += 1,
                    b'}' | b']' if self.depth == 1 => return Some(at + 1),
                    b'}' | b']' => self.depth -= 1,
                    _ => {}
                }
            }
        }
        None
    }
}
