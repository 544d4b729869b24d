//! Files and folders on disk.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;

use super::ReadError;
use super::unpack::names::is_clutter;
use crate::decode::read_up_to;
use crate::{DecodeError, Snapshot, decode};

pub(super) fn read(path: &Path, max_size: usize) -> Result<Snapshot, ReadError> {
    let bytes =
        File::open(path).and_then(|file| read_up_to(file, max_size)).map_err(ReadError::File)?;
    let bytes = bytes.ok_or(DecodeError::TooLarge(max_size))?;
    decode(&bytes, max_size).map_err(|error| ReadError::in_file(error, &bytes))
}

/// The files at any depth below `folder`, in the order of their names. Links are followed, but no
/// folder is entered twice, and a link to a folder around it is not followed at all.
pub(super) fn walk(folder: &Path) -> impl Iterator<Item = Result<PathBuf, (PathBuf, io::Error)>> {
    let identity = |path: &Path| path.metadata().map(|it| (it.dev(), it.ino()));
    let real = folder.canonicalize().unwrap_or_default();
    let mut entered: HashSet<_> = real.ancestors().skip(1).flat_map(identity).collect();
    let mut waiting = vec![folder.to_owned()];
    std::iter::from_fn(move || {
        loop {
            let path = waiting.pop()?;
            if path != folder && is_clutter(&name(&path)) {
                continue;
            }
            let listed = match identity(&path) {
                Ok(_) if !path.is_dir() => return Some(Ok(path)),
                Ok(identity) if !entered.insert(identity) => continue,
                found => found.and_then(|_| list(&path)),
            };
            match listed {
                Ok(paths) => waiting.extend(paths.into_iter().rev()),
                Err(error) => return Some(Err((path, error))),
            }
        }
    })
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = folder.read_dir()?.map(|it| Ok(it?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort_by_cached_key(|path| with_padded_numbers(&name(path)));
    Ok(paths)
}

/// Sorts `vp.2` before `vp.10`, by putting each number's length before it.
fn with_padded_numbers(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.extend([b'0', run.len() as u8]);
        }
        key.extend(run);
    }
    key
}

/// Not so a pipe, nor on some systems standard input, even where that is a file.
pub(super) fn can_be_read_again(path: &Path) -> bool {
    path.is_file() && path != "/dev/stdin"
}

pub(super) fn name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The path may be a URL without its scheme, so it is cut where credentials would be.
pub(super) fn not_found(path: &Path, error: io::Error) -> anyhow::Error {
    let text = shown(path);
    let without_query = text.split('?').next().unwrap_or_default();
    let name = match without_query.rsplit_once('@') {
        Some((user_info, rest)) if user_info.contains(':') => rest,
        _ => without_query,
    };
    let (shown, is_address) = match name.split_once('/') {
        Some((host, _)) if !host.is_empty() && !Path::new(host).exists() => {
            (format!("{host}/..."), host.contains(['.', ':']) || host == "localhost")
        }
        Some(_) => (name.into(), false),
        None => (name.into(), name != text || name.contains(':') || name.starts_with("www.")),
    };
    let advice = ". It looks like an address without a scheme: start it with https:// or http://";
    anyhow!("{shown}: {error}{}", if is_address { advice } else { "" })
}

pub(super) fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}

pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_without_a_scheme_is_named_and_keeps_its_credentials() {
        let error = |text| not_found(Path::new(text), io::ErrorKind::NotFound.into()).to_string();
        let message = error("me:hunter2@feed.example/hunter2/vp?key=hunter2");
        assert!(message.starts_with("feed.example/...: "), "{message}");
        assert!(message.contains("without a scheme") && !message.contains("hunter2"), "{message}");
        assert!(error("localhost:8080").contains("without a scheme"));
        assert!(!error("vp.pb").contains("scheme") && !error("captures/vp.pb").contains("scheme"));
    }
}
