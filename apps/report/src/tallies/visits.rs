//! The stops of the trips that were seen: served, skipped, or passed unseen.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use rtd_model::Table;
use serde::Serialize;

use super::MOST_LISTED;
use crate::groups::{ByRoute, Groups, RouteList};
use crate::source::Source;

/// How many visits each route has on each day.
pub type VisitsByDay = BTreeMap<Date, ByRoute<usize>>;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Visits {
    all: Counts,
    /// Of those with a skipped or missing visit.
    stop_count: usize,
    stops: Groups<Stop>,
    #[serde(skip)]
    pub by_day: VisitsByDay,
}

#[derive(Default, Serialize)]
struct Counts {
    seen: u64,
    skipped: u64,
    missing: u64,
}

impl Counts {
    #[inline]
    fn count(&mut self, relationship: &str) {
        match relationship {
            "Skipped" => self.skipped += 1,
            "Missing" => self.missing += 1,
            _ => self.seen += 1,
        }
    }

    fn unseen(&self) -> u64 {
        self.skipped + self.missing
    }
}

#[derive(Default, Serialize)]
struct Stop {
    id: String,
    name: String,
    routes: RouteList,
    #[serde(flatten)]
    counts: Counts,
}

pub fn tally(source: &Source) -> Result<Visits> {
    let mut sums = Visits::default();
    let columns = ["stop_id", "stop_name", "schedule_relationship"];
    source.scan(Table::STOP_VISITS, columns, |seen, [id, name, relationship]| {
        let new = || Stop { id: id.name().into(), name: name.name().into(), ..Stop::default() };
        let stop = sums.stops.of(&[id.name()], new);
        stop.counts.count(relationship.name());
        stop.routes.add(seen.route);
        sums.all.count(relationship.name());
        *sums.by_day.entry(seen.local.date).or_default().route(seen.route) += 1;
    })?;
    sums.stop_count = sums.stops.values().filter(|stop| stop.counts.unseen() > 0).count();
    sums.stops.keep_greatest(sums.stop_count.min(MOST_LISTED), |stop| stop.counts.unseen());
    Ok(sums)
}
