//! The compressed formats, and the allowance that keeps a small input from costing much.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};

/// `.tar.gz` of zips of `.gz` files has four layers.
pub(crate) const MAX_LAYERS: usize = 8;

/// How much more than its size an input may unpack to. xz makes a day of JSON some 100 times smaller.
pub(crate) const MAX_EXPANSION: u64 = 5000;

/// Compressed data can be slow to read and give nothing, as a run of empty gzip members does. It
/// hardly compresses again, so each byte of it can count for many.
const COMPRESSED_PRICE: u64 = 100;

/// Twice what `xz -9` needs, and zstd's own limit.
const XZ_MEMORY_KIB: u32 = 128 << 10;

#[derive(Clone, Copy)]
pub(crate) enum Compression {
    Gzip,
    Bzip2,
    Xz,
    Zstd,
}

impl Compression {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // The second is a frame to skip, with which pzstd starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Reads all members, if several were appended. Errors name the format.
    pub fn reader<'a>(
        self,
        packed: impl Read + 'a,
        allowance: &'a Allowance,
    ) -> io::Result<impl Read + 'a> {
        let packed = BufReader::new(allowance.meter_compressed(packed));
        Ok(allowance.meter(Named(self, self.decoder(packed)?)))
    }

    fn decoder<'a>(self, packed: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(packed)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(packed)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(packed, true, XZ_MEMORY_KIB)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(packed)?),
        })
    }
}

struct Named<R>(Compression, R);

/// A fault that a layer has put into words, which the layers inside it pass on unchanged.
#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("the {0} data is cut off or damaged: {1}")]
    Damaged(&'static str, io::Error),
    #[error("it unpacks to over {MAX_EXPANSION} times its size, or is mostly empty packing")]
    Overdrawn,
}

/// `error`, as a fault of `format` unless it comes from a layer around it.
pub(crate) fn damaged(format: &'static str, error: io::Error) -> io::Error {
    let is_named = error.get_ref().is_some_and(|cause| cause.is::<Fault>());
    if is_named { error } else { io::Error::other(Fault::Damaged(format, error)) }
}

impl<R: Read> Read for Named<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let format = match self.0 {
            Compression::Gzip => "gzip",
            Compression::Bzip2 => "bzip2",
            Compression::Xz => "xz",
            Compression::Zstd => "zstd",
        };
        self.1.read(buffer).map_err(|error| damaged(format, error))
    }
}

/// The bytes that unpacking one input may still go through, over all of its layers.
pub(crate) struct Allowance(Cell<Option<u64>>);

impl Allowance {
    /// Enough for one snapshot of `max_size` inside an archive, however well it compresses.
    pub fn new(max_size: usize) -> Self {
        Self(Cell::new(Some((max_size as u64).saturating_mul(3).saturating_add(1 << 20))))
    }

    /// Adds what `size` bytes of input may unpack to.
    pub fn earn(&self, size: usize) {
        let earned = (size as u64).saturating_mul(MAX_EXPANSION);
        self.0.update(|left| left.map(|left| left.saturating_add(earned)));
    }

    /// Once this fails it always does.
    pub fn spend(&self, bytes: u64) -> io::Result<()> {
        self.0.update(|left| left?.checked_sub(bytes));
        self.0.get().map(drop).ok_or_else(|| io::Error::other(Fault::Overdrawn))
    }

    pub fn spend_compressed(&self, bytes: u64) -> io::Result<()> {
        self.spend(bytes.saturating_mul(COMPRESSED_PRICE))
    }

    pub fn is_overdrawn(&self) -> bool {
        self.0.get().is_none()
    }

    pub fn meter<R: Read>(&self, reader: R) -> impl Read {
        Watched(reader, |size| self.spend(size as u64))
    }

    pub fn meter_compressed<R: Read>(&self, reader: R) -> impl Read {
        Watched(reader, |size| self.spend_compressed(size as u64))
    }
}

/// Tells a function the size of each read, which may then fail it.
pub(crate) struct Watched<R, F: FnMut(usize) -> io::Result<()>>(pub R, pub F);

impl<R: Read, F: FnMut(usize) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = self.0.read(buffer)?;
        (self.1)(size).map(|()| size)
    }
}
