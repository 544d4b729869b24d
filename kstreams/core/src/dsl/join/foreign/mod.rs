//! Joining each row of a table to the row of another that it names.
//!
//! ```text
//! left ─ request ─▶ <name>-requests ─▶ subscriptions ─▶ <name>-replies ─▶ resolve ─▶ result
//!                             right ─▶ (beside the right table)           (beside the left)
//! ```
//!
//! Replies from different partitions can overtake each other. So a reply names its foreign key, and
//! counts only if the left row still has that one. It is joined with the left row as it is then.
//! Replies for one foreign key come in order, and every request is answered, so the last reply that
//! counts has the last rows of both tables. No value is compared, so none need serialize the same
//! way twice.

mod left;
mod messages;
mod right;

use std::sync::Arc;

use self::left::{Requester, Resolver};
use self::messages::{Names, Reply};
use self::right::Subscriptions;
use super::Side;
use super::tables::refuse_merged;
use crate::dsl::Grouped;
use crate::dsl::parked::unpack;
use crate::dsl::view::{Reader, view_of};
use crate::processor::{Data, Partitions, Placing};
use crate::serdes::{Bytes, Codec};
use crate::state::{Store, StoreSpec};
use crate::topology::Timing;
use crate::{KStream, KTable, Record};

/// The foreign key that a left row names.
type Select<K, L, KR> = Arc<dyn Fn(&K, &L) -> Option<KR> + Send + Sync>;
/// The joined row, if these rows give one.
type Joiner<L, R, V> = Arc<dyn Fn(L, Option<R>) -> Option<V> + Send + Sync>;

/// What the three processors of one join are made from.
struct Plan<K, L, KR, R, V> {
    select: Select<K, L, KR>,
    join: Joiner<L, R, V>,
    keeps_unmatched: bool,
    left: Reader<K, L>,
    right: Reader<KR, R>,
    foreign_key: Codec<KR>,
    right_value: Codec<R>,
    results: Store<K, V>,
    subscriptions: Arc<StoreSpec>,
}

