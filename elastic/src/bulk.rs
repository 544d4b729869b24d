//! The bulk API's two formats: records as request lines, and the reply as a verdict on each.

use std::collections::BTreeSet;
use std::io::Write;

use jiff::civil::Date;
use kstreams::RawRecord;
use kstreams::serdes::{Avro, Registry, SerdeError};
use rtd_model::Table;
use rtd_service::TopicSettings;
use serde::Deserialize;
use serde_json::Value;

use crate::identity::Identity;
use crate::naming;

pub const PATH: &str = "_bulk?filter_path=items.*.status,items.*.error";

/// Of a usual action line.
const ACTION_BYTES: usize = 256;

/// The errors that blame the document. Any other blames the cluster, a closed index or a missing
/// privilege for instance, and must not cost a good document.
const MALFORMED: [&str; 5] = [
    "mapper_parsing_exception",
    "document_parsing_exception",
    "strict_dynamic_mapping_exception",
    "illegal_argument_exception",
    "action_request_validation_exception",
];

/// Servers also report these faults of the cluster as an `illegal_argument_exception`: a shard limit
/// that the daily indices have reached, a missing ingest pipeline, and an alias or a data stream in
/// place of the index. They would reject every document.
const CLUSTER_FAULTS: [&str; 4] =
    ["shards open", "pipeline with id", "no write index", "data stream"];

/// Why a record will never be a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub reason: &'static str,
    pub message: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Indexed,
    Rejected(Rejection),
    Retry(String),
}

pub struct Encoder {
    serde: Avro<Value>,
    /// By their topics.
    tables: Vec<(String, Table)>,
    document: Vec<u8>,
    /// The topic and day of the last record, and its action line up to the partition.
    action: Option<(String, Date, String)>,
    /// The topics and days that it has begun to write to. The caller takes them out.
    pub new_days: BTreeSet<(String, Date)>,
}

impl Encoder {
    pub fn new(registry: &Registry, names: &TopicSettings) -> Self {
        Self {
            serde: Avro::any(registry),
            tables: Table::ALL.map(|table| (table.topic(&names.enriched_topic), table)).into(),
            document: Vec::new(),
            action: None,
            new_days: BTreeSet::new(),
        }
    }

