//! The trips of the time-distance charts, which are the only rows that a page holds.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use jiff::civil::Date;
use rtd_model::{Spacing, Table};
use serde::Serialize;

use crate::choice::Choice;
use crate::groups::Groups;
use crate::source::{Seen, Source, Unanswerable};
use crate::tallies::VisitsByDay;

/// About 2 MB of a page.
const MOST_VISITS: usize = 80_000;

/// One direction of a route on one day.
#[derive(Default, Serialize)]
pub struct Chart {
    day: String,
    route: String,
    direction: Option<i64>,
    stops: Groups<Stop>,
    /// The metres and the stop of each call of the most driven pattern.
    axis: Vec<(i64, usize)>,
    trips: Groups<Trip>,
    #[serde(skip)]
    patterns: Groups<Pattern>,
}

#[derive(Serialize)]
struct Stop {
    id: String,
    name: String,
}

#[derive(Default)]
struct Pattern {
    visits: usize,
    stops: BTreeMap<i64, usize>,
}

#[derive(Serialize)]
struct Trip {
    id: String,
    vehicle: String,
    /// Epoch seconds, from which the times of its visits count.
    start: i64,
    visits: Vec<Visit>,
}

struct Visit {
    sequence: Option<i64>,
    stop: usize,
    arrival: Option<i64>,
    departure: Option<i64>,
    scheduled: Option<i64>,
    /// Its seconds, the scheduled seconds, and the first letter of its spacing.
    headway: Option<(i64, Option<i64>, Option<&'static str>)>,
}

impl Serialize for Visit {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.stop, self.arrival, self.departure, self.scheduled, self.headway)
            .serialize(serializer)
    }
}

/// The charts, and for how many routes and days there could have been one.
pub fn of(source: &Source, choice: &Choice, visits: &VisitsByDay) -> Result<(Vec<Chart>, usize)> {
    let routes = source.route_ids(&choice.chart_routes);
    let wanted = busiest_first(visits, choice.chart_day, &routes);
    let is_wanted = |id: &String| wanted.iter().any(|(_, route, _)| route == id);
    let has_day = choice.chart_day.is_none() || !wanted.is_empty();
    ensure!(has_day && routes.iter().all(is_wanted), Unanswerable::Chart);

    let (mut days, mut total) = (BTreeMap::<Date, Vec<&str>>::new(), 0);
    for &(day, route, count) in &wanted {
        total += count;
        if total > MOST_VISITS && !days.is_empty() {
            break;
        }
        days.entry(day).or_default().push(route);
    }
    let mut charts = Vec::new();
    for (day, routes) in days {
        charts.extend(read_day(source, day, &routes)?);
    }
    Ok((charts, visits.values().map(|routes| routes.len()).sum()))
}

/// Each day, route and number of visits: the busiest day's routes, then the next day's.
fn busiest_first<'a>(
    visits: &'a VisitsByDay,
    only_day: Option<Date>,
    only_routes: &[String],
) -> Vec<(Date, &'a str, usize)> {
    let mut days = Vec::new();
    for (&day, routes) in visits.iter().filter(|(day, _)| only_day.is_none_or(|it| it == **day)) {
        let routes = routes.values().filter_map(|it| Some((day, it.of.as_deref()?, it.sums)));
        let mut routes = Vec::from_iter(routes);
        routes.retain(|(_, id, _)| only_routes.is_empty() || only_routes.iter().any(|it| it == id));
        routes.sort_by_key(|&(.., count)| Reverse(count));
        days.push(routes);
    }
    days.sort_by_key(|routes| Reverse(routes.iter().map(|(.., count)| count).sum::<usize>()));
    days.concat()
}

