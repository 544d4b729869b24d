//! Archived positions as a source. One pass gives all of their feeds, in the order of time.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rtd_archive::{Format, History, PastSnapshots};
use rtd_feed::{FixedTimetable, Snapshot};
use rtd_model::Table;
use rtd_service::settings::FeedEntry;
use rtd_shelf::Shelf;

use super::{Label, Plan};

/// Whether it holds tables, and not captures.
pub(super) fn is_history(source: &Path) -> bool {
    source.is_file() && Format::of(source).is_some()
        || History::open(source).is_ok_and(|history| history.has(Table::POSITIONS))
}

pub(super) struct Archived {
    plan: Plan,
    /// Where the plan names no feed, these have the timetables.
    entries: Vec<FeedEntry>,
    shelf: Shelf,
    snapshots: PastSnapshots,
    /// The feeds that have begun and not ended.
    feeds: BTreeMap<Option<String>, FixedTimetable>,
    pub count: usize,
}

impl Archived {
    pub fn open(plan: Plan, entries: &[FeedEntry], shelf: &Shelf) -> Result<Self> {
        let open = |source: &PathBuf| {
            let history = History::open(source)?;
            ensure!(
                history.has(Table::POSITIONS),
                "{} holds no archived positions; give captures in a run of their own",
                source.display()
            );
            Ok(history)
        };
        let histories: Vec<_> = plan.sources.iter().map(open).collect::<Result<_>>()?;
        Ok(Self {
            snapshots: PastSnapshots::of(&histories)?,
            entries: if plan.name.is_none() { entries.into() } else { Vec::new() },
            plan,
            shelf: shelf.clone(),
            feeds: BTreeMap::new(),
            count: 0,
        })
    }

    pub fn has_several_feeds(&self) -> bool {
        self.plan.name.is_none()
    }

    /// A plan with a name takes that feed's positions, and gives the name to those without one.
    pub fn read(&mut self) -> Result<Option<Snapshot>> {
        while let Some(past) = self.snapshots.read()? {
            let feed = past.feed.or(self.plan.name.clone());
            if self.plan.name.is_some() && feed != self.plan.name {
                continue;
            }
            let snapshot = Snapshot {
                time: Some(past.time),
                restarts: past.restarts,
                ..Snapshot::of_reports(past.positions)
            };
            let mut snapshot = snapshot.of_feed(feed.as_deref());
            if !self.feeds.contains_key(&feed) {
                let timetable = self
                    .timetable(&feed)
                    .with_context(|| format!("{}no timetable", Label(&feed)))?;
                self.feeds.insert(feed.clone(), timetable);
            }
            self.feeds.entry(feed).and_modify(|timetable| timetable.stamp(&mut snapshot));
            self.count += 1;
            return Ok(Some(snapshot));
        }
        ensure!(self.count > 0, "{}there are no archived positions", Label(&self.plan.name));
        Ok(self.feeds.pop_first().map(|(feed, _)| Snapshot::end().of_feed(feed.as_deref())))
    }

    fn timetable(&self, feed: &Option<String>) -> Result<FixedTimetable> {
        let entry = self.entries.iter().find(|entry| Some(&entry.name) == feed.as_ref());
        let settings = entry.map(|entry| entry.over(&self.plan.timetable)).transpose()?;
        let settings = settings.as_ref().unwrap_or(&self.plan.timetable);
        FixedTimetable::load(feed.as_deref(), settings, &[], &self.plan.fetch, &self.shelf)
    }
}
