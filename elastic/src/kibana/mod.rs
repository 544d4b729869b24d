//! The Kibana saved objects, in the export format of Kibana 8.9, which later 8.x and 9 import.

mod dashboard;
mod lens;
mod map;
mod metric;
mod service;
mod speeds;
#[cfg(test)]
mod tests;
mod views;

use anyhow::{Context, ensure};
use rtd_model::{Table, topics};
use serde_json::{Value, json};

use crate::Client;
use dashboard::Dashboard;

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

/// Makes the objects of the pipeline that writes this enriched topic, with ids of their own.
#[derive(Clone, Copy)]
struct Pipeline<'a>(&'a str);

impl Pipeline<'_> {
    fn dashboards(self) -> [Dashboard; 2] {
        [speeds::dashboard(self), service::dashboard(self)]
    }

    fn id(self, name: &str) -> String {
        topics::beside(name, self.0)
    }

    fn title(self, title: &str) -> String {
        match self.0 {
            topics::ENRICHED => title.into(),
            topic => format!("{title}: {topic}"),
        }
    }

    fn view(self, table: Table, labels: &[views::Label]) -> Object {
        views::object(table, self.0, labels)
    }

    fn map(self, name: &str, title: &str, layers: &[map::Layer<'_>]) -> Object {
        map::object(self.id(name), title, layers)
    }

    fn charts(self, row: [lens::Panel<'_>; 2]) -> Vec<Object> {
        row.map(|panel| panel.object(self)).into()
    }
}

/// The objects for the pipeline that writes `enriched_topic`, one a line.
pub fn export(enriched_topic: &str) -> String {
    let dashboards = Pipeline(enriched_topic).dashboards().into_iter();
    dashboards.flat_map(Dashboard::objects).map(|object| object.line()).collect()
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
    for Dashboard { id, title, .. } in Pipeline(enriched_topic).dashboards() {
        tracing::info!("the dashboard \"{title}\" is in Kibana, at /app/dashboards#/view/{id}");
    }
    Ok(())
}

fn no_query() -> Value {
    json!({"query": "", "language": "kuery"})
}