fn read_day(source: &Source, day: Date, routes: &[&str]) -> Result<Vec<Chart>> {
    let times = source.calendar.times_of(&(day..=day));
    let mut charts = BTreeMap::<(usize, Option<i64>), Chart>::new();
    let place_of = |seen: Seen| routes.iter().position(|&id| Some(id) == seen.route);
    // A trip's id is unique only within its service date, and two of those overlap each night.
    let date_text = |days: Option<i64>| days.unwrap_or_default().to_string();

    let columns = [
        "direction_id",
        "service_date",
        "trip_id_performed",
        "vehicle_id",
        "pattern_id",
        "stop_id",
        "stop_name",
        "along_meters",
        "trip_stop_sequence",
        "actual_arrival_time",
        "actual_departure_time",
        "schedule_arrival_time",
    ];
    source.scan_within(times.clone(), Table::STOP_VISITS, columns, |seen, cells| {
        let [direction, date, trip, vehicle, pattern, id, name, along, sequence, times @ ..] =
            cells;
        let Some(route) = place_of(seen) else { return };
        let direction = direction.integer();
        let chart = charts.entry((route, direction)).or_insert_with(|| Chart {
            day: day.to_string(),
            route: routes[route].into(),
            direction,
            ..Chart::default()
        });
        let (id, name) = (id.name(), name.name());
        let stop = chart.stops.place(&[id], || Stop { id: id.into(), name: name.into() });
        let pattern = chart.patterns.of(&[pattern.name()], Pattern::default);
        pattern.visits += 1;
        pattern.stops.extend(along.real().map(|meters| (meters.round() as i64, stop)));

        let [arrival, departure, scheduled] = times.map(|time| time.integer().map(seconds));
        let Some(start) = arrival.or(departure) else { return };
        let (id, vehicle) = (trip.name(), vehicle.name());
        let new = || Trip { id: id.into(), vehicle: vehicle.into(), start, visits: Vec::new() };
        let trip = chart.trips.of(&[&date_text(date.integer()), id], new);
        let [arrival, departure, scheduled] =
            [arrival, departure, scheduled].map(|time| Some(time? - trip.start));
        let sequence = sequence.integer();
        trip.visits.push(Visit { sequence, stop, arrival, departure, scheduled, headway: None });
    })?;

    let columns = [
        "direction_id",
        "service_date",
        "trip_id_performed",
        "stop_id",
        "seconds",
        "scheduled_seconds",
        "spacing",
    ];
    source.scan_within(times, Table::HEADWAYS, columns, |seen, cells| {
        let [direction, date, trip, stop, length, scheduled, spacing] = cells;
        let mut note = || {
            let chart = charts.get_mut(&(place_of(seen)?, direction.integer()))?;
            let stop = chart.stops.find(&[stop.name()])?;
            let trip = chart.trips.find(&[&date_text(date.integer()), trip.name()])?;
            let trip = &mut chart.trips[trip];
            let left = Some(seconds(seen.time) - trip.start);
            let visit =
                trip.visits.iter_mut().find(|it| it.stop == stop && it.departure == left)?;
            let [length, scheduled] = [length, scheduled].map(|it| Some(it.real()?.round() as i64));
            let spacing = spacing.text().and_then(Spacing::named).map(|it| &it.name()[..1]);
            visit.headway = Some((length?, scheduled, spacing));
            Some(())
        };
        note();
    })?;
    Ok(charts.into_values().map(Chart::finished).collect())
}

fn seconds(millis: i64) -> i64 {
    millis.div_euclid(1000)
}

impl Chart {
    fn finished(mut self) -> Self {
        let most_driven = self.patterns.values().max_by_key(|pattern| pattern.visits);
        self.axis = most_driven.into_iter().flat_map(|it| it.stops.clone()).collect();
        self.trips.values_mut().for_each(|trip| trip.visits.sort_by_key(|visit| visit.sequence));
        self
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn the_busiest_day_of_the_wanted_routes_comes_first() {
        let (monday, tuesday) = (date(2026, 3, 2), date(2026, 3, 3));
        let mut visits = VisitsByDay::new();
        let all = [(tuesday, "b", 9), (tuesday, "a", 2), (monday, "a", 5), (monday, "b", 1)];
        for &(day, route, count) in all.iter().rev() {
            *visits.entry(day).or_default().route(Some(route)) = count;
        }
        assert_eq!(busiest_first(&visits, None, &[]), all);
        assert_eq!(busiest_first(&visits, None, &["a".into()]), [all[2], all[1]]);
        assert_eq!(busiest_first(&visits, Some(monday), &[]), all[2..]);
    }
}
