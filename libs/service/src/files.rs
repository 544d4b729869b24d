//! A stage's own files: a folder that only one process uses, and files that a crash cannot tear.
//!
//! Whatever is temporary is locked by its process. A lock ends with the process, so the next one
//! can tell what a SIGKILL has left behind, and removes it.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;
use parking_lot::Mutex;
use tempfile::{Builder, TempDir};

const DRAFT: &str = ".rtd-draft-";
const TEMPORARY: &str = "rtd-temporary-";

/// Creates `folder` for its owner alone if it is missing, and keeps other processes out of it for
/// as long as the returned file is open.
pub fn claim_folder(folder: &Path) -> anyhow::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let claim = File::create(folder.join("lock"))?;
    claim.try_lock().context("another instance is using it; give each its own STATE_DIR")?;
    Ok(claim)
}

/// Replaces the file `name` in one step with one that only its owner can read. It is on disk when
/// this returns.
pub fn replace(folder: &Path, name: &str, content: &[u8]) -> io::Result<()> {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let (mut draft, lock) = locked(|| Builder::new().prefix(DRAFT).tempfile_in(folder))?;
    if SWEPT.lock().insert(folder.into()) {
        sweep(folder, DRAFT, &lock);
    }
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(folder.join(name))?;
    File::open(folder)?.sync_all()
}

/// A private folder in `TMPDIR`, which goes when this is dropped.
pub struct TemporaryFolder {
    folder: TempDir,
    _lock: File,
}

impl TemporaryFolder {
    /// Also removes those whose process has been killed.
    pub fn new() -> io::Result<Self> {
        let (parent, private) = (std::env::temp_dir(), Permissions::from_mode(0o700));
        let mut builder = Builder::new();
        builder.prefix(TEMPORARY).permissions(private);
        let (folder, lock) = locked(|| builder.tempdir_in(&parent))?;
        sweep(&parent, TEMPORARY, &lock);
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Makes another if some process sweeps the first away before it is locked.
fn locked<T: AsRef<Path>>(make: impl Fn() -> io::Result<T>) -> io::Result<(T, File)> {
    loop {
        let made = make()?;
        match File::open(&made).and_then(|lock| lock.lock().map(|()| lock)) {
            Ok(lock) if made.as_ref().exists() => return Ok((made, lock)),
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
}

/// Removes what has this `prefix`, no lock, and the owner and kind of `ours`. What cannot be
/// removed is left for the next time.
fn sweep(folder: &Path, prefix: &str, ours: &File) {
    let (Ok(ours), Ok(entries)) = (ours.metadata(), folder.read_dir()) else { return };
    for entry in entries.flatten().filter(|it| it.file_name().to_string_lossy().starts_with(prefix))
    {
        let is_like_ours =
            |it: fs::Metadata| it.uid() == ours.uid() && it.file_type() == ours.file_type();
        if entry.metadata().is_ok_and(is_like_ours)
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = if ours.is_dir() {
                fs::remove_dir_all(entry.path())
            } else {
                fs::remove_file(entry.path())
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_file_is_private_and_no_draft_stays() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        std::fs::write(&path, "the old one").unwrap();
        std::fs::write(folder.path().join(format!("{DRAFT}killed")), "half").unwrap();
        replace(folder.path(), "key", b"new").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"new");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
