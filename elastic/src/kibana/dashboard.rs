//! A dashboard: rows of panels, under a control that chooses feeds.

use serde_json::{Value, json};

use super::{Object, no_query};

const GRID_WIDTH: u32 = 48;
const FEED_CONTROL: &str = "feed";

pub struct Dashboard {
    pub id: String,
    pub title: String,
    pub description: &'static str,
    /// The start of the time range that it opens with.
    pub since: &'static str,
    /// The control lists the feeds in the first.
    pub views: Vec<Object>,
    /// Each row's height, and the panels that share its width.
    pub rows: Vec<(u32, Vec<Object>)>,
}

impl Dashboard {
    /// Its data views, its panels and itself.
    pub fn objects(self) -> impl Iterator<Item = Object> {
        let itself = self.object();
        self.views.into_iter().chain(self.rows.into_iter().flat_map(|(_, row)| row)).chain([itself])
    }

    fn object(&self) -> Object {
        let (mut panels, mut references, mut top) = (Vec::new(), Vec::new(), 0);
        for (height, row) in &self.rows {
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
        let feeds = format!("controlGroup_{FEED_CONTROL}:optionsListDataView");
        references.push(self.views[0].reference(&feeds));
        let attributes = json!({
            "title": self.title,
            "description": self.description,
            "panelsJSON": json!(panels).to_string(),
            "controlGroupInput": controls(),
            "optionsJSON": json!({"useMargins": true, "hidePanelTitles": false}).to_string(),
            "timeRestore": true,
            "timeFrom": self.since,
            "timeTo": "now",
            "refreshInterval": {"pause": false, "value": 30_000},
            "kibanaSavedObjectMeta": {
                "searchSourceJSON": json!({"query": no_query(), "filter": []}).to_string(),
            },
        });
        Object { kind: "dashboard", id: self.id.clone(), version: "8.9.0", attributes, references }
    }
}

fn controls() -> Value {
    let input =
        json!({"id": FEED_CONTROL, "fieldName": "feed", "title": "Feed", "enhancements": {}});
    let control = json!({
        "type": "optionsListControl",
        "order": 0,
        "grow": false,
        "width": "medium",
        "explicitInput": input,
    });
    let ignored = json!({
        "ignoreFilters": false,
        "ignoreQuery": false,
        "ignoreTimerange": false,
        "ignoreValidations": false,
    });
    json!({
        "controlStyle": "oneLine",
        "chainingSystem": "HIERARCHICAL",
        "panelsJSON": json!({FEED_CONTROL: control}).to_string(),
        "ignoreParentSettingsJSON": ignored.to_string(),
    })
}
