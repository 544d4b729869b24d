//! Joining two tables by key: a change on either side looks up the other.

use std::sync::Arc;

use super::{Side, attach_both};
use crate::dsl::rows::Change;
use crate::dsl::view::{Expired, Lookup, View};
use crate::processor::{Context, Data, Processor};
use crate::topology::{Graph, NodeSpec};
use crate::{KStream, KTable, Record, Result};

/// The joined row, if these rows give one.
type Joiner<L, R, V> = Arc<dyn Fn(Option<L>, Option<R>) -> Option<V> + Send + Sync>;

struct TableJoin<K, L, R, V> {
    left: Lookup<K, L>,
    right: Lookup<K, R>,
    join: Joiner<L, R, V>,
}

impl<K: Data, L: Data, R: Data, V: Data> Processor<K, Side<Change<L>, Change<R>>, K, Change<V>>
    for TableJoin<K, L, R, V>
{
    fn process(
        &mut self,
        context: &mut Context<'_, K, Change<V>>,
        record: Record<K, Side<Change<L>, Change<R>>>,
    ) -> Result<()> {
        let Record { key, value, timestamp, headers } = record;
        let (new, old, other_time) = match value {
            Side::Left(change) => {
                let (other, time) = (self.right)(&key)?.unzip();
                ((self.join)(change.new, other.clone()), (self.join)(change.old, other), time)
            }
            Side::Right(change) => {
                let (other, time) = (self.left)(&key)?.unzip();
                ((self.join)(other.clone(), change.new), (self.join)(other, change.old), time)
            }
        };
        if other_time.is_none() && new.is_none() && old.is_none() {
            return Ok(());
        }
        let timestamp = timestamp.max(other_time.unwrap_or(timestamp));
        context.forward(Record { key, value: Change { new, old }, timestamp, headers })
    }
}

impl<K: Data, V: Data> KTable<K, V> {
    /// A row for each key that both tables have.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stock = builder.table("stock", Consumed::with(Utf8, Long), &Store::in_memory("s", Utf8, Long));
    /// # let prices = builder.table("prices", Consumed::with(Utf8, Long), &Store::in_memory("p", Utf8, Long));
    /// let joined = stock.join(&prices, |count, price| count * price);
    /// # joined.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 3)?;
    /// driver.input("stock", Utf8, Long).pipe("tea", 2)?;
    /// driver.input("stock", Utf8, Long).pipe("milk", 1)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [6]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn join<R: Data, VOut: Data>(
        &self,
        other: &KTable<K, R>,
        join: impl Fn(V, R) -> VOut + Send + Sync + 'static,
    ) -> KTable<K, VOut> {
        self.join_rows(other, Arc::new(move |left, right| Some(join(left?, right?))))
    }

    /// A row for each key of this table.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stock = builder.table("stock", Consumed::with(Utf8, Long), &Store::in_memory("s", Utf8, Long));
    /// # let prices = builder.table("prices", Consumed::with(Utf8, Long), &Store::in_memory("p", Utf8, Long));
    /// let joined = stock.left_join(&prices, |count, price| count * price.unwrap_or(0));
    /// # joined.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 3)?;
    /// driver.input("stock", Utf8, Long).pipe("tea", 2)?;
    /// driver.input("stock", Utf8, Long).pipe("milk", 1)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [6, 0]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn left_join<R: Data, VOut: Data>(
        &self,
        other: &KTable<K, R>,
        join: impl Fn(V, Option<R>) -> VOut + Send + Sync + 'static,
    ) -> KTable<K, VOut> {
        self.join_rows(other, Arc::new(move |left, right| Some(join(left?, right))))
    }

    /// A row for each key of either table.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stock = builder.table("stock", Consumed::with(Utf8, Long), &Store::in_memory("s", Utf8, Long));
    /// # let prices = builder.table("prices", Consumed::with(Utf8, Long), &Store::in_memory("p", Utf8, Long));
    /// let joined = stock.outer_join(&prices, |count, price| count.unwrap_or(0) * price.unwrap_or(0));
    /// # joined.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("prices", Utf8, Long).pipe("tea", 3)?;
    /// driver.input("stock", Utf8, Long).pipe("tea", 2)?;
    /// driver.input("stock", Utf8, Long).pipe("milk", 1)?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [0, 6, 0]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn outer_join<R: Data, VOut: Data>(
        &self,
        other: &KTable<K, R>,
        join: impl Fn(Option<V>, Option<R>) -> VOut + Send + Sync + 'static,
    ) -> KTable<K, VOut> {
        self.join_rows(
            other,
            Arc::new(move |left, right| {
                (left.is_some() || right.is_some()).then(|| join(left, right))
            }),
        )
    }

    fn join_rows<R: Data, VOut: Data>(
        &self,
        other: &KTable<K, R>,
        join: Joiner<V, R, VOut>,
    ) -> KTable<K, VOut> {
        let (left, right) = (self.view.current.clone(), other.view.current.clone());
        let create = Arc::new(move |setup: &mut crate::processor::Setup<'_>, expired| TableJoin {
            left: left(setup, expired),
            right: right(setup, expired),
            join: join.clone(),
        });
        let viewed = create.clone();
        let mut view = View::<K, VOut>::new(move |setup, expired| {
            let mut tables = viewed(setup, expired);
            Box::new(move |key| {
                let ((left, left_time), (right, right_time)) =
                    ((tables.left)(key)?.unzip(), (tables.right)(key)?.unzip());
                Ok((tables.join)(left, right).zip(left_time.max(right_time)))
            })
        });
        view.key = self.view.key.clone().filter(|_| other.view.key.is_some());
        let (changes, _) =
            attach_both(&self.changes, &other.changes, "KTABLE-JOIN", move |setup| {
                create(setup, Expired::KeptUntilDeleted)
            });
        refuse_self_join(
            &mut changes.graph.borrow_mut(),
            changes.node,
            [self.changes.node, other.changes.node],
        );
        refuse_merged(&changes, self, other);
        KTable { changes, view }
    }
}

/// A join that saw a row before its change would pass on wrong old values.
pub(super) fn refuse_merged<K: Data, V: Data, L, KR, R>(
    join: &KStream<K, V>,
    left: &KTable<K, L>,
    right: &KTable<KR, R>,
) {
    if left.view.is_ahead_of_changes || right.view.is_ahead_of_changes {
        join.report("one of its tables has merged updates; call merge_updates after the join");
    }
}

/// If one write to a store changes both sides, each side finds the other's new row where it needs
/// the old one. Deletions would be lost, and aggregates of the result would be wrong.
fn refuse_self_join(graph: &mut Graph, join: usize, sides: [usize; 2]) {
    let Some(reader) = graph.nodes.get(join) else { return };
    let [left, right] = sides.map(|side| graph.upstream(side));
    let feeding_both = left.intersection(&right).filter_map(|&node| graph.nodes.get(node));
    if let Some(store) = feeding_both.flat_map(NodeSpec::stores).find(|it| reader.uses(&it.name)) {
        let problem = format!(
            "both tables change with the store {}; compute the row with map_values instead",
            store.name
        );
        graph.report(join, problem);
    }
}
