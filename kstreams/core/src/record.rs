//! Records: typed inside a topology, bytes outside it.

use crate::processor::Origin;

/// A typed record, as processors see it.
#[derive(Clone, Debug, PartialEq)]
pub struct Record<K, V> {
    /// The key, which decides the partition.
    pub key: K,
    /// The value.
    pub value: V,
    /// Epoch milliseconds.
    pub timestamp: i64,
    /// Headers, which follow the record through the topology.
    pub headers: Headers,
}

impl<K, V> Record<K, V> {
    /// A record without headers.
    pub fn new(key: K, value: V, timestamp: i64) -> Self {
        Self { key, value, timestamp, headers: Headers::default() }
    }

    /// The same record with another value.
    pub fn map_value<W>(self, change: impl FnOnce(V) -> W) -> Record<K, W> {
        let Self { key, value, timestamp, headers } = self;
        Record { key, value: change(value), timestamp, headers }
    }
}

/// A record as a topic holds it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RawRecord {
    /// The topic that it was read from or goes to.
    pub topic: String,
    /// Where it was read. Ignored when writing: the key decides.
    pub partition: i32,
    /// Where it was read. Ignored when writing.
    pub offset: i64,
    /// The serialized key.
    pub key: Option<Vec<u8>>,
    /// The serialized value, or `None` for a tombstone.
    pub value: Option<Vec<u8>>,
    /// Epoch milliseconds.
    pub timestamp: i64,
    /// The headers.
    pub headers: Headers,
}

impl RawRecord {
    /// A record to write, without headers.
    pub fn new(
        topic: impl Into<String>,
        key: impl Into<Vec<u8>>,
        value: impl Into<Vec<u8>>,
        timestamp: i64,
    ) -> Self {
        let (key, value) = (Some(key.into()), Some(value.into()));
        Self { topic: topic.into(), key, value, timestamp, ..Self::default() }
    }

    /// The bytes in the key, value and headers.
    pub fn size(&self) -> usize {
        self.view().size()
    }

    #[doc(hidden)]
    pub fn view(&self) -> RecordView<'_> {
        RecordView {
            topic: &self.topic,
            partition: self.partition,
            offset: self.offset,
            key: self.key.as_deref(),
            value: self.value.as_deref(),
            timestamp: self.timestamp,
            headers: &self.headers,
            source: None,
        }
    }
}

/// In an outgoing [`RecordView`]: the key decides the partition.
pub const BY_KEY: i32 = -1;
/// In an outgoing [`RecordView`] of a repartition topic: every partition gets a copy.
pub(crate) const TO_ALL: i32 = -2;

/// A [`RawRecord`] that borrows its bytes from the client or from a reused buffer.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct RecordView<'a> {
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub timestamp: i64,
    pub headers: &'a Headers,
    /// In a repartition topic: the application's input that the record came from, if any.
    pub source: Option<&'a Origin<'a>>,
}

#[allow(missing_docs)]
impl<'a> RecordView<'a> {
    /// Where it, or the input that it came from, was read.
    pub fn origin(&self) -> Origin<'a> {
        let Self { topic, partition, offset, timestamp, source, .. } = *self;
        source.copied().unwrap_or(Origin { topic, partition, offset, timestamp })
    }

    pub fn to_raw(self) -> RawRecord {
        RawRecord {
            topic: self.topic.to_owned(),
            partition: self.partition,
            offset: self.offset,
            key: self.key.map(<[u8]>::to_vec),
            value: self.value.map(<[u8]>::to_vec),
            timestamp: self.timestamp,
            headers: self.headers.clone(),
        }
    }

    /// The bytes in the key, value and headers.
    pub fn size(&self) -> usize {
        let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
        let headers: usize = self.headers.iter().map(|(name, v)| name.len() + length(v)).sum();
        length(self.key) + length(self.value) + headers
    }
}

/// A record's headers, in order. A name may repeat, and a value may be null.
///
/// ```
/// let mut headers = kstreams::Headers::default();
/// headers.add("trace", "a1");
/// headers.add("trace", "b2");
/// assert_eq!(headers.last("trace"), Some(&b"b2"[..]));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Headers(Vec<(String, Option<Vec<u8>>)>);

pub(crate) static NO_HEADERS: Headers = Headers(Vec::new());

impl Headers {
    /// Appends a header.
    pub fn add(&mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) {
        self.0.push((name.into(), Some(value.into())));
    }

    /// The value of the last header with this name.
    pub fn last(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().rfind(|(found, _)| found == name)?.1.as_deref()
    }

    /// Removes every header with this name.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(found, _)| found != name);
    }

    /// Names and values, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Option<&[u8]>)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_deref()))
    }

    /// Whether there are no headers.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromIterator<(String, Option<Vec<u8>>)> for Headers {
    fn from_iter<I: IntoIterator<Item = (String, Option<Vec<u8>>)>>(headers: I) -> Self {
        Self(headers.into_iter().collect())
    }
}
