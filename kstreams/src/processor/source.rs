//! The node where bytes become typed records, and where bad input is turned away.

use std::sync::Arc;

use super::context::Scope;
use super::node::{Link, Node, typed_links};
use super::{Context, Data, Factory};
use crate::record::RecordView;
use crate::serdes::{Codec, Place, SerdeError};
use crate::{Error, Record, Result};

/// Picks a record's time from its key, value and Kafka timestamp.
pub(crate) type Extractor<K, V> = Arc<dyn Fn(&Record<K, V>) -> i64 + Send + Sync>;

pub(crate) trait Source {
    fn process(&mut self, scope: Scope<'_>, input: &RecordView<'_>) -> Result<()>;

    /// The time that `process` will give the record, or `None` if it will refuse it.
    fn timestamp(&mut self, input: &RecordView<'_>) -> Option<i64>;
}

pub(crate) fn source_factory<K: Data, V: Data>(
    key: Codec<K>,
    value: Codec<V>,
    extractor: Option<Extractor<K, V>>,
) -> Factory {
    Arc::new(move |_, children| {
        let (key, value, extractor) = (key.clone(), value.clone(), extractor.clone());
        Node::Source(Box::new(TypedSource {
            key,
            value,
            extractor,
            children: typed_links(children),
        }))
    })
}

struct TypedSource<K, V> {
    key: Codec<K>,
    value: Codec<V>,
    extractor: Option<Extractor<K, V>>,
    children: Vec<Link<K, V>>,
}

impl<K, V> TypedSource<K, V> {
    fn decode(&mut self, input: &RecordView<'_>) -> Result<Record<K, V>, SerdeError> {
        let mut headers = input.headers.clone();
        let key = self.key.decode_input(Place::key(input.topic), input.key, &mut headers)?;
        let value =
            self.value.decode_input(Place::value(input.topic), input.value, &mut headers)?;
        let mut record = Record { key, value, timestamp: input.timestamp, headers };
        if let Some(extractor) = &self.extractor {
            record.timestamp = extractor(&record);
        }
        Ok(record)
    }
}

impl<K: Data, V: Data> Source for TypedSource<K, V> {
    fn process(&mut self, mut scope: Scope<'_>, input: &RecordView<'_>) -> Result<()> {
        let record = match self.decode(input) {
            Ok(record) => record,
            Err(SerdeError::Invalid(cause)) => return scope.dead_letter("undecodable", &cause),
            Err(SerdeError::Unavailable(cause)) => {
                let RecordView { topic, partition, offset, .. } = *input;
                return Err(Error::Deferred { topic: topic.to_owned(), partition, offset, cause });
            }
        };
        let (clock, time) = (&scope.task.clock, record.timestamp);
        if !(0..=clock.wall.get() + scope.task.max_clock_skew).contains(&time) {
            let cause = format_args!("the timestamp {time} is negative or too far in the future");
            return scope.dead_letter("invalid-timestamp", &cause);
        }
        clock.stream.set(clock.stream.get().max(Some(time)));
        Context { scope, children: &self.children }.forward(record)
    }

    fn timestamp(&mut self, input: &RecordView<'_>) -> Option<i64> {
        match self.extractor {
            Some(_) => self.decode(input).ok().map(|record| record.timestamp),
            None => Some(input.timestamp),
        }
    }
}
