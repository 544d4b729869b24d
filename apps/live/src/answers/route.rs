//! How a route has run lately: its punctuality, its headways, and its trips for a time-distance chart.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use rtd_model::{Adherence, Spacing};
use rtd_timetable::{Pattern, Route, Timetable};
use serde_json::{Value, json};

use super::{Period, ratio, seconds_between};
use crate::fleet::Feed;
use crate::fleet::results::{Gap, Key, RouteResults, Visit};

/// Headways that are listed for one direction. All are counted.
const LISTED_HEADWAYS: usize = 5000;

type Direction = Option<i32>;

pub fn route(feed: &Feed, timetable: &Timetable, route: &Route, period: Period) -> Value {
    // What was due before the feed was read would count as missed.
    let period = period.since(feed.results.complete_since.or(Some(period.to.saturating_add(1))));
    let nothing = RouteResults::default();
    let results = feed.results.routes.get(route.id.as_str()).unwrap_or(&nothing);

    let mut tallies = BTreeMap::<Direction, Tally>::new();
    let (span, all_time) = (period.span(), i64::MIN..=i64::MAX);
    let due = timetable.scheduled_visits(*span.start(), span.end().saturating_add(1));
    for visit in due.filter(|visit| visit.route.id == route.id) {
        tallies.entry(visit.direction_id).or_default().scheduled += 1;
    }
    for (_, visit) in results.visits.within(&all_time) {
        if let Some(adherence) =
            visit.adherence.filter(|_| visit.due().is_some_and(|it| span.contains(&it)))
        {
            tallies.entry(visit.direction_id).or_default().seen.push(adherence);
        }
    }

    let directions: BTreeSet<_> = timetable.patterns(&route.id).map(|it| it.direction_id).collect();
    let directions = directions.into_iter().filter_map(|direction| {
        let visits = results.visits.within(&span).filter(|(_, it)| it.direction_id == direction);
        let gaps = results.headways.within(&span).filter(|(_, it)| it.direction_id == direction);
        let (visits, gaps): (Vec<_>, Vec<_>) = (visits.collect(), gaps.collect());
        let patterns = timetable.patterns(&route.id).filter(|it| it.direction_id == direction);
        let axis = axis(patterns, &visits)?;
        let stops = axis
            .stops
            .iter()
            .map(|at| json!({"id": at.stop.id, "name": at.stop.name, "meters": at.along_meters}));
        Some(json!({
            "directionId": direction,
            "headsign": axis.stops.last().map(|at| &at.stop.name),
            "punctuality": punctuality(tallies.get(&direction)),
            "headways": headways(&gaps),
            "stops": stops.collect::<Value>(),
            "trips": trips(axis, &visits, &gaps),
        }))
    });
    json!({
        "id": route.id,
        "name": route.name,
        "from": period.from,
        "to": period.to,
        "punctuality": punctuality(tallies.values()),
        "directions": directions.collect::<Value>(),
    })
}

/// The visits that were due, and how those went that were seen.
#[derive(Default)]
struct Tally {
    scheduled: usize,
    seen: Vec<Adherence>,
}

fn punctuality<'a>(tallies: impl IntoIterator<Item = &'a Tally> + Clone) -> Value {
    let count = |kind| {
        tallies.clone().into_iter().flat_map(|it| &it.seen).filter(|it| **it == kind).count()
    };
    let [early, on_time, late] = [Adherence::Early, Adherence::OnTime, Adherence::Late].map(count);
    let scheduled: usize = tallies.into_iter().map(|it| it.scheduled).sum();
    let seen = (early + on_time + late) as f64;
    json!({
        "early": early,
        "onTime": on_time,
        "late": late,
        "onTimeShare": ratio(on_time as f64, seen),
        "scheduled": scheduled,
        // Two vehicles can claim one trip.
        "coverage": ratio(seen, scheduled as f64).map(|share| share.min(1.0)),
    })
}

