//! Writing a stream to topics.

use std::sync::Arc;

use super::{KStream, Produced};
use crate::Record;
use crate::processor::{Data, Destination, Origin, sink_factory};
use crate::topology::{Role, TopicName};

impl<K: Data, V: Data> KStream<K, V> {
    /// Writes each record to the topic that `choose` names. It also gets the place where the record
    /// was read, as [`Context::origin`](crate::processor::Context::origin) gives it.
    ///
    /// These topics are not created. A record for one that does not exist is failed output, and so
    /// is one for a topic that is internal to the application or that one of its patterns reads.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// builder
    ///     .stream("orders", Consumed::with(Utf8, Long))
    ///     .to_chosen(|record, _| format!("orders-{}", record.key), Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// driver.input("orders", Utf8, Long).pipe("oslo", 3)?;
    /// assert_eq!(driver.output("orders-oslo", Utf8, Long).values()?, [3]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn to_chosen<T: AsRef<str>>(
        &self,
        choose: impl Fn(&Record<K, V>, Option<Origin<'_>>) -> T + Send + Sync + 'static,
        produced: Produced<K, V>,
    ) {
        let has_settings = !produced.topic_config.is_empty();
        let destination = Destination::Chosen(Arc::new(move |record, origin, name| {
            name.push_str(choose(record, origin).as_ref());
        }));
        let node = self.add_sink(destination, produced);
        if has_settings {
            let problem = "chosen topics are not created, so topic_config would have no effect";
            self.graph.borrow_mut().report(node, problem);
        }
    }

    pub(super) fn sink(&self, topic: TopicName, produced: Produced<K, V>) {
        self.add_sink(Destination::Named(topic), produced);
    }

    fn add_sink(&self, destination: Destination<K, V>, produced: Produced<K, V>) -> usize {
        let role = match &destination {
            Destination::Named(topic) => Role::Sink(topic.clone(), produced.topic_config),
            Destination::Chosen(_) => Role::ChoosingSink,
        };
        let Produced { key, value, placing, on_error, .. } = produced;
        let factory = sink_factory(destination, key, value, placing, on_error);
        self.graph.borrow_mut().add("KSTREAM-SINK", role, &[self.node], factory)
    }
}
