//! On-time performance and headways, from the job's sums for each route, stop and hour.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use rtd_model::Table;
use serde::Serialize;

use crate::groups::{ByRoute, Groups, RouteList, listed};
use crate::source::Source;

#[derive(Default, Serialize)]
pub struct Punctuality {
    all: Sums,
    routes: ByRoute<Sums>,
    #[serde(serialize_with = "listed")]
    hours: BTreeMap<i8, Sums>,
    #[serde(serialize_with = "listed")]
    days: BTreeMap<Date, Sums>,
    stops: Groups<Stop>,
    #[serde(skip)]
    pub route_names: BTreeMap<String, String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Visits {
    scheduled: i64,
    early: i64,
    on_time: i64,
    late: i64,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Sums {
    #[serde(flatten)]
    visits: Visits,
    headways: i64,
    bunched: i64,
    gapped: i64,
    headway_seconds: f64,
    headway_squares: f64,
    scheduled_headway_seconds: f64,
    scheduled_headway_squares: f64,
}

#[derive(Default, Serialize)]
struct Stop {
    id: String,
    name: String,
    routes: RouteList,
    #[serde(flatten)]
    visits: Visits,
}

impl Visits {
    fn add(&mut self, other: &Self) {
        self.scheduled += other.scheduled;
        self.early += other.early;
        self.on_time += other.on_time;
        self.late += other.late;
    }
}

impl Sums {
    fn add(&mut self, other: &Self) {
        self.visits.add(&other.visits);
        self.headways += other.headways;
        self.bunched += other.bunched;
        self.gapped += other.gapped;
        self.headway_seconds += other.headway_seconds;
        self.headway_squares += other.headway_squares;
        self.scheduled_headway_seconds += other.scheduled_headway_seconds;
        self.scheduled_headway_squares += other.scheduled_headway_squares;
    }
}

const COLUMNS: [&str; 14] = [
    "route_name",
    "stop_id",
    "stop_name",
    "scheduled",
    "early",
    "on_time",
    "late",
    "headways",
    "bunched",
    "gapped",
    "headway_seconds",
    "headway_squares",
    "scheduled_headway_seconds",
    "scheduled_headway_squares",
];

pub fn tally(source: &Source) -> Result<Punctuality> {
    let mut sums = Punctuality::default();
    source.scan(Table::PUNCTUALITY, COLUMNS, |seen, cells| {
        let [route_name, stop_id, stop_name, counts @ .., seconds, squares, due, due_squares] =
            cells;
        let [scheduled, early, on_time, late, headways, bunched, gapped] =
            counts.map(|cell| cell.integer().unwrap_or_default());
        let row = Sums {
            visits: Visits { scheduled, early, on_time, late },
            headways,
            bunched,
            gapped,
            headway_seconds: seconds.real().unwrap_or_default(),
            headway_squares: squares.real().unwrap_or_default(),
            scheduled_headway_seconds: due.real().unwrap_or_default(),
            scheduled_headway_squares: due_squares.real().unwrap_or_default(),
        };
        let known_routes = sums.routes.len();
        sums.all.add(&row);
        sums.routes.route(seen.route).add(&row);
        sums.hours.entry(seen.local.hour).or_default().add(&row);
        sums.days.entry(seen.local.date).or_default().add(&row);
        if let Some(id) = seen.route.filter(|_| sums.routes.len() > known_routes) {
            sums.route_names.insert(id.into(), route_name.name().into());
        }
        let (id, name) = (stop_id.name(), stop_name.name());
        let stop =
            sums.stops.of(&[id], || Stop { id: id.into(), name: name.into(), ..Stop::default() });
        stop.visits.add(&row.visits);
        stop.routes.add(seen.route);
    })?;
    Ok(sums)
}
