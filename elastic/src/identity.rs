//! What a record of the pipeline is about, which names its document.
//!
//! A replay, a reset and a backfill write the same result at another offset and on another day, and
//! a window is written again when it gains samples. Each must leave one document.

use std::borrow::Cow;

use rtd_model::topics;
use rtd_service::TopicSettings;
use serde::Deserialize;
use serde::de::IgnoredAny;
use uuid::Uuid;

/// An id may have 512 bytes, of which the topic's name can take half.
const MAX_KEY_BYTES: usize = 128;

#[derive(Clone, Copy)]
pub enum Subject {
    Position,
    CellWindow,
    RouteWindow,
    Event,
}

pub struct Identity {
    /// When it happened, in epoch milliseconds.
    pub timestamp: i64,
    /// Tells it from all else in its topic.
    pub name: String,
    /// A document gives way only to one that is at least as complete. So a replay that starts in
    /// the middle of a window or a trip takes nothing from what is known.
    pub completeness: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    timestamp: i64,
    direction_id: Option<i32>,
    kind: Option<&'a str>,
    samples: Option<u64>,
    meters: Option<IgnoredAny>,
    miles_per_hour: Option<IgnoredAny>,
    time_source: Option<IgnoredAny>,
}

impl Subject {
    /// The pipeline's topics, each with what its records are about.
    pub fn by_topic(names: &TopicSettings) -> [(String, Self); 4] {
        [
            (names.enriched_topic.clone(), Self::Position),
            (names.analytics_topic(topics::CELL_SPEED), Self::CellWindow),
            (names.analytics_topic(topics::ROUTE_SPEED), Self::RouteWindow),
            (names.analytics_topic(topics::VEHICLE_EVENTS), Self::Event),
        ]
    }

    /// `None` for a record that the job did not write.
    pub fn identify(self, key: &[u8], document: &[u8]) -> Option<Identity> {
        let fields: Fields = serde_json::from_slice(document).ok()?;
        let key = match str::from_utf8(key) {
            Ok(key) if key.len() <= MAX_KEY_BYTES => Cow::Borrowed(key),
            _ => Uuid::new_v5(&Uuid::NAMESPACE_OID, key).to_string().into(),
        };
        let timestamp = fields.timestamp;
        let (name, completeness) = match self {
            Self::Position => {
                // One without this field is from before these ids, and may be indexed by offset.
                fields.time_source?;
                let known = [fields.meters, fields.miles_per_hour].iter().flatten().count();
                (format!("{key}+{timestamp}"), 1 + known as u64)
            }
            Self::CellWindow => (format!("{key}+{timestamp}"), fields.samples?),
            Self::RouteWindow => {
                let direction = fields.direction_id.map(|id| id.to_string()).unwrap_or_default();
                (format!("{key}+{direction}+{timestamp}"), fields.samples?)
            }
            Self::Event => (format!("{key}+{}+{timestamp}", fields.kind?), 1),
        };
        Some(Identity { timestamp, name, completeness })
    }
}

#[cfg(test)]
mod tests {
    use super::Subject::*;
    use super::*;

    fn identify(subject: Subject, key: &str, fields: &str) -> Option<(String, u64)> {
        let document = format!(r#"{{"timestamp": 5, {fields}}}"#);
        subject.identify(key.as_bytes(), document.as_bytes()).map(|it| (it.name, it.completeness))
    }

    #[test]
    fn each_result_has_its_own_name_and_says_how_complete_it_is() {
        for (subject, fields, name, completeness) in [
            (Position, r#""timeSource": "vehicle", "meters": null"#, "k+5", 1),
            (Position, r#""timeSource": "vehicle", "meters": 0, "milesPerHour": 0"#, "k+5", 3),
            (CellWindow, r#""samples": 7"#, "k+5", 7),
            (RouteWindow, r#""samples": 7, "directionId": 1"#, "k+1+5", 7),
            (RouteWindow, r#""samples": 7, "directionId": null"#, "k++5", 7),
            (Event, r#""kind": "stuck""#, "k+stuck+5", 1),
        ] {
            assert_eq!(identify(subject, "k", fields), Some((name.into(), completeness)));
        }
        assert_eq!(identify(Position, "k", r#""meters": 0"#), None);
    }

    #[test]
    fn long_keys_give_short_names_that_differ() {
        let name =
            |end| identify(CellWindow, &("k".repeat(1000) + end), r#""samples": 1"#).unwrap().0;
        assert!(name("a") != name("b") && name("a").len() < MAX_KEY_BYTES);
    }
}
