//! A vehicle with its next stops, the vehicles' recent paths, and the alarms about them.

use std::cmp::Reverse;
use std::sync::Arc;

use rtd_model::{BusPositionSpeed, TripUpdate, VehicleEvent};
use rtd_timetable::Timetable;
use serde_json::{Value, json};

use super::seconds_between;
use crate::fleet::Feed;

/// The points of recent paths that a page starts with.
const TRACE_POINTS: usize = 20_000;

/// What is predicted of the trip that the vehicle is on.
pub fn update_of<'a>(
    report: &BusPositionSpeed,
    updates: &'a [Arc<TripUpdate>],
) -> Option<&'a TripUpdate> {
    let own = updates.iter().filter(|it| it.vehicle_id == report.id);
    own.filter(|it| report.trip_id.as_ref() == Some(&it.trip_id))
        .max_by_key(|it| it.timestamp)
        .map(Arc::as_ref)
}

pub fn vehicle(
    report: &BusPositionSpeed,
    update: Option<&TripUpdate>,
    timetable: Option<&Timetable>,
    now: i64,
) -> Value {
    let next_stops = update.into_iter().flat_map(|update| &update.stops).map(|call| {
        let stop = timetable.and_then(|timetable| timetable.stop(&call.stop_id));
        json!({
            "stopId": call.stop_id,
            "name": stop.map(|stop| &stop.name),
            "lon": stop.map(|stop| stop.location.lon),
            "lat": stop.map(|stop| stop.location.lat),
            "sequence": call.stop_sequence,
            "arrival": call.arrival_time,
            "departure": call.departure_time,
            "scheduled": call.scheduled_time,
        })
    });
    json!({
        "now": now,
        "ageSeconds": seconds_between(report.timestamp, now).max(0.0),
        "report": report,
        "nextStops": next_stops.collect::<Value>(),
    })
}

/// The recent path of every vehicle, shortened so that they add up to about [`TRACE_POINTS`].
pub fn traces(feed: &Feed) -> Vec<(String, Vec<[f32; 2]>)> {
    let each = (TRACE_POINTS / feed.vehicles.len().max(1)).max(2);
    feed.vehicles.iter().map(|(id, vehicle)| (id.to_string(), vehicle.trace(each))).collect()
}

pub fn alarms(feed: &Feed, route: Option<&str>, now: i64) -> Value {
    let is_wanted = |it: &&VehicleEvent| route.is_none() || it.route_id.as_deref() == route;
    let mut alarms: Vec<_> = feed.alarms.open().filter(is_wanted).collect();
    alarms.sort_by_key(|alarm| Reverse(alarm.timestamp));
    let describe = |alarm: &VehicleEvent| {
        let place = feed.vehicles.get(alarm.id.as_str()).map_or(alarm.location, |it| it.location);
        json!({
            "kind": alarm.kind.name(),
            "vehicleId": alarm.id,
            "label": alarm.label,
            "routeId": alarm.route_id,
            "tripId": alarm.trip_id,
            "stopId": alarm.stop_id,
            "timestamp": alarm.timestamp,
            "seconds": alarm.seconds,
            "lon": place.lon,
            "lat": place.lat,
        })
    };
    json!({"now": now, "alarms": alarms.into_iter().map(describe).collect::<Value>()})
}
