//! Feed files on disk, and which files of a folder are ones.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};

use super::ReadError;
use crate::decode::read_up_to;
use crate::{DecodeError, Snapshot, decode};

/// What tends to lie beside captures. Captures themselves go by too many names to list.
const OTHER_ENDINGS: [&str; 19] = [
    ".md",
    ".txt",
    ".pdf",
    ".csv",
    ".zip",
    ".tar",
    ".tar.gz",
    ".tgz",
    ".proto",
    ".py",
    ".sh",
    ".png",
    ".log",
    ".tmp",
    ".part",
    "~",
    "readme",
    "thumbs.db",
    "desktop.ini",
];

pub(super) fn read(path: &Path, max_size: usize) -> Result<Snapshot, ReadError> {
    let bytes =
        File::open(path).and_then(|file| read_up_to(file, max_size)).map_err(ReadError::File)?;
    Ok(decode(&bytes.ok_or(DecodeError::TooLarge(max_size))?, max_size)?)
}

/// The feed files directly in `folder`, in name order.
pub(super) fn list(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .with_context(|| format!("cannot list {}", shown(folder)))?;
    paths.sort();
    let (feeds, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| may_be_feed(path));
    ensure!(
        !feeds.is_empty(),
        "{} holds no feed files; folders inside it are not read",
        shown(folder)
    );
    if let Some(first) = others.first() {
        tracing::info!(
            "passing over {} that are not feed files, such as {}",
            others.len(),
            shown(first)
        );
    }
    Ok(feeds)
}

fn may_be_feed(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    !name.starts_with('.')
        && !OTHER_ENDINGS.iter().any(|ending| name.ends_with(ending))
        && !path.is_dir()
}

/// The path may be a URL without its scheme, so it is cut where credentials would be.
pub(super) fn not_found(path: &Path, error: io::Error) -> anyhow::Error {
    let text = shown(path);
    let without_query = text.split('?').next().unwrap_or_default();
    let name = match without_query.rsplit_once('@') {
        Some((user_info, rest)) if user_info.contains(':') => rest,
        _ => without_query,
    };
    match name.split_once('/') {
        Some((host, _)) if !host.is_empty() && !Path::new(host).exists() => {
            anyhow!("{host}/...: {error}")
        }
        _ => anyhow!("{name}: {error}"),
    }
}

pub(super) fn shown(path: &Path) -> String {
    path.to_string_lossy().replace(char::is_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_gives_its_feed_files_in_name_order() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("older")).unwrap();
        assert!(list(folder.path()).unwrap_err().to_string().contains("no feed files"));
        for name in ["c", "b.json.gz", "a.pb", "._a.pb", "NOTES.MD", "gtfs.zip", "Thumbs.db"] {
            File::create(folder.path().join(name)).unwrap();
        }
        let expected = ["a.pb", "b.json.gz", "c"].map(|name| folder.path().join(name));
        assert_eq!(list(folder.path()).unwrap(), expected);
    }

    #[test]
    fn a_url_mistaken_for_a_path_keeps_its_credentials() {
        let path = Path::new("me:hunter2@feed.example/hunter2/vp?key=hunter2");
        let error = not_found(path, io::ErrorKind::NotFound.into()).to_string();
        assert!(error.starts_with("feed.example/...: "), "{error}");
    }
}
