//! Puts a file into a day's folder in place of others, so that a reader lists either them or it.
//!
//! No call does that to files. But one exchanges two folders, so the day is built again of hard
//! links beside the real one. On a file system without that, such as NFS, the old files are removed
//! just after the new one appears, and a note lets the next writer finish after a crash.

use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use crate::sorting::{paths_in, sync_folder};

/// In a workspace: the folders that were exchanged. They stay a moment for whoever is listing one.
const RETIRED: &str = "retired";

/// In a day's folder: the name of a new file, and of those that it replaces, a line each.
const NOTE: &str = ".replacing";

pub(super) fn install(
    day: &Path,
    draft: &Path,
    name: &str,
    replaced: &[PathBuf],
    scratch: &Path,
) -> io::Result<()> {
    if replaced.is_empty() {
        fs::create_dir_all(day)?;
        fs::rename(draft, day.join(name))?;
    } else if let Err(error) = exchange(day, draft, name, replaced, scratch) {
        tracing::debug!("cannot exchange {}: {error}", day.display());
        announce(day, draft, name, replaced)?;
        finish(day)?;
    }
    day.ancestors().take(3).filter(|it| !it.as_os_str().is_empty()).try_for_each(sync_folder)
}

fn exchange(
    day: &Path,
    draft: &Path,
    name: &str,
    replaced: &[PathBuf],
    scratch: &Path,
) -> io::Result<()> {
    let twin = scratch.join(RETIRED).join(name).with_extension("");
    fs::create_dir_all(&twin)?;
    for kept in paths_in(day)?.iter().filter(|path| !replaced.contains(path)) {
        fs::hard_link(kept, twin.join(kept.file_name().unwrap_or_default()))?;
    }
    fs::hard_link(draft, twin.join(name))?;
    fs::set_permissions(&twin, day.metadata()?.permissions())?;
    sync_folder(&twin)?;
    Ok(renameat_with(CWD, &twin, CWD, day, RenameFlags::EXCHANGE)?)
}

fn announce(day: &Path, draft: &Path, name: &str, replaced: &[PathBuf]) -> io::Result<()> {
    let mut note = fs::File::create(day.join(NOTE))?;
    writeln!(note, "{name}")?;
    for path in replaced {
        writeln!(note, "{}", path.file_name().unwrap_or_default().display())?;
    }
    note.sync_data()?;
    sync_folder(day)?;
    fs::rename(draft, day.join(name))
}

pub(super) fn is_unfinished(day: &Path) -> bool {
    day.join(NOTE).exists()
}

/// Removes the files that a new one has replaced.
pub(super) fn finish(day: &Path) -> io::Result<()> {
    let note = match fs::read_to_string(day.join(NOTE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        note => note?,
    };
    let (new, replaced) = note.split_once('\n').unwrap_or_default();
    if day.join(new).is_file() {
        let mut paths = paths_in(day)?;
        paths.retain(|path| replaced.lines().any(|name| path.file_name() == Some(name.as_ref())));
        paths.into_iter().try_for_each(fs::remove_file)?;
    }
    fs::remove_file(day.join(NOTE))
}

pub(super) fn has_leftovers(scratch: &Path) -> bool {
    scratch.join(RETIRED).exists()
}

/// What it cannot remove goes with the workspace.
pub(super) fn sweep(scratch: &Path) {
    let _ = fs::remove_dir_all(scratch.join(RETIRED));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_an_exchange_a_crash_on_either_side_of_the_rename_is_mended() {
        for is_renamed in [false, true] {
            let day = tempfile::tempdir().unwrap();
            let path = |name: &str| day.path().join(name);
            ["a", "b", "c", "draft"].iter().for_each(|name| fs::write(path(name), "").unwrap());
            announce(day.path(), &path("draft"), "new", &[path("a"), path("b")]).unwrap();
            if !is_renamed {
                fs::remove_file(path("new")).unwrap();
            }
            finish(day.path()).unwrap();
            let expected: &[_] = if is_renamed { &["c", "new"] } else { &["a", "b", "c"] };
            assert_eq!(
                paths_in(day.path()).unwrap(),
                Vec::from_iter(expected.iter().copied().map(path))
            );
        }
    }
}
