//! Tells what some bytes are by how they start, because servers and people label them carelessly.

use encoding_rs::UTF_8;

use super::compression::Compression;

/// As much as [`Format::of`] looks at.
pub(crate) const START_BYTES: usize = 1024;

#[derive(Clone, Copy)]
pub(crate) enum Format {
    Compressed(Compression),
    Zip,
    Tar,
    /// A format that is known and not read.
    Foreign(&'static str),
    Json,
    /// Text that does not start as JSON does.
    Text,
    /// Protobuf messages, each after its length.
    Delimited(Prefix),
    Protobuf,
}

#[derive(Clone, Copy)]
pub(crate) enum Prefix {
    Varint,
    BigEndian,
}

impl Format {
    pub fn of(bytes: &[u8]) -> Self {
        let start = &bytes[..bytes.len().min(START_BYTES)];
        if let Some(compression) = Compression::of(start) {
            return Self::Compressed(compression);
        }
        match start {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => return Self::Zip,
            [b'7', b'z', 0xbc, 0xaf, ..] => return Self::Foreign("a 7z archive"),
            [b'R', b'a', b'r', b'!', ..] => return Self::Foreign("a RAR archive"),
            [0x04, 0x22, 0x4d, 0x18, ..] => return Self::Foreign("LZ4 data"),
            [b'P', b'A', b'R', b'1', ..] => return Self::Foreign("a Parquet file"),
            _ if matches!(start.get(257..263), Some(b"ustar\0" | b"ustar ")) && start[99] == 0 => {
                return Self::Tar;
            }
            _ => {}
        }
        // Protobuf can start like text: with a line feed, and a length that reads as `{` or `<`.
        let text = UTF_8.decode(start).0;
        if !text.contains(|it| matches!(it, '\x01'..='\x08' | '\x10'..='\x19')) {
            let is_json = match text.trim_start().chars().next() {
                Some(first) => matches!(first, '{' | '['),
                None => start.len() == START_BYTES,
            };
            return if is_json { Self::Json } else { Self::Text };
        }
        let is_before_header = |prefix: &Prefix| {
            let mut rest = start;
            prefix.read(&mut rest).is_ok() && matches!(rest, [0x0a, _, 0x0a | 0x10 | 0x18, ..])
        };
        let prefix = if start[0] == 0 { Prefix::BigEndian } else { Prefix::Varint };
        Some(prefix).filter(is_before_header).map_or(Self::Protobuf, Self::Delimited)
    }
}

impl Prefix {
    pub fn read(self, input: &mut impl std::io::Read) -> std::io::Result<u64> {
        let mut length = 0;
        for place in 0..10 {
            let mut byte = [0];
            input.read_exact(&mut byte)?;
            let byte = u64::from(byte[0]);
            let is_last;
            (length, is_last) = match self {
                Self::Varint => (length | (byte & 0x7f) << (7 * place), byte < 0x80),
                Self::BigEndian => (length << 8 | byte, place == 3),
            };
            if is_last {
                return Ok(length);
            }
        }
        Ok(u64::MAX)
    }
}
