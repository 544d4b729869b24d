//! Lens charts of one layer: buckets, then metrics.

use serde_json::{Map, Value, json};

use super::metric::{Formula, Metric, sum};
use super::views::Label;
use super::{Object, Pipeline, no_query};

const LAYER: &str = "layer";

#[derive(Clone, Copy)]
pub enum Chart {
    Line,
    Bars,
    Table,
    /// Sorted by its first metric.
    RisingTable,
}

/// Of two buckets, the first splits the series and the second is the horizontal axis.
#[derive(Clone)]
pub enum Bucket {
    /// Steps of this length.
    Time(&'static str),
    /// The first values by one figure. Lens cannot rank by arithmetic.
    Ranked { label: Label, size: u32, by: Formula, direction: &'static str },
    /// Every value of a field that has few.
    Each { field: &'static str, label: &'static str },
}

impl Bucket {
    /// The values with the greatest sum of `weight`.
    pub fn most(weight: &'static str, label: Label, size: u32) -> Self {
        Self::Ranked { label, size, by: sum(weight), direction: "desc" }
    }
}

pub struct Panel<'a> {
    pub name: &'static str,
    pub title: &'static str,
    pub view: &'a Object,
    pub chart: Chart,
    pub buckets: &'a [Bucket],
    pub metrics: &'a [Metric],
}

impl Panel<'_> {
    pub fn object(&self, pipeline: Pipeline) -> Object {
        let names =
            |kind, count| Vec::from_iter((0..count).map(|number| format!("{kind}{number}")));
        let buckets = names("bucket", self.buckets.len());
        let metrics = names("metric", self.metrics.len());
        let bucket_columns = buckets.iter().cloned().zip(self.buckets.iter().map(bucket_column));
        let metric_columns =
            self.metrics.iter().zip(&metrics).flat_map(|(it, name)| it.columns(name));
        let columns: Map<_, _> = bucket_columns.chain(metric_columns).collect();
        let order: Vec<_> = columns.keys().collect();
        let layer = json!({"columns": columns, "columnOrder": order, "incompleteColumns": {}});
        let (kind, mut visualization) = match self.chart {
            Chart::Line => ("lnsXY", axes("line", &buckets, &metrics)),
            Chart::Bars => ("lnsXY", axes("bar_stacked", &buckets, &metrics)),
            Chart::Table | Chart::RisingTable => ("lnsDatatable", table(&buckets, &metrics)),
        };
        if let Chart::RisingTable = self.chart {
            visualization["sorting"] = json!({"columnId": metrics[0], "direction": "asc"});
        }
        let attributes = json!({
            "title": self.title,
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
        let references =
            vec![self.view.reference(&format!("indexpattern-datasource-layer-{LAYER}"))];
        Object {
            kind: "lens",
            id: pipeline.id(self.name),
            version: "8.9.0",
            attributes,
            references,
        }
    }
}

fn axes(series: &str, buckets: &[String], metrics: &[String]) -> Value {
    let mut layer = json!({
        "layerId": LAYER,
        "layerType": "data",
        "seriesType": series,
        "xAccessor": buckets.last(),
        "accessors": metrics,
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

fn table(buckets: &[String], metrics: &[String]) -> Value {
    let columns: Vec<_> =
        buckets.iter().chain(metrics).map(|name| json!({"columnId": name})).collect();
    json!({"layerId": LAYER, "layerType": "data", "columns": columns})
}

pub fn column(label: &str, operation: &str, field: Option<&str>, params: Value) -> Value {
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

fn bucket_column(bucket: &Bucket) -> Value {
    match bucket {
        Bucket::Time(step) => {
            let params = json!({"interval": step, "includeEmptyRows": true, "dropPartials": false});
            column("Time", "date_histogram", Some("timestamp"), params)
        }
        Bucket::Ranked { label, size, by, direction } => {
            let params = json!({
                "size": size,
                "orderBy": {"type": "custom"},
                "orderAgg": by.column("Rank"),
                "orderDirection": direction,
            });
            column(label.title, "terms", Some(label.field), params)
        }
        Bucket::Each { field, label } => {
            let params =
                json!({"size": 10, "orderBy": {"type": "alphabetical"}, "orderDirection": "asc"});
            column(label, "terms", Some(field), params)
        }
    }
}
