//! What the reports tell by themselves: speeds, and how well they matched the timetable.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::HashMap;
use rtd_model::{Match, Table};
use serde::Serialize;

use super::MOST_LISTED;
use super::timeline::{Outcomes, Timeline};
use crate::calendar::MINUTE;
use crate::groups::{ByRoute, Groups, listed};
use crate::source::{Cell, Source};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Positions {
    pub outcomes: Outcomes,
    vehicles: usize,
    travel: Travel,
    pub routes: ByRoute<Route>,
    #[serde(serialize_with = "listed")]
    hours: BTreeMap<i8, Travel>,
    unknown_trip_count: usize,
    unknown_trips: Groups<UnknownTrip>,
    timeline: Timeline,
}

#[derive(Default, Serialize)]
pub struct Travel {
    meters: f64,
    seconds: f64,
    samples: u64,
}

impl Travel {
    #[inline]
    pub fn add(&mut self, (meters, seconds): (f64, f64)) {
        self.meters += meters;
        self.seconds += seconds;
        self.samples += 1;
    }
}

#[derive(Default, Serialize)]
pub struct Route {
    #[serde(flatten)]
    outcomes: Outcomes,
    #[serde(flatten)]
    travel: Travel,
}

#[derive(Serialize)]
struct UnknownTrip {
    id: String,
    route: Option<String>,
    reports: u64,
}

/// A report's metres and seconds. As in the job's own windows, a layover is no sample of speed.
#[inline]
pub fn leg([meters, seconds, layover]: [Cell; 3]) -> Option<(f64, f64)> {
    meters.real().zip(seconds.real()).filter(|_| layover.integer() != Some(1))
}

pub fn tally(source: &Source) -> Result<Positions> {
    let (mut sums, mut vehicles) = (Positions::default(), Groups::default());
    let mut minutes = HashMap::<i64, Outcomes>::default();
    let columns = ["id", "match", "tripId", "meters", "seconds", "layover"];
    source.scan(Table::POSITIONS, columns, |seen, [id, outcome, trip, travel @ ..]| {
        let outcome = outcome.text().and_then(Match::named);
        vehicles.place(&[id.name()], || ());
        minutes.entry(seen.time.div_euclid(MINUTE)).or_default().count(outcome);
        let route = sums.routes.route(seen.route);
        route.outcomes.count(outcome);
        if outcome == Some(Match::UnknownTrip) {
            let (id, route) = (trip.name(), seen.route);
            let new = || UnknownTrip { id: id.into(), route: route.map(String::from), reports: 0 };
            sums.unknown_trips.of(&[id], new).reports += 1;
        }
        if let Some(leg) = leg(travel) {
            sums.travel.add(leg);
            route.travel.add(leg);
            sums.hours.entry(seen.local.hour).or_default().add(leg);
        }
    })?;
    minutes.values().for_each(|outcomes| sums.outcomes.add(outcomes));
    sums.timeline = Timeline::of(&minutes, source.calendar.clone());
    (sums.vehicles, sums.unknown_trip_count) = (vehicles.len(), sums.unknown_trips.len());
    sums.unknown_trips.keep_greatest(MOST_LISTED, |trip| trip.reports);
    Ok(sums)
}
