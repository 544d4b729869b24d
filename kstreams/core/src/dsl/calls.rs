//! The async operators.

use std::sync::Arc;
use std::time::Duration;

use super::KStream;
use crate::processor::{Calling, Data, Function, Rules};
use crate::serdes::Serde;
use crate::state::Store;
use crate::topology::{Keying, Timing};
use crate::{Failure, OnError};

const MAX_CONCURRENCY: usize = 1_000_000;

/// How an async operator makes its calls, and the store in which records wait for their results.
///
/// The name is part of the changelog topic. The serdes are for the operator's input.
#[derive(Clone)]
#[must_use]
pub struct Calls<K, V> {
    store: Store<K, V>,
    rules: Rules,
}

impl<K: Data, V: Data> Calls<K, V> {
    /// With a store on disk.
    pub fn persistent(name: &str, key: impl Serde<Item = K>, value: impl Serde<Item = V>) -> Self {
        Self::waiting_in(Store::persistent(name, key, value))
    }

    /// With a store in memory. On Kafka that is as safe; the embedded runner loses it when it stops.
    pub fn in_memory(name: &str, key: impl Serde<Item = K>, value: impl Serde<Item = V>) -> Self {
        Self::waiting_in(Store::in_memory(name, key, value))
    }

    fn waiting_in(store: Store<K, V>) -> Self {
        let (timeout, on_error) = (Duration::from_secs(60), OnError::retry());
        let rules =
            Rules { concurrency: 500, capacity: None, timeout, on_error, may_overlap: false };
        Self { store, rules }
    }

    /// The most calls at once, for the whole instance. Default: 500.
    pub fn concurrency(mut self, calls: usize) -> Self {
        self.rules.concurrency = calls;
        self
    }

    /// A task takes no more input while this many records, or 8 MiB, wait for their results.
    /// Default: four times the concurrency, and at least 2,000.
    pub fn capacity(mut self, records: usize) -> Self {
        self.rules.capacity = Some(records);
        self
    }

    /// A call that takes longer is dropped, and fails with [`TimedOut`](crate::TimedOut). It may be
    /// longer than the transaction timeout. Default: 60 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.rules.timeout = timeout;
        self
    }

    /// What becomes of a record whose call fails. Default: [`OnError::retry`].
    pub fn on_error(mut self, on_error: OnError) -> Self {
        self.rules.on_error = on_error;
        self
    }

    /// Lets one key have several calls at once, which suits lookups with few keys. Its results still
    /// come in order. Without this, a call starts when the key's last one has ended.
    pub fn overlap_within_key(mut self) -> Self {
        self.rules.may_overlap = true;
        self
    }

    fn problem(&self) -> Option<String> {
        let Rules { concurrency, capacity, timeout, .. } = self.rules;
        match () {
            () if !(1..=MAX_CONCURRENCY).contains(&concurrency) => {
                Some(format!("the concurrency must be from 1 to {MAX_CONCURRENCY}"))
            }
            () if capacity == Some(0) => Some("the capacity must be at least 1".into()),
            () if timeout.is_zero() => Some("the timeout must be more than zero".into()),
            () => None,
        }
    }
}

