//! The sums of the tables, of which the large ones are read side by side.

mod alarms;
mod cells;
mod positions;
mod punctuality;
mod segments;
mod timeline;
mod visits;

use std::collections::BTreeMap;
use std::thread::{ScopedJoinHandle, scope};

use anyhow::{Result, ensure};

use crate::source::{Source, Unanswerable};

pub use visits::VisitsByDay;

/// A list of faults names so many, the most frequent first.
const MOST_LISTED: usize = 1000;

pub struct Tallies {
    pub positions: positions::Positions,
    pub punctuality: punctuality::Punctuality,
    pub segments: segments::Segments,
    /// Only if there are no segments.
    pub cells: Vec<cells::Cell>,
    pub visits: visits::Visits,
    pub alarms: alarms::Alarms,
}

impl Tallies {
    pub fn of(source: &Source) -> Result<Self> {
        let mut tallies = scope(|scope| {
            let positions = scope.spawn(|| positions::tally(source));
            let segments = scope.spawn(|| segments::tally(source));
            let punctuality = scope.spawn(|| punctuality::tally(source));
            anyhow::Ok(Self {
                cells: Vec::new(),
                visits: visits::tally(source)?,
                alarms: alarms::tally(source)?,
                positions: result_of(positions)?,
                punctuality: result_of(punctuality)?,
                segments: result_of(segments)?,
            })
        })?;
        if let Some(id) = source.routes.iter().find(|id| !tallies.has_route(id)) {
            return Err(Unanswerable::Route(id.clone()).into());
        }
        ensure!(tallies.positions.outcomes.reports > 0, Unanswerable::Nothing);
        if tallies.segments.is_empty() {
            tallies.cells = cells::tally(source)?;
        }
        Ok(tallies)
    }

    fn has_route(&self, id: &str) -> bool {
        self.positions.routes.values().any(|route| route.of.as_deref() == Some(id))
            || self.punctuality.route_names.contains_key(id)
    }

    /// By id. The punctuality also knows the routes that were due and never seen.
    pub fn route_names<'a>(&'a self, source: &'a Source) -> BTreeMap<&'a String, &'a String> {
        self.punctuality.route_names.iter().chain(&source.route_names).collect()
    }
}

fn result_of<T>(thread: ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
