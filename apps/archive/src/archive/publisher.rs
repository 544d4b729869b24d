//! The thread that moves runs into the days' folders, and keeps their files few.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kstreams::now_millis;
use prometheus::{IntCounter, IntGauge};
use rtd_model::Table;
use rtd_service::{Monitor, Shutdown};

use super::day::Day;
use super::workspace::Workspace;
use super::{Shared, Step, swap};
use crate::history::days_in;
use crate::rows::{Batch, Batches, DAY_MILLIS, TIMESTAMP, fields_of, place_of};
use crate::sorting::Runs;

const TICK: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

/// How often every day is looked at, which finds those that have ended since.
const SURVEY_INTERVAL: Duration = Duration::from_secs(600);

pub(super) struct Publisher {
    shared: Arc<Shared>,
    /// The days that may have too many files, each with its table's index.
    untidy: BTreeSet<(usize, i64)>,
    /// The days that the last round added to. Even if they are past, more is likely to come.
    busy: BTreeSet<(usize, i64)>,
    files: IntCounter,
    merges: IntCounter,
    published: IntGauge,
}

impl Publisher {
    pub fn new(shared: Arc<Shared>, monitor: &Monitor) -> Result<Self> {
        let counter = |name, help| monitor.register(IntCounter::new(name, help)?);
        Ok(Self {
            shared,
            untidy: BTreeSet::new(),
            busy: BTreeSet::new(),
            files: counter("rtd_archive_files_total", "Files of new records")?,
            merges: counter("rtd_archive_merges_total", "Merges of a day's small files")?,
            published: monitor.register(IntGauge::new(
                "rtd_archive_published_timestamp_seconds",
                "All that was taken before this time can be read",
            )?)?,
        })
    }

    pub fn run(&mut self, interval: Duration, stop: &Shutdown) {
        let (shared, mut folder) = (self.shared.clone(), None);
        let (mut published, mut wait, mut surveyed) = (Instant::now(), Duration::ZERO, None);
        loop {
            if published.elapsed() >= wait {
                published = Instant::now();
                let outcome = self.publish_all();
                wait = if outcome.is_ok() { interval } else { interval.min(RETRY_INTERVAL) };
                folder = outcome.as_ref().ok().cloned();
                shared.note(Step::Publish, outcome.map(drop));
            }
            if let Some(folder) = &folder {
                if surveyed.is_none_or(|at: Instant| at.elapsed() >= SURVEY_INTERVAL) {
                    shared.note(Step::Merge, self.survey());
                    surveyed = Some(Instant::now());
                }
                self.tidy(folder, stop, || published.elapsed() < wait);
            }
            let is_busy = folder
                .as_ref()
                .is_some_and(|it| !self.untidy.is_empty() || swap::has_leftovers(it));
            let rest = wait.saturating_sub(published.elapsed()).clamp(TICK, SURVEY_INTERVAL);
            if !stop.sleep(if is_busy { TICK } else { rest }) {
                return;
            }
            folder.iter().for_each(|folder| swap::sweep(folder));
        }
    }

    pub fn finish(mut self, stop: &Shutdown) -> Result<()> {
        let published = self.publish_all();
        if let Ok(folder) = &published {
            self.busy.clear();
            let surveyed = self.survey();
            self.shared.note(Step::Merge, surveyed);
            self.tidy(folder, stop, || true);
            if swap::has_leftovers(folder) {
                std::thread::sleep(TICK);
            }
        }
        self.shared.intake.lock().leave();
        published.map(drop)
    }

    /// Returns this writer's folder.
    fn publish_all(&mut self) -> Result<PathBuf> {
        let (shared, now) = (self.shared.clone(), now_millis());
        let spilled = shared.intake.lock().spill();
        let folder =
            spilled.with_context(|| format!("cannot write to {}", shared.root.display()))?;
        self.untidy.append(&mut self.busy);
        // Theirs are older, so they go first.
        shared.note(Step::Recover, self.recover(&folder));
        self.publish(&folder, &folder)?;
        self.published.set(now / 1000);
        Ok(folder)
    }

    fn recover(&mut self, own: &Path) -> Result<()> {
        let root = self.shared.root.clone();
        let recover = |mut workspace: Workspace| {
            tracing::info!(
                "publishing what an earlier writer has left in {}",
                workspace.folder.display()
            );
            workspace.recover()?;
            self.publish(&workspace.folder, own)?;
            workspace.remove(&root)
        };
        all_of(Workspace::abandoned(&root, own)?.into_iter().map(recover))
    }

    fn publish(&mut self, folder: &Path, scratch: &Path) -> Result<()> {
        all_of((0..Table::ALL.len()).map(|index| self.publish_table(index, folder, scratch)))
    }

    fn publish_table(&mut self, index: usize, folder: &Path, scratch: &Path) -> Result<()> {
        let table = Table::ALL[index];
        let runs = Runs::of(table, folder)?;
        if runs.is_empty() {
            return Ok(());
        }
        let mut rows = by_day(table, runs.rows()?).peekable();
        while let Some(first) = rows.next() {
            let (day, first) = first?;
            let is_same_day =
                |next: &Result<(i64, Batch)>| !matches!(next, Ok((it, _)) if *it != day);
            let rest = std::iter::from_fn(|| rows.next_if(is_same_day)).map(|next| Ok(next?.1));
            Day::new(&self.shared.root, table, day, scratch)?
                .add([Ok(first)].into_iter().chain(rest))?;
            self.files.inc();
            self.busy.insert((index, day));
            self.untidy.insert((index, day));
        }
        runs.remove()
    }

    fn survey(&mut self) -> Result<()> {
        for (index, table) in Table::ALL.iter().enumerate() {
            let days = days_in(&self.shared.root.join(table.name))?;
            self.untidy.extend(days.into_iter().map(|(day, _)| (index, day)));
        }
        Ok(())
    }

    /// A day that fails is left until its next file, or the next survey.
    fn tidy(&mut self, scratch: &Path, stop: &Shutdown, has_time: impl Fn() -> bool) {
        while let Some((index, day)) = self.untidy.pop_last() {
            let is_over = day < now_millis() / DAY_MILLIS && !self.busy.contains(&(index, day));
            let merged = Day::new(&self.shared.root, Table::ALL[index], day, scratch)
                .and_then(|day| day.merge_some(is_over, stop));
            if stop.is_requested() {
                return;
            }
            if !matches!(merged, Ok(false)) && self.shared.note(Step::Merge, merged.map(drop)) {
                self.merges.inc();
                self.untidy.insert((index, day));
                if !has_time() {
                    return;
                }
            }
        }
    }
}

/// Tries each, also after one has failed.
fn all_of(outcomes: impl Iterator<Item = Result<()>>) -> Result<()> {
    outcomes.collect::<Vec<_>>().into_iter().collect()
}

/// Cuts sorted batches where the day changes.
fn by_day(table: Table, rows: Batches) -> impl Iterator<Item = Result<(i64, Batch)>> {
    let time = place_of(&fields_of(table), TIMESTAMP);
    rows.flat_map(move |rows| {
        let rows = match rows {
            Ok(rows) => rows,
            Err(error) => return vec![Err(error)],
        };
        let day = |index| rows.row(index).integer(time).unwrap_or_default() / DAY_MILLIS;
        if day(0) == day(rows.len() - 1) {
            return vec![Ok((day(0), rows))];
        }
        let indices = Vec::from_iter(0..rows.len());
        let days = indices.chunk_by(|&one, &other| day(one) == day(other));
        days.map(|indices| Ok((day(indices[0]), rows.select(indices)))).collect()
    })
}
