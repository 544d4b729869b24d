//! Cogroups within windows and sessions.

use super::CogroupedStream;
use super::contribution::Contribution;
use crate::processor::Data;
use crate::state::WindowedStore;
use crate::{KTable, SessionWindows, Windowed, Windows};

/// Streams that are ready to be aggregated together by key and window. The slowest of them closes
/// the windows, and a late record of any is a dead letter.
#[derive(Clone)]
pub struct WindowedCogroupedStream<K, A> {
    inputs: CogroupedStream<K, A>,
    windows: Windows,
    is_final: bool,
}

/// As [`WindowedCogroupedStream`], for sessions. A record of any input prolongs a session.
#[derive(Clone)]
pub struct SessionCogroupedStream<K, A>(WindowedCogroupedStream<K, A>);

impl<K: Data, A: Data> CogroupedStream<K, A> {
    /// Aggregates within tumbling, hopping or sliding windows.
    /// [`WindowedCogroupedStream::aggregate`] has an example.
    pub fn windowed_by(&self, windows: Windows) -> WindowedCogroupedStream<K, A> {
        WindowedCogroupedStream { inputs: self.clone(), windows, is_final: false }
    }

    /// Aggregates within sessions. [`SessionCogroupedStream::aggregate`] has an example.
    pub fn sessions(&self, windows: SessionWindows) -> SessionCogroupedStream<K, A> {
        SessionCogroupedStream(self.windowed_by(windows.0))
    }
}

impl<K: Data, A: Data> WindowedCogroupedStream<K, A> {
    /// As [`WindowedStream::emit_final`](crate::WindowedStream::emit_final).
    #[must_use]
    pub fn emit_final(self) -> Self {
        Self { is_final: true, ..self }
    }

    /// Folds the values of each key in each window into an aggregate that begins as `start()`.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let [entries, exits] = ["in", "gone"].map(|topic| builder.stream(topic, Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long)));
    /// let table = entries
    ///     .cogroup(|_, people, gain| gain + people)
    ///     .cogroup(&exits, |_, people, gain| gain - people)
    ///     .windowed_by(Windows::tumbling(Duration::from_millis(10)))
    ///     .emit_final()
    ///     .aggregate(|| 0, &Store::in_memory("gains", Utf8, Long).windowed());
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (topic, people, time) in [("in", 5, 1), ("gone", 2, 2), ("in", 1, 11)] {
    ///     driver.input(topic, Utf8, Long).pipe_at("door", people, time)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [3]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn aggregate(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        store: &WindowedStore<K, A>,
    ) -> KTable<Windowed<K>, A> {
        let windowed = self.inputs.merged(store.name()).windowed_by(self.windows);
        let windowed = if self.is_final { windowed.emit_final() } else { windowed };
        windowed.aggregate(start, Contribution::add, store)
    }
}

impl<K: Data, A: Data> SessionCogroupedStream<K, A> {
    /// As [`WindowedStream::emit_final`](crate::WindowedStream::emit_final).
    #[must_use]
    pub fn emit_final(self) -> Self {
        Self(self.0.emit_final())
    }

    /// Folds the values in each session. `merge` is as in
    /// [`SessionStream::aggregate`](crate::SessionStream::aggregate).
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let [views, orders] = ["views", "orders"].map(|topic| builder.stream(topic, Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long)));
    /// let table = views
    ///     .cogroup(|_, _, spent| spent)
    ///     .cogroup(&orders, |_, price, spent| spent + price)
    ///     .sessions(SessionWindows::with_gap(Duration::from_millis(10)))
    ///     .emit_final()
    ///     .aggregate(|| 0, |_, a, b| a + b, &Store::in_memory("spent", Utf8, Long).windowed());
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (topic, time) in [("orders", 0), ("views", 10), ("orders", 20), ("views", 99)] {
    ///     driver.input(topic, Utf8, Long).pipe_at("visitor", 4, time)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [8]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn aggregate(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        merge: impl Fn(&K, A, A) -> A + Send + Sync + 'static,
        store: &WindowedStore<K, A>,
    ) -> KTable<Windowed<K>, A> {
        let WindowedCogroupedStream { inputs, windows, is_final } = &self.0;
        let sessions = inputs.merged(store.name()).sessions(SessionWindows(*windows));
        let sessions = if *is_final { sessions.emit_final() } else { sessions };
        sessions.aggregate(start, Contribution::add, merge, store)
    }
}
