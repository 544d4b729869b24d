//! What a record of the pipeline is about, which names its document.
//!
//! A replay, a reset and a backfill write the same result at another offset and on another day, and
//! a window is written again when it gains samples. Each must leave one document.

use std::collections::BTreeMap;
use std::fmt::Write;

use percent_encoding::{AsciiSet, utf8_percent_encode};
use rtd_model::{Table, keyed};
use serde_json::value::RawValue;
use uuid::Uuid;

/// An id may have 512 bytes, of which the topic's name can take half.
const MAX_KEY_BYTES: usize = 128;
const MAX_NAME_BYTES: usize = 240;

/// Escaped in all parts of a name but the first, so that no two names can be the same.
const SEPARATOR: &AsciiSet = &AsciiSet::EMPTY.add(b'+').add(b'%');

pub struct Identity {
    /// When it happened, in epoch milliseconds.
    pub timestamp: i64,
    /// Tells it from all else in its topic.
    pub name: String,
    /// A document gives way only to one that is at least as complete. So a replay that starts in
    /// the middle of a window or a trip takes nothing from what is known.
    pub completeness: u64,
}

struct Fields<'a>(BTreeMap<&'a str, &'a RawValue>);

impl Identity {
    /// `None` for a record that the job did not write.
    pub fn of(table: &Table, document: &[u8]) -> Option<Self> {
        let fields = Fields(serde_json::from_slice(document).ok()?);
        let (first, others) = table.identity.split_first()?;
        let key = keyed(fields.text("feed").as_deref(), &fields.text(first)?);
        let mut name = within(MAX_KEY_BYTES, key);
        for field in others {
            let part = fields.text(field).unwrap_or_default();
            write!(name, "+{}", utf8_percent_encode(&part, SEPARATOR)).ok()?;
        }
        let timestamp = fields.known("timestamp")?.parse().ok()?;
        write!(name, "+{timestamp}").ok()?;
        let completeness = fields.completeness(table)?;
        Some(Self { timestamp, name: within(MAX_NAME_BYTES, name), completeness })
    }
}

impl Fields<'_> {
    /// Its JSON, unless it is null.
    fn known(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.get()).filter(|json| *json != "null")
    }

    /// A string, or a number's digits.
    fn text(&self, name: &str) -> Option<String> {
        let json = self.known(name)?;
        if json.starts_with('"') { serde_json::from_str(json).ok() } else { Some(json.into()) }
    }

    fn completeness(&self, table: &Table) -> Option<u64> {
        let filled =
            |names: [&str; 2]| names.iter().filter_map(|name| self.known(name)).count() as u64;
        if table.name == Table::POSITIONS.name {
            // One without this field is from before these ids, and may be indexed by offset.
            self.known("timeSource")?;
            return Some(1 + filled(["meters", "milesPerHour"]));
        }
        if table.name == Table::STOP_VISITS.name {
            // The end of a feed writes a visit that has no departure yet.
            return Some(1 + filled(["actual_arrival_time", "actual_departure_time"]));
        }
        let count = |name: &&str| self.known(name)?.parse::<u32>().ok().map(u64::from);
        if table.counts.is_empty() { Some(1) } else { table.counts.iter().map(count).sum() }
    }
}

fn within(limit: usize, text: String) -> String {
    if text.len() <= limit {
        return text;
    }
    Uuid::new_v5(&Uuid::NAMESPACE_OID, text.as_bytes()).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identify(table: Table, fields: &str) -> Option<(String, u64)> {
        let document = format!(r#"{{"timestamp": 5, {fields}}}"#);
        Identity::of(&table, document.as_bytes()).map(|it| (it.name, it.completeness))
    }

    #[test]
    fn each_result_has_its_own_name_and_says_how_complete_it_is() {
        let position = r#""id": "k", "timeSource": "vehicle""#;
        let hour = r#""scheduled": 4, "early": 1, "on_time": 2, "late": 0, "headways": 2"#;
        for (table, fields, name, completeness) in [
            (Table::POSITIONS, &format!(r#"{position}, "meters": null"#)[..], "k+5", 1),
            (Table::POSITIONS, &format!(r#"{position}, "meters": 0, "milesPerHour": 0"#), "k+5", 3),
            (Table::CELL_SPEEDS, r#""h3": "k", "samples": 7"#, "k+5", 7),
            (
                Table::ROUTE_SPEEDS,
                r#""routeId": "é+", "samples": 7, "directionId": 1"#,
                "é++1+5",
                7,
            ),
            (
                Table::ROUTE_SPEEDS,
                r#""routeId": "k", "samples": 7, "directionId": null"#,
                "k++5",
                7,
            ),
            (Table::EVENTS, r#""id": "k", "kind": "stuck""#, "k+stuck+5", 1),
            (Table::STOP_VISITS, r#""vehicle_id": "k", "actual_arrival_time": 5"#, "k+++5", 2),
            (Table::TRIPS_PERFORMED, r#""trip_id_performed": "k", "reports": 9"#, "k+5", 9),
            (Table::HEADWAYS, r#""vehicle_id": "k", "stop_id": "a+b""#, "k+a%2Bb+5", 1),
            (
                Table::PUNCTUALITY,
                &format!(r#""route_id": "k", "stop_id": "s", {hour}"#),
                "k++s+5",
                9,
            ),
        ] {
            for (feed, start) in [("null", ""), (r#""west""#, "west:")] {
                let identity = identify(table, &format!(r#"{fields}, "feed": {feed}"#));
                assert_eq!(identity, Some((format!("{start}{name}"), completeness)));
            }
        }
        assert_eq!(identify(Table::POSITIONS, r#""id": "k", "meters": 0"#), None);
    }

    #[test]
    fn long_ids_give_short_names_that_differ() {
        let name = |vehicle: &str, stop: &str| {
            let fields = format!(r#""vehicle_id": "{vehicle}", "stop_id": "{stop}""#);
            identify(Table::HEADWAYS, &fields).unwrap().0
        };
        let [a, b] = ["a", "b"].map(|end| "k".repeat(1000) + end);
        assert!(name(&a, "s") != name(&b, "s") && name(&a, "s").len() < MAX_KEY_BYTES);
        assert!(name("v", &a) != name("v", &b) && name("v", &a).len() < MAX_NAME_BYTES);
    }
}
