//! What can befall the state folder of an instance that is not running.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

pub fn delete_folder(state: &Path) -> Result<()> {
    Ok(fs::remove_dir_all(state)?)
}

/// Deletes the databases, and leaves the instance its identity.
pub fn delete_databases(state: &Path) -> Result<()> {
    databases(state)?.iter().try_for_each(|database| Ok(fs::remove_dir_all(database)?))
}

/// Damages one file in every database, and says how.
pub fn damage_databases(state: &Path, random: &mut impl Rng) -> Result<String> {
    let mut report = Vec::new();
    for database in databases(state)? {
        let mut files = entries(&database)?;
        files.retain(|file| holds_state(file));
        let Some(file) = files.choose(random) else { continue };
        let mut bytes = fs::read(file)?;
        let place = random.random_range(0..bytes.len());
        let how = ["flipped", "cut", "zeroed", "deleted"].choose(random).copied();
        match how {
            Some("flipped") => bytes[place] ^= 1 << random.random_range(0..8),
            Some("cut") => bytes.truncate(place),
            Some("zeroed") => bytes[place..].fill(0),
            _ => {}
        }
        if how == Some("deleted") {
            fs::remove_file(file)?
        } else {
            fs::write(file, bytes)?
        }
        report.push(format!("{} {}", file.strip_prefix(state)?.display(), how.unwrap_or_default()));
    }
    Ok(report.join(", "))
}

fn holds_state(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let is_read_at_open =
        [".sst", ".log", "MANIFEST", "CURRENT"].iter().any(|it| name.contains(it));
    is_read_at_open && file.metadata().is_ok_and(|file| file.len() > 0)
}

fn databases(state: &Path) -> Result<Vec<PathBuf>> {
    Ok(entries(state)?.into_iter().filter(|entry| entry.is_dir()).collect())
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|it| Ok(it?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
