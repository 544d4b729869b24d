//! Archived positions as the snapshots of their feeds, to be processed again.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use anyhow::{Context, Result};
use rtd_model::{BusPositionFeed, LONGEST_UNBROKEN_STEP, Location, Table, miles_per_hour};

use crate::History;
use crate::rows::{Batches, SNAPSHOT_TIMESTAMP, fields_of, place_of};
use crate::sorting::merge;

/// Where positions do not name their poll, a snapshot is what was reported in a slice of time.
const SLICE_MILLIS: i64 = 10_000;

/// Positions are read in their own order of time, and one may be dated this long after its poll.
const LEAD_MILLIS: i64 = 600_000;
/// Past this many waiting positions, the oldest poll waits no longer.
const MOST_WAITING: usize = 200_000;

/// For a feed whose ids never come twice.
const LARGEST_OPENING: usize = 100_000;

/// A vehicle that was last seen longer ago has certainly had a gap.
const REMEMBERED_MILLIS: i64 = 3_600_000;

/// Within the usual `MAX_GAP`, an unmeasured step at this speed was a jump.
const USUAL_GAP_SECONDS: f64 = 300.0;
const JUMP_MPH: f64 = 60.0;

/// The reports that one poll of a feed brought, oldest first.
#[derive(Debug, Default)]
pub struct PastSnapshot {
    pub feed: Option<String>,
    /// The feed's time then.
    pub time: i64,
    pub positions: Vec<BusPositionFeed>,
    /// The indices of the positions at which the job had started its vehicle afresh. It did so for
    /// a report that it refused, and that the archive therefore lacks.
    pub restarts: Vec<usize>,
}

impl PastSnapshot {
    fn push(&mut self, report: BusPositionFeed, is_restart: bool) {
        self.feed.clone_from(&report.feed);
        self.time = self.time.max(report.timestamp);
        self.restarts.extend(is_restart.then_some(self.positions.len()));
        self.positions.push(report);
    }
}

/// The snapshots of all feeds, in the order of time.
pub struct PastSnapshots {
    rows: Batches,
    reports: VecDeque<Archived>,
    waiting: Waiting,
    feeds: BTreeMap<Option<String>, Feed>,
}

struct Archived {
    report: BusPositionFeed,
    /// Over which it was measured.
    seconds: Option<f64>,
    polled_at: Option<i64>,
}

/// The snapshots that may still gain positions, by time and feed.
#[derive(Default)]
struct Waiting {
    snapshots: BTreeMap<(i64, Option<String>), PastSnapshot>,
    positions: usize,
}

impl Waiting {
    fn add(&mut self, time: i64, report: BusPositionFeed, is_restart: bool) {
        self.positions += 1;
        self.snapshots.entry((time, report.feed.clone())).or_default().push(report, is_restart);
    }

    /// For one whose polls are not known.
    fn add_all(&mut self, snapshot: PastSnapshot) {
        for (index, report) in snapshot.positions.into_iter().enumerate() {
            self.add(snapshot.time, report, snapshot.restarts.binary_search(&index).is_ok());
        }
    }

    /// The oldest, if no report from `next` on can belong to it.
    fn take(&mut self, next: i64) -> Option<PastSnapshot> {
        let oldest = self.snapshots.first_entry()?;
        let time = oldest.key().0;
        let is_due = time < next.saturating_sub(LEAD_MILLIS) || self.positions > MOST_WAITING;
        let snapshot = is_due.then(|| oldest.remove())?;
        self.positions -= snapshot.positions.len();
        Some(PastSnapshot { time, ..snapshot })
    }
}

impl PastSnapshots {
    /// A position that is in several of the `sources` comes once.
    pub fn of(sources: &[History]) -> Result<Self> {
        let sorted = sources.iter().map(|it| it.sorted(Table::POSITIONS)).collect::<Result<_>>()?;
        Ok(Self {
            rows: merge(Table::POSITIONS, &fields_of(Table::POSITIONS), sorted)?,
            reports: VecDeque::new(),
            waiting: Waiting::default(),
            feeds: BTreeMap::new(),
        })
    }

    pub fn read(&mut self) -> Result<Option<PastSnapshot>> {
        while self.refill()? {
            match self.waiting.take(self.reports[0].report.timestamp) {
                None => self.read_slice()?,
                snapshot => return Ok(snapshot),
            }
        }
        let openings = self.feeds.values_mut().filter_map(Feed::take_opening);
        openings.for_each(|opening| self.waiting.add_all(opening));
        Ok(self.waiting.take(i64::MAX))
    }

    fn read_slice(&mut self) -> Result<()> {
        let (mut snapshots, mut slice) = (BTreeMap::<_, PastSnapshot>::new(), None);
        while self.refill()?
            && let Some(Archived { report, seconds, polled_at }) = self.reports.pop_front_if(|it| {
                let own = it.report.timestamp / SLICE_MILLIS;
                *slice.get_or_insert(own) == own
            })
        {
            let feed = self.feeds.entry(report.feed.clone()).or_default();
            let (last, polled_at) = feed.remember(&report, seconds, polled_at);
            let is_restart = seconds.is_none() && last.is_some_and(|it| feed.is_jump(it, &report));
            if polled_at.is_none() && feed.is_opening(&report, last) {
                feed.opening.push(report, is_restart);
                continue;
            }
            feed.take_opening().into_iter().for_each(|opening| self.waiting.add_all(opening));
            match polled_at {
                Some(time) => self.waiting.add(time, report, is_restart),
                None => snapshots.entry(report.feed.clone()).or_default().push(report, is_restart),
            }
        }
        snapshots.into_values().for_each(|snapshot| self.waiting.add_all(snapshot));
        Ok(())
    }

