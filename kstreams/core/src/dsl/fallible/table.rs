//! Aggregations of a table that can fail.
//!
//! A row that could not be added must not be subtracted when it changes. So a second store counts
//! the rows that are left out, by their group's serialized key and a hash of their value.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_128;

use crate::dsl::adder::{Adder, try_aggregating, try_reducing};
use crate::dsl::rows::{Change, Rows};
use crate::dsl::view::view_of;
use crate::processor::{Attempts, Context, Data, Processor, Punctuation};
use crate::serdes::{Bytes, Long, Place};
use crate::state::{KeyValueStore, Store};
use crate::{Failure, Grouped, KGroupedTable, KTable, OnError, Record, Result};

type Subtract<K, V, A> = Arc<dyn Fn(&K, V, A) -> Result<A, Failure> + Send + Sync>;

impl<K: Data, V: Data> KGroupedTable<K, V> {
    /// As [`reduce`](Self::reduce), with functions that can fail. See
    /// [`try_aggregate`](Self::try_aggregate).
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let prices = builder.table("in", Consumed::with(Utf8, Long), &Store::in_memory("prices", Utf8, Long));
    /// # let grouped = prices.group_by(|_item, price| ("all".to_owned(), price), Grouped::with(Utf8, Long));
    /// let sum = Store::in_memory("sum", Utf8, Long);
    /// let add = |sum: i64, price| Ok(sum.checked_add(price).ok_or("too large")?);
    /// grouped.try_reduce(add, |sum, price| Ok(sum - price), OnError::skip(), &sum);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (item, price) in [("tea", 5), ("gold", i64::MAX), ("gold", 7)] {
    ///     driver.input("in", Utf8, Long).pipe(item, price)?;
    /// }
    /// assert_eq!(driver.store(&sum)?.get(&"all".into())?, Some(12));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_reduce(
        &self,
        add: impl Fn(V, V) -> Result<V, Failure> + Send + Sync + 'static,
        subtract: impl Fn(V, V) -> Result<V, Failure> + Send + Sync + 'static,
        on_error: OnError,
        store: &Store<K, V>,
    ) -> KTable<K, V> {
        let add = try_reducing(add, on_error.clone(), store.name());
        self.try_fold(add, Arc::new(move |_, value, all| subtract(all, value)), on_error, store)
    }

    /// As [`aggregate`](Self::aggregate), with functions that can fail.
    ///
    /// A row that `add` gives up on is left out until it changes, and `subtract` never sees it. The
    /// store `<name>-left-out` knows such rows by their bytes, so equal values must serialize
    /// equally, which a `HashMap` does not. `subtract` is retried as `add` is, but to give it up
    /// would leave the aggregate wrong, so that stops the instance.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let prices = builder.table("in", Consumed::with(Utf8, Utf8), &Store::in_memory("prices", Utf8, Utf8));
    /// # let grouped = prices.group_by(|_item, price| ("all".to_owned(), price), Grouped::with(Utf8, Utf8));
    /// let sum = Store::in_memory("sum", Utf8, Long);
    /// grouped.try_aggregate(
    ///     || 0,
    ///     |_, price, sum| Ok(sum + price.parse::<i64>()?),
    ///     |_, price, sum| Ok(sum - price.parse::<i64>()?),
    ///     OnError::dead_letter(),
    ///     &sum,
    /// );
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (item, price) in [("tea", "5"), ("milk", "free"), ("milk", "2")] {
    ///     driver.input("in", Utf8, Utf8).pipe(item, price)?;
    /// }
    /// assert_eq!(driver.store(&sum)?.get(&"all".into())?, Some(7));
    /// assert_eq!(driver.counts().dead_lettered, 1);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_aggregate<A: Data>(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> Result<A, Failure> + Send + Sync + 'static,
        subtract: impl Fn(&K, V, A) -> Result<A, Failure> + Send + Sync + 'static,
        on_error: OnError,
        store: &Store<K, A>,
    ) -> KTable<K, A> {
        let add = try_aggregating(start, add, on_error.clone(), store.name());
        self.try_fold(add, Arc::new(subtract), on_error, store)
    }

    fn try_fold<A: Data>(
        &self,
        add: Adder<K, V, A>,
        subtract: Subtract<K, V, A>,
        on_error: OnError,
        store: &Store<K, A>,
    ) -> KTable<K, A> {
        let mut left_out = Store::in_memory(&format!("{}-left-out", store.name()), Bytes, Long);
        Arc::make_mut(&mut left_out.spec).persistent = store.spec.persistent;
        let node = format!("the subtraction from {}", store.name());
        let subtractions = Attempts::new(on_error, &node).never_passing_over();
        let (view, store, serdes) = (view_of(store), store.clone(), self.serdes.clone());
        let changes = self.input(store.name()).attach("KTABLE-AGGREGATE", move |setup| TryRefold {
            add: add.clone(),
            subtract: subtract.clone(),
            subtractions: subtractions.clone(),
            rows: Rows::new(setup, &store),
            left_out: setup.store(&left_out),
            serdes: serdes.clone(),
        });
        KTable { changes, view }
    }
}

struct TryRefold<K, V, A> {
    add: Adder<K, V, A>,
    subtract: Subtract<K, V, A>,
    subtractions: Attempts,
    rows: Rows<K, A>,
    left_out: KeyValueStore<Vec<u8>, i64>,
    serdes: Grouped<K, V>,
}

impl<K, V, A> TryRefold<K, V, A> {
    /// Changes how many such rows are left out, and says whether any was before.
    fn count_left_out(&mut self, key: &K, value: &V, by: i64) -> Result<bool> {
        let topic = &self.left_out.changelog.clone();
        let value = self.serdes.value.encode(Place::value(topic), value)?.map_or(0, xxh3_128);
        let key = self.serdes.key.encode(Place::key(topic), key)?.unwrap_or_default();
        let row = [key, &value.to_be_bytes()].concat();
        let before = self.left_out.get(&row)?.unwrap_or(0);
        match before + by {
            ..0 => {}
            0 => self.left_out.delete(&row)?,
            count => self.left_out.put(&row, &count)?,
        }
        Ok(before > 0)
    }
}

impl<K: Data, V: Data, A: Data> Processor<K, Change<V>, K, Change<A>> for TryRefold<K, V, A> {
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
        let mut new = None;
        if let Some(removed) = change.old
            && !self.count_left_out(&key, &removed, -1)?
            && let Some(so_far) = old.clone()
        {
            let subtract = |(removed, so_far)| (self.subtract)(&key, removed, so_far);
            new = self.subtractions.run(context, (removed, so_far), subtract)?;
        }
        if let Some(added) = change.new {
            let so_far = new.as_ref().or(old.as_ref()).cloned();
            match self.add.add(context, &key, added.clone(), so_far)? {
                Some(sum) => new = Some(sum),
                None => drop(self.count_left_out(&key, &added, 1)?),
            }
        }
        if new.is_none() {
            return Ok(());
        }
        self.rows.store.write(&key, new.as_ref(), timestamp)?;
        context.forward(Record { key, value: Change { new, old }, timestamp, headers })
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, Change<A>>, _: Punctuation) -> Result<()> {
        self.rows.sweep(context)
    }
}