    /// The action line and the document line. The outer error is an outage of the registry.
    pub fn encode(&mut self, record: &RawRecord) -> anyhow::Result<Result<Vec<u8>, Rejection>> {
        let reject = |reason, message| Ok(Err(Rejection { reason, message }));
        self.document.clear();
        let checked = rtd_service::input::check_record(record);
        match checked.and_then(|()| self.serde.write_json(record, &mut self.document)) {
            Ok(()) if self.document.starts_with(b"{") => {}
            Ok(()) => return reject("undecodable", "the value is not an Avro record".into()),
            Err(SerdeError::Invalid(cause)) => return reject("undecodable", cause),
            Err(outage) => return Err(outage.into()),
        }
        let table = self.tables.iter().find(|(topic, _)| *topic == record.topic);
        let identity = table.and_then(|(_, table)| Identity::of(table, &self.document));
        let timestamp = identity.as_ref().map_or(record.timestamp, |it| it.timestamp);
        let Some(day) = naming::day(timestamp) else {
            return reject("invalid-timestamp", format!("{timestamp} names no day"));
        };
        self.action.take_if(|(topic, known, _)| *known != day || *topic != record.topic);
        let (_, _, action) = self.action.get_or_insert_with(|| {
            self.new_days.insert((record.topic.clone(), day));
            // A topic's name holds nothing that JSON escapes.
            let routed = naming::routed_topic(&record.topic, day);
            let index = naming::index(&routed);
            (
                record.topic.clone(),
                day,
                format!(r#"{{"index":{{"_index":"{index}","_id":"{routed}"#),
            )
        });
        let mut lines = Vec::with_capacity(self.document.len() + ACTION_BYTES);
        match identity {
            Some(Identity { name, completeness, .. }) => {
                // Without its opening quote, it completes the string that `action` began.
                let name = &serde_json::to_string(&name)?[1..];
                let version =
                    format_args!(r#""version":{completeness},"version_type":"external_gte""#);
                writeln!(lines, "{action}+{name},{version}}}}}")?;
            }
            None => writeln!(lines, r#"{action}+{}+{}"}}}}"#, record.partition, record.offset)?,
        }
        lines.extend_from_slice(&self.document);
        lines.push(b'\n');
        Ok(Ok(lines))
    }
}

#[derive(Deserialize)]
struct Reply {
    items: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    index: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    status: u16,
    error: Option<Cause>,
}

#[derive(Deserialize)]
struct Cause {
    #[serde(rename = "type")]
    kind: String,
    reason: Option<String>,
    caused_by: Option<Box<Cause>>,
}

impl Cause {
    fn blames_the_document(&self) -> bool {
        // A parser's reason quotes the document, which may hold any words.
        let is_about_cluster = self.kind == "illegal_argument_exception"
            && self
                .reason
                .as_ref()
                .is_some_and(|reason| CLUSTER_FAULTS.iter().any(|words| reason.contains(words)));
        MALFORMED.contains(&self.kind.as_str()) && !is_about_cluster
    }
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.kind, self.reason.as_deref().unwrap_or_default())?;
        self.caused_by.as_ref().map_or(Ok(()), |cause| write!(f, "; {cause}"))
    }
}

/// One verdict for each of the `sent` documents. A reply that does not account for all of them,
/// such as a proxy's login page, is an error.
pub fn verdicts(reply: &[u8], sent: usize) -> anyhow::Result<Vec<Verdict>> {
    let Reply { items } = serde_json::from_slice(reply)
        .map_err(|cause| anyhow::anyhow!("the answer is no bulk reply: {cause}"))?;
    anyhow::ensure!(items.len() == sent, "the reply covers {} of {sent} documents", items.len());
    let verdict = |Item { index: Outcome { status, error } }| match (status, error) {
        (200..300, None) => Verdict::Indexed,
        // The cluster has a more complete document of this id.
        (409, Some(cause)) if cause.kind == "version_conflict_engine_exception" => Verdict::Indexed,
        (400, Some(cause)) if cause.blames_the_document() => {
            Verdict::Rejected(Rejection { reason: "malformed", message: cause.to_string() })
        }
        (_, Some(cause)) => Verdict::Retry(format!("status {status}, {cause}")),
        (_, None) => Verdict::Retry(format!("status {status}")),
    };
    Ok(items.into_iter().map(verdict).collect())
}

#[cfg(test)]
pub(crate) mod tests {
    use kstreams::serdes::Serde;
    use rtd_model::BusPositionSpeed;
    use serde_json::json;

    use super::*;

    pub fn record(registry: &Registry, id: &str, offset: i64) -> RawRecord {
        let position =
            json!({"id": id, "timestamp": 5, "location": {"lon": 1.5, "lat": 2.5}, "h3": "8c"});
        let position: BusPositionSpeed = serde_json::from_value(position).unwrap();
        let value = Avro::new(registry).encode_value("Bus", &position).unwrap();
        RawRecord { partition: 3, offset, ..RawRecord::new("Bus", id, value, 1_574_985_599_999) }
    }

    #[test]
    fn a_record_becomes_two_lines_whatever_its_text() {
        let (registry, id) = (Registry::in_memory(), "a\"\n{\"delete\":{}}");
        let mut encoder = Encoder::new(&registry, &TopicSettings::default());
        let mut record = record(&registry, id, 42);
        for day in ["20191128", "20191129"] {
            let lines = String::from_utf8(encoder.encode(&record).unwrap().unwrap()).unwrap();
            let lines: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
            let action = json!({"_index": format!("bus-{day}"), "_id": format!("Bus-{day}+3+42")});
            assert_eq!((lines.len(), &lines[0]["index"]), (2, &action));
            assert_eq!((&lines[1]["id"], &lines[1]["bearing"]), (&json!(id), &Value::Null));
            record.timestamp += 1;
        }
    }

