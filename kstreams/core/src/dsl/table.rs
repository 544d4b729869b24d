//! Tables: the latest value of each key, passed on as a stream of changes.

use std::sync::Arc;

use super::rows::{Change, Rows};
use super::view::{Derivation, View, view_of};
use super::{Consumed, KStream, StreamsBuilder};
use crate::processor::{Context, Data, Processor, Punctuation};
use crate::state::Store;
use crate::topology::{SourceKind, TopicName};
use crate::{Record, Result};

/// The latest value of each key. Every update is passed on.
#[derive(Clone)]
pub struct KTable<K, V> {
    pub(super) changes: KStream<K, Change<V>>,
    pub(super) view: View<K, V>,
}

/// A table of which every instance has all partitions, so that a stream can be joined to it by any
/// key. See [`StreamsBuilder::global_table`].
#[derive(Clone)]
pub struct GlobalTable<K, V>(pub(super) KTable<K, V>);

struct Upsert<K, V>(Rows<K, V>);

impl<K: Data, V: Data> Processor<K, Option<V>, K, Change<V>> for Upsert<K, V> {
    fn process(
        &mut self,
        context: &mut Context<'_, K, Change<V>>,
        record: Record<K, Option<V>>,
    ) -> Result<()> {
        if self.0.store.is_null(&record.key) {
            return context.drop_null_key();
        }
        let old = if context.has_children() { self.0.current(context, &record.key)? } else { None };
        self.0.store.write(&record.key, record.value.as_ref(), record.timestamp)?;
        context.forward(record.map_value(|new| Change { new, old: old.map(|(old, _)| old) }))
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, Change<V>>, _: Punctuation) -> Result<()> {
        self.0.sweep(context)
    }
}

impl StreamsBuilder {
    /// The latest value of each key of `topic`, kept in `store`. A null value deletes its key.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// let prices = Store::in_memory("prices", Utf8, Long);
    /// builder.table("in", Consumed::with(Utf8, Long), &prices);
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// let mut input = driver.input("in", Utf8, Nullable(Long));
    /// input.pipe("tea", 3)?;
    /// input.pipe("milk", 2)?;
    /// input.pipe("milk", None)?;
    /// let rows = driver.store(&prices)?.all().collect::<Result<Vec<_>, _>>()?;
    /// assert_eq!(rows, [("tea".to_owned(), 3)]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn table<K: Data, V: Data>(
        &self,
        topic: &str,
        consumed: Consumed<K, V>,
        store: &Store<K, V>,
    ) -> KTable<K, V> {
        self.table_from(topic, consumed, |updates| updates.upsert(store))
    }

    /// The table that `store` makes of the records of `topic`.
    pub(super) fn table_from<K: Data, V: Data>(
        &self,
        topic: &str,
        consumed: Consumed<K, V>,
        store: impl FnOnce(KStream<K, Option<V>>) -> KTable<K, V>,
    ) -> KTable<K, V> {
        let (topic, key) = (TopicName::External(topic.to_owned()), consumed.key.clone());
        let mut table = store(self.source(topic, SourceKind::Table, consumed.with_tombstones()));
        // The topic's bytes, and not the store's, decide which partition a key is in.
        table.view.key = Some(key);
        table
    }

    /// As [`table`](Self::table), but each instance reads every partition, and does so to the
    /// end before it processes anything else. The topic serves as the store's changelog.
    /// [`KStream::join_global`] has an example.
    pub fn global_table<K: Data, V: Data>(
        &self,
        topic: &str,
        consumed: Consumed<K, V>,
        store: &Store<K, V>,
    ) -> GlobalTable<K, V> {
        let topic = TopicName::External(topic.to_owned());
        GlobalTable(
            self.source(topic, SourceKind::Global, consumed.with_tombstones()).upsert(store),
        )
    }
}

impl<K: Data, V: Data> KStream<K, Option<V>> {
    fn upsert(&self, store: &Store<K, V>) -> KTable<K, V> {
        let (view, store) = (view_of(store), store.clone());
        KTable {
            changes: self.attach("KTABLE-SOURCE", move |setup| Upsert(Rows::new(setup, &store))),
            view,
        }
    }

