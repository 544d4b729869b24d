//! Sources over several topics, and global stores that a processor feeds.

use std::sync::Arc;

use super::view::view_of;
use super::{Consumed, GlobalTable, KStream, KTable, StreamsBuilder};
use crate::processor::{Context, Data, FromFn, Processor, Setup};
use crate::state::{KeyValueStore, Store};
use crate::topology::{Pattern, SourceKind, TopicName};
use crate::{Record, Result};

impl StreamsBuilder {
    /// The records of all of `topics`, as if each were read with [`stream`](Self::stream) and the
    /// streams were [merged](KStream::merge).
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// builder
    ///     .stream_all(["web", "shop"], Consumed::with(Utf8, Long))
    ///     .to("orders", Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("shop", Utf8, Long).pipe("tea", 1)?;
    /// driver.input("web", Utf8, Long).pipe("tea", 2)?;
    /// assert_eq!(driver.output("orders", Utf8, Long).values()?, [1, 2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn stream_all<K: Data, V: Data>(
        &self,
        topics: impl IntoIterator<Item = impl AsRef<str>>,
        consumed: Consumed<K, V>,
    ) -> KStream<K, V> {
        let streams: Vec<_> =
            topics.into_iter().map(|topic| self.stream(topic.as_ref(), consumed.clone())).collect();
        match &streams[..] {
            [] => {
                let nothing = self.stream("", consumed);
                nothing.report("its list of topics is empty");
                nothing
            }
            [only] => only.clone(),
            [first, second, others @ ..] => {
                let merged = first.merge(second);
                others.iter().for_each(|other| merged.also_from(other));
                merged
            }
        }
    }

    /// The records of every topic whose whole name matches `pattern`, a [regular
    /// expression](https://docs.rs/regex). Topics that appear later are picked up while it runs.
    /// It passes over topics that the topology names elsewhere, and internal ones.
    ///
    /// The topics may differ in their partitions, so the stream counts as not partitioned by key:
    /// grouping repartitions it, and a join needs [`repartition`](KStream::repartition) first.
    /// `name` goes into the empty topic `<application id>-<name>-pattern`, whose partitions fix the
    /// number of tasks.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// builder
    ///     .stream_matching("orders", "orders-.+", Consumed::with(Utf8, Long))
    ///     .to("all-orders", Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("orders-oslo", Utf8, Long).pipe("tea", 1)?;
    /// driver.input("orders-lima", Utf8, Long).pipe("tea", 2)?;
    /// assert_eq!(driver.output("all-orders", Utf8, Long).values()?, [1, 2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn stream_matching<K: Data, V: Data>(
        &self,
        name: &str,
        pattern: &str,
        consumed: Consumed<K, V>,
    ) -> KStream<K, V> {
        let (topic, is_created) = (TopicName::Pattern(name.to_owned()), consumed.is_created);
        let stream = self.source(topic.clone(), SourceKind::Stream, consumed);
        match Pattern::new(topic, pattern) {
            Ok(_) if is_created => stream.report("a pattern names no topic for create_if_missing"),
            Ok(pattern) => self.graph.borrow_mut().patterns.push(pattern),
            Err(cause) => stream.report(format!("its pattern is not valid: {cause}")),
        }
        stream.rekeyed()
    }

    /// A store of which every instance has a whole copy, and which a processor fills from `topic`.
    /// Streams can [join](KStream::join_global) it, and other processors can read it.
    ///
    /// The store is rebuilt by running the topic through the processor again. So the result should
    /// depend only on the records that the topic keeps, and not on the order of its partitions.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// /// Turns names by id into ids by name.
    /// struct Invert(KeyValueStore<String, i64>);
    ///
    /// impl Processor<i64, String, (), ()> for Invert {
    ///     fn process(&mut self, _: &mut Context<'_, (), ()>, user: Record<i64, String>) -> kstreams::Result<()> {
    ///         self.0.put(&user.value, &user.key)
    ///     }
    /// }
    ///
    /// let (builder, ids) = (StreamsBuilder::new(), Store::persistent("ids", Utf8, Long));
    /// let table = builder.global_store("users", Consumed::with(Long, Utf8), &ids, |_, ids| Invert(ids));
    /// builder
    ///     .stream("logins", Consumed::with(Utf8, Utf8))
    ///     .join_global(&table, |_, name| name.clone(), |_, id| id)
    ///     .to("out", Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("users", Long, Utf8).pipe(7, "ann")?;
    /// driver.input("logins", Utf8, Utf8).pipe("web", "ann")?;
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [7]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn global_store<KIn: Data, VIn: Data, K: Data, V: Data, P: Processor<KIn, VIn, (), ()>>(
        &self,
        topic: &str,
        consumed: Consumed<KIn, VIn>,
        store: &Store<K, V>,
        supplier: impl Fn(&mut Setup<'_>, KeyValueStore<K, V>) -> P + Send + Sync + 'static,
    ) -> GlobalTable<K, V> {
        let (view, store) = (view_of(store), store.clone());
        let source = self.source(TopicName::External(topic.into()), SourceKind::Global, consumed);
        let fed = source.attach("KSTREAM-PROCESSOR", move |setup| {
            let handle = setup.store(&store);
            supplier(setup, handle)
        });
        // Nothing can follow a global table's changes, so only their node matters.
        GlobalTable(KTable { changes: KStream::at(self.graph.clone(), fed.node), view })
    }

    /// As [`global_store`](Self::global_store), with a closure for a processor.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let (builder, ids) = (StreamsBuilder::new(), Store::persistent("ids", Utf8, Long));
    /// builder.global_store_fn("users", Consumed::with(Long, Utf8), &ids, |ids, user| {
    ///     ids.put(&user.value, &user.key)
    /// });
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("users", Long, Utf8).pipe(7, "ann")?;
    /// assert_eq!(driver.store(&ids)?.get(&"ann".into())?, Some(7));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn global_store_fn<KIn: Data, VIn: Data, K: Data, V: Data>(
        &self,
        topic: &str,
        consumed: Consumed<KIn, VIn>,
        store: &Store<K, V>,
        update: impl Fn(&mut KeyValueStore<K, V>, Record<KIn, VIn>) -> Result<()>
        + Send
        + Sync
        + 'static,
    ) -> GlobalTable<K, V> {
        let update = Arc::new(update);
        self.global_store(topic, consumed, store, move |_, mut store| {
            let update = update.clone();
            FromFn::new(move |_: &mut Context<'_, (), ()>, record| update(&mut store, record))
        })
    }
}
