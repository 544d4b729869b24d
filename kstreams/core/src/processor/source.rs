//! The node where bytes become typed records, where time enters, and where bad input is turned away.

use std::fmt::Display;
use std::sync::Arc;

use super::node::{Intake, Node, Source, typed_links};
use super::progress::{Name, Number, UNKNOWN};
use super::scope::{InHand, Link, Scope};
use super::{Context, Data, Factory, source_time};
use crate::record::RecordView;
use crate::serdes::{Codec, Place, SerdeError};
use crate::topology::TopicName;
use crate::{Error, Record, Result};

/// Picks a record's time from its key, value and Kafka timestamp.
pub(crate) type Extractor<K, V> = Arc<dyn Fn(&Record<K, V>) -> i64 + Send + Sync>;

pub(crate) fn source_factory<K: Data, V: Data>(
    topic: TopicName,
    key: Codec<K>,
    value: Codec<V>,
    extractor: Option<Extractor<K, V>>,
) -> Factory {
    Arc::new(move |setup, children| {
        Node::Source(Box::new(TypedSource {
            key: key.clone(),
            value: value.clone(),
            extractor: extractor.clone(),
            is_repartition: matches!(topic, TopicName::Repartition(_)),
            highest: setup.task.numbers.get(Name::highest(&topic)),
            children: typed_links(children),
        }))
    })
}

struct TypedSource<K, V> {
    key: Codec<K>,
    value: Codec<V>,
    extractor: Option<Extractor<K, V>>,
    /// The application wrote its records itself, and has checked their input.
    is_repartition: bool,
    highest: Number,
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
    fn process(&mut self, mut scope: Scope<'_>, input: &RecordView<'_>) -> Result<Intake> {
        let RecordView { topic, partition, offset, .. } = *input;
        if self.is_repartition && source_time::is_watermark_record(input) {
            return Ok(Intake::Taken);
        }
        let mut record = match self.decode(input) {
            Ok(record) => record,
            Err(SerdeError::Invalid(cause)) if self.is_repartition => {
                return Err(Error::doubt(
                    format_args!(
                        "the application cannot read its own record in {topic}-{partition} at \
                         offset {offset}: {cause}"
                    ),
                    "run the serdes that wrote it until the topic is read to its end, or reset the \
                     application",
                ));
            }
            Err(SerdeError::Invalid(cause)) => return refuse(&mut scope, "undecodable", &cause),
            Err(SerdeError::Unavailable(cause)) => {
                return Err(Error::Deferred { topic: topic.to_owned(), partition, offset, cause });
            }
        };
        let (clock, time) = (&scope.task.clock, record.timestamp);
        let wall = clock.wall.get();
        if !self.is_repartition && !(0..=wall + scope.task.max_clock_skew).contains(&time) {
            let cause = format_args!(
                "the timestamp {time} is negative or too far in the future; this host's clock \
                 says {wall}"
            );
            return refuse(&mut scope, "invalid-timestamp", &cause);
        }
        clock.stream.set(clock.stream.get().max(Some(time)));
        self.highest.raise(time);
        let source_time = match self.is_repartition {
            true => source_time::take(&mut record.headers).unwrap_or(UNKNOWN),
            false => self.highest.get(),
        };
        clock.in_hand.set(InHand { timestamp: Some(time), source_time });
        Context { scope, children: &self.children, gates: &[] }.forward(record)?;
        Ok(Intake::Taken)
    }

    fn timestamp(&mut self, input: &RecordView<'_>) -> Option<i64> {
        match self.extractor {
            Some(_) => self.decode(input).ok().map(|record| record.timestamp),
            None if self.is_repartition && source_time::is_watermark_record(input) => None,
            None => Some(input.timestamp),
        }
    }
}

fn refuse(scope: &mut Scope<'_>, reason: &'static str, cause: &dyn Display) -> Result<Intake> {
    scope.dead_letter(reason, cause).map(|()| Intake::Refused(cause.to_string()))
}
