//! Many records in one message of a repartition topic. A Kafka client's work for a message is
//! several times ours for a record, and nobody else reads these topics.
//!
//! A pack has no key, the header `__kstreams.pack` with the format byte, and as its value one
//! [`Entry`] after another, in postcard. A message without that header is one plain record.

use serde::{Deserialize, Serialize, Serializer};

use crate::processor::Origin;
use crate::record::RecordView;
use crate::{Error, Headers, Result};

const HEADER: &str = "__kstreams.pack";
const FORMAT: u8 = 1;
/// A pack is sent before it passes this, so only a larger record makes a larger message.
const PACK_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    /// From the entry before, or from 0.
    timestamp_step: i64,
    #[serde(borrow)]
    key: Option<Slice<'a>>,
    value: Option<Slice<'a>>,
    headers: Vec<(&'a str, Option<Slice<'a>>)>,
    source: Option<Source<'a>>,
}

#[derive(Serialize, Deserialize)]
struct Source<'a> {
    /// The topic and partition, if they are not those of the source before.
    #[serde(borrow)]
    place: Option<(&'a str, i32)>,
    offset_step: i64,
    /// From the entry's own.
    timestamp_step: i64,
}

/// Written in one piece, where a plain slice would go byte by byte.
#[derive(Clone, Copy, Deserialize)]
struct Slice<'a>(&'a [u8]);

impl Serialize for Slice<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.0)
    }
}

/// The records for one partition that are yet to be sent.
#[derive(Default)]
pub struct Pack {
    bytes: Vec<u8>,
    /// Of the last entry, and of the last source.
    timestamp: i64,
    place: (String, i32),
    offset: i64,
}

impl Pack {
    pub fn has_room_for(&self, record: &RecordView<'_>) -> bool {
        self.bytes.len() + record.size() <= PACK_BYTES
    }

    pub fn add(&mut self, record: &RecordView<'_>) {
        let source = record.source.map(|&Origin { topic, partition, offset, timestamp }| {
            let has_moved = self.place.1 != partition || self.place.0 != topic;
            if has_moved {
                topic.clone_into(&mut self.place.0);
                self.place.1 = partition;
            }
            Source {
                place: has_moved.then_some((topic, partition)),
                offset_step: step(&mut self.offset, offset),
                timestamp_step: timestamp.wrapping_sub(record.timestamp),
            }
        });
        let entry = Entry {
            timestamp_step: step(&mut self.timestamp, record.timestamp),
            key: record.key.map(Slice),
            value: record.value.map(Slice),
            headers: record.headers.iter().map(|(name, value)| (name, value.map(Slice))).collect(),
            source,
        };
        postcard::to_io(&entry, &mut self.bytes).expect("a vector takes any entry");
    }