    /// Whether there is a report.
    fn refill(&mut self) -> Result<bool> {
        while self.reports.is_empty() {
            let Some(rows) = self.rows.next().transpose()? else { return Ok(false) };
            let [seconds, poll] =
                ["seconds", SNAPSHOT_TIMESTAMP].map(|it| place_of(&rows.fields, it));
            for row in rows.rows() {
                let report = row.to_record().context("a row is no position")?;
                let (seconds, polled_at) = (row.real(seconds), row.integer(poll));
                self.reports.push_back(Archived { report, seconds, polled_at });
            }
        }
        Ok(true)
    }
}

type Fix = (i64, Location);

/// Works out what the archive does not say of one feed.
#[derive(Default)]
struct Feed {
    /// Each with the time of its poll.
    last: HashMap<String, (Fix, i64)>,
    pruned_at: i64,
    /// The longest step that was measured, so the old `MAX_GAP` was no shorter.
    longest_seconds: f64,
    /// When it was last seen to be polled.
    polled_at: i64,
    opening: PastSnapshot,
    opening_ids: HashSet<String>,
}

impl Feed {
    /// Returns the vehicle's fix before this one, and the time of this one's poll. That is never
    /// before the last one's, even if the feed's clock was set back, or the two would change places.
    fn remember(
        &mut self,
        report: &BusPositionFeed,
        measured: Option<f64>,
        polled_at: Option<i64>,
    ) -> (Option<Fix>, Option<i64>) {
        let now = report.timestamp;
        if now.saturating_sub(self.pruned_at) > REMEMBERED_MILLIS {
            self.last.retain(|_, ((time, _), _)| now.saturating_sub(*time) <= REMEMBERED_MILLIS);
            self.pruned_at = now;
        }
        self.longest_seconds = self.longest_seconds.max(measured.unwrap_or_default());
        let (last, last_poll) = self.last.get(&report.id).copied().unzip();
        let polled_at = polled_at.map(|time| time.max(last_poll.unwrap_or(time)));
        self.last.insert(report.id.clone(), ((now, report.location), polled_at.unwrap_or(now)));
        (last, polled_at)
    }

    /// Tells why a position has no speed: after a gap, which new rules may bridge, or after a jump,
    /// which they must not.
    fn is_jump(&self, (time, location): Fix, report: &BusPositionFeed) -> bool {
        let seconds = report.timestamp.saturating_sub(time) as f64 / 1000.0;
        let speed = miles_per_hour(location.meters_to(report.location), seconds);
        seconds <= self.longest_seconds || seconds <= USUAL_GAP_SECONDS && speed >= JUMP_MPH
    }

    /// Whether it belongs to the first poll, or the first after a break. That poll has reports from
    /// long before, which one by one would make it seem that the feed was watched since then. It
    /// lasts until a vehicle reports again.
    fn is_opening(&mut self, report: &BusPositionFeed, last: Option<Fix>) -> bool {
        let is_recent = |time| report.timestamp.saturating_sub(time) <= LONGEST_UNBROKEN_STEP;
        let is_opening = !is_recent(self.polled_at)
            && self.opening_ids.len() < LARGEST_OPENING
            && self.opening_ids.insert(report.id.clone());
        if !is_opening && last.is_some_and(|(time, _)| is_recent(time)) {
            self.polled_at = report.timestamp;
        }
        is_opening
    }

    fn take_opening(&mut self) -> Option<PastSnapshot> {
        self.opening_ids = HashSet::new();
        Some(std::mem::take(&mut self.opening)).filter(|it| !it.positions.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use kstreams::serdes::Registry;
    use rtd_model::{BusPositionSpeed, topics};

    use super::*;
    use crate::{Export, Format, testing};

    #[test]
    fn the_stale_reports_of_a_first_poll_come_with_it() {
        const START: i64 = 1_700_000_000;
        let (folder, registry) = (tempfile::tempdir().unwrap(), Registry::in_memory());
        let reports = [("x", -3000), ("y", -2500), ("a", 0), ("a", 30), ("z", 5000), ("a", 9000)];
        let records = reports.map(|(id, second)| {
            let (id, timestamp) = (id.into(), (START + second) * 1000);
            let position = BusPositionSpeed { id, timestamp, ..Default::default() };
            testing::record(Table::POSITIONS, &position, &registry)
        });
        let mut export =
            Export::create(folder.path(), Format::Parquet, topics::ENRICHED, &registry).unwrap();
        export.add(&records).unwrap();
        export.finish(&Default::default()).unwrap();

        let mut snapshots = PastSnapshots::of(&[History::open(folder.path()).unwrap()]).unwrap();
        let ids = |snapshot: PastSnapshot| {
            String::from_iter(snapshot.positions.into_iter().map(|it| it.id))
        };
        let found = Vec::from_iter(std::iter::from_fn(|| snapshots.read().unwrap()).map(ids));
        assert_eq!(found, ["xya", "a", "za"]);
    }
}
