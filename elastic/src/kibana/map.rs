//! Maps: layers of points over the dark base map.

use serde_json::{Value, json};

use super::views::{CELL, SEGMENT};
use super::{Object, no_query};

/// The lowest speed of each colour, in mph. They also rise in lightness, for colour-blind readers.
const SPEED_COLOURS: [(u32, &str); 5] =
    [(0, "#d7263d"), (5, "#f46d43"), (10, "#fdb863"), (20, "#a6e3a1"), (35, "#c9f7ff")];

/// A layer, with its data view.
pub enum Layer<'a> {
    /// The newest positions that have a speed.
    Positions(&'a Object),
    /// The newest window of each cell.
    Cells(&'a Object),
    /// Where vehicles got stuck, fell silent, left their route or bunched.
    Events(&'a Object),
    /// The newest run of each segment, at its middle.
    Segments(&'a Object),
}

pub fn object(id: String, title: &str, layers: &[Layer<'_>]) -> Object {
    let base = json!({
        "id": "base",
        "type": "EMS_VECTOR_TILE",
        "sourceDescriptor": {"type": "EMS_TMS", "id": "dark_map", "isAutoSelect": false},
        "style": {"type": "EMS_VECTOR_TILE", "color": ""},
        "visible": true,
        "alpha": 1,
        "minZoom": 0,
        "maxZoom": 24,
    });
    let (mut list, mut references) = (vec![base], Vec::new());
    for layer in layers {
        let name = format!("layer_{}_source_index_pattern", list.len());
        let (Layer::Positions(view)
        | Layer::Cells(view)
        | Layer::Events(view)
        | Layer::Segments(view)) = layer;
        references.push(view.reference(&name));
        list.push(points(layer, &name));
    }
    let state = json!({
        "zoom": 10,
        "center": {"lon": -104.99, "lat": 39.74},
        "timeFilters": {"from": "now-1h", "to": "now"},
        "refreshConfig": {"isPaused": false, "interval": 30_000},
        "query": no_query(),
        "filters": [],
        "settings": {"initialLocation": "AUTO_FIT_TO_BOUNDS", "backgroundColor": "#1d1e24"},
    });
    let attributes = json!({
        "title": title,
        "layerListJSON": json!(list).to_string(),
        "mapStateJSON": state.to_string(),
        "uiStateJSON": json!({"isLayerTOCOpen": true, "openTOCDetails": []}).to_string(),
    });
    Object { kind: "map", id, version: "8.4.0", attributes, references }
}

fn points(layer: &Layer<'_>, reference: &str) -> Value {
    let (label, query, size, tooltip): (_, _, _, &[_]) = match layer {
        Layer::Positions(_) => (
            "Positions",
            "milesPerHour: *",
            3,
            &[
                "feed",
                "id",
                "label",
                "routeId",
                "headsign",
                "milesPerHour",
                "delaySeconds",
                "timestamp",
            ],
        ),
        Layer::Cells(_) => {
            ("Cells", "", 7, &["feed", "h3", "milesPerHour", "vehicles", "endTimestamp"])
        }
        Layer::Events(_) => (
            "Alarms",
            "not kind: recovered",
            6,
            &["feed", "id", "kind", "routeId", "seconds", "timestamp"],
        ),
        Layer::Segments(_) => {
            ("Segments", "", 5, &[SEGMENT.field, "miles_per_hour", "seconds", "timestamp"])
        }
    };
    let mut source = json!({
        "id": format!("{reference}_source"),
        "type": "ES_SEARCH",
        "indexPatternRefName": reference,
        "geoField": "location",
        "scalingType": "LIMIT",
        "sortField": "timestamp",
        "sortOrder": "desc",
        "tooltipProperties": tooltip,
        "filterByMapBounds": true,
        "applyGlobalQuery": true,
        "applyGlobalTime": true,
        "applyForceRefresh": true,
    });
    let newest_of_each = match layer {
        Layer::Cells(_) => Some(CELL.field),
        Layer::Segments(_) => Some(SEGMENT.field),
        Layer::Positions(_) | Layer::Events(_) => None,
    };
    if let Some(field) = newest_of_each {
        source["scalingType"] = json!("TOP_HITS");
        source["topHitsSplitField"] = json!(field);
        source["topHitsSize"] = json!(1);
    }
    let colour = match layer {
        Layer::Events(_) => fixed(json!({"color": "#b78cff"})),
        Layer::Segments(_) => by_speed("miles_per_hour"),
        _ => by_speed("milesPerHour"),
    };
    json!({
        "id": format!("{reference}_layer"),
        "label": label,
        "type": "GEOJSON_VECTOR",
        "sourceDescriptor": source,
        "query": {"query": query, "language": "kuery"},
        "style": {
            "type": "VECTOR",
            "isTimeAware": true,
            "properties": {
                "fillColor": colour,
                "lineWidth": fixed(json!({"size": 0})),
                "iconSize": fixed(json!({"size": size})),
                "symbolizeAs": {"options": {"value": "circle"}},
            },
        },
        "joins": [],
        "includeInFitToBounds": true,
        "visible": true,
        "alpha": 0.85,
        "minZoom": 0,
        "maxZoom": 24,
    })
}

fn fixed(options: Value) -> Value {
    json!({"type": "STATIC", "options": options})
}

fn by_speed(field: &str) -> Value {
    json!({"type": "DYNAMIC", "options": {
        "type": "ORDINAL",
        "field": {"name": field, "origin": "source"},
        "fieldMetaOptions": {"isEnabled": false, "sigma": 3},
        "useCustomColorRamp": true,
        "customColorRamp": SPEED_COLOURS.map(|(stop, color)| json!({"stop": stop, "color": color})),
    }})
}
