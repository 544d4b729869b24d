//! Processors that are written as closures.

use super::KStream;
use crate::processor::{Context, Data, FixedKey, FromFn, Setup};
use crate::topology::Timing;
use crate::{Record, Result};

impl<K: Data, V: Data> KStream<K, V> {
    /// As [`process`](Self::process), with a closure for a processor. `supplier` makes one for each
    /// task. Timers need a [`Processor`](crate::processor::Processor).
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// let seen = Store::in_memory("seen", Utf8, Long);
    /// let firsts = stream.process_fn(move |setup| {
    ///     let mut seen = setup.store(&seen);
    ///     move |context, record| {
    ///         if seen.get(&record.key)?.is_some() {
    ///             return Ok(());
    ///         }
    ///         seen.put(&record.key, &record.timestamp)?;
    ///         context.forward(record)
    ///     }
    /// });
    /// firsts.to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (key, value) in [("a", 1), ("a", 2), ("b", 3)] {
    ///     driver.input("in", Utf8, Long).pipe(key, value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [1, 3]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn process_fn<KOut: Data, VOut: Data, F>(
        &self,
        supplier: impl Fn(&mut Setup<'_>) -> F + Send + Sync + 'static,
    ) -> KStream<KOut, VOut>
    where
        F: FnMut(&mut Context<'_, KOut, VOut>, Record<K, V>) -> Result<()> + 'static,
    {
        self.process(move |setup| FromFn::new(supplier(setup)))
    }

    /// As [`process_fn`](Self::process_fn), but the closure can only look at the key. What it
    /// forwards gets that key, so no repartition follows.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let readings = builder.stream("in", Consumed::with(Utf8, Long));
    /// let last = Store::in_memory("last", Utf8, Long);
    /// let steps = readings.process_values(move |setup| {
    ///     let mut last = setup.store(&last);
    ///     move |context, meter, record| {
    ///         let before = last.get(meter)?.unwrap_or(0);
    ///         last.put(meter, &record.value)?;
    ///         context.forward(record.map_value(|reading| reading - before))
    ///     }
    /// });
    /// steps.to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for reading in [10, 14] {
    ///     driver.input("in", Utf8, Long).pipe("gas", reading)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [10, 4]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn process_values<VOut: Data, F>(
        &self,
        supplier: impl Fn(&mut Setup<'_>) -> F + Send + Sync + 'static,
    ) -> KStream<K, VOut>
    where
        F: FnMut(&mut Context<'_, (), VOut>, &K, Record<(), V>) -> Result<()> + 'static,
    {
        let processed = self.attach("KSTREAM-PROCESSVALUES", move |it| FixedKey::new(supplier(it)));
        processed.timed(Timing::MayRewrite)
    }
}
