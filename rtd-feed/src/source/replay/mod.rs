//! Recorded snapshots in the order of their time, whatever they are called and however they are
//! packed. Everything is read once to learn the times, and each snapshot again at its turn. Memory
//! holds 24 bytes for each.

mod spool;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::ops::ControlFlow::{self, Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};

use super::unpack::{Found, names, unpack};
use super::{FetchSettings, Input, Kind, ReadError, files};
use crate::clock::TOLERANCE;
use crate::{Snapshot, decode};
pub(super) use spool::Content;
use spool::Spool;

/// Nine years of a poll every 30 s.
const MAX_SNAPSHOTS: usize = 10_000_000;

/// The feed's time, and the newest report's for a feed whose header stands still.
type Time = (i64, i64);

/// Snapshots, oldest first. One that is undated or unreadable follows the one found before it.
pub struct Replay {
    turns: std::vec::IntoIter<(Time, u64)>,
    spool: Spool,
    max_size: usize,
}

impl Iterator for Replay {
    type Item = Input;

    fn next(&mut self) -> Option<Input> {
        let (_, offset) = self.turns.next()?;
        let lost =
            |error: std::io::Error| ("a temporary file".into(), Content::Fault(error.to_string()));
        let (place, content) = self.spool.get(offset).unwrap_or_else(lost);
        Some(Input(Kind::Recorded { place, content, max_size: self.max_size }))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.turns.size_hint()
    }
}

impl ExactSizeIterator for Replay {}

/// Gathers files, folders and archives into one [`Replay`].
pub struct Recordings<'a> {
    max_size: usize,
    turns: Vec<(Time, u64)>,
    spool: Spool,
    on_progress: Box<dyn FnMut(usize) -> anyhow::Result<()> + 'a>,
    /// What ended the gathering. Nothing can be added after it.
    stop: Option<anyhow::Error>,
    /// Something was found that is not simply a file of its own.
    is_packed: bool,
    passed_over: Sample,
    steps_back: Sample,
}

/// A count, and the place of the first.
#[derive(Default)]
struct Sample(usize, String);

impl Sample {
    fn add(&mut self, place: &str) {
        if self.0 == 0 {
            self.1 = place.into();
        }
        self.0 += 1;
    }
}

impl<'a> Recordings<'a> {
    /// `on_progress` is told how many snapshots have been found, and stops the search by failing.
    pub fn new(
        settings: &FetchSettings,
        on_progress: impl FnMut(usize) -> anyhow::Result<()> + 'a,
    ) -> Self {
        Self {
            max_size: settings.feed_max_size,
            turns: Vec::new(),
            spool: Spool::new(),
            on_progress: Box::new(on_progress),
            stop: None,
            is_packed: false,
            passed_over: Sample::default(),
            steps_back: Sample::default(),
        }
    }

    /// Fails if `path` is missing or holds nothing. What is unreadable fails at its turn.
    pub fn add(&mut self, path: &Path) -> anyhow::Result<()> {
        let metadata = path.metadata().map_err(|error| files::not_found(path, error))?;
        let (before, passed_over) = (self.turns.len(), self.passed_over.0);
        let flow = match metadata.is_dir() {
            _ if self.stop.is_some() => Break(()),
            true => self.add_folder(path),
            false => self.add_file(path),
        };
        ensure!(
            flow.is_break() || self.turns.len() > before,
            "{} holds no feed files, and {} that by their names are something else",
            files::shown(path),
            self.passed_over.0 - passed_over
        );
        Ok(())
    }

    /// What a person should hear about the order.
    pub fn warning(&self) -> Option<String> {
        // Where names say nothing of the time, steps back are common and mean nothing.
        let Sample(count, first) = &self.steps_back;
        (*count > 0 && count * 4 < self.turns.len()).then(|| {
            format!(
                "the feed's clock has gone back at {first}, or the names are not in the order of \
                 time; each snapshot is replayed by its time"
            )
        })
    }

    pub fn into_replay(mut self) -> anyhow::Result<Replay> {
        if let Some(error) = self.stop {
            return Err(error);
        }
        if let Sample(count @ 1.., first) = self.passed_over {
            tracing::info!("passing over {count} that are not feed files, such as {first}");
        }
        self.turns.sort_unstable();
        Ok(Replay { turns: self.turns.into_iter(), spool: self.spool, max_size: self.max_size })
    }

