//! The zip: where its tables are, what version they make, and making one from a folder.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use sha2::{Digest, Sha256};
use walkdir::WalkDir;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::LoadError;
use super::faults::quoted;

/// The most that the tables which are read may hold together.
pub const MAX_UNPACKED_BYTES: u64 = 2 << 30;
const MAX_FOLDER_DEPTH: usize = 4;
const TABLES: [&str; 9] = [
    "agency.txt",
    "calendar.txt",
    "calendar_dates.txt",
    "frequencies.txt",
    "routes.txt",
    "shapes.txt",
    "stop_times.txt",
    "stops.txt",
    "trips.txt",
];

struct Entry {
    table: &'static str,
    folder: String,
    index: usize,
    bytes: u64,
    checksum: u32,
}

pub(super) struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    /// In the order of their names.
    entries: Vec<Entry>,
}

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, LoadError> {
        let not_a_zip = |error: zip::result::ZipError| LoadError::NotAZip(error.to_string());
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(not_a_zip)?;
        let mut entries = Vec::new();
        for index in 0..zip.len() {
            let file = zip.by_index_raw(index).map_err(not_a_zip)?;
            let path = String::from_utf8_lossy(file.name_raw()).replace('\\', "/");
            let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
            if let Some(table) = table_named(name) {
                let (folder, bytes, checksum) = (folder.to_owned(), file.size(), file.crc32());
                entries.push(Entry { table, folder, index, bytes, checksum });
            }
        }
        let folder = outermost_timetable(&entries)?;
        entries.retain(|entry| entry.folder == folder);
        entries.sort_by_key(|entry| entry.table);
        check_unpacked(entries.iter().map(|entry| entry.bytes))?;
        Ok(Self { zip, entries })
    }

    pub fn version(&self) -> String {
        let sums =
            self.entries.iter().map(|it| format!("{} {} {}", it.table, it.bytes, it.checksum));
        short_hash(sums)
    }

    pub fn tables(&self) -> Vec<&'static str> {
        self.entries.iter().map(|entry| entry.table).collect()
    }

    pub fn has(&self, table: &str) -> bool {
        self.entries.iter().any(|entry| entry.table == table && entry.bytes > 0)
    }

    pub fn read(&mut self, table: &'static str) -> Result<impl Read, LoadError> {
        let entry = self.entries.iter().find(|entry| entry.table == table);
        let entry = entry.ok_or(LoadError::MissingFile(table))?;
        let file = self.zip.by_index(entry.index).map_err(|it| LoadError::unreadable(table, it))?;
        // The spare byte lets an honest file reach its end, where its checksum is tested.
        Ok(file.take(entry.bytes + 1))
    }
}

fn table_named(name: &str) -> Option<&'static str> {
    TABLES.into_iter().find(|table| table.eq_ignore_ascii_case(name))
}

fn outermost_timetable(entries: &[Entry]) -> Result<String, LoadError> {
    let mut folders: Vec<_> = (entries.iter().filter(|entry| entry.table == "stop_times.txt"))
        .map(|entry| (entry.folder.matches('/').count(), entry.folder.clone()))
        .collect();
    folders.sort();
    match &folders[..] {
        [] => Err(LoadError::MissingFile("stop_times.txt")),
        [(depth, one), (same, other), ..] if depth == same => {
            Err(LoadError::SeveralTimetables(quoted(one), quoted(other)))
        }
        [(_, folder), ..] => Ok(folder.clone()),
    }
}

fn check_unpacked(sizes: impl Iterator<Item = u64>) -> Result<(), LoadError> {
    LoadError::check_size(sizes.fold(0, u64::saturating_add), MAX_UNPACKED_BYTES, "bytes unpacked")
}

pub(super) fn short_hash(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part);
        hash.update([0]);
    }
    hex::encode(&hash.finalize()[..6])
}

/// Twelve hexadecimal digits that stand for the tables in a zip, however they were zipped.
///
/// It reads only the zip's list of sizes and checksums, so it does not show that the zip is sound.
pub fn version_of(zip: &[u8]) -> String {
    Archive::open(zip).map_or_else(|_| short_hash([zip]), |archive| archive.version())
}

/// Zips the tables in a folder. The same files always give the same bytes.
pub fn pack(folder: &Path) -> Result<Vec<u8>, LoadError> {
    let mut files = Vec::new();
    for entry in
        WalkDir::new(folder).follow_links(true).max_depth(MAX_FOLDER_DEPTH).sort_by_file_name()
    {
        let entry = entry.map_err(|error| LoadError::unreadable("folder", error))?;
        if entry.file_name().to_str().and_then(table_named).is_some() {
            let size = entry.metadata().map_err(|error| LoadError::unreadable("folder", error))?;
            files.push((entry.into_path(), size.len()));
        }
    }
    check_unpacked(files.iter().map(|(_, bytes)| *bytes))?;

    let options = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Deflated);
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (path, bytes) in files {
        let name = path.strip_prefix(folder).unwrap_or(&path).to_string_lossy();
        let mut add = || {
            zip.start_file(&name, options)?;
            io::copy(&mut File::open(&path)?.take(bytes), &mut zip)
        };
        add().map_err(|error| LoadError::unreadable(&name, error))?;
    }
    Ok(zip.finish().map_err(|error| LoadError::unreadable("folder", error))?.into_inner())
}
