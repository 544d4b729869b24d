//! How topics are read and written.

use std::sync::Arc;

use crate::processor::{Data, Extractor, Partitions, Placing};
use crate::record::BY_KEY;
use crate::serdes::{Codec, Serde};
use crate::{OnError, Record};

/// Where a source begins when the application has no offsets for it. See [`Consumed::start_at`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StartAt {
    /// At the oldest record that the topic holds.
    #[default]
    Earliest,
    /// After the records that the topic holds when the application first starts.
    Latest,
    /// In each partition, at the first record whose Kafka timestamp is this or later, in epoch
    /// milliseconds. If there is none yet, at the end.
    Time(i64),
}

/// How a source topic is read.
#[derive(Clone)]
pub struct Consumed<K, V> {
    pub(super) key: Codec<K>,
    pub(super) value: Codec<V>,
    pub(super) extractor: Option<Extractor<K, V>>,
    pub(super) on_error: OnError,
    pub(super) is_created: bool,
    pub(super) start: StartAt,
}

impl<K: 'static, V: 'static> Consumed<K, V> {
    /// With these serdes. A record that they refuse goes to the dead-letter topic.
    pub fn with(key: impl Serde<Item = K>, value: impl Serde<Item = V>) -> Self {
        Self::of(Codec::new(key), Codec::new(value))
    }

    pub(super) fn of(key: Codec<K>, value: Codec<V>) -> Self {
        Self {
            key,
            value,
            extractor: None,
            on_error: OnError::dead_letter(),
            is_created: false,
            start: StartAt::Earliest,
        }
    }

    /// What becomes of a record that the serdes refuse, or whose time is invalid. The default is a
    /// dead letter.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// builder.stream("in", Consumed::with(Utf8, Long).on_error(OnError::stop()));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// let error = driver.input("in", Utf8, Utf8).pipe("sensor", "no long").unwrap_err();
    /// assert!(error.to_string().contains("in-0 at offset 0: a long has 8 bytes"));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    #[must_use]
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// Where to begin on Kafka, the first time. From then on the committed offsets decide, so a
    /// restart passes over nothing. The other runners process whatever they are handed.
    ///
    /// ```
    /// # use kstreams::prelude::*;
    /// let builder = StreamsBuilder::new();
    /// let last_hour = StartAt::Time(kstreams::now_millis() - 3_600_000);
    /// builder.stream("clicks", Consumed::with(Utf8, Utf8).start_at(last_hour));
    /// builder.stream("alarms", Consumed::with(Utf8, Utf8).start_at(StartAt::Latest));
    /// # builder.build()?;
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    #[must_use]
    pub fn start_at(self, start: StartAt) -> Self {
        Self { start, ..self }
    }

    /// Creates the topic if it does not exist, for a job that may start before its producer.
    /// Without this, a missing topic is taken for a mistake and fails the start.
    #[must_use]
    pub fn create_if_missing(self) -> Self {
        Self { is_created: true, ..self }
    }

    /// Takes each record's time, in epoch milliseconds, from the record instead of from Kafka.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// let consumed = Consumed::with(Utf8, Long).timestamp_extractor(|record| record.value);
    /// builder.stream("in", consumed).to("out", Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Long).pipe("sensor", 1234)?;
    /// assert_eq!(driver.output("out", Utf8, Long).records()?[0].timestamp, 1234);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    #[must_use]
    pub fn timestamp_extractor(
        self,
        extract: impl Fn(&Record<K, V>) -> i64 + Send + Sync + 'static,
    ) -> Self {
        Self { extractor: Some(Arc::new(extract)), ..self }
    }
}

impl<K: Data, V: Data> Consumed<K, V> {
    /// Reads a null value as `None`. A tombstone keeps its Kafka timestamp.
    pub(super) fn with_tombstones(self) -> Consumed<K, Option<V>> {
        let extractor = self.extractor.map(|extract| -> Extractor<K, Option<V>> {
            Arc::new(move |record| match record.clone() {
                Record { key, value: Some(value), timestamp, headers } => {
                    extract(&Record { key, value, timestamp, headers })
                }
                _ => record.timestamp,
            })
        });
        Consumed {
            key: self.key,
            value: self.value.optional(),
            extractor,
            on_error: self.on_error,
            is_created: self.is_created,
            start: self.start,
        }
    }
}

/// The serdes for a repartition topic.
#[derive(Clone)]
pub struct Grouped<K, V> {
    pub(super) key: Codec<K>,
    pub(super) value: Codec<V>,
}

impl<K: 'static, V: 'static> Grouped<K, V> {
    /// With these serdes.
    pub fn with(key: impl Serde<Item = K>, value: impl Serde<Item = V>) -> Self {
        Self { key: Codec::new(key), value: Codec::new(value) }
    }
}

/// How a sink topic is written.
pub struct Produced<K, V> {
    pub(super) key: Codec<K>,
    pub(super) value: Codec<V>,
    pub(super) topic_config: Vec<(String, String)>,
    pub(super) placing: Placing<K, V>,
    pub(super) on_error: Option<OnError>,
}

impl<K: 'static, V: 'static> Produced<K, V> {
    /// With these serdes.
    pub fn with(key: impl Serde<Item = K>, value: impl Serde<Item = V>) -> Self {
        Self::of(Codec::new(key), Codec::new(value))
    }

    pub(super) fn of(key: Codec<K>, value: Codec<V>) -> Self {
        Self {
            key,
            value,
            topic_config: Vec::new(),
            placing: Placing::by_key(BY_KEY),
            on_error: None,
        }
    }

    /// What becomes of failed output: a record that the serdes refuse, or that its topic would, for
    /// its size, its timestamp or its lack of a key. The default is to stop.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// builder
    ///     .stream("in", Consumed::with(Utf8, Long))
    ///     // The keys of a JSON object cannot be pairs.
    ///     .map_values(|_, n| std::collections::BTreeMap::from([((n, n), n)]))
    ///     .to("out", Produced::with(Utf8, Json::new()).on_error(OnError::dead_letter()));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Long).pipe("a", 1)?;
    /// assert_eq!(driver.counts().get("unwritable"), 1);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    #[must_use]
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error: Some(on_error), ..self }
    }

    /// Chooses each record's partitions, given the topic, the record and the topic's number of
    /// partitions. A record for a partition that does not exist is failed output.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let produced = Produced::with(Utf8, Utf8).partitioner(|_topic, record, count| {
    ///     match record.key.as_str() {
    ///         "everyone" => Partitions::Each((0..count).collect()),
    ///         _ => Partitions::ByKey,
    ///     }
    /// });
    /// let builder = StreamsBuilder::new();
    /// builder.stream("in", Consumed::with(Utf8, Utf8)).to("out", produced);
    ///
    /// let driver = TestDriver::with_config(&builder.build()?, &Config::new("news", "unused"))?;
    /// driver.input("in", Utf8, Utf8).pipe("everyone", "hello")?;
    /// assert_eq!(driver.raw_output("out").len(), 6);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    #[must_use]
    pub fn partitioner(
        self,
        choose: impl Fn(&str, &Record<K, V>, i32) -> Partitions + Send + Sync + 'static,
    ) -> Self {
        Self { placing: Placing::by(choose), ..self }
    }

    /// A setting for the topic, such as `cleanup.policy`, in case it has to be created.
    #[must_use]
    pub fn topic_config(mut self, name: &str, value: &str) -> Self {
        self.topic_config.push((name.to_owned(), value.to_owned()));
        self
    }
}
