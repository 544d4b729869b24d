//! Data views, with the labels that panels group by.
//!
//! Ids are an agency's own, so each label starts with the feed's name, if there is one. Kibana works
//! labels out as it reads, so documents from Kafka Connect and from earlier versions have them too.

use rtd_model::Table;
use serde_json::{Value, json};

use super::Object;
use crate::naming;

/// A runtime field.
#[derive(Clone, Copy)]
pub struct Label {
    pub field: &'static str,
    pub title: &'static str,
    /// The fields of each thing that it names: the id, and the name if the record has one.
    parts: &'static [(&'static str, Option<&'static str>)],
}

pub const VEHICLE: Label = Label { field: "vehicle", title: "Vehicle", parts: &[("id", None)] };
pub const CELL: Label = Label { field: "cell", title: "H3 cell", parts: &[("h3", None)] };
pub const ROUTE_ID: Label = Label { field: "route", title: "Route", parts: &[("routeId", None)] };
pub const ROUTE: Label = Label { parts: &[("route_id", Some("route_name"))], ..ROUTE_ID };
pub const STOP: Label =
    Label { field: "stop", title: "Stop", parts: &[("stop_id", Some("stop_name"))] };
pub const SEGMENT: Label = Label {
    field: "segment",
    title: "Route / from / to",
    parts: &[
        ROUTE.parts[0],
        ("from_stop_id", Some("from_stop_name")),
        ("to_stop_id", Some("to_stop_name")),
    ],
};

pub fn object(table: Table, enriched_topic: &str, labels: &[Label]) -> Object {
    let topic = table.topic(enriched_topic);
    let runtime_field = |it: &Label| json!({"type": "keyword", "script": {"source": it.script()}});
    let runtime: Value = labels.iter().map(|it| (it.field, runtime_field(it))).collect();
    let attributes = json!({
        // With the year's first digit, `bus` does not take in the indices of `bus-west`.
        "title": format!("{}-2*", naming::index(&topic)),
        "name": topic,
        "timeFieldName": "timestamp",
        "allowNoIndex": true,
        "runtimeFieldMap": runtime.to_string(),
    });
    Object { kind: "index-pattern", id: topic, version: "8.0.0", attributes, references: vec![] }
}

impl Label {
    /// Painless for such as `mbta:741 (SL1)`. A name that only repeats its id is left out.
    fn script(&self) -> String {
        let has = |field: &str| format!("doc.containsKey('{field}') && doc['{field}'].size() > 0");
        let value = |field: &str| format!("doc['{field}'].value");
        let part = |&(id, name): &(&str, Option<&str>)| match name {
            None => value(id),
            Some(name) => {
                let (has_name, id, name) = (has(name), value(id), value(name));
                format!("{id} + ({has_name} && {name} != {id} ? ' (' + {name} + ')' : '')")
            }
        };
        let has_ids = Vec::from_iter(self.parts.iter().map(|(id, _)| has(id))).join(" && ");
        let text = Vec::from_iter(self.parts.iter().map(part)).join(" + ' / ' + ");
        let feed = format!("({} ? {} + ':' : '')", has("feed"), value("feed"));
        format!("if ({has_ids}) {{ emit({feed} + {text}); }}")
    }
}
