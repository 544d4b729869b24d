//! Counts and reductions whose values are combined before they are repartitioned.

use std::hash::Hash;
use std::sync::Arc;

use super::held::{Merge, Span};
use super::{Grouped, KGroupedStream, KTable, WindowedStream};
use crate::processor::Data;
use crate::serdes::{Codec, Long};
use crate::state::{Store, WindowedStore};
use crate::window::Shape;
use crate::{Windowed, Windows};

/// A grouped stream from [`KGroupedStream::combined`].
#[derive(Clone)]
pub struct CombinedStream<K, V>(KGroupedStream<K, V>);

/// A [`CombinedStream`] with windows. A late record is a dead letter, which for a count holds 1.
#[derive(Clone)]
pub struct CombinedWindows<K, V> {
    stream: CombinedStream<K, V>,
    windows: Windows,
    is_final: bool,
}

impl<K: Data + Hash + Eq, V: Data> KGroupedStream<K, V> {
    /// Lets each task combine a key's values until its next commit, and send on only the result.
    /// Where keys repeat, that saves most of the cost of the repartition and the store.
    ///
    /// The totals are the same, but running results come in fewer and larger steps. The function
    /// given to `reduce` must not care about the order or the grouping of its values, as a sum or a
    /// maximum does not. The embedded runners and the test driver pass on every record.
    ///
    /// ```
    /// # use kstreams::{prelude::*, testing::TestDriver};
    /// # let builder = StreamsBuilder::new();
    /// # let clicks = builder.stream("in", Consumed::with(Utf8, Utf8));
    /// let views = Store::in_memory("views", Utf8, Long);
    /// clicks.group_by(|_user, page| page.clone(), Grouped::with(Utf8, Utf8)).combined().count(&views);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let mut input = driver.input("in", Utf8, Utf8);
    /// input.pipe("user-1", "home")?;
    /// input.pipe("user-2", "home")?;
    /// assert_eq!(driver.store(&views)?.get(&"home".into())?, Some(2));
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn combined(&self) -> CombinedStream<K, V> {
        CombinedStream(self.clone())
    }
}

impl<K: Data + Hash + Eq, V: Data> CombinedStream<K, V> {
    /// As [`KGroupedStream::count`]. It repartitions through `<store>-counts`.
    pub fn count(&self, store: &Store<K, i64>) -> KTable<K, i64> {
        self.counts(Some(Span::Values), store.name()).reduce(|sum, more| sum + more, store)
    }

    /// As [`KGroupedStream::reduce`].
    pub fn reduce(
        &self,
        reduce: impl Fn(V, V) -> V + Send + Sync + 'static,
        store: &Store<K, V>,
    ) -> KTable<K, V> {
        let reduce = Arc::new(reduce);
        let partial = self.partial(Some(Span::Values), |value| value, reduce.clone());
        partial.group_by_key(self.0.serdes.clone()).reduce(move |a, b| reduce(a, b), store)
    }

    /// As [`KGroupedStream::windowed_by`]. Sliding windows gain nothing from it.
    pub fn windowed_by(&self, windows: Windows) -> CombinedWindows<K, V> {
        CombinedWindows { stream: self.clone(), windows, is_final: false }
    }

    /// Its topic has a name of its own, since a plain count's holds other values.
    fn counts(&self, span: Option<Span>, store: &str) -> KGroupedStream<K, i64> {
        let serdes = Grouped { key: self.0.serdes.key.clone(), value: Codec::new(Long) };
        let partial = self.partial(span, |_| 1, Arc::new(|sum, more| sum + more));
        partial.by_key(&format!("{store}-counts"), &serdes.key, &serdes.value).group_by_key(serdes)
    }

    fn partial<A: Data>(
        &self,
        span: Option<Span>,
        begin: fn(V) -> A,
        merge: Merge<A>,
    ) -> super::KStream<K, A> {
        let key = self.0.serdes.key.clone();
        let keyed = self.0.stream.step("KSTREAM-MAPVALUES", move |context, record| {
            match key.is_null(&record.key) {
                true => context.drop_null_key(),
                false => context.forward(record.map_value(begin)),
            }
        });
        span.map_or(keyed.clone(), |span| keyed.merged_until_commit("KSTREAM-COMBINE", span, merge))
    }
}

impl<K: Data + Hash + Eq, V: Data> CombinedWindows<K, V> {
    /// As [`WindowedStream::emit_final`]. The results are then just what they are uncombined.
    #[must_use]
    pub fn emit_final(self) -> Self {
        Self { is_final: true, ..self }
    }

    /// As [`WindowedStream::count`].
    pub fn count(&self, store: &WindowedStore<K, i64>) -> KTable<Windowed<K>, i64> {
        let counts = self.stream.counts(self.span(), store.name());
        self.windowed(&counts).reduce(|sum, more| sum + more, store)
    }

    /// As [`WindowedStream::reduce`].
    pub fn reduce(
        &self,
        reduce: impl Fn(V, V) -> V + Send + Sync + 'static,
        store: &WindowedStore<K, V>,
    ) -> KTable<Windowed<K>, V> {
        let reduce = Arc::new(reduce);
        let partial = self.stream.partial(self.span(), |value| value, reduce.clone());
        let grouped = partial.group_by_key(self.stream.0.serdes.clone());
        self.windowed(&grouped).reduce(move |a, b| reduce(a, b), store)
    }

    /// The longest slices of time in which no window begins or ends.
    fn span(&self) -> Option<Span> {
        let Shape::Hopping { size, advance } = self.windows.shape else { return None };
        let (mut width, mut rest) = (size, advance);
        while rest > 0 {
            (width, rest) = (rest, width % rest);
        }
        Some(Span::Slices { width: width.max(1), grace: self.windows.grace })
    }

    fn windowed<A: Data>(&self, grouped: &KGroupedStream<K, A>) -> WindowedStream<K, A> {
        let windowed = grouped.windowed_by(self.windows);
        if self.is_final { windowed.emit_final() } else { windowed }
    }
}