    /// Hands `send` the message, unless it is empty, and begins the next.
    pub fn send(
        &mut self,
        (topic, partition): (&str, i32),
        tidings: Option<&[u8]>,
        send: impl FnOnce(RecordView<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.bytes.is_empty() {
            return Ok(());
        }
        let mut headers = Headers::default();
        headers.add(HEADER, [FORMAT]);
        tidings.into_iter().for_each(|value| headers.add(super::tidings::HEADER, value));
        let (value, timestamp, headers) = (Some(&self.bytes[..]), self.timestamp.max(0), &headers);
        let (offset, key, source) = (0, None, None);
        send(RecordView { topic, partition, offset, key, value, timestamp, headers, source })?;
        self.bytes.clear();
        self.bytes.shrink_to(2 * PACK_BYTES);
        *self = Self { bytes: std::mem::take(&mut self.bytes), ..Self::default() };
        Ok(())
    }
}

fn step(last: &mut i64, next: i64) -> i64 {
    next.wrapping_sub(std::mem::replace(last, next))
}

/// Visits the records of a message from a repartition topic. Each has the message's offset.
pub fn unpack(
    message: &RecordView<'_>,
    mut visit: impl FnMut(&RecordView<'_>) -> Result<()>,
) -> Result<()> {
    let Some(format) = message.headers.last(HEADER) else { return visit(message) };
    let unreadable = |cause: &dyn std::fmt::Display| {
        let RecordView { topic, partition, offset, .. } = message;
        Error::doubt(
            format_args!("{topic}-{partition} cannot be read at offset {offset}: {cause}"),
            "run the release that wrote it until the topic is read to its end, or reset the \
             application",
        )
    };
    if format != [FORMAT] {
        return Err(unreadable(&"its format is a later one"));
    }
    let (mut rest, mut timestamp) = (message.value.unwrap_or_default(), 0i64);
    let mut origin = Origin { topic: "", partition: 0, offset: 0, timestamp: 0 };
    while !rest.is_empty() {
        let entry: Entry<'_>;
        (entry, rest) = postcard::take_from_bytes(rest).map_err(|cause| unreadable(&cause))?;
        timestamp = timestamp.wrapping_add(entry.timestamp_step);
        if let Some(source) = &entry.source {
            (origin.topic, origin.partition) =
                source.place.unwrap_or((origin.topic, origin.partition));
            origin.offset = origin.offset.wrapping_add(source.offset_step);
            origin.timestamp = timestamp.wrapping_add(source.timestamp_step);
        }
        let owned = |&(name, value): &(&str, Option<Slice<'_>>)| {
            (name.to_owned(), value.map(|it| it.0.to_vec()))
        };
        visit(&RecordView {
            key: entry.key.map(|it| it.0),
            value: entry.value.map(|it| it.0),
            timestamp,
            headers: &entry.headers.iter().map(owned).collect(),
            source: entry.source.is_some().then_some(&origin),
            ..*message
        })?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option::of;
    use proptest::prelude::*;

    use super::*;
    use crate::RawRecord;

    type Sourced = (RawRecord, Option<(String, i32, i64, i64)>);

    fn packed(records: &[Sourced]) -> RawRecord {
        let (mut pack, mut message) = (Pack::default(), RawRecord::default());
        for (record, source) in records {
            let source = source.as_ref().map(|&(ref topic, partition, offset, timestamp)| Origin {
                topic,
                partition,
                offset,
                timestamp,
            });
            pack.add(&RecordView { source: source.as_ref(), ..record.view() });
        }
        let keep = |sent: RecordView<'_>| {
            message = sent.to_raw();
            Ok(())
        };
        pack.send(("", 0), None, keep).unwrap();
        message
    }

    fn unpacked(message: &RawRecord) -> Result<Vec<Sourced>> {
        let mut records = Vec::new();
        unpack(&message.view(), |record| {
            let source =
                record.source.map(|at| (at.topic.into(), at.partition, at.offset, at.timestamp));
            records.push((record.to_raw(), source));
            Ok(())
        })?;
        Ok(records)
    }

    fn record() -> impl Strategy<Value = Sourced> {
        let bytes = || of(vec(any::<u8>(), 0..4));
        let source = of(("[ab]?", 0..2, any::<i64>(), any::<i64>()));
        (bytes(), bytes(), any::<i64>(), vec(("[hé]?", bytes()), 0..3), source).prop_map(
            |(key, value, timestamp, headers, source)| {
                let headers = headers.into_iter().collect();
                (RawRecord { key, value, timestamp, headers, ..RawRecord::default() }, source)
            },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn records_come_out_as_they_went_in(records in vec(record(), 1..8)) {
            let mut message = packed(&records);
            prop_assert_eq!(unpacked(&message).unwrap(), records);
            message.value.as_mut().unwrap().pop();
            prop_assert!(unpacked(&message).is_err());
        }
    }

    #[test]
    fn the_format_is_fixed_and_a_plain_record_is_read_as_itself() {
        let plain = RawRecord::new("", "k", "v", 3);
        let mut message = packed(&[(plain.clone(), Some(("t".into(), 1, 2, 4)))]);
        assert_eq!(
            message.value.as_deref().unwrap(),
            b"\x06\x01\x01k\x01\x01v\0\x01\x01\x01t\x02\x04\x02"
        );
        assert_eq!(unpacked(&plain).unwrap(), [(plain, None)]);
        message.headers.add(HEADER, [FORMAT + 1]);
        assert!(unpacked(&message).unwrap_err().to_string().contains("a later one"));
    }
}
