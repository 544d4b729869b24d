//! Aggregating a table by a new key: an update takes the old row out and puts the new one in.

use std::sync::Arc;

use super::adder::{Adder, aggregating, counting, reducing};
use super::rows::{Change, Rows};
use super::view::view_of;
use super::{Grouped, KStream, KTable};
use crate::processor::{Context, Data, Processor, Punctuation};
use crate::serdes::{Codec, Place, Serde, SerdeError};
use crate::state::Store;
use crate::{Headers, Record, Result};

type Subtractor<K, V, A> = Arc<dyn Fn(&K, V, A) -> A + Send + Sync>;

/// A table that is ready to be aggregated by a new key. See [`KTable::group_by`].
#[derive(Clone)]
pub struct KGroupedTable<K, V> {
    changes: KStream<K, Change<V>>,
    pub(super) serdes: Grouped<K, V>,
}

impl<K: Data, V: Data> KTable<K, V> {
    /// Gives each row a new key and value to be aggregated by. [`KGroupedTable::count`] has an
    /// example.
    pub fn group_by<KOut: Data + PartialEq, VOut: Data>(
        &self,
        select: impl Fn(&K, V) -> (KOut, VOut) + Send + Sync + 'static,
        serdes: Grouped<KOut, VOut>,
    ) -> KGroupedTable<KOut, VOut> {
        let changes = self.changes.step(
            "KTABLE-SELECT",
            move |context, Record { key, value, timestamp, headers }| {
                let mut send = |key, new, old| {
                    context.forward(Record {
                        key,
                        value: Change { new, old },
                        timestamp,
                        headers: headers.clone(),
                    })
                };
                match (
                    value.old.map(|old| select(&key, old)),
                    value.new.map(|new| select(&key, new)),
                ) {
                    // One record, so that no result is ever seen with the row missing.
                    (Some((from, old)), Some((to, new))) if from == to => {
                        send(to, Some(new), Some(old))
                    }
                    (old, new) => {
                        old.map_or(Ok(()), |(from, old)| send(from, None, Some(old)))?;
                        new.map_or(Ok(()), |(to, new)| send(to, Some(new), None))
                    }
                }
            },
        );
        KGroupedTable { changes: changes.rekeyed(), serdes }
    }
}

impl<K: Data, V: Data> KGroupedTable<K, V> {
    /// The number of rows in each group.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let prices = builder.table("in", Consumed::with(Utf8, Long), &Store::in_memory("prices", Utf8, Long));
    /// let grouped = prices.group_by(|_item, price| ("all".to_owned(), price), Grouped::with(Utf8, Long));
    /// let table = grouped.count(&Store::in_memory("items", Utf8, Long));
    /// table.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, 7] {
    ///     driver.input("in", Utf8, Long).pipe("key", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [1, 1]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn count(&self, store: &Store<K, i64>) -> KTable<K, i64> {
        self.fold(counting(), Arc::new(|_, _, count| count - 1), store)
    }

    /// Combines the rows of each group. `subtract` undoes `add`.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let prices = builder.table("in", Consumed::with(Utf8, Long), &Store::in_memory("prices", Utf8, Long));
    /// # let grouped = prices.group_by(|_item, price| ("all".to_owned(), price), Grouped::with(Utf8, Long));
    /// let table = grouped.reduce(|sum, n| sum + n, |sum, n| sum - n, &Store::in_memory("sum", Utf8, Long));
    /// table.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, 7] {
    ///     driver.input("in", Utf8, Long).pipe("key", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 7]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn reduce(
        &self,
        add: impl Fn(V, V) -> V + Send + Sync + 'static,
        subtract: impl Fn(V, V) -> V + Send + Sync + 'static,
        store: &Store<K, V>,
    ) -> KTable<K, V> {
        self.fold(reducing(add), Arc::new(move |_, value, so_far| subtract(so_far, value)), store)
    }

    /// Folds the rows of each group into an aggregate that begins as `start()`.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let prices = builder.table("in", Consumed::with(Utf8, Long), &Store::in_memory("prices", Utf8, Long));
    /// # let grouped = prices.group_by(|_item, price| ("all".to_owned(), price), Grouped::with(Utf8, Long));
    /// let left = Store::in_memory("budget-left", Utf8, Long);
    /// let table = grouped.aggregate(|| 100, |_, price, left| left - price, |_, price, left| left + price, &left);
    /// table.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, 7] {
    ///     driver.input("in", Utf8, Long).pipe("key", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [95, 93]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn aggregate<A: Data>(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        subtract: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        store: &Store<K, A>,
    ) -> KTable<K, A> {
        self.fold(aggregating(start, add), Arc::new(subtract), store)
    }

    /// The changes for the aggregation with this store.
    pub(super) fn input(&self, store: &str) -> KStream<K, Change<V>> {
        let change = Codec::new(ChangeSerde(self.serdes.value.clone()));
        self.changes.by_key(store, &self.serdes.key, &change)
    }

    fn fold<A: Data>(
        &self,
        add: Adder<K, V, A>,
        subtract: Subtractor<K, V, A>,
        store: &Store<K, A>,
    ) -> KTable<K, A> {
        let (view, input) = (view_of(store), self.input(store.name()));
        let store = store.clone();
        let changes = input.attach("KTABLE-AGGREGATE", move |setup| Refold {
            add: add.clone(),
            subtract: subtract.clone(),
            rows: Rows::new(setup, &store),
        });
        KTable { changes, view }
    }
}