/// The figures are of the headways that have a scheduled one, as in the `punctuality` table.
fn headways(gaps: &[(&Key, &Gap)]) -> Value {
    let pairs = gaps.iter().filter_map(|(_, it)| Some((it.seconds, it.scheduled_seconds?)));
    let (actual, scheduled): (Vec<_>, Vec<_>) = pairs.unzip();
    let mean = |seconds: &[f64]| ratio(seconds.iter().sum(), seconds.len() as f64);
    let wait = |seconds: &[f64]| {
        ratio(seconds.iter().map(|it| it * it).sum(), 2.0 * seconds.iter().sum::<f64>())
    };
    let count = |spacing| gaps.iter().filter(|(_, it)| it.spacing == Some(spacing)).count();
    let listed = gaps[gaps.len().saturating_sub(LISTED_HEADWAYS)..].iter().map(|(key, gap)| {
        json!({
            "time": key.time,
            "stopId": *key.stop,
            "vehicleId": *key.vehicle,
            "seconds": gap.seconds,
            "scheduledSeconds": gap.scheduled_seconds,
            "spacing": gap.spacing,
        })
    });
    json!({
        "count": actual.len(),
        "bunched": count(Spacing::Bunched),
        "gapped": count(Spacing::Gapped),
        "meanSeconds": mean(&actual),
        "scheduledMeanSeconds": mean(&scheduled),
        "excessWaitSeconds": wait(&actual).zip(wait(&scheduled)).map(|(actual, due)| actual - due),
        "all": listed.collect::<Value>(),
    })
}

/// The pattern that has a place for the most visits, or else the most trips.
fn axis<'a>(
    patterns: impl Iterator<Item = &'a Pattern>,
    visits: &[(&Key, &Visit)],
) -> Option<&'a Pattern> {
    let mut by_stop = HashMap::<&str, usize>::default();
    visits.iter().for_each(|(key, _)| *by_stop.entry(&key.stop).or_default() += 1);
    patterns.max_by_key(|pattern| {
        let stops: HashSet<_> = pattern.stops.iter().map(|at| at.stop.id.as_str()).collect();
        (stops.iter().filter_map(|id| by_stop.get(id)).sum::<usize>(), pattern.trip_count())
    })
}

/// A trip of another pattern is drawn through the stops that it shares with the axis.
fn trips(axis: &Pattern, visits: &[(&Key, &Visit)], gaps: &[(&Key, &Gap)]) -> Value {
    struct Trip<'a> {
        vehicle: &'a str,
        reached: f64,
        points: Vec<Value>,
    }
    let bunched = gaps.iter().filter(|(_, gap)| gap.spacing == Some(Spacing::Bunched));
    let bunched: HashSet<_> = bunched.map(|(key, _)| (key.time, &key.vehicle, &key.stop)).collect();
    let mut trips = BTreeMap::<&str, Trip>::new();
    for (Key { vehicle, stop, .. }, visit) in visits {
        let trip =
            trips.entry(&visit.trip).or_insert(Trip { vehicle, reached: 0.0, points: Vec::new() });
        let mut ahead = axis.stops.iter().filter(|at| at.along_meters >= trip.reached);
        let meters = match *visit.pattern == axis.id {
            true => Some(visit.along_meters),
            false => ahead.find(|at| at.stop.id == **stop).map(|at| at.along_meters),
        };
        let Some(meters) = meters else { continue };
        let is_bunched =
            visit.departure.is_some_and(|(time, _)| bunched.contains(&(time, vehicle, stop)));
        for (time, scheduled) in visit.arrival.into_iter().chain(visit.departure) {
            let delay = scheduled.map(|scheduled| seconds_between(scheduled, time));
            trip.points.push(json!([time, meters, delay, is_bunched, scheduled]));
            trip.reached = meters;
        }
    }
    let drawn = trips.into_iter().filter(|(_, trip)| !trip.points.is_empty());
    drawn.map(|(id, it)| json!({"id": id, "vehicleId": it.vehicle, "points": it.points})).collect()
}
