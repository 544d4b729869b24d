//! Bringing records together: merging streams, and moving records to the partition of their key.

use super::{Consumed, Grouped, KStream, Produced, StreamsBuilder};
use crate::processor::{Data, Placing};
use crate::record::{BY_KEY, TO_ALL};
use crate::serdes::Codec;
use crate::topology::{Keying, SourceKind, TopicName};

impl<K: Data, V: Data> KStream<K, V> {
    /// The records of both streams. On Kafka, inputs are merged in timestamp order.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// let web = builder.stream("web", Consumed::with(Utf8, Long));
    /// let shop = builder.stream("shop", Consumed::with(Utf8, Long));
    /// web.merge(&shop).to("orders", Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("shop", Utf8, Long).pipe("tea", 1)?;
    /// driver.input("web", Utf8, Long).pipe("tea", 2)?;
    /// assert_eq!(driver.output("orders", Utf8, Long).values()?, [1, 2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn merge(&self, other: &Self) -> Self {
        let mut merged = self.step("KSTREAM-MERGE", |context, record| context.forward(record));
        merged.also_from(other);
        merged.is_rekeyed |= other.is_rekeyed;
        merged.is_windowed |= other.is_windowed;
        merged
    }

    /// Sends the stream through the topic `<application id>-<name>-repartition`, so that each
    /// record is in the partition of its key. Grouping does this by itself; a join with a table
    /// needs it after a change of key, or to match the table's partition count.
    ///
    /// ```
    /// # use kstreams::prelude::*;
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// stream.map(|key, value| (value, key)).repartition("swapped", Grouped::with(Utf8, Utf8));
    /// assert!(builder.build()?.describe().contains("(topics: [swapped-repartition])"));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn repartition(&self, name: &str, serdes: Grouped<K, V>) -> Self {
        self.through(name, serdes, Placing::by_key(BY_KEY))
    }

    /// As [`repartition`](Self::repartition), but a record with a null key goes to every partition,
    /// behind what its task has sent there before. With it, the tasks of one processor can tell all
    /// tasks of the next how far they have come.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// builder
    ///     .stream("in", Consumed::with(Utf8, Utf8))
    ///     .select_key(|_, word| Some(word.clone()).filter(|word| word != "flush"))
    ///     .repartition_or_broadcast("words", Grouped::with(Nullable(Utf8), Utf8))
    ///     .to("out", Produced::with(Nullable(Utf8), Utf8));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Utf8).pipe("ann", "flush")?;
    /// assert_eq!(driver.output("out", Nullable(Utf8), Utf8).values()?, ["flush"]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn repartition_or_broadcast(&self, name: &str, serdes: Grouped<K, V>) -> Self {
        self.through(name, serdes, Placing::by_key(TO_ALL))
    }

    pub(super) fn through(
        &self,
        name: &str,
        serdes: Grouped<K, V>,
        placing: Placing<K, V>,
    ) -> Self {
        let Grouped { key, value } = serdes;
        let topic = TopicName::Repartition(name.to_owned());
        self.sink(topic.clone(), Produced { placing, ..Produced::of(key.clone(), value.clone()) });
        let builder = StreamsBuilder { graph: self.graph.clone() };
        builder.source(topic, SourceKind::Stream, Consumed::of(key, value))
    }

    /// Declares that each record is still in the partition of its key, although an operator such as
    /// [`process`](Self::process) could have changed it, so that no repartition is needed. A join
    /// then no longer checks that the stream is partitioned like its other input.
    ///
    /// ```
    /// # use kstreams::prelude::*;
    /// # let builder = StreamsBuilder::new();
    /// # let stream = builder.stream("in", Consumed::with(Utf8, Long));
    /// let grouped = stream.map(|key, n| (key, n + 1)).mark_as_partitioned().group_by_key(Grouped::with(Utf8, Long));
    /// grouped.count(&Store::in_memory("counts", Utf8, Long));
    /// assert!(!builder.build()?.describe().contains("repartition"));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    #[must_use]
    pub fn mark_as_partitioned(mut self) -> Self {
        (self.is_rekeyed, self.is_windowed) = (false, false);
        self.edit_node(|node| node.keying = Keying::Changes);
        self
    }

    /// Repartitions if the keys may have changed.
    pub(super) fn by_key(&self, name: &str, key: &Codec<K>, value: &Codec<V>) -> Self {
        match self.is_rekeyed {
            true => self.repartition(name, Grouped { key: key.clone(), value: value.clone() }),
            false => self.clone(),
        }
    }
}