    /// Whether all that was found is one plain file, which another program may keep writing anew.
    pub(super) fn is_one_file(&self) -> bool {
        self.turns.len() == 1 && !self.is_packed
    }

    fn add_folder(&mut self, folder: &Path) -> ControlFlow<()> {
        for entry in files::walk(folder) {
            match entry {
                Ok(path) if names::may_be_capture(&files::name(&path)) && path.is_file() => {
                    self.add_file(&path)?;
                }
                Ok(path) => self.passed_over.add(&files::shown(&path)),
                Err((path, error)) => self.add_unopened(&path, error)?,
            }
        }
        Continue(())
    }

    fn add_file(&mut self, path: &Path) -> ControlFlow<()> {
        match File::open(path) {
            Ok(file) => {
                let lasting = files::can_be_read_again(path).then_some(path);
                unpack(&file, &files::shown(path), self.max_size, &mut |it| self.take(it, lasting))
            }
            Err(error) => self.add_unopened(path, error),
        }
    }

    fn add_unopened(&mut self, path: &Path, error: std::io::Error) -> ControlFlow<()> {
        self.take(
            Found::Fault {
                place: &files::shown(path),
                error: ReadError::File(error),
                is_in_archive: false,
            },
            None,
        )
    }

    /// `file` is where it was found, unless that was a pipe.
    fn take(&mut self, found: Found, file: Option<&Path>) -> ControlFlow<()> {
        self.stop =
            self.note(found, file).and_then(|()| (self.on_progress)(self.turns.len())).err();
        if self.stop.is_some() { Break(()) } else { Continue(()) }
    }

    fn note(&mut self, found: Found, file: Option<&Path>) -> anyhow::Result<()> {
        let (place, time, content) = match found {
            Found::PassedOver { place } => {
                self.passed_over.add(place);
                return Ok(());
            }
            Found::Fault { place, error, is_in_archive } => {
                self.is_packed |= is_in_archive;
                (place, None, Content::Fault(error.to_string()))
            }
            Found::Snapshot { place, bytes, snapshot, is_whole_file } => {
                let file = file.filter(|_| is_whole_file).map(PathBuf::from);
                self.is_packed |= file.is_none();
                (place, time_of(&snapshot), file.map_or(Content::Bytes(bytes), Content::File))
            }
        };
        if self.turns.len() == MAX_SNAPSHOTS {
            bail!("there are more than {MAX_SNAPSHOTS} snapshots; replay them in parts");
        }
        let previous = self.turns.last().map_or((0, 0), |(time, _)| *time);
        let time = time.unwrap_or(previous);
        if time.0 < previous.0 - TOLERANCE {
            self.steps_back.add(place);
        }
        let offset = self.spool.add(place, content).with_context(|| {
            anyhow!("cannot keep snapshots in {} (TMPDIR)", std::env::temp_dir().display())
        })?;
        self.turns.push((time, offset));
        Ok(())
    }
}

fn time_of(snapshot: &Snapshot) -> Option<Time> {
    let newest = snapshot.positions.iter().map(|position| position.timestamp).max();
    let fleet = newest.filter(|_| snapshot.positions.len() == 1).or(snapshot.time).or(newest)?;
    // The feed's time jumps from a slow header's to the fleet's at the tolerance. This does not, so
    // snapshots on both sides of that keep their order.
    let time = snapshot.timestamp.map_or(fleet, |header| header.max(fleet - TOLERANCE));
    Some((time, newest.unwrap_or(0)))
}

impl Content {
    pub(super) fn read(&self, max_size: usize) -> Result<Snapshot, ReadError> {
        match self {
            Self::Bytes(bytes) => Ok(decode::message(bytes)?),
            Self::Fault(cause) => Err(ReadError::Unreadable(cause.clone())),
            Self::File(path) => {
                let file = File::open(path).map_err(ReadError::File)?;
                let mut first = Err(ReadError::Unreadable("it changed during the replay".into()));
                let _ = unpack(&file, "", max_size, &mut |found| {
                    match found {
                        Found::Snapshot { snapshot, .. } => first = Ok(snapshot),
                        Found::Fault { error, .. } => first = Err(error),
                        Found::PassedOver { .. } => {}
                    }
                    Break(())
                });
                first
            }
        }
    }
}
