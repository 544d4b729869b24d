//! Takes one file apart into its snapshots, through any layers of compression, zip and tar. It
//! holds one snapshot at a time, and writes no member to disk under its own name.

pub(super) mod names;
mod split;

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::ops::ControlFlow::{self, Continue};

use crate::decode::{self, Allowance, Format, MAX_LAYERS, START_BYTES, Watched, damaged};
use crate::{DecodeError, ReadError, Snapshot};
use split::Splitter;

/// What a member or a snapshot costs of the allowance, however small it is.
const ITEM_PRICE: u64 = 2048;
/// The tar reader holds a member's long name and attributes in memory.
const MAX_TAR_HEADER: u64 = 1 << 20;
/// A file that starts with this many unreadable pieces is something else.
const MAX_FIRST_FAULTS: usize = 100;
/// A zip inside something else goes to a temporary file past this size, since it is read from its end.
const ZIP_IN_MEMORY: usize = 4 << 20;
const MAX_NAME_CHARS: usize = 120;

/// One thing that a file held.
#[allow(clippy::large_enum_variant, reason = "it is handed over, and never stored")]
pub(super) enum Found<'a> {
    Snapshot {
        place: &'a str,
        bytes: &'a [u8],
        snapshot: Snapshot,
        /// The file is no archive, and holds nothing else.
        is_whole_file: bool,
    },
    Fault {
        place: &'a str,
        error: ReadError,
        is_in_archive: bool,
    },
    PassedOver {
        place: &'a str,
    },
}

type Flow = ControlFlow<()>;

/// Hands `visit` what `file` holds, in the order in which it lies there, until `visit` breaks.
pub(super) fn unpack(
    file: &File,
    name: &str,
    max_size: usize,
    visit: &mut dyn FnMut(Found) -> Flow,
) -> Flow {
    let allowance = &Allowance::new(max_size);
    let mut unpacker = Unpacker { max_size, allowance, visit, is_in_archive: false };
    // A pipe's size is not known, so it earns its allowance as it is read.
    let size = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len() as usize);
    allowance.earn(size.unwrap_or(0));
    let mut input = Watched(file, |read| {
        allowance.earn(if size.is_some() { 0 } else { read });
        Ok(())
    });
    unpacker.layer(&mut input, size.and(Some(file)), name, 0)
}

struct Unpacker<'a> {
    max_size: usize,
    allowance: &'a Allowance,
    visit: &'a mut dyn FnMut(Found) -> Flow,
    is_in_archive: bool,
}

