//! The operators that need no state.

use std::sync::Arc;

use super::KStream;
use crate::processor::{Context, Data, FromFn};
use crate::topology::Timing;
use crate::{Record, Result};

impl<K: Data, V: Data> KStream<K, V> {
    pub(super) fn step<KOut: Data, VOut: Data>(
        &self,
        kind: &str,
        step: impl Fn(&mut Context<'_, KOut, VOut>, Record<K, V>) -> Result<()> + Send + Sync + 'static,
    ) -> KStream<KOut, VOut> {
        let step = Arc::new(step);
        self.attach(kind, move |_| {
            let step = step.clone();
            FromFn::new(move |context, record| step(context, record))
        })
    }

    /// Keeps the records that pass `test`.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream.filter(|_key, value| *value > 0).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut input, mut output) = (driver.input("in", Utf8, Long), driver.output("out", Utf8, Long));
    /// input.pipe("a", -1)?;
    /// input.pipe("a", 2)?;
    /// assert_eq!(output.values()?, [2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn filter(&self, test: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        self.step("KSTREAM-FILTER", move |context, record| match test(&record.key, &record.value) {
            true => context.forward(record),
            false => Ok(()),
        })
    }

    /// Replaces each key and value.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream.map(|key, value| (key.to_uppercase(), value + 1)).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut input, mut output) = (driver.input("in", Utf8, Long), driver.output("out", Utf8, Long));
    /// input.pipe("a", 1)?;
    /// assert_eq!(output.pairs()?, [("A".to_owned(), 2)]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn map<KOut: Data, VOut: Data>(
        &self,
        map: impl Fn(K, V) -> (KOut, VOut) + Send + Sync + 'static,
    ) -> KStream<KOut, VOut> {
        let mapped =
            self.step("KSTREAM-MAP", move |context, Record { key, value, timestamp, headers }| {
                let (key, value) = map(key, value);
                context.forward(Record { key, value, timestamp, headers })
            });
        mapped.rekeyed()
    }

    /// Replaces each value. Unlike [`map`](Self::map), it never causes a repartition.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream.map_values(|_key, value| value * 2).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut input, mut output) = (driver.input("in", Utf8, Long), driver.output("out", Utf8, Long));
    /// input.pipe("a", 21)?;
    /// assert_eq!(output.values()?, [42]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn map_values<VOut: Data>(
        &self,
        map: impl Fn(&K, V) -> VOut + Send + Sync + 'static,
    ) -> KStream<K, VOut> {
        self.step("KSTREAM-MAPVALUES", move |context, Record { key, value, timestamp, headers }| {
            context.forward(Record { value: map(&key, value), key, timestamp, headers })
        })
    }

    /// Replaces each key.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream.select_key(|_key, value| value.to_string()).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut input, mut output) = (driver.input("in", Utf8, Long), driver.output("out", Utf8, Long));
    /// input.pipe("a", 7)?;
    /// assert_eq!(output.pairs()?, [("7".to_owned(), 7)]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn select_key<KOut: Data>(
        &self,
        select: impl Fn(K, &V) -> KOut + Send + Sync + 'static,
    ) -> KStream<KOut, V> {
        let keyed = self.step(
            "KSTREAM-KEY-SELECT",
            move |context, Record { key, value, timestamp, headers }| {
                context.forward(Record { key: select(key, &value), value, timestamp, headers })
            },
        );
        keyed.rekeyed()
    }

    /// Replaces each record with any number of records.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream.flat_map(|key, value| [(key, value), ("all".to_owned(), value)]).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut input, mut output) = (driver.input("in", Utf8, Long), driver.output("out", Utf8, Long));
    /// input.pipe("a", 1)?;
    /// assert_eq!(output.pairs()?, [("a".to_owned(), 1), ("all".to_owned(), 1)]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn flat_map<KOut: Data, VOut: Data, I: IntoIterator<Item = (KOut, VOut)>>(
        &self,
        map: impl Fn(K, V) -> I + Send + Sync + 'static,
    ) -> KStream<KOut, VOut> {
        let mapped = self.step(
            "KSTREAM-FLATMAP",
            move |context, Record { key, value, timestamp, headers }| {
                map(key, value).into_iter().try_for_each(|(key, value)| {
                    context.forward(Record { key, value, timestamp, headers: headers.clone() })
                })
            },
        );
        mapped.rekeyed()
    }

    /// Replaces each value with any number of values. With an `Option` it filters and maps at once.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream.flat_map_values(|_key, value| 0..value).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut input, mut output) = (driver.input("in", Utf8, Long), driver.output("out", Utf8, Long));
    /// input.pipe("a", 3)?;
    /// assert_eq!(output.values()?, [0, 1, 2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn flat_map_values<VOut: Data, I: IntoIterator<Item = VOut>>(
        &self,
        map: impl Fn(&K, V) -> I + Send + Sync + 'static,
    ) -> KStream<K, VOut> {
        self.step(
            "KSTREAM-FLATMAPVALUES",
            move |context, Record { key, value, timestamp, headers }| {
                map(&key, value).into_iter().try_for_each(|value| {
                    context.forward(Record {
                        key: key.clone(),
                        value,
                        timestamp,
                        headers: headers.clone(),
                    })
                })
            },
        )
    }

    /// Changes each record's value, timestamp or headers in place.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream
    ///     .edit(|key, record| record.headers.add("origin", key.as_str()))
    ///     .to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Long).pipe("web", 1)?;
    /// assert_eq!(driver.raw_output("out")[0].headers.last("origin"), Some(&b"web"[..]));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn edit(&self, edit: impl Fn(&K, &mut Record<(), V>) + Send + Sync + 'static) -> Self {
        let edited =
            self.step("KSTREAM-EDIT", move |context, Record { key, value, timestamp, headers }| {
                let mut record = Record { key: (), value, timestamp, headers };
                edit(&key, &mut record);
                let Record { value, timestamp, headers, .. } = record;
                context.forward(Record { key, value, timestamp, headers })
            });
        edited.timed(Timing::MayRewrite)
    }

    /// Shows each record to `look` and passes it on. Side effects are outside the transaction, so
    /// they repeat after an abort.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// stream.peek(|key, value| println!("{key}: {value}")).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut input, mut output) = (driver.input("in", Utf8, Long), driver.output("out", Utf8, Long));
    /// input.pipe("a", 1)?;
    /// assert_eq!(output.values()?, [1]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn peek(&self, look: impl Fn(&K, &V) + Send + Sync + 'static) -> Self {
        self.step("KSTREAM-PEEK", move |context, record| {
            look(&record.key, &record.value);
            context.forward(record)
        })
    }

    /// Gives each record to `act`, and ends the stream. Side effects are outside the transaction,
    /// so they repeat after an abort.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// let (sender, received) = std::sync::mpsc::channel();
    /// stream.foreach(move |key, value| sender.send(format!("{key}: {value}")).unwrap());
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Long).pipe("a", 1)?;
    /// assert_eq!(received.try_recv().unwrap(), "a: 1");
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn foreach(&self, act: impl Fn(K, V) + Send + Sync + 'static) {
        self.step::<(), ()>("KSTREAM-FOREACH", move |_, record| {
            act(record.key, record.value);
            Ok(())
        });
    }
}
