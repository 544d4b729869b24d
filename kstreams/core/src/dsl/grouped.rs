//! Aggregating a stream by key.

use super::adder::{Adder, aggregating, counting, reducing};
use super::rows::{Change, Rows};
use super::view::view_of;
use super::{Grouped, KStream, KTable};
use crate::processor::{Context, Data, Processor, Punctuation};
use crate::state::Store;
use crate::{Record, Result};

/// A stream that is ready to be aggregated by key. Records with a null key are dropped, and counted
/// as `null-key`.
#[derive(Clone)]
pub struct KGroupedStream<K, V> {
    pub(super) stream: KStream<K, V>,
    pub(super) serdes: Grouped<K, V>,
}

impl<K: Data, V: Data> KStream<K, V> {
    /// Groups by the current key. If that may have changed, each aggregation first repartitions
    /// through a topic named after its store. [`KGroupedStream::count`] has an example.
    pub fn group_by_key(&self, serdes: Grouped<K, V>) -> KGroupedStream<K, V> {
        KGroupedStream { stream: self.clone(), serdes }
    }

    /// Groups by a new key.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// let votes = Store::in_memory("votes", Utf8, Long);
    /// stream.group_by(|_voter, choice| choice.clone(), Grouped::with(Utf8, Utf8)).count(&votes);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let mut input = driver.input("in", Utf8, Utf8);
    /// input.pipe("voter-1", "tea")?;
    /// input.pipe("voter-2", "tea")?;
    /// assert_eq!(driver.store(&votes)?.get(&"tea".into())?, Some(2));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn group_by<KOut: Data>(
        &self,
        select: impl Fn(K, &V) -> KOut + Send + Sync + 'static,
        serdes: Grouped<KOut, V>,
    ) -> KGroupedStream<KOut, V> {
        self.select_key(select).group_by_key(serdes)
    }
}

impl<K: Data, V: Data> KGroupedStream<K, V> {
    /// The number of records of each key.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// let table = stream.group_by_key(Grouped::with(Utf8, Long)).count(&Store::in_memory("n", Utf8, Long));
    /// table.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, 7] {
    ///     driver.input("in", Utf8, Long).pipe("key", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [1, 2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn count(&self, store: &Store<K, i64>) -> KTable<K, i64> {
        self.fold(counting(), store)
    }

    /// Combines the values of each key, starting with the first.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let table = grouped.reduce(i64::max, &Store::in_memory("highest", Utf8, Long));
    /// table.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, 3, 7] {
    ///     driver.input("in", Utf8, Long).pipe("key", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 5, 7]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn reduce(
        &self,
        reduce: impl Fn(V, V) -> V + Send + Sync + 'static,
        store: &Store<K, V>,
    ) -> KTable<K, V> {
        self.fold(reducing(reduce), store)
    }

    /// Folds the values of each key into an aggregate that begins as `start()`.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let balances = Store::in_memory("balances", Utf8, Long);
    /// let table = grouped.aggregate(|| 100, |_account, spent, balance| balance - spent, &balances);
    /// table.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, 7] {
    ///     driver.input("in", Utf8, Long).pipe("key", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [95, 88]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn aggregate<A: Data>(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        store: &Store<K, A>,
    ) -> KTable<K, A> {
        self.fold(aggregating(start, add), store)
    }

    pub(super) fn fold<A: Data>(&self, add: Adder<K, V, A>, store: &Store<K, A>) -> KTable<K, A> {
        let (view, input, store) = (view_of(store), self.input(store.name()), store.clone());
        let changes = input.attach("KSTREAM-AGGREGATE", move |setup| Fold {
            add: add.clone(),
            rows: Rows::new(setup, &store),
        });
        KTable { changes, view }
    }

    /// The records for the aggregation with this store.
    pub(super) fn input(&self, store: &str) -> KStream<K, V> {
        self.stream.by_key(store, &self.serdes.key, &self.serdes.value)
    }
}

struct Fold<K, V, A> {
    add: Adder<K, V, A>,
    rows: Rows<K, A>,
}

impl<K: Data, V: Data, A: Data> Processor<K, V, K, Change<A>> for Fold<K, V, A> {
    fn process(
        &mut self,
        context: &mut Context<'_, K, Change<A>>,
        record: Record<K, V>,
    ) -> Result<()> {
        let Record { key, value, timestamp, headers } = record;
        if self.rows.store.is_null(&key) {
            return context.drop_null_key();
        }
        let (old, timestamp) = self.rows.aggregate_so_far(context, &key, timestamp)?;
        let Some(new) = self.add.add(context, &key, value, old.clone())? else { return Ok(()) };
        self.rows.store.write(&key, Some(&new), timestamp)?;
        context.forward(Record { key, value: Change { new: Some(new), old }, timestamp, headers })
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, Change<A>>, _: Punctuation) -> Result<()> {
        self.rows.sweep(context)
    }
}