impl Unpacker<'_> {
    /// `file` is what `input` reads, if that can be read in any order.
    fn layer(
        &mut self,
        input: &mut dyn Read,
        file: Option<&File>,
        place: &str,
        depth: usize,
    ) -> Flow {
        let mut start = Vec::with_capacity(START_BYTES);
        let read = input.take(START_BYTES as u64).read_to_end(&mut start);
        let mut input = start.as_slice().chain(input);
        let format = Format::of(&start);
        self.is_in_archive |= matches!(format, Format::Zip | Format::Tar);
        let outcome = read.and_then(|_| match format {
            Format::Compressed(_) | Format::Zip | Format::Tar if depth == MAX_LAYERS => {
                Ok(self.fault(place, DecodeError::TooDeep))
            }
            Format::Compressed(compression) => {
                let mut plain = compression.reader(input, self.allowance)?;
                Ok(self.layer(&mut plain, None, place, depth + 1))
            }
            Format::Tar => self.tar(input, place, depth + 1).map_err(|it| damaged("tar", it)),
            Format::Zip => match file {
                Some(file) => self.zip(file, place, depth + 1),
                None => {
                    let mut copy = tempfile::spooled_tempfile(ZIP_IN_MEMORY);
                    io::copy(&mut self.allowance.meter_compressed(&mut input), &mut copy)?;
                    self.zip(copy, place, depth + 1)
                }
            },
            _ => Ok(self.snapshots(Splitter::new(&start, input, self.max_size), place)),
        });
        outcome.unwrap_or_else(|error| self.fault(place, DecodeError::Unpacking(error)))
    }

    fn tar(&mut self, input: impl Read, place: &str, depth: usize) -> io::Result<Flow> {
        let room = Cell::new(MAX_TAR_HEADER);
        let mut archive = tar::Archive::new(Watched(input, |size| {
            let left = room.get().checked_sub(size as u64);
            left.map(|left| room.set(left))
                .ok_or_else(|| io::Error::other("a header is over 1 MiB"))
        }));
        // `cat` joins tar files with their end marks.
        archive.set_ignore_zeros(true);
        let mut entries = archive.entries()?;
        loop {
            let mut entry = match entries.next() {
                Some(entry) => entry?,
                None => return Ok(Continue(())),
            };
            room.set(u64::MAX);
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            let is_file = entry.header().entry_type().is_file() && !name.ends_with('/');
            let mut content = self.allowance.meter(&mut entry);
            let flow =
                if is_file { self.member(&name, &mut content, place, depth) } else { Continue(()) };
            if flow.is_break() || self.allowance.is_overdrawn() {
                return Ok(flow);
            }
            io::copy(&mut content, &mut io::sink())?;
            room.set(MAX_TAR_HEADER);
        }
    }

    fn zip(&mut self, input: impl Read + Seek, place: &str, depth: usize) -> io::Result<Flow> {
        let unreadable = |error: zip::result::ZipError| damaged("zip", io::Error::other(error));
        let mut archive = zip::ZipArchive::new(BufReader::new(input)).map_err(unreadable)?;
        for index in 0..archive.len() {
            let name = archive.name_for_index(index).and_then(Result::ok).unwrap_or_default();
            let name = name.into_owned();
            let flow = match archive.by_index(index) {
                Ok(entry) if !entry.is_file() => Continue(()),
                Ok(entry) => {
                    // Members may overlap, so each pays for its own compressed bytes.
                    self.allowance.spend_compressed(entry.compressed_size())?;
                    self.member(&name, &mut self.allowance.meter(entry), place, depth)
                }
                Err(_) if !names::may_be_capture(&name) => Continue(()),
                Err(error) => {
                    self.fault(&inside(place, &name), DecodeError::Unpacking(unreadable(error)))
                }
            };
            if flow.is_break() || self.allowance.is_overdrawn() {
                return Ok(flow);
            }
        }
        Ok(Continue(()))
    }

    fn member(&mut self, name: &str, content: &mut dyn Read, archive: &str, depth: usize) -> Flow {
        let place = &inside(archive, name);
        match self.allowance.spend(ITEM_PRICE) {
            Err(error) => self.fault(archive, DecodeError::Unpacking(error)),
            Ok(()) if names::may_be_capture(name) => self.layer(content, None, place, depth),
            Ok(()) => (self.visit)(Found::PassedOver { place }),
        }
    }

    fn snapshots(&mut self, mut pieces: Splitter, file: &str) -> Flow {
        // Until a snapshot is found, the faults may be only the lines of something else.
        let mut first_faults = Some(Vec::<(String, ReadError)>::new());
        for number in 1_u64.. {
            let Some(piece) = pieces.next() else { break };
            let is_alone = number == 1 && pieces.has_ended();
            let place = if is_alone { file.into() } else { format!("{file}, snapshot {number}") };
            let read = piece.map_err(ReadError::from).and_then(|bytes| {
                let snapshot = decode::message(&bytes);
                Ok((snapshot.map_err(|error| ReadError::in_file(error, &bytes))?, bytes))
            });
            match (read, &mut first_faults) {
                (Ok((snapshot, bytes)), _) => {
                    for (place, error) in first_faults.take().into_iter().flatten() {
                        self.fault(&place, error)?;
                    }
                    let is_whole_file = is_alone && !self.is_in_archive;
                    let (place, bytes) = (&place, &bytes);
                    (self.visit)(Found::Snapshot { place, bytes, snapshot, is_whole_file })?;
                }
                (Err(_), Some(faults)) if faults.len() == MAX_FIRST_FAULTS => break,
                (Err(error), Some(faults)) => faults.push((place, error)),
                (Err(error), None) => self.fault(&place, error)?,
            }
            if !pieces.has_ended()
                && let Err(error) = self.allowance.spend(ITEM_PRICE)
            {
                return self.fault(file, DecodeError::Unpacking(error));
            }
        }
        let first = first_faults.into_iter().flatten().next();
        first.map_or(Continue(()), |(_, error)| self.fault(file, error))
    }

    fn fault(&mut self, place: &str, error: impl Into<ReadError>) -> Flow {
        (self.visit)(Found::Fault { place, error: error.into(), is_in_archive: self.is_in_archive })
    }
}

/// A member's name is the archive's to choose, so it is made short and printable.
fn inside(archive: &str, member: &str) -> String {
    let member = member.trim_start_matches("./");
    let start = member.char_indices().rev().nth(MAX_NAME_CHARS - 1).map_or(0, |(at, _)| at);
    format!("{archive}/{}", super::files::printable(&member[start..]))
}
