//! The lines for several feeds. A thread of their own writes them, since a line that waited for
//! the job would hold back every other feed.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use kstreams::{Counts, Handle, now_millis};
use parking_lot::Mutex;
use rtd_feed::{Feed, Feeds, FeedsHealth, Snapshot};
use rtd_model::BusPositionSpeed;
use rtd_service::Units;
use rtd_stream::Outcome;

use super::line::{Line, show};
use crate::totals::Totals;

/// More feeds than this share one line.
pub const MOST_FEEDS_LISTED: usize = 10;
const SHARED_LINE_INTERVAL: Duration = Duration::from_secs(10);

/// A feed's line comes this long after its poll, so that the job's results are in it.
const LINE_DELAY: Duration = Duration::from_secs(1);
const CHECK_INTERVAL: Duration = Duration::from_millis(250);

pub struct Several {
    rows: BTreeMap<String, Row>,
    /// Of all feeds together.
    all: Row,
    health: FeedsHealth,
    units: Units,
}

#[derive(Default)]
struct Row {
    feeds: Vec<Feed>,
    /// Of the last snapshot.
    time: Option<i64>,
    vehicles: usize,
    totals: Totals,
    /// The totals at the last line, and the job's counts by [`Outcome::ALL`].
    shown: (Totals, [u64; Outcome::ALL.len()]),
    /// When the first snapshot after the last line was published.
    unshown_since: Option<Instant>,
}

impl Several {
    pub fn new(feeds: &Feeds, units: Units) -> Arc<Mutex<Self>> {
        let row = |feeds| Row { feeds, ..Row::default() };
        let rows =
            feeds.iter().filter_map(|feed| Some((feed.name.clone()?, row(vec![feed.clone()]))));
        let all = row(feeds.iter().cloned().collect());
        Arc::new(Self { rows: rows.collect(), all, health: feeds.health().clone(), units }.into())
    }

    /// Writes lines for as long as `several` lives.
    pub fn watch(several: Weak<Mutex<Self>>, job: Handle) -> std::io::Result<()> {
        let body = move || {
            while let Some(lines) = several.upgrade().map(|it| it.lock().due_lines(&job, false)) {
                lines.iter().for_each(show);
                std::thread::sleep(CHECK_INTERVAL);
            }
        };
        std::thread::Builder::new().name("lines".into()).spawn(body).map(drop)
    }

    pub fn published(&mut self, snapshot: &Snapshot) {
        let Some(row) = snapshot.feed.as_ref().and_then(|name| self.rows.get_mut(name)) else {
            return;
        };
        self.all.vehicles = self.all.vehicles + snapshot.vehicles - row.vehicles;
        (row.time, row.vehicles) = (snapshot.timestamp, snapshot.vehicles);
        for row in [row, &mut self.all] {
            row.totals.add_snapshot(snapshot);
            row.unshown_since.get_or_insert_with(Instant::now);
        }
    }

    pub fn enriched(&mut self, record: &BusPositionSpeed) {
        self.all.totals.output.add(record);
        if let Some(row) = record.feed.as_ref().and_then(|name| self.rows.get_mut(name)) {
            row.totals.output.add(record);
        }
    }

    pub fn due_lines(&mut self, job: &Handle, is_end: bool) -> Vec<String> {
        let is_due = |row: &Row, delay| {
            row.unshown_since.is_some_and(|since| is_end || since.elapsed() >= delay)
        };
        if self.rows.len() > MOST_FEEDS_LISTED {
            if !is_due(&self.all, SHARED_LINE_INTERVAL) {
                return Vec::new();
            }
            self.all.time = Some(now_millis());
            let line = self.all.line(&job.metrics().counts, None, self.units);
            return vec![line, format!("  {}", self.health.summary().detail)];
        }
        let width = self.name_width();
        let due = self.rows.iter_mut().filter(|(_, row)| is_due(row, LINE_DELAY));
        due.map(|(name, row)| {
            format!("{name:<width$}  {}", row.line(&job.metrics().counts, Some(name), self.units))
        })
        .collect()
    }

    /// Each feed's part of the summary.
    pub fn shares(&self) -> Vec<String> {
        let width = self.name_width();
        let share = |(name, row): (&String, &Row)| {
            let Totals { snapshots, output, .. } = &row.totals;
            let speed = output.average_mph_since(&Default::default());
            let speed = speed.map_or("-".into(), |mph| self.units.speed_text(mph));
            let records = output.records;
            format!("feed {name:<width$} {snapshots:>7} snapshots {records:>9} records {speed:>10}")
        };
        self.rows.iter().filter(|_| self.rows.len() <= MOST_FEEDS_LISTED).map(share).collect()
    }

    fn name_width(&self) -> usize {
        self.rows.keys().map(String::len).max().unwrap_or(0)
    }
}

impl Row {
    /// What is new since the last line, for the feed `name` or for all.
    fn line(&mut self, job: &Counts, name: Option<&str>, units: Units) -> String {
        let names = Outcome::ALL.map(Outcome::name);
        let counts = names.map(|it| name.map_or(job.get(it), |name| job.get_labelled(it, name)));
        let (earlier, counted) = std::mem::replace(&mut self.shown, (self.totals.clone(), counts));
        self.unshown_since = None;
        let new = (0..names.len()).map(|index| (names[index], counts[index] - counted[index]));
        let skipped = self.totals.outcomes_since(&earlier);
        let outcomes = new.filter(|(_, count)| *count > 0).chain(skipped).collect();
        let length = self.feeds.iter().map(Feed::length).sum();
        let Self { time, vehicles, totals: ref now, .. } = *self;
        Line { time, vehicles, length, now, earlier: &earlier, outcomes, units }.to_string()
    }
}
