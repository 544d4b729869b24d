//! Archived positions as the snapshots of their feeds, to be processed again.

use std::collections::{BTreeMap, HashMap, VecDeque};

use anyhow::{Context, Result};
use rtd_model::{BusPositionFeed, Location, Table, miles_per_hour};

use crate::History;
use crate::rows::{Batches, fields_of, place_of};
use crate::sorting::merge;

/// The polls are not archived, so a snapshot is what was reported in a slice of time.
const SLICE_MILLIS: i64 = 10_000;

/// A vehicle that was last seen longer ago has certainly had a gap.
const REMEMBERED_MILLIS: i64 = 3_600_000;

/// Within the usual `MAX_GAP`, an unmeasured step at this speed was a jump.
const USUAL_GAP_SECONDS: f64 = 300.0;
const JUMP_MPH: f64 = 60.0;

/// One feed's reports of a few seconds, oldest first.
#[derive(Debug, Default)]
pub struct PastSnapshot {
    pub feed: Option<String>,
    pub positions: Vec<BusPositionFeed>,
    /// The indices of the positions at which the job had started its vehicle afresh. It did so for
    /// a report that it refused, and that the archive therefore lacks.
    pub restarts: Vec<usize>,
}

/// The snapshots of all feeds, in the order of time.
pub struct PastSnapshots {
    rows: Batches,
    /// Each with the seconds over which it was measured.
    reports: VecDeque<(BusPositionFeed, Option<f64>)>,
    ready: Vec<PastSnapshot>,
    feeds: HashMap<Option<String>, Steps>,
}

impl PastSnapshots {
    /// A position that is in several of the `sources` comes once.
    pub fn of(sources: &[History]) -> Result<Self> {
        let sorted = sources.iter().map(|it| it.sorted(Table::POSITIONS)).collect::<Result<_>>()?;
        Ok(Self {
            rows: merge(Table::POSITIONS, &fields_of(Table::POSITIONS), sorted)?,
            reports: VecDeque::new(),
            ready: Vec::new(),
            feeds: HashMap::new(),
        })
    }

    pub fn read(&mut self) -> Result<Option<PastSnapshot>> {
        if self.ready.is_empty() {
            self.read_slice()?;
        }
        Ok(self.ready.pop())
    }

    fn read_slice(&mut self) -> Result<()> {
        let (mut snapshots, mut slice) = (BTreeMap::<_, PastSnapshot>::new(), None);
        while self.refill()?
            && let Some((report, seconds)) = self.reports.pop_front_if(|(report, _)| {
                let own = report.timestamp / SLICE_MILLIS;
                *slice.get_or_insert(own) == own
            })
        {
            let snapshot = snapshots.entry(report.feed.clone()).or_default();
            if self.feeds.entry(report.feed.clone()).or_default().is_restart(&report, seconds) {
                snapshot.restarts.push(snapshot.positions.len());
            }
            snapshot.positions.push(report);
        }
        let named = snapshots.into_iter().map(|(feed, snapshot)| PastSnapshot { feed, ..snapshot });
        self.ready.extend(named.rev());
        Ok(())
    }

    /// Whether there is a report.
    fn refill(&mut self) -> Result<bool> {
        while self.reports.is_empty() {
            let Some(rows) = self.rows.next().transpose()? else { return Ok(false) };
            let seconds = place_of(&rows.fields, "seconds");
            for row in rows.rows() {
                let report = row.to_record().context("a row is no position")?;
                self.reports.push_back((report, row.real(seconds)));
            }
        }
        Ok(true)
    }
}

/// Tells why a position of one feed has no speed: after a gap, which new rules may bridge, or after
/// a jump, which they must not.
#[derive(Default)]
struct Steps {
    last: HashMap<String, (i64, Location)>,
    /// The longest that was measured, so the old `MAX_GAP` was no shorter.
    longest_seconds: f64,
    pruned_at: i64,
}

impl Steps {
    fn is_restart(&mut self, report: &BusPositionFeed, measured: Option<f64>) -> bool {
        let now = report.timestamp;
        if now.saturating_sub(self.pruned_at) > REMEMBERED_MILLIS {
            self.last.retain(|_, (time, _)| now.saturating_sub(*time) <= REMEMBERED_MILLIS);
            self.pruned_at = now;
        }
        self.longest_seconds = self.longest_seconds.max(measured.unwrap_or_default());
        let last = self.last.insert(report.id.clone(), (now, report.location));
        last.filter(|_| measured.is_none()).is_some_and(|(time, location)| {
            let seconds = now.saturating_sub(time) as f64 / 1000.0;
            let speed = miles_per_hour(location.meters_to(report.location), seconds);
            seconds <= self.longest_seconds || seconds <= USUAL_GAP_SECONDS && speed >= JUMP_MPH
        })
    }
}
