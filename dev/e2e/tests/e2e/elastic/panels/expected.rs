//! What a panel should show of some records, worked out without its definition.

use std::collections::HashSet;

use serde_json::Value;

use super::text;

/// The value that `document` is grouped under for `field`, which may be a data view's label.
pub fn group(field: &str, document: &Value) -> Option<String> {
    let thing = |kind: &str| {
        let [id, name] = ["id", "name"].map(|end| text(&document[format!("{kind}_{end}")]));
        if id == name { id.to_owned() } else { format!("{id} ({name})") }
    };
    let label = match field {
        "vehicle" => text(&document["id"]).to_owned(),
        "cell" => text(&document["h3"]).to_owned(),
        "route" if document["route_id"].is_null() => document["routeId"].as_str()?.to_owned(),
        "route" | "stop" => thing(field),
        "segment" => ["route", "from_stop", "to_stop"].map(thing).join(" / "),
        _ => return document[field].as_str().map(String::from),
    };
    Some(rtd_model::keyed(document["feed"].as_str(), &label))
}

/// The metric that is shown as `label`.
pub fn metric(label: &str, documents: &[&Value]) -> f64 {
    let total = |field| figure("sum", field, documents);
    let seen = total("early") + total("on_time") + total("late");
    match label {
        "mph" => total("meters") / 1609.344 / (total("seconds") / 3600.0),
        "Vehicles" => HashSet::<_>::from_iter(documents.iter().map(|it| (&it["feed"], &it["id"])))
            .len() as f64,
        "Events" | "Trips" | "Runs" | "Departures" => documents.len() as f64,
        "On time" => total("on_time") / seen,
        "Early" => total("early") / seen,
        "Late" => total("late") / seen,
        "Coverage" => seen / total("scheduled"),
        "Mean delay (s)" => figure("average", "delay_seconds", documents),
        "Mean time (s)" => figure("average", "seconds", documents),
        "Bunched" => total("bunched") / total("headways"),
        "Gapped" => total("gapped") / total("headways"),
        "Mean headway (s)" => total("headway_seconds") / total("headways"),
        "Scheduled (s)" => total("scheduled_headway_seconds") / total("headways"),
        "Excess wait (s)" => {
            total("headway_squares") / (2.0 * total("headway_seconds"))
                - total("scheduled_headway_squares") / (2.0 * total("scheduled_headway_seconds"))
        }
        _ => panic!("unknown metric {label}"),
    }
}

/// The `sum` or the `average` of a field's known values.
pub fn figure(operation: &str, field: &str, documents: &[&Value]) -> f64 {
    let known = || documents.iter().filter_map(|document| document[field].as_f64());
    known().sum::<f64>() / if operation == "average" { known().count() as f64 } else { 1.0 }
}
