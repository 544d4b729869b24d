//! Records on their way from one task to another. Their bytes share buffers that are used again, so
//! a record without headers costs no allocation.

use std::ops::Range;

use crate::processor::Origin;
use crate::record::RecordView;
use crate::topology::Reader;
use crate::{Headers, Result};

#[derive(Default)]
pub(super) struct Queue {
    entries: Vec<Entry>,
    bytes: Vec<u8>,
    names: String,
}

struct Entry {
    reader: Reader,
    place: Place,
    source: Option<Place>,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
    headers: Headers,
}

/// An [`Origin`] whose topic is in `names`.
struct Place {
    topic: Range<usize>,
    partition: i32,
    offset: i64,
    timestamp: i64,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn push(&mut self, reader: Reader, record: RecordView<'_>) {
        let mut place = |Origin { topic, partition, offset, timestamp }| {
            let start = self.names.len();
            self.names.push_str(topic);
            Place { topic: start..self.names.len(), partition, offset, timestamp }
        };
        let mut keep = |bytes: &[u8]| {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(bytes);
            start..self.bytes.len()
        };
        self.entries.push(Entry {
            reader,
            place: place(RecordView { source: None, ..record }.origin()),
            source: record.source.copied().map(place),
            key: record.key.map(&mut keep),
            value: record.value.map(keep),
            headers: record.headers.clone(),
        });
    }

    /// Hands over every record, oldest first.
    pub fn drain(
        &mut self,
        mut take: impl FnMut(Reader, &RecordView<'_>) -> Result<()>,
    ) -> Result<()> {
        let origin = |Place { topic, partition, offset, timestamp }| Origin {
            topic: &self.names[topic],
            partition,
            offset,
            timestamp,
        };
        for Entry { reader, place, source, key, value, headers } in self.entries.drain(..) {
            let Origin { topic, partition, offset, timestamp } = origin(place);
            let [key, value] = [key, value].map(|range| range.map(|range| &self.bytes[range]));
            let source = source.map(origin);
            let (headers, source) = (&headers, source.as_ref());
            let record =
                RecordView { topic, partition, offset, key, value, timestamp, headers, source };
            take(reader, &record)?;
        }
        self.bytes.clear();
        self.names.clear();
        Ok(())
    }
}
