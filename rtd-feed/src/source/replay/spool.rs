//! What a replay must remember between finding a snapshot and its turn. It lies in a temporary
//! file without a name, which not even SIGKILL leaves behind.

use std::ffi::OsString;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use tempfile::SpooledTempFile;

/// Enough for the names of a day's files, so that those need no disk.
const IN_MEMORY: usize = 512 << 10;
const FASTEST_LEVEL: i32 = 1;

pub(in crate::source) enum Content<B = Vec<u8>> {
    /// A file that holds one snapshot, and can be read again.
    File(PathBuf),
    Bytes(B),
    Fault(String),
}

pub(super) struct Spool {
    file: BufWriter<SpooledTempFile>,
    length: u64,
    compressor: Option<zstd::bulk::Compressor<'static>>,
}

impl Spool {
    pub fn new() -> Self {
        let file = BufWriter::new(tempfile::spooled_tempfile(IN_MEMORY));
        Self { file, length: 0, compressor: None }
    }

    /// Gives the offset by which to get it back. Nothing may be added after a `get`.
    pub fn add(&mut self, place: &str, content: Content<&[u8]>) -> io::Result<u64> {
        let packed;
        let (kind, bytes) = match &content {
            Content::File(path) => (b"P", path.as_os_str().as_bytes()),
            Content::Fault(text) => (b"F", text.as_bytes()),
            Content::Bytes(bytes) => {
                let compressor = match &mut self.compressor {
                    Some(compressor) => compressor,
                    none => none.insert(zstd::bulk::Compressor::new(FASTEST_LEVEL)?),
                };
                packed = compressor.compress(bytes)?;
                (b"B", &packed[..])
            }
        };
        let offset = self.length;
        for part in [kind, place.as_bytes(), bytes] {
            self.file.write_all(&(part.len() as u64).to_le_bytes())?;
            self.file.write_all(part)?;
            self.length += 8 + part.len() as u64;
        }
        Ok(offset)
    }

    pub fn get(&mut self, offset: u64) -> io::Result<(String, Content)> {
        self.compressor = None;
        self.file.seek(SeekFrom::Start(offset))?;
        let file = self.file.get_mut();
        let mut part = || {
            let mut length = [0; 8];
            file.read_exact(&mut length)?;
            let mut bytes = vec![0; u64::from_le_bytes(length) as usize];
            file.read_exact(&mut bytes).map(|()| bytes)
        };
        let text = |bytes| String::from_utf8(bytes).map_err(io::Error::other);
        let (kind, place, bytes) = (part()?, text(part()?)?, part()?);
        let content = match &kind[..] {
            b"P" => Content::File(OsString::from_vec(bytes).into()),
            b"F" => Content::Fault(text(bytes)?),
            _ => Content::Bytes(zstd::decode_all(&bytes[..])?),
        };
        Ok((place, content))
    }
}
