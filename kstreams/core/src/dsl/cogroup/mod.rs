//! Aggregating several streams into one value for each key.
//!
//! The inputs are merged into one stream of [`Contribution`]s, which an ordinary aggregation folds.
//! So they share its store and, for windows, its time.

mod contribution;
mod windowed;

use std::rc::Rc;
use std::sync::Arc;

use self::contribution::{Contribution, Input, LateSerde};
pub use self::windowed::{SessionCogroupedStream, WindowedCogroupedStream};
use super::{Grouped, KGroupedStream, KStream, KTable};
use crate::processor::{Data, Setup};
use crate::serdes::Codec;
use crate::state::Store;

/// Builds an input's contributions, given the store's name.
type Contribute<K, A> = Rc<dyn Fn(&str) -> KStream<K, Contribution<K, A>>>;

/// Grouped streams that are ready to be aggregated together. See [`KGroupedStream::cogroup`].
#[derive(Clone)]
pub struct CogroupedStream<K, A> {
    first: Contribute<K, A>,
    others: Vec<Contribute<K, A>>,
    key: Codec<K>,
}

impl<K: Data, V: Data> KGroupedStream<K, V> {
    /// Begins an aggregation of several streams with the same type of key, each with a function of
    /// its own that adds its values. Their topics need equal partition counts. An input whose keys
    /// have changed is repartitioned through a topic named after the store and the input's number.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// let deposits = builder.stream("deposits", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let letters = builder.stream("letters", Consumed::with(Utf8, Utf8)).group_by_key(Grouped::with(Utf8, Utf8));
    /// let balances = deposits
    ///     .cogroup(|_, amount, balance| balance + amount)
    ///     .cogroup(&letters, |_, _letter, balance| balance - 2)
    ///     .aggregate(|| 0, &Store::in_memory("balances", Utf8, Long));
    /// # balances.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("deposits", Utf8, Long).pipe("account", 50)?;
    /// driver.input("letters", Utf8, Utf8).pipe("account", "statement")?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [50, 48]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn cogroup<A: Data>(
        &self,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
    ) -> CogroupedStream<K, A> {
        let key = self.serdes.key.clone();
        CogroupedStream { first: self.contribute(0, add), others: Vec::new(), key }
    }

    fn contribute<A: Data>(
        &self,
        number: usize,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
    ) -> Contribute<K, A> {
        let (grouped, add) = (self.clone(), Arc::new(add));
        Rc::new(move |store| {
            let (add, codec) = (add.clone(), grouped.serdes.value.clone());
            let create = move |_: &mut Setup<'_>| Input::new(number, add.clone(), codec.clone());
            grouped.input(&format!("{store}-{number}")).attach("COGROUPKSTREAM-INPUT", create)
        })
    }
}

impl<K: Data, A: Data> CogroupedStream<K, A> {
    /// Takes in one more stream. [`KGroupedStream::cogroup`] has an example.
    #[must_use]
    pub fn cogroup<V: Data>(
        mut self,
        other: &KGroupedStream<K, V>,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
    ) -> Self {
        self.others.push(other.contribute(self.others.len() + 1, add));
        self
    }

    /// Folds the values of each key into an aggregate that begins as `start()`.
    /// [`KGroupedStream::cogroup`] has an example.
    pub fn aggregate(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        store: &Store<K, A>,
    ) -> KTable<K, A> {
        self.merged(store.name()).aggregate(start, Contribution::add, store)
    }

    fn merged(&self, store: &str) -> KGroupedStream<K, Contribution<K, A>> {
        let mut all = (self.first)(store);
        for other in self.others.iter().map(|contribute| contribute(store)) {
            let placements = [all.is_windowed, other.is_windowed];
            all = all.merge(&other);
            all.check_placement(placements);
        }
        all.group_by_key(Grouped { key: self.key.clone(), value: Codec::new(LateSerde::new()) })
    }
}
