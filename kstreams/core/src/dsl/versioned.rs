//! Tables that keep their history, and go by timestamps in place of the order of arrival.

use std::sync::Arc;

use super::rows::Change;
use super::view::{History, View};
use super::{Consumed, KStream, KTable, StreamsBuilder};
use crate::processor::{Context, Data, Processor};
use crate::state::{VersionStore, VersionedStore, Written};
use crate::{Record, Result};

/// A change, and whether it is of the key's latest version.
type Stored<V> = (Change<V>, bool);

struct AddVersion<K, V>(VersionStore<K, V>);

impl<K: Data, V: Data> Processor<K, Option<V>, K, Stored<V>> for AddVersion<K, V> {
    fn process(
        &mut self,
        context: &mut Context<'_, K, Stored<V>>,
        record: Record<K, Option<V>>,
    ) -> Result<()> {
        if self.0.is_null(&record.key) {
            return context.drop_null_key();
        }
        let (old, time) = (self.0.get(&record.key)?.map(|old| old.value), record.timestamp);
        match self.0.write(&record.key, record.value.as_ref(), time)? {
            Written::Refused => context.refuse_as_late(
                &self.0.changelog,
                format_args!("its time is {time}, which is before its table's history"),
            ),
            written => context
                .forward(record.map_value(|new| (Change { new, old }, written == Written::Latest))),
        }
    }
}

impl StreamsBuilder {
    /// As [`table`](Self::table), but a key's row is the one with the highest timestamp, and a
    /// stream that is joined to the table sees the row of each record's own time.
    ///
    /// [`to_stream`](KTable::to_stream) has every version. Joins with other tables and
    /// [`group_by`](KTable::group_by) pass over one that is not the latest. A record from before the
    /// store's history is late, and becomes a dead letter.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let orders = builder.stream("orders", Consumed::with(Utf8, Long));
    /// let history = Store::in_memory("prices", Utf8, Long).versioned(Duration::from_secs(3600));
    /// let prices = builder.versioned_table("prices", Consumed::with(Utf8, Long), &history);
    /// orders.join_table(&prices, |count, price| count * price).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("prices", Utf8, Long).pipe_at("tea", 3, 100)?;
    /// driver.input("prices", Utf8, Long).pipe_at("tea", 5, 200)?;
    /// driver.input("orders", Utf8, Long).pipe_at("tea", 2, 150)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [6]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn versioned_table<K: Data, V: Data>(
        &self,
        topic: &str,
        consumed: Consumed<K, V>,
        store: &VersionedStore<K, V>,
    ) -> KTable<K, V> {
        self.table_from(topic, consumed, |updates| updates.add_versions(store))
    }
}

impl<K: Data, V: Data> KStream<K, Option<V>> {
    /// As [`to_table`](Self::to_table), for a [versioned table](StreamsBuilder::versioned_table).
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// let stock = Store::in_memory("stock", Utf8, Long).versioned(Duration::from_secs(3600));
    /// stream.map_values(|_, count| Some(count)).to_versioned_table(&stock);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Long).pipe_at("tea", 5, 200)?;
    /// driver.input("in", Utf8, Long).pipe_at("tea", 3, 100)?;
    /// let latest = driver.version_store(&stock)?.get(&"tea".into())?;
    /// assert_eq!(latest.map(|version| version.value), Some(5));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn to_versioned_table(&self, store: &VersionedStore<K, V>) -> KTable<K, V> {
        let (key, value) = (&store.store.key, store.store.value.optional());
        self.by_key(store.name(), key, &value).add_versions(store)
    }

    fn add_versions(&self, store: &VersionedStore<K, V>) -> KTable<K, V> {
        let [written, current, past] = [store; 3].map(Clone::clone);
        let stored =
            self.attach("KTABLE-SOURCE", move |setup| AddVersion(setup.version_store(&written)));
        let history = History {
            versions: stored.step("KTABLE-VERSIONS", |context, record| {
                context.forward(record.map_value(|(change, _)| change.new))
            }),
            past: Arc::new(move |setup| {
                let mut rows = setup.version_store(&past);
                Box::new(move |key, time| Ok(rows.as_of(key, time)?.and_then(|it| Some(it.value))))
            }),
            retention: store.retention,
        };
        let changes = stored.step("KTABLE-LATEST", |context, record| match record.value.1 {
            true => context.forward(record.map_value(|(change, _)| change)),
            false => Ok(()),
        });
        let view = View::new(move |setup, _| {
            let mut rows = setup.version_store(&current);
            Box::new(move |key| Ok(rows.get(key)?.map(|it| (it.value, it.timestamp))))
        });
        KTable {
            changes,
            view: View { history: Some(history), ..view.with_serdes_of(&store.store) },
        }
    }
}