impl<K: Data, V: Data> KTable<K, V> {
    /// Joins each row to the row of `other` whose key `select` gives, and keeps the results in
    /// `store` under this table's keys. A change on either side updates them. `select` may return
    /// an `Option`; a row with no foreign key, or no partner, has no result.
    ///
    /// The tables may have different partition counts, or be the same table. On Kafka a result
    /// follows a change of this table by two commits, and may be passed on more than once.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let orders = builder.table("orders", Consumed::with(Utf8, Utf8), &Store::in_memory("o", Utf8, Utf8));
    /// # let prices = builder.table("prices", Consumed::with(Utf8, Long), &Store::in_memory("p", Utf8, Long));
    /// let bills = Store::in_memory("bills", Utf8, Long);
    /// let joined = orders.join_by_foreign_key(&prices, |_, item| item.clone(), |_, price| price, &bills);
    /// # joined.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("orders", Utf8, Utf8).pipe("order-1", "tea")?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 3)?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 4)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [3, 4]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn join_by_foreign_key<KR: Data, R: Data, VOut: Data, F: Into<Option<KR>>>(
        &self,
        other: &KTable<KR, R>,
        select: impl Fn(&K, &V) -> F + Send + Sync + 'static,
        join: impl Fn(V, R) -> VOut + Send + Sync + 'static,
        store: &Store<K, VOut>,
    ) -> KTable<K, VOut> {
        let select = Arc::new(move |key: &K, row: &V| select(key, row).into());
        let join = Arc::new(move |left, right: Option<R>| Some(join(left, right?)));
        self.join_foreign(other, select, (join, false), store)
    }

    /// As [`join_by_foreign_key`](Self::join_by_foreign_key), but every row of this table has a
    /// result.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let orders = builder.table("orders", Consumed::with(Utf8, Utf8), &Store::in_memory("o", Utf8, Utf8));
    /// # let prices = builder.table("prices", Consumed::with(Utf8, Long), &Store::in_memory("p", Utf8, Long));
    /// # let bills = Store::in_memory("bills", Utf8, Long);
    /// let joined = orders.left_join_by_foreign_key(&prices, |_, item| item.clone(), |_, price| price.unwrap_or(-1), &bills);
    /// # joined.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("orders", Utf8, Utf8).pipe("order-1", "tea")?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 3)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [-1, 3]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn left_join_by_foreign_key<KR: Data, R: Data, VOut: Data, F: Into<Option<KR>>>(
        &self,
        other: &KTable<KR, R>,
        select: impl Fn(&K, &V) -> F + Send + Sync + 'static,
        join: impl Fn(V, Option<R>) -> VOut + Send + Sync + 'static,
        store: &Store<K, VOut>,
    ) -> KTable<K, VOut> {
        let select = Arc::new(move |key: &K, row: &V| select(key, row).into());
        let join = Arc::new(move |left, right| Some(join(left, right)));
        self.join_foreign(other, select, (join, true), store)
    }

    fn join_foreign<KR: Data, R: Data, VOut: Data>(
        &self,
        other: &KTable<KR, R>,
        select: Select<K, V, KR>,
        (join, keeps_unmatched): (Joiner<V, R, VOut>, bool),
        store: &Store<K, VOut>,
    ) -> KTable<K, VOut> {
        let (Some(_), Some(foreign_key)) = (&self.view.key, other.view.key.clone()) else {
            let problem = "it cannot join windows, which expire with no deletion; put them in a \
                           table with to_stream().repartition(..).to_table(..)";
            return self.refused_join(problem, store);
        };
        let Some(right_value) = other.view.value.clone() else {
            let problem = "the other table's values are computed, and have no serde to be sent \
                           with; map them in the join, or store them with to_stream().to_table(..)";
            return self.refused_join(problem, store);
        };
        let subscriptions = StoreSpec::in_memory(&format!("{}-subscriptions", store.name()));
        let plan = Arc::new(Plan {
            select,
            join,
            keeps_unmatched,
            left: self.view.current.clone(),
            right: other.view.current.clone(),
            foreign_key,
            right_value,
            results: store.clone(),
            subscriptions: StoreSpec { persistent: store.spec.persistent, ..subscriptions }.into(),
        });
        let replies = answer(&self.request(&plan), other, &plan);
        let changes = replies.attach("KTABLE-FK-JOIN", move |setup| Resolver::new(setup, &plan));
        refuse_merged(&changes, self, other);
        KTable { changes, view: view_of(store) }
    }

    fn request<KR: Data, R: Data, VOut: Data>(
        &self,
        plan: &Arc<Plan<K, V, KR, R, VOut>>,
    ) -> KStream<Option<KR>, Vec<u8>> {
        let serdes = Grouped { key: plan.foreign_key.optional(), value: Codec::new(Bytes) };
        let (topic, plan) = (Names::requests(&plan.results), plan.clone());
        let requests =
            self.changes.attach("KTABLE-FK-REQUEST", move |setup| Requester::new(setup, &plan));
        requests.rekeyed().repartition(&topic, serdes)
    }

    fn refused_join<VOut: Data>(&self, problem: &str, store: &Store<K, VOut>) -> KTable<K, VOut> {
        let changes = self.changes.step("KTABLE-FK-JOIN", |_, _| Ok(()));
        changes.report(problem);
        KTable { changes, view: view_of(store) }
    }
}

/// The replies, each in the partition of its left row, wherever its producer has put that.
fn answer<K: Data, L: Data, KR: Data, R: Data, V: Data>(
    requests: &KStream<Option<KR>, Vec<u8>>,
    right: &KTable<KR, R>,
    plan: &Arc<Plan<K, L, KR, R, V>>,
) -> KStream<Vec<u8>, Vec<u8>> {
    let (topic, plan) = (Names::replies(&plan.results), plan.clone());
    let requests = requests.step("KTABLE-FK-JOINTHIS", |context, record| {
        context.forward(record.map_value(Side::Left))
    });
    let changes = right.changes.step("KTABLE-FK-JOINOTHER", |context, record| {
        let Record { key, value, timestamp, headers } = record;
        let value = Side::<Vec<u8>, _>::Right(value.new);
        context.forward(Record { key: Some(key), value, timestamp, headers })
    });
    let replies = requests
        .attach("KTABLE-FK-SUBSCRIPTIONS", move |setup| Subscriptions::new(setup, &plan))
        .timed(Timing::Delays);
    replies.also_from(&changes);
    let to_left_row = Placing::<Vec<u8>, Vec<u8>>::by(|topic, record, _| {
        let reply = unpack::<Reply<'_>>(&record.value, topic);
        reply.map_or(Partitions::ByKey, |reply| Partitions::One(reply.partition))
    });
    replies.through(&topic, Grouped::with(Bytes, Bytes), to_left_row).mark_as_partitioned()
}
