//! The dashboard without Kibana: each panel's definition is turned into the request that it stands
//! for, and the answer is compared with one worked out from the records in Kafka.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result};
use kstreams::kafka::{TopicSpec, create_topics};
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::{Pipeline, Process, Search};
use rtd_model::{CellSpeed, RouteSpeed, VehicleEvent, topics};
use serde_json::{Value, json};

use super::{records, set_up, wait_for_commit, write};

const FIVE_MINUTES: i64 = 300_000;

struct Panel<'a> {
    search: &'a Search,
    pattern: &'a str,
    title: &'a str,
    documents: Vec<&'a Value>,
}

/// Checks every chart and map layer that reads one of `topics`, and returns their number.
pub fn check(pipeline: &Pipeline, search: &Search, topics: &[&String]) -> Result<usize> {
    let export = Process::run(pipeline.command("elastic-sink")?.arg("dashboard"))?;
    let objects = export.lines().map(str::parse).collect::<Result<Vec<Value>, _>>()?;
    let (mut serde, mut checked) = (Avro::any(&pipeline.servers.registry()?), 0);
    for &topic in topics {
        let records = pipeline.committed_records(topic)?;
        let documents = records.iter().map(|record| serde.decode_value(record));
        let documents = documents.collect::<Result<Vec<_>, _>>()?;
        let view = objects.iter().find(|it| it["id"] == *topic).context("no data view")?;
        for object in &objects {
            let attributes = &object["attributes"];
            let (pattern, title) = (text(&view["attributes"]["title"]), text(&attributes["title"]));
            let panel = Panel { search, pattern, title, documents: documents.iter().collect() };
            for reference in list(&object["references"]).iter().filter(|it| it["id"] == *topic) {
                match attributes["layerListJSON"].as_str() {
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
        let reply = self.search.search(self.pattern, &json!({"size": 0, "aggs": aggs}))?;
        self.compare(columns, &buckets, &reply["aggregations"], &self.documents);
        Ok(())
    }

    fn compare(&self, columns: &Value, buckets: &[&Value], found: &Value, documents: &[&Value]) {
        let Some((bucket, inner)) = buckets.split_first() else {
            let shown = evaluate(&json!("metric"), columns, found);
            let expected = match text(&columns["metric"]["label"]) {
                "mph" => {
                    total(documents, "meters") / 1609.344 / (total(documents, "seconds") / 3600.0)
                }
                "Vehicles" => {
                    documents.iter().map(|it| &it["id"]).collect::<HashSet<_>>().len() as f64
                }
                _ => documents.len() as f64,
            };
            let agree = (shown - expected).abs() < 1e-6 || (shown.is_nan() && expected.is_nan());
            return assert!(agree, "{}: {shown} for {expected}", self.title);
        };
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for &document in documents {
            let key = match &document[text(&bucket["sourceField"])] {
                Value::Null => continue,
                Value::Number(time) => json!(time.as_i64().map(|time| time - time % FIVE_MINUTES)),
                term => term.clone(),
            };
            groups.entry(key.to_string()).or_default().push(document);
        }
        let shown = list(&found["bucket"]["buckets"]);
        let size = bucket["params"]["size"].as_u64().map_or(usize::MAX, |size| size as usize);
        assert!(!shown.is_empty() && shown.len() == groups.len().min(size), "{}", self.title);
        let mut least_busy = f64::INFINITY;
        for found in shown {
            let group = groups.remove(&found["key"].to_string()).unwrap_or_default();
            least_busy = least_busy.min(total(&group, "seconds"));
            self.compare(columns, inner, found, &group);
        }
        assert!(groups.values().all(|left_out| total(left_out, "seconds") <= least_busy));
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
        let mut request = json!({
            "size": 10_000,
            "query": {"bool": {"filter": [filter, {"geo_bounding_box": {text(&source["geoField"]): world}}]}},
            "sort": {text(&source["sortField"]): source["sortOrder"]},
        });
        let mut expected: Vec<_> =
            self.documents.iter().copied().filter(|it| is_shown(it)).collect();
        expected.sort_by_key(|it| std::cmp::Reverse(it["timestamp"].as_i64()));
        if let Some(field) = source["topHitsSplitField"].as_str() {
            request["collapse"] = json!({"field": field});
            let mut seen = HashSet::new();
            expected.retain(|it| seen.insert(&it[field]));
        }
        let reply = self.search.search(self.pattern, &request)?;
        let shown: Vec<_> =
            list(&reply["hits"]["hits"]).iter().map(|hit| &hit["_source"]).collect();
        let times = |of: &[&Value]| {
            of.iter().take(10_000).map(|it| it["timestamp"].as_i64()).collect::<Vec<_>>()
        };
        assert!(!shown.is_empty() && times(&shown) == times(&expected), "{}", self.title);
        let known: HashSet<_> = expected.iter().map(|it| it.to_string()).collect();
        assert!(shown.iter().all(|it| known.contains(&it.to_string())), "{}", self.title);
        Ok(())
    }
}

fn aggregation(column: &Value) -> Option<Value> {
    let (field, params) = (&column["sourceField"], &column["params"]);
    Some(match column["operationType"].as_str()? {
        "sum" => json!({"sum": {"field": field}}),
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
            _ => number(&bucket[name]["value"]),
        },
        _ if node["name"] == "divide" => of(&node["args"][0]) / of(&node["args"][1]),
        _ if node["name"] == "multiply" => of(&node["args"][0]) * of(&node["args"][1]),
        _ => number(node),
    }
}

fn total(documents: &[&Value], field: &str) -> f64 {
    documents.iter().filter_map(|document| document[field].as_f64()).sum()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn every_panel_shows_the_values_of_the_records() -> Result<()> {
    let (pipeline, search) = set_up("elastic-panels")?;
    pipeline.write_simulated(60, 3000)?;
    pipeline.run_job()?;

    // Beside whatever the job has written there: more cells and routes than the panels show.
    let analytics = [topics::CELL_SPEED, topics::ROUTE_SPEED, topics::VEHICLE_EVENTS];
    let [cells, routes, events] = analytics.map(|name| topics::beside(name, &pipeline.enriched));
    let specs = [&cells, &routes, &events].map(|name| TopicSpec::new(name, pipeline.partitions));
    create_topics(&pipeline.servers.connection()?, &specs)?;
    let now = kstreams::now_millis();
    let values = || {
        (0..600_i64).map(|n| {
            let (start, kind) = (now - n * 7001, ["silent", "stuck", "recovered"][n as usize % 3]);
            json!({
                "id": format!("bus{}", n % 17), "kind": kind, "h3": format!("cell{}", n % 130),
                "routeId": format!("route{}", n % 11), "location": {"lon": -105, "lat": 39.7},
                "timestamp": start, "endTimestamp": start + FIVE_MINUTES, "milesPerHour": n % 40,
                "meters": n * n % 977, "seconds": 30 + n, "samples": 9, "vehicles": 3,
            })
        })
    };
    write(&pipeline, &records::<CellSpeed>(&pipeline, &cells, now, values())?)?;
    write(&pipeline, &records::<RouteSpeed>(&pipeline, &routes, now, values())?)?;
    write(&pipeline, &records::<VehicleEvent>(&pipeline, &events, now, values())?)?;

    let all = [&pipeline.enriched, &cells, &routes, &events];
    let mut sink = Process::spawn(&mut search.command(&pipeline, "elastic-sink")?)?;
    all.iter().try_for_each(|topic| wait_for_commit(&pipeline, topic, &mut sink))?;
    sink.stop()?;
    assert_eq!(check(&pipeline, &search, &all)?, 9);
    Ok(())
}
