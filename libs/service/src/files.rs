//! A stage's own files: a folder that only one process uses, and files that a crash cannot tear.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::Context;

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
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(folder.join(name))?;
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_replaced_file_is_private_and_leaves_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("key");
        std::fs::write(&path, "the old one").unwrap();
        replace(folder.path(), "key", b"new").unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"new");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