impl<K: Data, V: Data> KStream<K, V> {
    /// Replaces each value with the result of an async call. Many calls run at once, and each key's
    /// results keep their order. A result is passed on exactly once, but after a failure or a
    /// rebalance its call may be made again.
    ///
    /// The call can use tokio's sockets and timers. It runs on the worker's thread, so it must not
    /// block.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream
    ///     .map_values_async(
    ///         async |_key, value| {
    ///             tokio::time::sleep(std::time::Duration::from_millis(1)).await;
    ///             Ok(value.checked_mul(2).ok_or("too large")?)
    ///         },
    ///         Calls::in_memory("calls", Utf8, Long).on_error(OnError::dead_letter()),
    ///     )
    ///     .to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [1, i64::MAX, 3] {
    ///     driver.input("in", Utf8, Long).pipe("a", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [2, 6]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn map_values_async<VOut: Data>(
        &self,
        call: impl AsyncFn(K, V) -> Result<VOut, Failure> + Send + Sync + 'static,
        calls: Calls<K, V>,
    ) -> KStream<K, VOut> {
        let (call, problem) = (Arc::new(call), calls.problem());
        let function: Function<K, V, VOut> = Arc::new(move |key, value| {
            let call = call.clone();
            Box::pin(async move { call(key, value).await })
        });
        let results = self.attach("KSTREAM-ASYNC", move |setup| {
            Calling::new(setup, &calls.store, &calls.rules, function.clone())
        });
        problem.into_iter().for_each(|problem| results.report(problem));
        results.edit_node(|node| node.keying = Keying::Passes);
        results.timed(Timing::Delays)
    }

    /// As [`map_values_async`](Self::map_values_async), for a new key and value. The order is kept
    /// within the old key.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream
    ///     .map_async(async |key, value| Ok((value, key)), Calls::in_memory("calls", Utf8, Long))
    ///     .to("out", Produced::with(Long, Utf8));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [7] {
    ///     driver.input("in", Utf8, Long).pipe("a", value)?;
    /// }
    /// assert_eq!(driver.output("out", Long, Utf8).pairs()?, [(7, "a".to_owned())]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn map_async<KOut: Data, VOut: Data>(
        &self,
        call: impl AsyncFn(K, V) -> Result<(KOut, VOut), Failure> + Send + Sync + 'static,
        calls: Calls<K, V>,
    ) -> KStream<KOut, VOut> {
        self.map_values_async(call, calls).map(|_, pair| pair)
    }

    /// As [`map_values_async`](Self::map_values_async), for any number of values.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream
    ///     .flat_map_values_async(async |_key, value| Ok(0..value), Calls::in_memory("calls", Utf8, Long))
    ///     .to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [0, 2] {
    ///     driver.input("in", Utf8, Long).pipe("a", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [0, 1]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn flat_map_values_async<VOut: Data, I: IntoIterator<Item = VOut>>(
        &self,
        call: impl AsyncFn(K, V) -> Result<I, Failure> + Send + Sync + 'static,
        calls: Calls<K, V>,
    ) -> KStream<K, VOut> {
        let all = async move |key, value| Ok(Vec::from_iter(call(key, value).await?));
        self.map_values_async(all, calls).flat_map_values(|_, values| values)
    }

    /// As [`map_values_async`](Self::map_values_async), keeping the records that pass `test`.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream
    ///     .filter_async(async |_key, value| Ok(value > 1), Calls::in_memory("calls", Utf8, Long))
    ///     .to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [1, 2] {
    ///     driver.input("in", Utf8, Long).pipe("a", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn filter_async(
        &self,
        test: impl AsyncFn(K, V) -> Result<bool, Failure> + Send + Sync + 'static,
        calls: Calls<K, V>,
    ) -> Self {
        let kept = async move |key, value: V| Ok(test(key, value.clone()).await?.then_some(value));
        self.flat_map_values_async(kept, calls)
    }

    /// As [`map_values_async`](Self::map_values_async), for a call that has only an effect, such as
    /// a write to a database. It is made at least once.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// let (sender, received) = std::sync::mpsc::channel();
    /// let calls = Calls::in_memory("calls", Utf8, Long);
    /// stream.foreach_async(async move |_key, value| Ok(sender.send(value)?), calls);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [1, 2] {
    ///     driver.input("in", Utf8, Long).pipe("a", value)?;
    /// }
    /// assert_eq!(Vec::from_iter(received.try_iter()), [1, 2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn foreach_async(
        &self,
        act: impl AsyncFn(K, V) -> Result<(), Failure> + Send + Sync + 'static,
        calls: Calls<K, V>,
    ) {
        self.map_values_async(act, calls);
    }
}
