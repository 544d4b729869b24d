//! The stateless operators that can fail.

use std::sync::Arc;

use crate::processor::{Attempts, Context, Data, FromFn};
use crate::{Failure, KStream, OnError, Record, Result};

impl<K: Data, V: Data> KStream<K, V> {
    fn try_step<KOut: Data, VOut: Data>(
        &self,
        kind: &str,
        on_error: OnError,
        step: impl Fn(&Attempts, &mut Context<'_, KOut, VOut>, Record<K, V>) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> KStream<KOut, VOut> {
        let step = Arc::new(step);
        self.attach(kind, move |setup| {
            let (step, attempts) = (step.clone(), Attempts::new(on_error.clone(), setup.name()));
            FromFn::new(move |context, record| step(&attempts, context, record))
        })
    }

    /// As [`map_values`](Self::map_values), with a function that can fail. `?` takes any error.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// stream
    ///     .try_map_values(|_key, text| Ok(text.parse::<i64>()?), OnError::dead_letter())
    ///     .to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for text in ["1", "two", "3"] {
    ///     driver.input("in", Utf8, Utf8).pipe("a", text)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [1, 3]);
    /// assert_eq!(driver.counts().dead_lettered, 1);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_map_values<VOut: Data>(
        &self,
        map: impl Fn(&K, V) -> Result<VOut, Failure> + Send + Sync + 'static,
        on_error: OnError,
    ) -> KStream<K, VOut> {
        self.try_step("KSTREAM-MAPVALUES", on_error, move |attempts, context, record| {
            let Record { key, value, timestamp, headers } = record;
            match attempts.run(context, value, |value| map(&key, value))? {
                Some(value) => context.forward(Record { key, value, timestamp, headers }),
                None => Ok(()),
            }
        })
    }

    /// As [`map`](Self::map), with a function that can fail.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// stream
    ///     .try_map(|key, text| Ok((text.parse::<i64>()?, key)), OnError::skip())
    ///     .to("out", Produced::with(Long, Utf8));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for text in ["1", "two"] {
    ///     driver.input("in", Utf8, Utf8).pipe("a", text)?;
    /// }
    /// assert_eq!(driver.output("out", Long, Utf8).pairs()?, [(1, "a".to_owned())]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_map<KOut: Data, VOut: Data>(
        &self,
        map: impl Fn(K, V) -> Result<(KOut, VOut), Failure> + Send + Sync + 'static,
        on_error: OnError,
    ) -> KStream<KOut, VOut> {
        let mapped = self.try_step("KSTREAM-MAP", on_error, move |attempts, context, record| {
            let Record { key, value, timestamp, headers } = record;
            match attempts.run(context, (key, value), |(key, value)| map(key, value))? {
                Some((key, value)) => context.forward(Record { key, value, timestamp, headers }),
                None => Ok(()),
            }
        });
        mapped.rekeyed()
    }

    /// As [`select_key`](Self::select_key), with a function that can fail.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// stream
    ///     .try_select_key(|_key, text| Ok(text.parse::<i64>()?), OnError::skip())
    ///     .to("out", Produced::with(Long, Utf8));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for text in ["1", "two"] {
    ///     driver.input("in", Utf8, Utf8).pipe("a", text)?;
    /// }
    /// assert_eq!(driver.output("out", Long, Utf8).pairs()?, [(1, "1".to_owned())]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_select_key<KOut: Data>(
        &self,
        select: impl Fn(K, &V) -> Result<KOut, Failure> + Send + Sync + 'static,
        on_error: OnError,
    ) -> KStream<KOut, V> {
        self.try_map(move |key, value| Ok((select(key, &value)?, value)), on_error)
    }

    /// As [`filter`](Self::filter), with a function that can fail.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// stream
    ///     .try_filter(|_key, text| Ok(text.parse::<i64>()? > 1), OnError::skip())
    ///     .to("out", Produced::with(Utf8, Utf8));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for text in ["1", "two", "3"] {
    ///     driver.input("in", Utf8, Utf8).pipe("a", text)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Utf8).values()?, ["3"]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_filter(
        &self,
        test: impl Fn(&K, &V) -> Result<bool, Failure> + Send + Sync + 'static,
        on_error: OnError,
    ) -> Self {
        self.try_step("KSTREAM-FILTER", on_error, move |attempts, context, record| {
            match attempts.run(context, (), |()| test(&record.key, &record.value))? {
                Some(true) => context.forward(record),
                _ => Ok(()),
            }
        })
    }

    /// As [`flat_map_values`](Self::flat_map_values), with a function that can fail.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// stream
    ///     .try_flat_map_values(|_key, text| Ok(0..text.parse::<i64>()?), OnError::skip())
    ///     .to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for text in ["two", "3"] {
    ///     driver.input("in", Utf8, Utf8).pipe("a", text)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [0, 1, 2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_flat_map_values<VOut: Data, I: IntoIterator<Item = VOut>>(
        &self,
        map: impl Fn(&K, V) -> Result<I, Failure> + Send + Sync + 'static,
        on_error: OnError,
    ) -> KStream<K, VOut> {
        self.try_step("KSTREAM-FLATMAPVALUES", on_error, move |attempts, context, record| {
            let Record { key, value, timestamp, headers } = record;
            let values = attempts.run(context, value, |value| map(&key, value))?;
            values.into_iter().flatten().try_for_each(|value| {
                let (key, headers) = (key.clone(), headers.clone());
                context.forward(Record { key, value, timestamp, headers })
            })
        })
    }

    /// As [`flat_map`](Self::flat_map), with a function that can fail.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// stream
    ///     .try_flat_map(|key, text| Ok([(key, text.parse()?), ("all".to_owned(), 1)]), OnError::skip())
    ///     .to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for text in ["two", "3"] {
    ///     driver.input("in", Utf8, Utf8).pipe("a", text)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [3, 1]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_flat_map<KOut: Data, VOut: Data, I: IntoIterator<Item = (KOut, VOut)>>(
        &self,
        map: impl Fn(K, V) -> Result<I, Failure> + Send + Sync + 'static,
        on_error: OnError,
    ) -> KStream<KOut, VOut> {
        let mapped =
            self.try_step("KSTREAM-FLATMAP", on_error, move |attempts, context, record| {
                let Record { key, value, timestamp, headers } = record;
                let pairs = attempts.run(context, (key, value), |(key, value)| map(key, value))?;
                pairs.into_iter().flatten().try_for_each(|(key, value)| {
                    context.forward(Record { key, value, timestamp, headers: headers.clone() })
                })
            });
        mapped.rekeyed()
    }

    /// As [`foreach`](Self::foreach), with a function that can fail.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// let (sender, received) = std::sync::mpsc::channel();
    /// stream.try_foreach(move |_key, text| Ok(sender.send(text)?), OnError::stop());
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for text in ["one", "two"] {
    ///     driver.input("in", Utf8, Utf8).pipe("a", text)?;
    /// }
    /// assert_eq!(Vec::from_iter(received.try_iter()), ["one", "two"]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_foreach(
        &self,
        act: impl Fn(K, V) -> Result<(), Failure> + Send + Sync + 'static,
        on_error: OnError,
    ) {
        self.try_step::<(), ()>("KSTREAM-FOREACH", on_error, move |attempts, context, record| {
            let pair = (record.key, record.value);
            attempts.run(context, pair, |(key, value)| act(key, value)).map(drop)
        });
    }
}
