//! What a run has done so far, and the summary that it ends with.

use std::fmt;

use kstreams::Counts;
use rtd_feed::{EntityCounts, Snapshot};
use rtd_model::{BusPositionSpeed, miles_per_hour};
use rtd_service::Units;
use rtd_stream::Outcome;

#[derive(Clone, Default)]
pub struct Totals {
    pub snapshots: u64,
    pub entities: EntityCounts,
    pub job: Counts,
    pub output: Output,
    /// Positions that an interrupted run of the same replay had processed.
    pub read_before: u64,
}

/// Sums over enriched records.
#[derive(Clone, Copy, Default)]
pub struct Output {
    pub records: u64,
    with_speed: u64,
    meters: f64,
    seconds: f64,
}

impl Totals {
    pub fn add_snapshot(&mut self, snapshot: &Snapshot) {
        self.snapshots += u64::from(!snapshot.is_end);
        self.entities += snapshot.counts;
    }

    /// The job's and the feed's outcomes that have occurred since `earlier`. Once the job has
    /// caught up, they add up to the entities.
    pub fn outcomes_since(&self, earlier: &Totals) -> Vec<(&'static str, u64)> {
        let before: Vec<_> = earlier.outcomes().collect();
        let count_before =
            |name| before.iter().find(|known| known.0 == name).map_or(0, |known| known.1);
        let new = self.outcomes().map(|(name, count)| (name, count - count_before(name)));
        new.filter(|(_, count)| *count > 0).collect()
    }

    fn outcomes(&self) -> impl Iterator<Item = (&'static str, u64)> {
        Outcome::tally(&self.job)
            .map(|(outcome, count)| (outcome.name(), count))
            .chain(self.entities.skipped())
            .chain([("read-before", self.read_before)])
    }

    /// For a resumed replay that the job has finished: it passed over what has no outcome.
    pub fn count_the_rest_as_read_before(&mut self) {
        let counted = self.outcomes().map(|(_, count)| count).sum();
        self.read_before += self.entities.total().saturating_sub(counted);
    }
}

impl Output {
    pub fn add(&mut self, record: &BusPositionSpeed) {
        self.records += 1;
        self.with_speed += u64::from(record.miles_per_hour.is_some());
        if let (Some(meters), Some(seconds)) = (record.meters, record.seconds) {
            self.meters += meters;
            self.seconds += seconds;
        }
    }

    /// Total distance over total time since `earlier`. A mean of speeds would favour the vehicles
    /// that report most often.
    pub fn average_mph_since(&self, earlier: &Output) -> Option<f64> {
        (self.seconds > earlier.seconds)
            .then(|| miles_per_hour(self.meters - earlier.meters, self.seconds - earlier.seconds))
    }
}

impl Totals {
    pub fn summary(&self, units: Units) -> impl fmt::Display {
        fmt::from_fn(move |formatter| self.write_summary(units, formatter))
    }

    fn write_summary(&self, units: Units, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = Totals::default();
        writeln!(formatter, "snapshots          {:>9}", self.snapshots)?;
        writeln!(formatter, "entities           {:>9}", self.entities.total())?;
        for (reason, count) in self.outcomes_since(&start) {
            writeln!(formatter, "  {reason:<17}{count:>9}")?;
        }
        writeln!(formatter, "records            {:>9}", self.output.records)?;
        for (outcome, count) in rtd_stream::matches(&self.job).filter(|(_, count)| *count > 0) {
            writeln!(formatter, "  {outcome:<17}{count:>9}")?;
        }
        write!(formatter, "  with a speed     {:>9}", self.output.with_speed)?;
        match self.output.average_mph_since(&start.output) {
            Some(mph) => write!(
                formatter,
                "\naverage speed      {:>9.2} {}, total distance over total time",
                units.speed(mph),
                units.speed_unit()
            ),
            None => Ok(()),
        }
    }
}