    /// Reads the stream as updates of a table, where `None` deletes a key. It is repartitioned
    /// first if its keys have changed.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// let in_stock = Store::in_memory("in-stock", Utf8, Long);
    /// stream.map_values(|_, count| (count > 0).then_some(count)).to_table(&in_stock);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let mut input = driver.input("in", Utf8, Long);
    /// input.pipe("tea", 3)?;
    /// input.pipe("tea", 0)?;
    /// assert_eq!(driver.store(&in_stock)?.get(&"tea".into())?, None);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn to_table(&self, store: &Store<K, V>) -> KTable<K, V> {
        self.by_key(store.name(), &store.key, &store.value.optional()).upsert(store)
    }
}

impl<K: Data, V: Data> KTable<K, V> {
    /// The updates, with `None` for a deletion. Write them with a
    /// [`Nullable`](crate::serdes::Nullable) serde. [`filter`](Self::filter) has an example.
    pub fn to_stream(&self) -> KStream<K, Option<V>> {
        if let Some(history) = &self.view.history {
            return history.versions.step("KTABLE-TOSTREAM", |context, it| context.forward(it));
        }
        self.changes.step("KTABLE-TOSTREAM", |context, record| {
            context.forward(record.map_value(|change| change.new))
        })
    }

    /// The updates without the deletions. [`map_values`](Self::map_values) has an example.
    pub fn to_value_stream(&self) -> KStream<K, V> {
        if let Some(history) = &self.view.history {
            return history.versions.flat_map_values(|_, value| value);
        }
        self.changes.step(
            "KTABLE-TOSTREAM",
            |context, Record { key, value, timestamp, headers }| match value.new {
                Some(value) => context.forward(Record { key, value, timestamp, headers }),
                None => Ok(()),
            },
        )
    }

    /// The rows that pass `test`. A row that stops passing is deleted.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let table = builder.table("in", Consumed::with(Utf8, Long), &Store::in_memory("t", Utf8, Long));
    /// table.filter(|_, price| *price < 10).to_stream().to("out", Produced::with(Utf8, Nullable(Long)));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for price in [3, 30, 40] {
    ///     driver.input("in", Utf8, Long).pipe("tea", price)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Nullable(Long)).values()?, [Some(3), None]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn filter(&self, test: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        let mut passing = self
            .derive("KTABLE-FILTER", true, move |key, value| test(key, &value).then_some(value));
        passing.view.value = self.view.value.clone();
        passing
    }

    /// Replaces each value. The result is not stored: `map` runs again for old values and for
    /// lookups, so it must always give the same answer.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let table = builder.table("in", Consumed::with(Utf8, Long), &Store::in_memory("t", Utf8, Long));
    /// table.map_values(|_, dollars| dollars * 100).to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Long).pipe("tea", 3)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [300]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn map_values<VOut: Data>(
        &self,
        map: impl Fn(&K, V) -> VOut + Send + Sync + 'static,
    ) -> KTable<K, VOut> {
        self.derive("KTABLE-MAPVALUES", false, move |key, value| Some(map(key, value)))
    }

    fn derive<VOut: Data>(
        &self,
        kind: &str,
        skips_no_change: bool,
        row: impl Fn(&K, V) -> Option<VOut> + Send + Sync + 'static,
    ) -> KTable<K, VOut> {
        let row: Derivation<K, V, VOut> = Arc::new(row);
        let view = self.view.derive(kind, &row);
        let changes =
            self.changes.step(kind, move |context, Record { key, value, timestamp, headers }| {
                let (new, old) = (
                    value.new.and_then(|new| row(&key, new)),
                    value.old.and_then(|old| row(&key, old)),
                );
                if skips_no_change && new.is_none() && old.is_none() {
                    return Ok(());
                }
                context.forward(Record { key, value: Change { new, old }, timestamp, headers })
            });
        KTable { changes, view }
    }
}
