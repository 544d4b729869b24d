//! The library's headers on the records of a repartition topic.

use crate::Headers;
use crate::record::RecordView;

/// On a record that was so far behind its source that it may be late: the format byte, then the
/// source's time in 8 big-endian bytes.
const HEADER: &str = "__kstreams.source-time";
const FORMAT: u8 = 1;

pub(super) fn put(headers: &mut Headers, time: i64) {
    headers.add(HEADER, [&[FORMAT][..], &time.to_be_bytes()].concat());
}

pub(super) fn take(headers: &mut Headers) -> Option<i64> {
    let bytes = headers.last(HEADER)?.strip_prefix(&[FORMAT])?.try_into().ok()?;
    headers.remove(HEADER);
    Some(i64::from_be_bytes(bytes))
}

/// Version 1 of the topics carried watermarks as records of their own. They hold no data.
pub(super) fn is_watermark_record(record: &RecordView<'_>) -> bool {
    record.key.is_none() && record.headers.last("__kstreams.watermark").is_some()
}
