//! Aggregations that can fail. A record that is given up leaves the aggregate as it was.

use crate::dsl::adder::{try_aggregating, try_reducing};
use crate::processor::Data;
use crate::state::Store;
use crate::{Failure, KGroupedStream, KTable, OnError};

impl<K: Data, V: Data> KGroupedStream<K, V> {
    /// As [`reduce`](Self::reduce), with a function that can fail. A record that is given up leaves
    /// the aggregate as it was.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).grouped();
    /// let sums = Store::in_memory("sums", Utf8, Long);
    /// grouped.try_reduce(|a, b| Ok(a.checked_add(b).ok_or("too large")?), OnError::skip(), &sums);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, i64::MAX, 7] {
    ///     driver.input("in", Utf8, Long).pipe("key", value)?;
    /// }
    /// assert_eq!(driver.store(&sums)?.get(&"key".into())?, Some(12));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_reduce(
        &self,
        reduce: impl Fn(V, V) -> Result<V, Failure> + Send + Sync + 'static,
        on_error: OnError,
        store: &Store<K, V>,
    ) -> KTable<K, V> {
        self.fold(try_reducing(reduce, on_error, store.name()), store)
    }

    /// As [`aggregate`](Self::aggregate), with a function that can fail. A record that is given up
    /// leaves the aggregate as it was.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Utf8)).grouped();
    /// let sums = Store::in_memory("sums", Utf8, Long);
    /// grouped.try_aggregate(|| 0, |_, text, sum| Ok(sum + text.parse::<i64>()?), OnError::skip(), &sums);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for text in ["5", "many", "7"] {
    ///     driver.input("in", Utf8, Utf8).pipe("key", text)?;
    /// }
    /// assert_eq!(driver.store(&sums)?.get(&"key".into())?, Some(12));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_aggregate<A: Data>(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> Result<A, Failure> + Send + Sync + 'static,
        on_error: OnError,
        store: &Store<K, A>,
    ) -> KTable<K, A> {
        self.fold(try_aggregating(start, add, on_error, store.name()), store)
    }
}
