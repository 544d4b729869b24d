//! Lens charts of one layer: buckets, then one metric.

use serde_json::{Map, Value, json};

use super::{Object, no_query};

const LAYER: &str = "layer";
const METRIC: &str = "metric";

#[derive(Clone, Copy)]
pub enum Chart {
    Line,
    Bars,
    Table,
}

/// Of two buckets, the first splits the series and the second is the horizontal axis.
#[derive(Clone, Copy)]
pub enum Bucket {
    Time,
    /// The values with the most time on the road. Lens cannot rank by a formula.
    Busiest {
        field: &'static str,
        label: &'static str,
        size: u32,
    },
    /// Every value of a field that has few.
    Each {
        field: &'static str,
        label: &'static str,
    },
}

#[derive(Clone, Copy)]
pub enum Metric {
    Speed,
    Vehicles,
    Count,
}

pub fn object(
    id: String,
    title: &str,
    view: &Object,
    chart: Chart,
    buckets: &[Bucket],
    metric: Metric,
) -> Object {
    let names: Vec<_> = (0..buckets.len()).map(|number| format!("bucket{number}")).collect();
    let bucket_columns = names.iter().cloned().zip(buckets.iter().map(bucket_column));
    let columns: Map<_, _> = bucket_columns.chain(metric_columns(metric)).collect();
    let order: Vec<_> = columns.keys().collect();
    let layer = json!({"columns": columns, "columnOrder": order, "incompleteColumns": {}});
    let (kind, visualization) = match chart {
        Chart::Line => ("lnsXY", axes("line", &names)),
        Chart::Bars => ("lnsXY", axes("bar_stacked", &names)),
        Chart::Table => ("lnsDatatable", table(&names)),
    };
    let attributes = json!({
        "title": title,
        "visualizationType": kind,
        "state": {
            "datasourceStates": {"formBased": {"layers": {LAYER: layer}}},
            "visualization": visualization,
            "query": no_query(),
            "filters": [],
            "internalReferences": [],
            "adHocDataViews": {},
        },
    });
    let references = vec![view.reference(&format!("indexpattern-datasource-layer-{LAYER}"))];
    Object { kind: "lens", id, version: "8.9.0", attributes, references }
}

fn axes(series: &str, buckets: &[String]) -> Value {
    let mut layer = json!({
        "layerId": LAYER,
        "layerType": "data",
        "seriesType": series,
        "xAccessor": buckets.last(),
        "accessors": [METRIC],
    });
    if let [split, _] = buckets {
        layer["splitAccessor"] = json!(split);
    }
    json!({
        "preferredSeriesType": series,
        "legend": {"isVisible": true, "position": "right"},
        "valueLabels": "hide",
        "fittingFunction": "None",
        "layers": [layer],
    })
}

fn table(buckets: &[String]) -> Value {
    let names = buckets.iter().map(String::as_str).chain([METRIC]);
    let columns: Vec<_> = names.map(|name| json!({"columnId": name})).collect();
    json!({"layerId": LAYER, "layerType": "data", "columns": columns})
}

fn column(label: &str, operation: &str, field: Option<&str>, params: Value) -> Value {
    let (data_type, scale) = match operation {
        "date_histogram" => ("date", "interval"),
        "terms" => ("string", "ordinal"),
        _ => ("number", "ratio"),
    };
    let mut column = json!({
        "label": label,
        "customLabel": true,
        "operationType": operation,
        "dataType": data_type,
        "scale": scale,
        "isBucketed": scale != "ratio",
        "params": params,
    });
    if let Some(field) = field {
        column["sourceField"] = json!(field);
    }
    column
}

fn sum(field: &str) -> Value {
    column(&format!("Sum of {field}"), "sum", Some(field), json!({"emptyAsNull": false}))
}

fn bucket_column(bucket: &Bucket) -> Value {
    match *bucket {
        Bucket::Time => {
            // A bucket shorter than the feed's interval would catch only some of the vehicles.
            let params = json!({"interval": "5m", "includeEmptyRows": true, "dropPartials": false});
            column("Time", "date_histogram", Some("timestamp"), params)
        }
        Bucket::Busiest { field, label, size } => {
            let params = json!({
                "size": size,
                "orderBy": {"type": "custom"},
                "orderAgg": sum("seconds"),
                "orderDirection": "desc",
            });
            column(label, "terms", Some(field), params)
        }
        Bucket::Each { field, label } => {
            let params =
                json!({"size": 10, "orderBy": {"type": "alphabetical"}, "orderDirection": "asc"});
            column(label, "terms", Some(field), params)
        }
    }
}

fn metric_columns(metric: Metric) -> Vec<(String, Value)> {
    let single = |label, operation, field| {
        vec![(METRIC.into(), column(label, operation, Some(field), json!({"emptyAsNull": false})))]
    };
    match metric {
        Metric::Vehicles => single("Vehicles", "unique_count", "id"),
        Metric::Count => single("Events", "count", "___records___"),
        Metric::Speed => speed_columns(),
    }
}

/// Lens stores a formula beside the columns that it parses into.
fn speed_columns() -> Vec<(String, Value)> {
    let factor = rtd_model::miles_per_hour(1.0, 1.0);
    let text = format!("sum(meters) / sum(seconds) * {factor}");
    let [meters, seconds, result] = [0, 1, 2].map(|part| format!("{METRIC}X{part}"));
    let ratio = json!({"type": "function", "name": "divide", "args": [meters, seconds]});
    let tree = json!({
        "type": "function",
        "name": "multiply",
        "args": [ratio, factor],
        "location": {"min": 0, "max": text.len()},
        "text": text,
    });
    let mut math = column("Part of mph", "math", None, json!({"tinymathAst": tree}));
    math["references"] = json!([meters, seconds]);
    let format = json!({"id": "number", "params": {"decimals": 1}});
    let params = json!({"formula": text, "isFormulaBroken": false, "format": format});
    let mut formula = column("mph", "formula", None, params);
    formula["references"] = json!([result]);
    vec![
        (METRIC.into(), formula),
        (meters, sum("meters")),
        (seconds, sum("seconds")),
        (result, math),
    ]
}
