//! A timetable's route lines and stops.

use std::collections::{BTreeMap, BTreeSet};

use rtd_timetable::{Route, Stop, Timetable};
use serde_json::{Value, json};

pub fn network(timetable: &Timetable) -> Value {
    let mut served = BTreeMap::<&str, (&Stop, BTreeSet<&str>)>::new();
    let mut routes = Vec::new();
    for route in timetable.routes() {
        let mut lines = BTreeSet::new();
        for pattern in timetable.patterns(&route.id) {
            lines.insert(pattern.path());
            for stop in pattern.stops.iter().map(|at| &*at.stop) {
                served.entry(&stop.id).or_insert((stop, BTreeSet::new())).1.insert(&route.id);
            }
        }
        if !lines.is_empty() {
            routes.push(describe_route(route, &lines));
        }
    }
    let stops = served.into_values().map(|(stop, routes)| {
        let mut described = describe_stop(stop);
        described["routes"] = json!(routes);
        described
    });
    json!({
        "timetable": timetable.version(),
        "timeZone": timetable.time_zone().iana_name(),
        "routes": routes,
        "stops": stops.collect::<Value>(),
    })
}

fn describe_route(route: &Route, lines: &BTreeSet<String>) -> Value {
    json!({
        "id": route.id,
        "name": route.name,
        "longName": route.long_name,
        "color": route.color.as_ref().map(|digits| format!("#{}", digits.to_lowercase())),
        "type": route.route_type,
        "lines": lines,
    })
}

pub(super) fn describe_stop(stop: &Stop) -> Value {
    json!({"id": stop.id, "name": stop.name, "lon": stop.location.lon, "lat": stop.location.lat})
}