    #[test]
    fn a_result_of_the_job_has_one_document_wherever_and_whenever_it_is_written() {
        let (registry, id) = (Registry::in_memory(), "a\"\n");
        let names = TopicSettings { enriched_topic: "Bus".into(), ..TopicSettings::default() };
        let mut encoder = Encoder::new(&registry, &names);
        for (offset, timestamp) in [(1, 1_574_985_599_999), (2, 1_700_000_000_000)] {
            let record = RawRecord { timestamp, ..record(&registry, id, offset) };
            let lines = String::from_utf8(encoder.encode(&record).unwrap().unwrap()).unwrap();
            let action: Value = lines.lines().next().unwrap().parse().unwrap();
            let expected = json!({
                "_index": "bus-19700101",
                "_id": format!("Bus-19700101+{id}+5"),
                "version": 1,
                "version_type": "external_gte",
            });
            assert_eq!(action["index"], expected);
        }
    }

    #[test]
    fn junk_and_undated_records_are_rejected() {
        let registry = Registry::in_memory();
        let good = record(&registry, "7", 0);
        let reason = |record| {
            Encoder::new(&registry, &TopicSettings::default())
                .encode(&record)
                .unwrap()
                .unwrap_err()
                .reason
        };
        assert_eq!(reason(RawRecord { timestamp: -1, ..good.clone() }), "invalid-timestamp");
        for length in 0..good.value.as_ref().unwrap().len() {
            let value = good.value.as_ref().map(|bytes| bytes[..length].to_vec());
            assert_eq!(reason(RawRecord { value, ..good.clone() }), "undecodable");
        }
    }

    #[test]
    fn only_an_error_that_blames_the_document_rejects_it() {
        let verdict = |status: u16, kind: &str| {
            let item =
                json!({"index": {"status": status, "error": {"type": kind, "reason": null}}});
            verdicts(json!({"items": [item]}).to_string().as_bytes(), 1).unwrap().remove(0)
        };
        assert!(matches!(verdict(400, "document_parsing_exception"), Verdict::Rejected(_)));
        for (status, kind) in [
            (429, "es_rejected_execution_exception"),
            (503, "unavailable_shards_exception"),
            (403, "cluster_block_exception"),
            (400, "index_closed_exception"),
            (404, "index_not_found_exception"),
        ] {
            assert!(matches!(verdict(status, kind), Verdict::Retry(_)), "{kind}");
        }
    }

    #[test]
    fn a_cluster_that_is_out_of_shards_costs_no_document() {
        let is_retried = |kind: &str, reason: &str| {
            let item = json!({"index": {"status": 400, "error": {"type": kind, "reason": reason}}});
            let reply = json!({"items": [item]}).to_string();
            matches!(verdicts(reply.as_bytes(), 1).unwrap()[0], Verdict::Retry(_))
        };
        let full = "Validation Failed: 1: this action would add [1] shards, but this cluster \
                    currently has [1000]/[1000] maximum normal shards open;";
        let illegal = "illegal_argument_exception";
        assert!(is_retried(illegal, full) && is_retried("validation_exception", full));
        assert!(is_retried(illegal, "pipeline with id [geo] does not exist"));
        assert!(!is_retried(illegal, "Document contains at least one immense term"));
        assert!(!is_retried("mapper_parsing_exception", "Preview of field's value: 'shards open'"));
    }

    #[test]
    fn a_reply_must_account_for_every_document() {
        for reply in ["<html>", "{}", r#"{"items": [{"index": {"status": 201}}]}"#] {
            assert!(verdicts(reply.as_bytes(), 2).is_err(), "{reply}");
        }
    }
}
