//! Speeds by cell and from stop to stop, and the slowest of each.

use std::collections::{BTreeMap, BTreeSet};

use h3o::{CellIndex, LatLng};
use rtd_model::{Location, Travel};
use rtd_timetable::Timetable;
use serde_json::{Value, json};

use super::Period;
use crate::fleet::results::Segment;
use crate::fleet::{Cell, Feed};

/// With fewer samples, a place may be slow by one red light.
const FEWEST_PASSES: i64 = 2;
const FEWEST_REPORTS: i64 = 5;

/// All passes between two stops.
struct Stretch<'a> {
    from_stop: &'a str,
    /// The newest pass, with its time. It gives the names and the path.
    newest: (i64, &'a Segment),
    travel: Travel,
    routes: BTreeSet<&'a str>,
}

impl Stretch<'_> {
    fn describe(&self) -> Value {
        let (_, Segment { to_stop, names, path, middle, .. }) = self.newest;
        let (meters, seconds, miles_per_hour) = self.travel.measures();
        json!({
            "fromStopId": self.from_stop,
            "fromStopName": *names[0],
            "toStopId": **to_stop,
            "toStopName": *names[1],
            "routes": self.routes,
            "milesPerHour": miles_per_hour,
            "meters": meters,
            "seconds": seconds,
            "samples": self.travel.legs,
            "lon": middle.lon,
            "lat": middle.lat,
            "path": **path,
        })
    }
}

fn stretches<'a>(feed: &'a Feed, period: Period, route: Option<&str>) -> Vec<Stretch<'a>> {
    let mut stretches = BTreeMap::new();
    for (id, results) in
        feed.results.routes.iter().filter(|(id, _)| route.is_none_or(|it| *it == ***id))
    {
        for (key, pass) in results.segments.within(&period.span()) {
            let (from_stop, newest) = (&*key.stop, (key.time, pass));
            let stretch = stretches.entry((from_stop, &*pass.to_stop)).or_insert_with(|| Stretch {
                from_stop,
                newest,
                travel: Travel::default(),
                routes: BTreeSet::new(),
            });
            stretch.newest = std::cmp::max_by_key(stretch.newest, newest, |(time, _)| *time);
            stretch.travel = stretch.travel.plus(pass.travel);
            stretch.routes.insert(&**id);
        }
    }
    stretches.into_values().collect()
}

pub fn segments(feed: &Feed, period: Period, route: Option<&str>) -> Value {
    let period = period.since(feed.results.kept_from());
    let segments: Value = stretches(feed, period, route).iter().map(Stretch::describe).collect();
    json!({"from": period.from, "to": period.to, "segments": segments})
}

pub fn cells(cells: &BTreeMap<CellIndex, Cell>, period: Period) -> Value {
    let cells: Value = cells.iter().map(|(index, cell)| cell.describe(*index)).collect();
    json!({"from": period.from, "to": period.to, "cells": cells})
}

/// The segments are of `period`, and the cells of the feed's window.
pub fn slowest(
    feed: &mut Feed,
    timetable: Option<&Timetable>,
    period: Period,
    route: Option<&str>,
    limit: usize,
) -> Value {
    let segments = slowest_of(stretches(feed, period, route), |it| it.travel, FEWEST_PASSES, limit);
    let segments: Value = segments.iter().map(Stretch::describe).collect();
    let cells =
        slowest_of(feed.cells(period.to, route), |(_, it)| it.travel, FEWEST_REPORTS, limit);
    let cells = cells.into_iter().map(|(index, cell)| {
        let mut described = cell.describe(index);
        let middle = LatLng::from(index);
        described["lon"] = middle.lng().into();
        described["lat"] = middle.lat().into();
        described["routes"] = json!(cell.routes);
        described["near"] = timetable.and_then(|timetable| landmark(timetable, index)).into();
        described
    });
    json!({"segments": segments, "cells": cells.collect::<Value>()})
}

fn slowest_of<T>(
    places: impl IntoIterator<Item = T>,
    travel: fn(&T) -> Travel,
    fewest: i64,
    limit: usize,
) -> Vec<T> {
    let mut places: Vec<_> = places.into_iter().filter(|it| travel(it).legs >= fewest).collect();
    let speed = |place: &T| travel(place).measures().2;
    places.sort_by(|a, b| speed(a).total_cmp(&speed(b)));
    places.truncate(limit);
    places
}

/// The stop nearest to the middle of a cell, unless it is further out than the next cell's middle.
fn landmark(timetable: &Timetable, cell: CellIndex) -> Option<&str> {
    let (middle, reach) = (LatLng::from(cell), 2.0 * cell.resolution().edge_length_m());
    let middle = Location { lon: middle.lng(), lat: middle.lat() };
    let stops = timetable.stops().map(|stop| (stop.location.meters_to(middle), &stop.name));
    let near = stops.filter(|(meters, _)| *meters <= reach);
    near.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name.as_str())
}