struct Refold<K, V, A> {
    add: Adder<K, V, A>,
    subtract: Subtractor<K, V, A>,
    rows: Rows<K, A>,
}

impl<K: Data, V: Data, A: Data> Processor<K, Change<V>, K, Change<A>> for Refold<K, V, A> {
    fn process(
        &mut self,
        context: &mut Context<'_, K, Change<A>>,
        record: Record<K, Change<V>>,
    ) -> Result<()> {
        let Record { key, value: change, timestamp, headers } = record;
        if self.rows.store.is_null(&key) {
            return context.drop_null_key();
        }
        let (old, timestamp) = self.rows.aggregate_so_far(context, &key, timestamp)?;
        let mut new = old.clone();
        if let Some(removed) = change.old {
            new = new.map(|so_far| (self.subtract)(&key, removed, so_far));
        }
        if let Some(added) = change.new {
            new = self.add.add(context, &key, added, new)?;
        }
        self.rows.store.write(&key, new.as_ref(), timestamp)?;
        context.forward(Record { key, value: Change { new, old }, timestamp, headers })
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, Change<A>>, _: Punctuation) -> Result<()> {
        self.rows.sweep(context)
    }
}

/// A change in a repartition topic: the format byte, then the new and the old value. Each is a
/// big-endian 4-byte length and its bytes, with -1 for no row and -2 for a null value.
#[derive(Clone)]
struct ChangeSerde<V>(Codec<V>);

const FORMAT: u8 = 1;
const NO_ROW: i32 = -1;
const NULL: i32 = -2;

impl<V: Data> Serde for ChangeSerde<V> {
    type Item = Change<V>;

    fn serialize(
        &mut self,
        place: Place<'_>,
        change: &Change<V>,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        out.push(FORMAT);
        for value in [&change.new, &change.old] {
            match value.as_ref().map(|value| self.0.try_encode(place, value)).transpose()? {
                Some(Some(bytes)) => {
                    out.extend((bytes.len() as i32).to_be_bytes().iter().chain(bytes))
                }
                Some(None) => out.extend(NULL.to_be_bytes()),
                None => out.extend(NO_ROW.to_be_bytes()),
            }
        }
        Ok(())
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<Change<V>, SerdeError> {
        let malformed = || SerdeError::invalid("not a table change");
        let mut rest = bytes.strip_prefix(&[FORMAT]).ok_or_else(malformed)?;
        let mut next = || {
            let (length, after) = rest.split_first_chunk().ok_or_else(malformed)?;
            rest = after;
            let value = match i32::from_be_bytes(*length) {
                NO_ROW => return Ok(None),
                NULL => None,
                length => Some(rest.split_off(..length as usize).ok_or_else(malformed)?),
            };
            self.0.decode_input(place, value, headers).map(Some)
        };
        Ok(Change { new: next()?, old: next()? })
    }
}
