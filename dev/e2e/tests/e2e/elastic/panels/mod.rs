//! The dashboard without Kibana: each panel's definition is turned into the request that it stands
//! for, and the answer is compared with one worked out from the records in Kafka.

mod expected;

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::{Pipeline, Process, Search};
use serde_json::{Value, json};

struct Panel<'a> {
    search: &'a Search,
    /// The server from Maven Central has no Painless, and so cannot work out labels.
    runs_scripts: bool,
    /// Its data view's attributes.
    view: &'a Value,
    title: &'a str,
    documents: Vec<&'a Value>,
}

/// Checks every chart and map layer that reads one of `topics`, and returns their number.
pub fn check(pipeline: &Pipeline, search: &Search, topics: &[&String]) -> Result<usize> {
    let export = Process::run(pipeline.command("elastic-sink")?.arg("dashboard"))?;
    let objects = export.lines().map(str::parse).collect::<Result<Vec<Value>, _>>()?;
    let (mut serde, mut checked) = (Avro::any(&pipeline.servers.registry()?), 0);
    let runs_scripts =
        search.call("GET", "_nodes/plugins", "")?.to_string().contains("lang-painless");
    for &topic in topics {
        let records = pipeline.committed_records(topic)?;
        let documents = records.iter().map(|record| serde.decode_value(record));
        let documents = documents.collect::<Result<Vec<_>, _>>()?;
        let view = objects.iter().find(|it| it["id"] == *topic).context("no data view")?;
        for object in objects.iter().filter(|it| it["type"] != "dashboard") {
            let attributes = &object["attributes"];
            let (view, title) = (&view["attributes"], text(&attributes["title"]));
            let panel =
                Panel { search, runs_scripts, view, title, documents: documents.iter().collect() };
            for reference in list(&object["references"]).iter().filter(|it| it["id"] == *topic) {
                match attributes["layerListJSON"].as_str() {
                    _ if !runs_scripts && uses_a_label(attributes, view)? => {
                        eprintln!("{title} is not checked: it needs OpenSearch from conda-forge");
                    }
                    Some(layers) => panel.check_layer(&layers.parse()?, &reference["name"])?,
                    None => {
                        panel.check_chart(&attributes["state"]["datasourceStates"]["formBased"])?
                    }
                }
                checked += 1;
            }
        }
    }
    Ok(checked)
}

