//! Dead letters in Kafka Streams' form (KIP-1034): the input's own bytes, with the cause in headers.

use std::fmt::Display;

use super::Collector;
use crate::record::{BY_KEY, RecordView};
use crate::{Headers, RawRecord, Result};

const REASON: &str = "__streams.errors.exception";
const MESSAGE: &str = "__streams.errors.message";
const TOPIC: &str = "__streams.errors.topic";
const PARTITION: &str = "__streams.errors.partition";
const OFFSET: &str = "__streams.errors.offset";

/// With our headers, a larger record could pass Kafka's default limit and so block its partition.
const MAX_COPIED_BYTES: usize = 900_000;
const MAX_MESSAGE_BYTES: usize = 2000;

/// Why a record is in a dead-letter topic, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    /// `undecodable`, `invalid-timestamp`, `late`, or the reason that a processor gave.
    pub reason: String,
    /// The details.
    pub message: String,
    /// The source topic.
    pub topic: String,
    /// The source partition.
    pub partition: i32,
    /// The source offset.
    pub offset: i64,
}

impl DeadLetter {
    /// Reads the headers of `record`, or gives `None` if it is no dead letter.
    pub fn of(record: &RawRecord) -> Option<Self> {
        let text = |name| {
            record.headers.last(name).map(|bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        Some(Self {
            reason: text(REASON)?,
            message: text(MESSAGE)?,
            topic: text(TOPIC)?,
            partition: text(PARTITION)?.parse().ok()?,
            offset: text(OFFSET)?.parse().ok()?,
        })
    }

    /// The dead letter for `input`, dated `now`, to write to `topic` from outside a topology.
    pub fn record(
        topic: &str,
        now: i64,
        input: &RawRecord,
        reason: &str,
        message: &dyn Display,
    ) -> RawRecord {
        compose(topic, now, &input.view(), reason, message, |letter| letter.to_raw())
    }
}

pub(super) fn send(
    collector: &mut dyn Collector,
    topic: &str,
    now: i64,
    input: &RecordView<'_>,
    reason: &str,
    message: &dyn Display,
) -> Result<()> {
    compose(topic, now, input, reason, message, |letter| collector.collect(letter))
}

/// It is dated `now`: the input's timestamp may be the very fault, or old enough to expire it.
fn compose<T>(
    topic: &str,
    now: i64,
    input: &RecordView<'_>,
    reason: &str,
    message: &dyn Display,
    take: impl FnOnce(RecordView<'_>) -> T,
) -> T {
    let mut message = message.to_string();
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    let (key, value, mut headers) = if input.size() <= MAX_COPIED_BYTES {
        (input.key, input.value, input.headers.clone())
    } else {
        message += " (the record is too large to copy here)";
        (None, None, Headers::default())
    };
    headers.add(REASON, reason);
    headers.add(MESSAGE, message);
    let origin = input.origin();
    headers.add(TOPIC, origin.topic);
    headers.add(PARTITION, origin.partition.to_string());
    headers.add(OFFSET, origin.offset.to_string());
    let headers = &headers;
    take(RecordView {
        topic,
        partition: BY_KEY,
        offset: 0,
        key,
        value,
        timestamp: now,
        headers,
        source: None,
    })
}
