//! Checks the exported objects against each other, the Avro schemas and the index template.

use std::collections::HashMap;

use super::*;
use crate::template::tests::mapped_fields;

const COMMITTED: &str = include_str!("../../kibana/rtd.ndjson");

fn objects(export: &str) -> Vec<Value> {
    export.lines().map(|line| line.parse().unwrap()).collect()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Every string under a key called `wanted`, also inside lists and embedded JSON.
fn find(value: &Value, wanted: &str) -> Vec<String> {
    let within = |(key, value): (&String, &Value)| match value.as_str() {
        Some(text) if key.ends_with("JSON") => find(&text.parse().unwrap(), wanted),
        _ if key == wanted => {
            let texts =
                items(value).iter().filter_map(|item| item.as_str().or(item["name"].as_str()));
            texts.map(String::from).collect()
        }
        _ => find(value, wanted),
    };
    match value {
        Value::Object(map) => map.iter().flat_map(within).collect(),
        Value::Array(list) => list.iter().flat_map(|item| find(item, wanted)).collect(),
        _ => Vec::new(),
    }
}

/// The mapped type of each field of a data view, with its runtime fields.
fn fields_of_view(id: &Value) -> HashMap<String, Option<String>> {
    let table = Table::ALL.into_iter().find(|table| *id == table.default_topic).unwrap();
    let mut fields: HashMap<_, _> = mapped_fields(table).into_iter().collect();
    let view = objects(COMMITTED).into_iter().find(|it| it["id"] == *id).unwrap();
    let runtime: Value = view["attributes"]["runtimeFieldMap"].as_str().unwrap().parse().unwrap();
    for (name, field) in runtime.as_object().unwrap() {
        for read in field["script"]["source"].as_str().unwrap().split("doc['").skip(1) {
            let read = read.split('\'').next().unwrap();
            assert_eq!(fields[read].as_deref(), Some("keyword"), "{read} of {id}");
        }
        let hidden = fields.insert(name.clone(), field["type"].as_str().map(String::from));
        assert_eq!(hidden, None, "{name} of {id}");
    }
    fields
}

/// Those of the data view that `object` calls `reference`.
fn fields(object: &Value, reference: &str) -> HashMap<String, Option<String>> {
    let view = items(&object["references"]).iter().find(|it| it["name"] == reference).unwrap();
    fields_of_view(&view["id"])
}

#[test]
fn the_committed_file_is_current() {
    let fresh = export(topics::ENRICHED) == COMMITTED;
    assert!(fresh, "run: elastic-sink dashboard > elastic/kibana/rtd.ndjson");
}

#[test]
fn every_reference_exists_and_is_used() {
    for topic in [topics::ENRICHED, "West"] {
        let all = objects(&export(topic));
        for object in &all {
            let attributes = &object["attributes"];
            let mut used = find(attributes, "indexPatternRefName");
            let panels =
                find(attributes, "panelIndex").into_iter().zip(find(attributes, "panelRefName"));
            used.extend(panels.map(|(index, name)| format!("{index}:{name}")));
            used.extend(
                find(attributes, "layerId")
                    .iter()
                    .map(|id| format!("indexpattern-datasource-layer-{id}")),
            );
            for control in find(&attributes["controlGroupInput"], "id") {
                used.push(format!("controlGroup_{control}:optionsListDataView"));
            }
            assert_eq!(used, find(&object["references"], "name"), "{}", object["id"]);
            for reference in items(&object["references"]) {
                let is_target =
                    |it: &&Value| it["id"] == reference["id"] && it["type"] == reference["type"];
                assert_eq!(all.iter().filter(is_target).count(), 1, "{reference}");
            }
        }
    }
}

#[test]
fn two_pipelines_share_no_object() {
    let west = objects(&export("West"));
    assert!(objects(COMMITTED).iter().all(|ours| west.iter().all(|it| it["id"] != ours["id"])));
    assert_eq!(west[0]["attributes"]["title"], "west-2*");
}

#[test]
fn every_field_of_a_chart_exists_with_a_type_that_suits_it() {
    let charts: Vec<_> = objects(COMMITTED).into_iter().filter(|it| it["type"] == "lens").collect();
    assert_eq!(charts.len(), 15);
    for chart in charts {
        let (fields, state) =
            (fields(&chart, "indexpattern-datasource-layer-layer"), &chart["attributes"]["state"]);
        let columns = state["datasourceStates"]["formBased"]["layers"]["layer"]["columns"]
            .as_object()
            .unwrap();
        for key in
            ["columnOrder", "references", "xAccessor", "splitAccessor", "accessors", "columnId"]
        {
            assert!(
                find(state, key).iter().all(|name| columns.contains_key(name)),
                "{key} of {}",
                chart["id"]
            );
        }
        for column in columns.values().flat_map(|column| [column, &column["params"]["orderAgg"]]) {
            let suitable: &[_] = match column["operationType"].as_str() {
                Some("date_histogram") => &["date"],
                Some("terms" | "unique_count") => &["keyword"],
                Some("sum" | "average") => &["double", "long"],
                Some("count" | "math" | "formula") | None => continue,
                Some(other) => panic!("unknown operation {other}"),
            };
            let field = column["sourceField"].as_str().unwrap();
            assert!(
                suitable.contains(&fields[field].as_deref().unwrap()),
                "{field} of {}",
                chart["id"]
            );
        }
    }
}

#[test]
fn every_field_of_a_map_or_a_data_view_exists() {
    let mut layers = 0;
    for object in objects(COMMITTED) {
        if let Some(field) = object["attributes"]["timeFieldName"].as_str() {
            let fields = fields_of_view(&object["id"]);
            assert_eq!(fields[field].as_deref(), Some("date"));
            // The control's choice applies to every panel.
            assert_eq!(fields["feed"].as_deref(), Some("keyword"));
        }
        let Some(list) = object["attributes"]["layerListJSON"].as_str() else { continue };
        for layer in &items(&list.parse().unwrap())[1..] {
            let fields = fields(&object, &find(layer, "indexPatternRefName")[0]);
            assert_eq!(fields[&find(layer, "geoField")[0]].as_deref(), Some("geo_point"));
            let query = layer["query"]["query"].as_str().unwrap().split(' ');
            let queried = query.filter_map(|word| word.strip_suffix(':')).map(String::from);
            let named = ["sortField", "topHitsSplitField", "tooltipProperties", "field"];
            for field in named.iter().flat_map(|key| find(layer, key)).chain(queried) {
                assert!(fields.contains_key(&field), "{field} of {}", object["id"]);
            }
            layers += 1;
        }
    }
    assert_eq!(layers, 4);
}
