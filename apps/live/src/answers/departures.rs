//! What leaves a stop next: as predicted where a vehicle is on the trip, and else as scheduled.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rtd_model::{Prediction, TripUpdate};
use rtd_timetable::{Departure, Stop, Timetable, trip_key};
use serde::Serialize;
use serde_json::{Value, json};

use super::network::describe_stop;
use super::seconds_between;

/// A vehicle that was still short of the stop at its last report is listed this long past its time.
const JUST_DUE_MILLIS: i64 = 60_000;
/// How far a prediction may be from its scheduled departure and still be paired with it.
const LATEST_MILLIS: i64 = 3 * 3_600_000;
const EARLIEST_MILLIS: i64 = 3_600_000;

pub struct Wanted<'a> {
    pub stop: &'a Stop,
    pub route: Option<&'a str>,
    pub now: i64,
    pub until: i64,
    pub limit: usize,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    time: i64,
    predicted: Option<i64>,
    scheduled: Option<i64>,
    delay_seconds: Option<f64>,
    is_exact: bool,
    stop_id: &'a str,
    route_id: &'a str,
    route_name: &'a str,
    headsign: Option<&'a str>,
    trip_id: &'a str,
    service_date: String,
    vehicle_id: Option<&'a str>,
    label: Option<&'a str>,
}

pub fn departures(timetable: &Timetable, updates: &[Arc<TripUpdate>], wanted: &Wanted) -> Value {
    let &Wanted { stop, route, now, until, limit } = wanted;
    let searched = now.saturating_sub(LATEST_MILLIS)..until.saturating_add(EARLIEST_MILLIS);
    let scheduled = timetable.departures(&stop.id, searched.start, searched.end);
    let by_call: HashMap<_, _> =
        scheduled.iter().map(|it| ((trip_of(it), it.stop_sequence), it)).collect();
    let is_here = |id: &str| {
        id == stop.id
            || timetable.stop(id).is_some_and(|it| it.parent_id.as_ref() == Some(&stop.id))
    };

    let (mut rows, mut running) = (Vec::new(), HashSet::default());
    for update in updates {
        let trip = trip_key(&update.service_date, &update.trip_id, update.start_time.as_deref());
        let is_in_timetable =
            update.schedule_relationship == "SCHEDULED" && update.timetable == timetable.version();
        // Nobody boards at the last stop.
        for call in update.stops.iter().rev().skip(1).filter(|call| is_here(&call.stop_id)) {
            let planned = by_call.get(&(trip.clone(), call.stop_sequence)).copied();
            let takes_no_riders = planned.is_none()
                && is_in_timetable
                && call.scheduled_time.is_some_and(|time| searched.contains(&time));
            if !takes_no_riders && call.departure_time >= now.saturating_sub(JUST_DUE_MILLIS) {
                rows.push(Row::predicted(update, call, planned.filter(|it| it.is_exact)));
            }
        }
        running.insert(trip);
    }

    // Where only a headway is promised, the vehicles on their way stand for the next departures.
    let is_stood_for = |it: &&Departure| {
        !it.is_exact && rows.iter().any(|row| row.trip_id == it.trip_id && row.time >= it.time)
    };
    let waiting = scheduled.iter().filter(|it| it.time >= now && !running.contains(&trip_of(it)));
    let waiting: Vec<_> = waiting.filter(|it| !is_stood_for(it)).map(Row::scheduled).collect();
    rows.extend(waiting);
    rows.retain(|row| row.time <= until && route.is_none_or(|id| id == row.route_id));
    rows.sort_by_key(|row| (row.time, row.trip_id));
    rows.truncate(limit);
    json!({"now": now, "stop": describe_stop(stop), "departures": rows})
}

fn trip_of(it: &Departure) -> String {
    trip_key(&it.service_date.to_string(), it.trip_id, it.start_time.as_deref())
}

impl<'a> Row<'a> {
    fn scheduled(it: &'a Departure) -> Self {
        Self {
            time: it.time,
            predicted: None,
            scheduled: Some(it.time),
            delay_seconds: None,
            is_exact: it.is_exact,
            stop_id: &it.stop.id,
            route_id: &it.route.id,
            route_name: &it.route.name,
            headsign: it.headsign,
            trip_id: it.trip_id,
            service_date: it.service_date.to_string(),
            vehicle_id: None,
            label: None,
        }
    }

    fn predicted(
        update: &'a TripUpdate,
        call: &'a Prediction,
        planned: Option<&'a Departure>,
    ) -> Self {
        let (time, scheduled) =
            (call.departure_time, planned.map(|it| it.time).or(call.scheduled_time));
        Self {
            time,
            predicted: Some(time),
            scheduled,
            delay_seconds: scheduled.map(|scheduled| seconds_between(scheduled, time)),
            is_exact: scheduled.is_some(),
            stop_id: &call.stop_id,
            route_id: &update.route_id,
            route_name: &update.route_name,
            headsign: planned.and_then(|it| it.headsign).or(update.headsign.as_deref()),
            trip_id: &update.trip_id,
            service_date: update.service_date.clone(),
            vehicle_id: Some(&update.vehicle_id),
            label: update.label.as_deref(),
        }
    }
}
