//! Splitting a stream by the first test that a record passes.

use std::sync::Arc;

use super::KStream;
use crate::metrics::Shared;
use crate::processor::{Context, Data, Processor};
use crate::{Record, Result};

type Test<K, V> = Arc<dyn Fn(&K, &V) -> bool + Send + Sync>;

/// A stream that is being split. See [`KStream::split`].
pub struct Split<K, V> {
    router: KStream<K, V>,
    /// One for each child of the router, in order.
    tests: Shared<Vec<Test<K, V>>>,
}

struct Router<K, V>(Vec<Test<K, V>>);

impl<K: Data, V: Data> Processor<K, V, K, V> for Router<K, V> {
    fn process(&mut self, context: &mut Context<'_, K, V>, record: Record<K, V>) -> Result<()> {
        match self.0.iter().position(|test| test(&record.key, &record.value)) {
            Some(branch) => context.forward_to(branch, record),
            None => Ok(()),
        }
    }
}

impl<K: Data, V: Data> KStream<K, V> {
    /// Splits the stream. A record goes to the first branch whose test it passes.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// let builder = StreamsBuilder::new();
    /// let split = builder.stream("in", Consumed::with(Utf8, Long)).split();
    /// split.branch(|_, value| *value >= 100).to("large", Produced::with(Utf8, Long));
    /// split.branch(|_, value| *value >= 10).to("medium", Produced::with(Utf8, Long));
    /// split.default_branch().to("small", Produced::with(Utf8, Long));
    ///
    /// let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [500, 50, 5] {
    ///     driver.input("in", Utf8, Long).pipe("order", value)?;
    /// }
    /// assert_eq!(driver.output("medium", Utf8, Long).values()?, [50]);
    /// assert_eq!(driver.output("small", Utf8, Long).values()?, [5]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn split(&self) -> Split<K, V> {
        let tests = Shared::new(Vec::new());
        let known = tests.clone();
        Split {
            router: self.attach("KSTREAM-BRANCH", move |_| Router(known.lock().clone())),
            tests,
        }
    }
}

impl<K: Data, V: Data> Split<K, V> {
    /// The records that pass `test` and no earlier branch's.
    pub fn branch(&self, test: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> KStream<K, V> {
        self.tests.lock().push(Arc::new(test));
        self.router.step("KSTREAM-BRANCHCHILD", |context, record| context.forward(record))
    }

    /// The records that no branch took. Without it, they are left out.
    pub fn default_branch(self) -> KStream<K, V> {
        self.branch(|_, _| true)
    }
}
