//! The Kibana saved objects, in the export format of Kibana 8.9, which later 8.x and 9 import.

mod lens;
mod map;
#[cfg(test)]
mod tests;

use anyhow::{Context, ensure};
use rtd_model::topics::{self, beside};
use serde_json::{Value, json};

use crate::{Client, naming};
use lens::{Bucket, Chart, Metric};
use map::Layer;

const DASHBOARD: &str = "rtd-dashboard";
const GRID_WIDTH: u32 = 48;

/// A saved object that others can refer to.
struct Object {
    kind: &'static str,
    id: String,
    /// The Kibana release that last changed the format of this kind of object.
    version: &'static str,
    attributes: Value,
    references: Vec<Value>,
}

impl Object {
    fn reference(&self, name: &str) -> Value {
        json!({"type": self.kind, "id": self.id, "name": name})
    }

    fn line(&self) -> String {
        let object = json!({
            "type": self.kind,
            "id": self.id,
            "coreMigrationVersion": "8.8.0",
            "typeMigrationVersion": self.version,
            "attributes": self.attributes,
            "references": self.references,
        });
        format!("{object}\n")
    }
}

/// The objects for the pipeline that writes `enriched_topic`, one a line. Each pipeline's have ids
/// of their own.
pub fn export(enriched_topic: &str) -> String {
    let id = |name: &str| beside(name, enriched_topic);
    let positions = data_view(enriched_topic);
    let [cells, routes, events] = [topics::CELL_SPEED, topics::ROUTE_SPEED, topics::VEHICLE_EVENTS]
        .map(|name| data_view(&id(name)));

    let map = |name, title, layers: &[_]| map::object(id(name), title, layers);
    let chart = |name, title, view, chart, buckets: &[_], metric| {
        lens::object(id(name), title, view, chart, buckets, metric)
    };
    let time = Bucket::Time;
    let route = |size| Bucket::Busiest { field: "routeId", label: "Route", size };
    let cell = Bucket::Busiest { field: "h3", label: "H3 cell", size: 100 };
    let kind = Bucket::Each { field: "kind", label: "Kind" };
    let rows = [
        (
            24,
            vec![
                map(
                    "rtd-map-positions",
                    "Positions by speed",
                    &[Layer::Positions(&positions), Layer::Events(&events)],
                ),
                map("rtd-map-cells", "Latest speed in each H3 cell", &[Layer::Cells(&cells)]),
            ],
        ),
        (
            12,
            vec![
                chart(
                    "rtd-speed-over-time",
                    "Speed over time",
                    &positions,
                    Chart::Line,
                    &[time],
                    Metric::Speed,
                ),
                chart(
                    "rtd-active-vehicles",
                    "Active vehicles",
                    &positions,
                    Chart::Line,
                    &[time],
                    Metric::Vehicles,
                ),
            ],
        ),
        (
            16,
            vec![
                chart(
                    "rtd-speed-by-route",
                    "Speed by route",
                    &positions,
                    Chart::Bars,
                    &[route(25)],
                    Metric::Speed,
                ),
                chart(
                    "rtd-speed-by-cell",
                    "Speed by H3 cell",
                    &cells,
                    Chart::Table,
                    &[cell],
                    Metric::Speed,
                ),
            ],
        ),
        (
            12,
            vec![
                chart(
                    "rtd-routes-over-time",
                    "The busiest routes over time",
                    &routes,
                    Chart::Line,
                    &[route(8), time],
                    Metric::Speed,
                ),
                chart(
                    "rtd-events",
                    "Silent, stuck and recovered vehicles",
                    &events,
                    Chart::Bars,
                    &[kind, time],
                    Metric::Count,
                ),
            ],
        ),
    ];
    let title = match enriched_topic {
        topics::ENRICHED => "Bus speeds".into(),
        topic => format!("Bus speeds: {topic}"),
    };
    let dashboard = dashboard(id(DASHBOARD), &title, &rows);
    let panels = rows.iter().flat_map(|(_, row)| row);
    let views = [&positions, &cells, &routes, &events];
    views.into_iter().chain(panels).chain([&dashboard]).map(Object::line).collect()
}

/// Imports [`export`], over any earlier import.
pub fn import(kibana: &Client, enriched_topic: &str) -> anyhow::Result<()> {
    // Every line of the file starts with a brace, so none can be the boundary.
    let body = format!(
        "--boundary\r\nContent-Disposition: form-data; name=\"file\"; filename=\"rtd.ndjson\"\r\n\
         Content-Type: application/ndjson\r\n\r\n{}\r\n--boundary--\r\n",
        export(enriched_topic)
    );
    let path = "api/saved_objects/_import?overwrite=true";
    let reply =
        kibana.call("POST", path, "multipart/form-data; boundary=boundary", body.as_bytes());
    let reply: Value = serde_json::from_slice(&reply.context("cannot import the dashboard")?)
        .context("KIBANA_URL does not answer like Kibana")?;
    ensure!(reply["success"] == true, "Kibana refused some objects: {}", reply["errors"]);
    let dashboard = beside(DASHBOARD, enriched_topic);
    tracing::info!("the dashboard is in Kibana, at /app/dashboards#/view/{dashboard}");
    Ok(())
}

fn data_view(topic: &str) -> Object {
    // With the year's first digit, `bus` does not take in the indices of `bus-west`.
    let pattern = format!("{}-2*", naming::index(topic));
    let attributes = json!({"title": pattern, "name": topic, "timeFieldName": "timestamp", "allowNoIndex": true});
    Object {
        kind: "index-pattern",
        id: topic.into(),
        version: "8.0.0",
        attributes,
        references: vec![],
    }
}

/// `rows` gives each row's height and the panels that share its width.
fn dashboard(id: String, title: &str, rows: &[(u32, Vec<Object>)]) -> Object {
    let (mut panels, mut references, mut top) = (Vec::new(), Vec::new(), 0);
    for (height, row) in rows {
        let width = GRID_WIDTH / row.len() as u32;
        for (column, panel) in (0..).zip(row) {
            let index = (panels.len() + 1).to_string();
            references.push(panel.reference(&format!("{index}:panel_{index}")));
            panels.push(json!({
                "type": panel.kind,
                "version": "8.9.0",
                "panelIndex": index,
                "panelRefName": format!("panel_{index}"),
                "gridData": {"x": column * width, "y": top, "w": width, "h": height, "i": index},
                "embeddableConfig": {"enhancements": {}},
            }));
        }
        top += height;
    }
    let attributes = json!({
        "title": title,
        "description": "An average speed is total distance over total time.",
        "panelsJSON": json!(panels).to_string(),
        "optionsJSON": json!({"useMargins": true, "hidePanelTitles": false}).to_string(),
        "timeRestore": true,
        "timeFrom": "now-1h",
        "timeTo": "now",
        "refreshInterval": {"pause": false, "value": 30_000},
        "kibanaSavedObjectMeta": {
            "searchSourceJSON": json!({"query": no_query(), "filter": []}).to_string(),
        },
    });
    Object { kind: "dashboard", id, version: "8.9.0", attributes, references }
}

fn no_query() -> Value {
    json!({"query": "", "language": "kuery"})
}
