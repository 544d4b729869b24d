//! The mappings of a timetable's table, which follow from its Avro schema.

use rtd_model::Table;
use serde_json::{Value, json};

/// The `properties` of `topic`, if it is one of any pipeline's that need a timetable.
pub fn of_timetable_topic(topic: &str) -> Option<Value> {
    let (name, _) = topic.split_once('.').unwrap_or((topic, ""));
    let table = Table::ALL.into_iter().find(|it| it.needs_timetable && it.default_topic == name)?;
    Some(properties(&table.schema.parse().expect("a test parses the schemas")))
}

fn properties(record: &Value) -> Value {
    let fields = record["fields"].as_array().into_iter().flatten();
    let named = fields.filter_map(|field| Some((field["name"].as_str()?, &field["type"])));
    named.map(|(name, kind)| (name, mapping(name, kind))).collect()
}

fn mapping(name: &str, kind: &Value) -> Value {
    // A union is null or one type.
    let kind = kind.as_array().and_then(|union| union.last()).unwrap_or(kind);
    match kind.as_str() {
        // A polyline is only ever read back.
        _ if name == "path" => json!({"type": "keyword", "index": false, "doc_values": false}),
        Some("int") => json!({"type": "integer"}),
        Some(same @ ("long" | "double" | "boolean")) => json!({"type": same}),
        _ if kind["logicalType"] == "timestamp-millis" => {
            json!({"type": "date", "format": "epoch_millis"})
        }
        _ if kind["name"] == "Location" => json!({"type": "geo_point"}),
        _ if kind["type"] == "array" => {
            json!({"type": "nested", "properties": properties(&kind["items"])})
        }
        _ => json!({"type": "keyword", "ignore_above": 1024}),
    }
}

#[cfg(test)]
mod tests {
    use rtd_model::topics;

    use super::*;

    #[test]
    fn a_timetables_topic_has_dates_and_points_in_any_pipeline() {
        let visits = of_timetable_topic(&topics::beside(topics::STOP_VISITS, "West.1")).unwrap();
        for (field, kind) in [
            ("actual_arrival_time", "date"),
            ("location", "geo_point"),
            ("dwell", "integer"),
            ("delay_seconds", "double"),
            ("timepoint", "boolean"),
            ("feed", "keyword"),
        ] {
            assert_eq!(visits[field]["type"], kind, "{field}");
        }
        let stops = &of_timetable_topic(topics::TRIP_UPDATES).unwrap()["stops"];
        assert_eq!(stops["properties"]["arrival_time"]["type"], "date");
        assert_eq!(of_timetable_topic(topics::CELL_SPEED), None);
    }
}
