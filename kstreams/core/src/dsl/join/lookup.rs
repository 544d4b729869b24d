//! Joining a stream to a table: each record looks up the table's current row.

use std::sync::Arc;

use crate::dsl::view::{Expired, Lookup};
use crate::processor::{Context, Data, Processor};
use crate::{GlobalTable, KStream, KTable, Record, Result};

/// Finds the row for a record.
type Find<K, V, TK, T> =
    dyn Fn(&mut Lookup<TK, T>, &K, &V) -> Result<Option<(T, i64)>> + Send + Sync;

struct Enrich<K, V, TK, T, J> {
    lookup: Lookup<TK, T>,
    find: Arc<Find<K, V, TK, T>>,
    join: Arc<J>,
}

impl<K: Data, V: Data, TK: Data, T: Data, R: Data, J> Processor<K, V, K, R>
    for Enrich<K, V, TK, T, J>
where
    J: Fn(V, Option<T>) -> Option<R> + 'static,
{
    fn process(&mut self, context: &mut Context<'_, K, R>, record: Record<K, V>) -> Result<()> {
        let Record { key, value, timestamp, headers } = record;
        let row = (self.find)(&mut self.lookup, &key, &value)?.map(|(row, _)| row);
        (self.join)(value, row)
            .map_or(Ok(()), |value| context.forward(Record { key, value, timestamp, headers }))
    }
}

impl<K: Data, V: Data> KStream<K, V> {
    /// Joins each record to the table's row with its key, as of the record's turn, or of its
    /// timestamp if the table is [versioned](crate::StreamsBuilder::versioned_table). Records without
    /// one are left out. A stream whose keys have changed must be [repartitioned](Self::repartition)
    /// first.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let orders = builder.stream("orders", Consumed::with(Utf8, Long));
    /// let prices = builder.table("prices", Consumed::with(Utf8, Long), &Store::in_memory("p", Utf8, Long));
    /// let joined = orders.join_table(&prices, |count, price| count * price);
    /// # joined.to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 3)?;
    /// driver.input("orders", Utf8, Long).pipe("tea", 2)?;
    /// driver.input("orders", Utf8, Long).pipe("milk", 1)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [6]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn join_table<T: Data, R: Data>(
        &self,
        table: &KTable<K, T>,
        join: impl Fn(V, T) -> R + Send + Sync + 'static,
    ) -> KStream<K, R> {
        self.look_up_own_key(table, move |value, row| Some(join(value, row?)))
    }

    /// As [`join_table`](Self::join_table), but keeps the records that have no row.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let orders = builder.stream("orders", Consumed::with(Utf8, Long));
    /// let prices = builder.table("prices", Consumed::with(Utf8, Long), &Store::in_memory("p", Utf8, Long));
    /// let joined = orders.left_join_table(&prices, |count, price| count * price.unwrap_or(0));
    /// # joined.to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 3)?;
    /// driver.input("orders", Utf8, Long).pipe("tea", 2)?;
    /// driver.input("orders", Utf8, Long).pipe("milk", 1)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [6, 0]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn left_join_table<T: Data, R: Data>(
        &self,
        table: &KTable<K, T>,
        join: impl Fn(V, Option<T>) -> R + Send + Sync + 'static,
    ) -> KStream<K, R> {
        self.look_up_own_key(table, move |value, row| Some(join(value, row)))
    }

    /// Joins each record to the row whose key `select` gives. Records without one are left out.
    /// Nothing is repartitioned.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let orders = builder.stream("orders", Consumed::with(Utf8, Long));
    /// let prices = builder.global_table("prices", Consumed::with(Utf8, Long), &Store::in_memory("p", Utf8, Long));
    /// let joined = orders.join_global(&prices, |item, _| item.to_lowercase(), |count, price| count * price);
    /// # joined.to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 3)?;
    /// driver.input("orders", Utf8, Long).pipe("tea", 2)?;
    /// driver.input("orders", Utf8, Long).pipe("milk", 1)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [6]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn join_global<TK: Data, T: Data, R: Data>(
        &self,
        table: &GlobalTable<TK, T>,
        select: impl Fn(&K, &V) -> TK + Send + Sync + 'static,
        join: impl Fn(V, T) -> R + Send + Sync + 'static,
    ) -> KStream<K, R> {
        let find =
            move |lookup: &mut Lookup<TK, T>, key: &K, value: &V| lookup(&select(key, value));
        self.look_up(&table.0, Arc::new(find), move |value, row| Some(join(value, row?)))
    }

    /// As [`join_global`](Self::join_global), but keeps the records that have no row.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let orders = builder.stream("orders", Consumed::with(Utf8, Long));
    /// let prices = builder.global_table("prices", Consumed::with(Utf8, Long), &Store::in_memory("p", Utf8, Long));
    /// let joined = orders.left_join_global(&prices, |item, _| item.clone(), |_, price| price.unwrap_or(-1));
    /// # joined.to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 3)?;
    /// driver.input("orders", Utf8, Long).pipe("tea", 2)?;
    /// driver.input("orders", Utf8, Long).pipe("milk", 1)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [3, -1]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn left_join_global<TK: Data, T: Data, R: Data>(
        &self,
        table: &GlobalTable<TK, T>,
        select: impl Fn(&K, &V) -> TK + Send + Sync + 'static,
        join: impl Fn(V, Option<T>) -> R + Send + Sync + 'static,
    ) -> KStream<K, R> {
        let find =
            move |lookup: &mut Lookup<TK, T>, key: &K, value: &V| lookup(&select(key, value));
        self.look_up(&table.0, Arc::new(find), move |value, row| Some(join(value, row)))
    }

    fn look_up_own_key<T: Data, R: Data>(
        &self,
        table: &KTable<K, T>,
        join: impl Fn(V, Option<T>) -> Option<R> + Send + Sync + 'static,
    ) -> KStream<K, R> {
        let joined = match &table.view.history {
            Some(history) => self.look_up_as_of(history, join),
            None => self.look_up(table, Arc::new(|lookup, key, _| lookup(key)), join),
        };
        joined.check_placement([self.is_windowed, table.changes.is_windowed]);
        if self.is_rekeyed {
            joined.report("the stream's keys may have changed; call repartition or mark_as_partitioned before the join");
        }
        joined
    }

    fn look_up<TK: Data, T: Data, R: Data>(
        &self,
        table: &KTable<TK, T>,
        find: Arc<Find<K, V, TK, T>>,
        join: impl Fn(V, Option<T>) -> Option<R> + Send + Sync + 'static,
    ) -> KStream<K, R> {
        let (view, join) = (table.view.current.clone(), Arc::new(join));
        let joined = self.attach("KSTREAM-JOIN", move |setup| Enrich {
            lookup: view(setup, Expired::Gone),
            find: find.clone(),
            join: join.clone(),
        });
        joined.check_same_builder(&table.changes);
        joined
    }
}
