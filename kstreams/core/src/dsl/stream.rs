//! A stream's handle on the graph, and the operators that all others are made of.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use super::Produced;
use crate::processor::{Data, Processor, Setup, processor_factory};
use crate::topology::{Graph, Keying, NodeSpec, Role, Timing, TopicName};

/// A stream of records. It can be used several times; each use sees every record.
pub struct KStream<K, V> {
    pub(super) graph: Rc<RefCell<Graph>>,
    pub(super) node: usize,
    /// Whether a record may be in another partition than its key belongs to.
    pub(super) is_rekeyed: bool,
    /// Whether its keys have windows, and are in the partition of their inner key.
    pub(super) is_windowed: bool,
    types: PhantomData<fn() -> (K, V)>,
}

impl<K, V> Clone for KStream<K, V> {
    fn clone(&self) -> Self {
        Self { graph: self.graph.clone(), ..*self }
    }
}

impl<K: Data, V: Data> KStream<K, V> {
    pub(super) fn at(graph: Rc<RefCell<Graph>>, node: usize) -> Self {
        Self { graph, node, is_rekeyed: false, is_windowed: false, types: PhantomData }
    }

    /// Names the node that produces this stream, for [`describe`](crate::Topology::describe) and
    /// for errors.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        self.edit_node(|node| node.name = name.to_owned());
        self
    }

    pub(super) fn edit_node(&self, edit: impl FnOnce(&mut NodeSpec)) {
        self.graph.borrow_mut().nodes.get_mut(self.node).map(edit);
    }

    pub(super) fn timed(self, timing: Timing) -> Self {
        self.edit_node(|node| node.timing = timing);
        self
    }

    /// Notes on this join if only one of its inputs is placed by an inner key.
    pub(super) fn check_placement(&self, is_windowed: [bool; 2]) {
        if is_windowed[0] != is_windowed[1] {
            self.edit_node(|node| node.keying = Keying::Mismatched);
        }
    }

    /// Writes the stream to `topic`, partitioned by key as Java's producer does.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// builder.stream("in", Consumed::with(Utf8, Utf8)).to("out", Produced::with(Utf8, Utf8));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Utf8).pipe("greeting", "hello")?;
    /// assert_eq!(driver.output("out", Utf8, Utf8).values()?, ["hello"]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn to(&self, topic: &str, produced: Produced<K, V>) {
        self.sink(TopicName::External(topic.to_owned()), produced);
    }

    /// Runs each record through a [`Processor`]. `supplier` creates one for each task.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// /// Passes on a value only when it differs from the key's last one.
    /// struct Changes(KeyValueStore<String, i64>);
    ///
    /// impl Processor<String, i64, String, i64> for Changes {
    ///     fn process(
    ///         &mut self,
    ///         context: &mut Context<'_, String, i64>,
    ///         record: Record<String, i64>,
    ///     ) -> kstreams::Result<()> {
    ///         if self.0.get(&record.key)? == Some(record.value) {
    ///             return Ok(());
    ///         }
    ///         self.0.put(&record.key, &record.value)?;
    ///         context.forward(record)
    ///     }
    /// }
    ///
    /// let builder = StreamsBuilder::new();
    /// let last = Store::in_memory("last", Utf8, Long);
    /// builder
    ///     .stream("in", Consumed::with(Utf8, Long))
    ///     .process(move |setup| Changes(setup.store(&last)))
    ///     .to("out", Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [1, 1, 2] {
    ///     driver.input("in", Utf8, Long).pipe("sensor", value)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [1, 2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn process<KOut: Data, VOut: Data, P: Processor<K, V, KOut, VOut>>(
        &self,
        supplier: impl Fn(&mut Setup<'_>) -> P + Send + Sync + 'static,
    ) -> KStream<KOut, VOut> {
        self.attach("KSTREAM-PROCESSOR", supplier).rekeyed().timed(Timing::MayRewrite)
    }

    /// Adds a processor that leaves records in the partition where they belong.
    pub(super) fn attach<KOut: Data, VOut: Data, P: Processor<K, V, KOut, VOut>>(
        &self,
        kind: &str,
        supplier: impl Fn(&mut Setup<'_>) -> P + Send + Sync + 'static,
    ) -> KStream<KOut, VOut> {
        let role = Role::Processor(Setup::probe(&supplier));
        let node =
            self.graph.borrow_mut().add(kind, role, &[self.node], processor_factory(supplier));
        let (is_rekeyed, is_windowed) = (self.is_rekeyed, self.is_windowed);
        KStream { is_rekeyed, is_windowed, ..KStream::at(self.graph.clone(), node) }
    }

    /// Makes `other` a second parent of this stream's node, which must be the newest.
    pub(super) fn also_from<KIn, VIn>(&self, other: &KStream<KIn, VIn>) {
        if self.check_same_builder(other) {
            self.graph.borrow_mut().link(other.node, self.node);
        }
    }

    pub(super) fn check_same_builder<KIn, VIn>(&self, other: &KStream<KIn, VIn>) -> bool {
        let is_same = Rc::ptr_eq(&self.graph, &other.graph);
        if !is_same {
            self.report("its inputs come from different builders");
        }
        is_same
    }

    /// Makes `build` fail, naming this stream's node.
    pub(super) fn report(&self, problem: impl Into<String>) {
        self.graph.borrow_mut().report(self.node, problem);
    }

    pub(super) fn rekeyed(self) -> Self {
        self.edit_node(|node| node.keying = Keying::Changes);
        Self { is_rekeyed: true, ..self }
    }
}
