//! The node where bytes become typed records, where time enters, and where bad input is turned away.

use std::sync::Arc;

use super::node::{Intake, Node, Source, typed_links};
use super::progress::{Name, Number, UNKNOWN};
use super::scope::{InHand, Link, Scope, TaskEnvironment};
use super::{Attempts, Context, Data, Factory, source_time};
use crate::clock::millis;
use crate::record::RecordView;
use crate::serdes::{Codec, Place, SerdeError};
use crate::topology::TopicName;
use crate::{Error, Failure, OnError, Record, Result};

/// Picks a record's time from its key, value and Kafka timestamp.
pub(crate) type Extractor<K, V> = Arc<dyn Fn(&Record<K, V>) -> i64 + Send + Sync>;

pub(crate) fn source_factory<K: Data, V: Data>(
    topic: TopicName,
    (key, value): (Codec<K>, Codec<V>),
    extractor: Option<Extractor<K, V>>,
    on_error: OnError,
) -> Factory {
    Arc::new(move |setup, children| {
        Node::Source(Box::new(TypedSource {
            key: key.clone(),
            value: value.clone(),
            extractor: extractor.clone(),
            attempts: Attempts::new(on_error.clone(), setup.name()),
            is_repartition: matches!(topic, TopicName::Repartition(_)),
            is_pattern: matches!(topic, TopicName::Pattern(_)),
            highest: setup.task.numbers.get(Name::highest(&topic)),
            children: typed_links(children),
        }))
    })
}

struct TypedSource<K, V> {
    key: Codec<K>,
    value: Codec<V>,
    extractor: Option<Extractor<K, V>>,
    attempts: Attempts,
    /// The application wrote its records itself, and has checked their input.
    is_repartition: bool,
    /// It reads many partitions, so the highest timestamp need not be from a record's own.
    is_pattern: bool,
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

    /// The record, or why it is bad input.
    #[inline]
    fn admit(
        &mut self,
        input: &RecordView<'_>,
        wall: i64,
        task: &TaskEnvironment,
    ) -> Result<Result<Record<K, V>, Failure>> {
        let RecordView { topic, partition, offset, .. } = *input;
        match self.decode(input) {
            Ok(record) if self.is_repartition => Ok(Ok(record)),
            Ok(record) if task.is_believable(record.timestamp, wall) => Ok(Ok(record)),
            Ok(record) => Ok(Err(InvalidTimestamp { timestamp: record.timestamp, wall }.into())),
            Err(SerdeError::Invalid(cause)) if self.is_repartition => Err(Error::doubt(
                format_args!(
                    "the application cannot read its own record in {topic}-{partition} at offset \
                     {offset}: {cause}"
                ),
                "run the serdes that wrote it until the topic is read to its end, or reset the \
                 application",
            )),
            Err(cause @ SerdeError::Invalid(_)) => Ok(Err(cause.into())),
            Err(SerdeError::Unavailable(cause)) => {
                Err(Error::Deferred { topic: topic.to_owned(), partition, offset, cause })
            }
        }
    }

    /// The record, if a retry admits it after all.
    #[cold]
    fn reconsider(
        &mut self,
        scope: &mut Scope<'_>,
        input: &RecordView<'_>,
        failure: Failure,
    ) -> Result<Option<Record<K, V>>> {
        let reason =
            failure.find::<InvalidTimestamp>().map_or("undecodable", |_| "invalid-timestamp");
        let (task, started) = (scope.task, scope.task.runner.uptime());
        self.attempts.clone().counted_as(reason).recover(scope, failure, |_| {
            let wall = task.clock.wall.get() + millis(task.runner.uptime() - started);
            self.admit(input, wall, task)
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the timestamp {timestamp} is negative or too far in the future; this host's clock says {wall}"
)]
struct InvalidTimestamp {
    timestamp: i64,
    wall: i64,
}

impl<K: Data, V: Data> Source for TypedSource<K, V> {
    fn process(&mut self, mut scope: Scope<'_>, input: &RecordView<'_>) -> Result<Intake> {
        if self.is_repartition && source_time::is_watermark_record(input) {
            return Ok(Intake::Taken);
        }
        let clock = &scope.task.clock;
        let mut record = match self.admit(input, clock.wall.get(), scope.task)? {
            Ok(record) => record,
            Err(failure) => match self.reconsider(&mut scope, input, failure.clone())? {
                Some(record) => record,
                None => return Ok(Intake::Refused(failure.to_string())),
            },
        };
        let time = record.timestamp;
        clock.stream.set(clock.stream.get().max(Some(time)));
        self.highest.raise(time);
        let source_time = match self.is_repartition {
            true => source_time::take(&mut record.headers).unwrap_or(UNKNOWN),
            false if self.is_pattern => UNKNOWN,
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
