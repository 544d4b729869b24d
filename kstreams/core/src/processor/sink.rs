//! The node where typed records become bytes, and get their topic and partition.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::node::Node;
use super::scope::{Link, Receiver, Scope};
use super::{Attempts, Data, Factory, Gate, Origin, source_time};
use crate::config::{NAME_RULE, is_legal_name};
use crate::record::{BY_KEY, RecordView};
use crate::serdes::{Codec, Place, SerdeError};
use crate::topology::{TopicName, is_internal};
use crate::{Error, Failure, OnError, Record, Result};

/// Where a [partitioner](crate::Produced::partitioner) sends a record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Partitions {
    /// Where it would go without a partitioner.
    ByKey,
    /// To this partition.
    One(i32),
    /// A copy to each of these. With none, the record is dropped and counted as `no-partition`.
    Each(Vec<i32>),
}

/// Appends the name of a record's topic to an empty buffer.
pub(crate) type Chooser<K, V> =
    Arc<dyn Fn(&Record<K, V>, Option<Origin<'_>>, &mut String) + Send + Sync>;
/// Takes the topic, the record and the number of partitions.
pub(crate) type Partitioner<K, V> =
    Arc<dyn Fn(&str, &Record<K, V>, i32) -> Partitions + Send + Sync>;

pub(crate) enum Destination<K, V> {
    Named(TopicName),
    Chosen(Chooser<K, V>),
}

/// How a sink finds a record's partition.
pub(crate) struct Placing<K, V> {
    pub partitioner: Option<Partitioner<K, V>>,
    /// For a record that goes by its key and has none.
    pub keyless: i32,
}

impl<K, V> Placing<K, V> {
    pub fn by_key(keyless: i32) -> Self {
        Self { partitioner: None, keyless }
    }

    pub fn by(
        partitioner: impl Fn(&str, &Record<K, V>, i32) -> Partitions + Send + Sync + 'static,
    ) -> Self {
        Self { partitioner: Some(Arc::new(partitioner)), keyless: BY_KEY }
    }
}

pub(crate) fn sink_factory<K: Data, V: Data>(
    destination: Destination<K, V>,
    key: Codec<K>,
    value: Codec<V>,
    placing: Placing<K, V>,
    on_error: Option<OnError>,
) -> Factory {
    Arc::new(move |setup, _| {
        let (topic, chooser) = match &destination {
            Destination::Named(topic) => (topic.resolve(&setup.task.application_id), None),
            Destination::Chosen(chooser) => (String::new(), Some(chooser.clone())),
        };
        let attempts = Attempts::new(on_error.clone().unwrap_or(OnError::stop()), setup.name());
        let sink = Sink {
            attempts: attempts.counted_as("unwritable"),
            is_guarded: on_error.is_some(),
            topic,
            chooser,
            is_repartition: matches!(destination, Destination::Named(TopicName::Repartition(_))),
            gate: setup.gate(),
            key: key.clone(),
            value: value.clone(),
            placing: Placing { partitioner: placing.partitioner.clone(), ..placing },
        };
        let link: Link<K, V> = Rc::new(RefCell::new(sink));
        Node::Inner { link: Box::new(link), punctuated: None }
    })
}

struct Sink<K, V> {
    /// With a chooser, that of the record in hand.
    topic: String,
    chooser: Option<Chooser<K, V>>,
    attempts: Attempts,
    /// Whether what Kafka would refuse is found before it is sent.
    is_guarded: bool,
    is_repartition: bool,
    /// If it is a repartition that leads to windows.
    gate: Option<Rc<Gate>>,
    key: Codec<K>,
    value: Codec<V>,
    placing: Placing<K, V>,
}

impl<K, V> Sink<K, V> {
    /// Sets the topic, and finds the partitions. It comes before the serdes, whose registry subjects
    /// depend on the topic. [`Error::Refused`] is a fault of this record alone.
    fn route(&mut self, scope: &mut Scope<'_>, record: &Record<K, V>) -> Result<Partitions> {
        if let Some(choose) = &self.chooser {
            let origin = scope.input.map(RecordView::origin).filter(|origin| origin.offset >= 0);
            self.topic.clear();
            choose(record, origin, &mut self.topic);
            if !is_legal_name(&self.topic) {
                return Err(refusal(&self.topic, format!("a topic's name {NAME_RULE}")));
            }
            if is_internal(&scope.task.application_id, &self.topic) {
                return Err(refusal(&self.topic, "it is one of the application's internal topics"));
            }
        }
        // Asking first also keeps a missing topic from stalling the transaction.
        let count = scope.collector.partitions(&self.topic)?;
        let Some(partitioner) = &self.placing.partitioner else { return Ok(Partitions::ByKey) };
        let mut chosen = partitioner(&self.topic, record, count);
        let numbers = match &mut chosen {
            Partitions::ByKey => &[],
            Partitions::One(number) => std::slice::from_ref(number),
            Partitions::Each(numbers) => {
                numbers.sort_unstable();
                numbers.dedup();
                &numbers[..]
            }
        };
        match numbers.iter().find(|number| !(0..count).contains(number)) {
            Some(number) => Err(refusal(
                &self.topic,
                format!("the partitioner chose partition {number}, and the topic has {count}"),
            )),
            None => Ok(chosen),
        }
    }
}

impl<K, V> Receiver<K, V> for Sink<K, V> {
    fn receive(&mut self, mut scope: Scope<'_>, mut record: Record<K, V>) -> Result<()> {
        let Err(failure) = self.write(&mut scope, &mut record)? else { return Ok(()) };
        let attempts = self.attempts.clone();
        attempts.recover(&mut scope, failure, |scope| self.write(scope, &mut record)).map(drop)
    }
}

/// Tells the fault of one record from an error of the task.
#[cold]
fn sort(error: Error) -> Result<Result<(), Failure>> {
    match error {
        Error::Refused { .. } | Error::Serde { cause: SerdeError::Invalid(_), .. } => {
            Ok(Err(error.into()))
        }
        error => Err(error),
    }
}

impl<K, V> Sink<K, V> {
    /// After a failure, nothing has been sent or counted.
    #[inline]
    fn write(
        &mut self,
        scope: &mut Scope<'_>,
        record: &mut Record<K, V>,
    ) -> Result<Result<(), Failure>> {
        let partitions = match self.chooser.is_some() || self.placing.partitioner.is_some() {
            true => match self.route(scope, record) {
                Ok(partitions) => partitions,
                Err(error) => return sort(error),
            },
            false => Partitions::ByKey,
        };
        if matches!(&partitions, Partitions::Each(numbers) if numbers.is_empty()) {
            let mut counts = scope.task.counts.borrow_mut();
            counts.increase("no-partition", 1);
            counts.dropped += 1;
            return Ok(Ok(()));
        }
        if let Some(gate) = &self.gate {
            let time = gate.arrive(record.timestamp, &scope.task.clock);
            if gate.tolerance.is_some_and(|grace| time.saturating_sub(record.timestamp) > grace) {
                source_time::put(&mut record.headers, time);
            }
        }
        let topic = &self.topic;
        let key = self.key.encode(Place::key(topic), &record.key);
        let (key, value) = match (key, self.value.encode(Place::value(topic), &record.value)) {
            (Ok(key), Ok(value)) => (key, value),
            (Err(error), _) | (_, Err(error)) => return sort(error),
        };
        let source = scope.input.filter(|_| self.is_repartition).map(RecordView::origin);
        let output = RecordView {
            topic,
            partition: BY_KEY,
            offset: 0,
            key,
            value,
            timestamp: record.timestamp,
            headers: &record.headers,
            source: source.as_ref(),
        };
        if self.is_guarded
            && let Err(error) = scope.collector.admit(&output)?
        {
            return sort(error);
        }
        let mut send = |partition| {
            scope.task.counts.borrow_mut().produced += 1;
            scope.collector.collect(RecordView { partition, ..output })
        };
        match partitions {
            Partitions::ByKey => send(key.map_or(self.placing.keyless, |_| BY_KEY)),
            Partitions::One(number) => send(number),
            Partitions::Each(numbers) => numbers.into_iter().try_for_each(send),
        }
        .map(Ok)
    }
}

/// For a record that cannot go where it was sent. The name may come from the data.
pub(crate) fn refusal(topic: &str, cause: impl Into<String>) -> Error {
    let name = &topic[..topic.floor_char_boundary(250)];
    Error::Refused { action: format!("write to {name:?}"), cause: cause.into() }
}

pub(crate) fn refusal_to_loop(topic: &str) -> Error {
    refusal(topic, "a pattern of this topology reads it, so records could go round for ever")
}
