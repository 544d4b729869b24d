//! Where a topology starts and ends.

use std::cell::RefCell;
use std::rc::Rc;

use super::{Consumed, KStream};
use crate::processor::{Data, source_factory};
use crate::topology::{Graph, Role, SourceKind, TopicName};
use crate::{Result, Topology};

/// Builds a [`Topology`]. The [crate documentation](crate) has an example.
#[derive(Default)]
pub struct StreamsBuilder {
    pub(super) graph: Rc<RefCell<Graph>>,
}

impl StreamsBuilder {
    /// An empty builder.
    pub fn new() -> Self {
        Self::default()
    }

    /// The records of `topic`, from the oldest on when the application is new. On Kafka the topic
    /// must exist, unless the topology writes it or asks to [create it](Consumed::create_if_missing).
    pub fn stream<K: Data, V: Data>(&self, topic: &str, consumed: Consumed<K, V>) -> KStream<K, V> {
        self.source(TopicName::External(topic.to_owned()), SourceKind::Stream, consumed)
    }

    pub(super) fn source<K: Data, V: Data>(
        &self,
        topic: TopicName,
        kind: SourceKind,
        consumed: Consumed<K, V>,
    ) -> KStream<K, V> {
        if consumed.is_created {
            self.graph.borrow_mut().created_sources.insert(topic.label());
        }
        self.graph.borrow_mut().starts.insert(topic.clone(), consumed.start);
        let stalls_all_tasks = kind == SourceKind::Global && consumed.on_error.may_retry();
        let Consumed { key, value, extractor, on_error, .. } = consumed;
        let factory = source_factory(topic.clone(), (key, value), extractor, on_error);
        let node =
            self.graph.borrow_mut().add("KSTREAM-SOURCE", Role::Source(topic, kind), &[], factory);
        if stalls_all_tasks {
            let problem =
                "a global table cannot retry; its on_error must be skip, dead_letter or stop";
            self.graph.borrow_mut().report(node, problem);
        }
        KStream::at(self.graph.clone(), node)
    }

    /// Names the topic for records that cannot be processed. The default is
    /// `<application id>-dead-letters`.
    ///
    /// ```
    /// # use kstreams::{prelude::*, processor::DeadLetter, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// builder.dead_letters_to("refused");
    /// builder.stream("in", Consumed::with(Utf8, Long)).to("out", Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("in", Utf8, Utf8).pipe("sensor", "no long")?;
    /// let refused = driver.raw_output("refused");
    /// assert_eq!(DeadLetter::of(&refused[0]).unwrap().reason, "undecodable");
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn dead_letters_to(&self, topic: &str) {
        self.graph.borrow_mut().dead_letter_topic = Some(topic.to_owned());
    }

    /// Checks and finishes the topology. An error names the node at fault.
    pub fn build(self) -> Result<Topology> {
        Topology::new(self.graph.take())
    }
}