impl Panel<'_> {
    /// OpenSearch calls runtime fields derived, and runs the same scripts.
    fn ask(&self, mut request: Value) -> Result<Value> {
        if self.runs_scripts {
            request["derived"] = text(&self.view["runtimeFieldMap"]).parse()?;
        }
        self.search.search(text(&self.view["title"]), &request)
    }

    fn check_chart(&self, state: &Value) -> Result<()> {
        let columns = &state["layers"]["layer"]["columns"];
        let all = || columns.as_object().into_iter().flatten();
        let buckets: Vec<_> =
            all().map(|(_, it)| it).filter(|it| it["isBucketed"] == true).collect();
        let metrics = all().filter(|(_, column)| column["isBucketed"] == false);
        let mut aggs: Value = metrics
            .filter_map(|(name, column)| Some((name.clone(), aggregation(column)?)))
            .collect();
        for bucket in buckets.iter().rev() {
            let mut outer = aggregation(bucket).context("unknown bucket")?;
            if let Some(rank) = aggregation(&bucket["params"]["orderAgg"]) {
                aggs["rank"] = rank;
            }
            outer["aggs"] = aggs;
            aggs = json!({"bucket": outer});
        }
        let reply = self.ask(json!({"size": 0, "aggs": aggs}))?;
        self.compare(columns, &buckets, &reply["aggregations"], &self.documents);
        Ok(())
    }

    fn compare(&self, columns: &Value, buckets: &[&Value], found: &Value, documents: &[&Value]) {
        let Some((bucket, inner)) = buckets.split_first() else {
            let names = columns.as_object().into_iter().flat_map(|all| all.keys());
            for name in names.filter(|name| name.starts_with("metric") && !name.contains('X')) {
                let label = text(&columns[name]["label"]);
                let shown = evaluate(&json!(name), columns, found);
                let expected = expected::metric(label, documents);
                let agree =
                    (shown - expected).abs() < 1e-6 || (shown.is_nan() && expected.is_nan());
                assert!(agree, "{}, {label}: {shown} for {expected}", self.title);
            }
            return;
        };
        let (field, params) = (text(&bucket["sourceField"]), &bucket["params"]);
        let step = rtd_service::settings::duration(text(&params["interval"]));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for &document in documents {
            let key = match (document[field].as_i64(), &step) {
                (Some(time), Ok(step)) => json!(time - time % step.as_millis() as i64),
                _ => json!(expected::group(field, document)),
            };
            groups.entry(key.to_string()).or_default().push(document);
        }
        groups.remove("null");
        let shown = list(&found["bucket"]["buckets"]);
        let size = params["size"].as_u64().map_or(usize::MAX, |size| size as usize);
        assert!(!shown.is_empty() && shown.len() == groups.len().min(size), "{}", self.title);
        let rank = |group: &[&Value]| {
            let [operation, field] =
                ["operationType", "sourceField"].map(|key| text(&params["orderAgg"][key]));
            let sign = if params["orderDirection"] == "asc" { -1.0 } else { 1.0 };
            sign * expected::figure(operation, field, group)
        };
        let mut lowest = f64::INFINITY;
        for found in shown {
            let group = groups.remove(&found["key"].to_string());
            let group = group.unwrap_or_else(|| panic!("{}: {}", self.title, found["key"]));
            lowest = lowest.min(rank(&group));
            self.compare(columns, inner, found, &group);
        }
        assert!(groups.values().all(|left_out| rank(left_out) <= lowest + 1e-6), "{}", self.title);
    }

    fn check_layer(&self, layers: &Value, reference: &Value) -> Result<()> {
        let is_wanted = |it: &&Value| it["sourceDescriptor"]["indexPatternRefName"] == *reference;
        let layer = list(layers).iter().find(is_wanted).context("no such layer")?;
        let source = &layer["sourceDescriptor"];
        let (filter, is_shown): (_, fn(&Value) -> bool) = match text(&layer["query"]["query"]) {
            "" => (json!({"match_all": {}}), |_| true),
            "milesPerHour: *" => {
                (json!({"exists": {"field": "milesPerHour"}}), |it| it["milesPerHour"].is_number())
            }
            "not kind: recovered" => {
                (json!({"bool": {"must_not": {"term": {"kind": "recovered"}}}}), |it| {
                    it["kind"] != "recovered"
                })
            }
            other => anyhow::bail!("unknown query {other}"),
        };
        let world = json!({"top_left": [-179, 89], "bottom_right": [179, -89]});
        let query = json!({"bool": {"filter": [filter, {"geo_bounding_box": {text(&source["geoField"]): world}}]}});
        let sort = json!({text(&source["sortField"]): source["sortOrder"]});
        let mut expected: Vec<_> =
            self.documents.iter().copied().filter(|it| is_shown(it)).collect();
        expected.sort_by_key(|it| std::cmp::Reverse(it["timestamp"].as_i64()));
        let hits = |found: &Value| list(&found["hits"]["hits"]).to_vec();
        let hits = match source["topHitsSplitField"].as_str() {
            None => hits(&self.ask(json!({"size": 10_000, "query": query, "sort": sort}))?),
            Some(field) => {
                let newest = json!({"top_hits": {"size": source["topHitsSize"], "sort": sort}});
                let each =
                    json!({"terms": {"field": field, "size": 10_000}, "aggs": {"newest": newest}});
                let reply = self.ask(json!({"size": 0, "query": query, "aggs": {"each": each}}))?;
                let mut seen = HashSet::new();
                expected.retain(|it| seen.insert(expected::group(field, it)));
                let buckets = list(&reply["aggregations"]["each"]["buckets"]).iter();
                let mut all: Vec<_> = buckets.flat_map(|it| hits(&it["newest"])).collect();
                all.sort_by_key(|hit| std::cmp::Reverse(hit["sort"][0].as_i64()));
                all
            }
        };
        let shown: Vec<_> = hits.iter().map(|hit| &hit["_source"]).collect();
        let times = |of: &[&Value]| {
            of.iter().take(10_000).map(|it| it["timestamp"].as_i64()).collect::<Vec<_>>()
        };
        assert!(!shown.is_empty() && times(&shown) == times(&expected), "{}", self.title);
        let known: HashSet<_> = expected.iter().map(|it| it.to_string()).collect();
        assert!(shown.iter().all(|it| known.contains(&it.to_string())), "{}", self.title);
        Ok(())
    }
}

fn uses_a_label(panel: &Value, view: &Value) -> Result<bool> {
    let labels: BTreeMap<String, Value> = serde_json::from_str(text(&view["runtimeFieldMap"]))?;
    let panel = panel.to_string().replace('\\', "");
    Ok(labels.keys().any(|label| panel.contains(&format!("Field\":\"{label}\""))))
}

fn aggregation(column: &Value) -> Option<Value> {
    let (field, params) = (&column["sourceField"], &column["params"]);
    Some(match column["operationType"].as_str()? {
        "sum" => json!({"sum": {"field": field}}),
        "average" => json!({"avg": {"field": field}}),
        "unique_count" => json!({"cardinality": {"field": field}}),
        "date_histogram" => json!({"date_histogram": {
            "field": field, "fixed_interval": params["interval"], "min_doc_count": 1,
        }}),
        "terms" => {
            let by = if params["orderBy"]["type"] == "custom" { "rank" } else { "_key" };
            let order = json!({by: params["orderDirection"]});
            json!({"terms": {"field": field, "size": params["size"], "order": order, "shard_size": 10_000}})
        }
        _ => return None,
    })
}

/// The value of a column's name, or of a node of a formula, in one bucket of the answer.
fn evaluate(node: &Value, columns: &Value, bucket: &Value) -> f64 {
    let of = |node| evaluate(node, columns, bucket);
    let number = |value: &Value| value.as_f64().expect("a number");
    match node {
        Value::String(name) => match text(&columns[name]["operationType"]) {
            "formula" => of(&columns[name]["references"][0]),
            "math" => of(&columns[name]["params"]["tinymathAst"]),
            "count" => number(&bucket["doc_count"]),
            _ => bucket[name].get("value").expect("a figure").as_f64().unwrap_or(f64::NAN),
        },
        _ if node["name"] == "add" => of(&node["args"][0]) + of(&node["args"][1]),
        _ if node["name"] == "subtract" => of(&node["args"][0]) - of(&node["args"][1]),
        _ if node["name"] == "divide" => of(&node["args"][0]) / of(&node["args"][1]),
        _ if node["name"] == "multiply" => of(&node["args"][0]) * of(&node["args"][1]),
        _ => number(node),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
