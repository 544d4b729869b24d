//! Aggregating a stream by key and window.

mod assign;
mod fallible;
mod operator;

use std::sync::Arc;

use self::operator::{Merger, Plan, WindowedFold};
use super::adder::{Adder, aggregating, counting, reducing};
use super::late::LateHandler;
use super::view::View;
use super::{KGroupedStream, KStream, KTable};
use crate::processor::Data;
use crate::state::WindowedStore;
use crate::topology::Timing;
use crate::{SessionWindows, Windowed, Windows};

/// A stream that is ready to be aggregated by key and window.
#[derive(Clone)]
pub struct WindowedStream<K, V> {
    grouped: KGroupedStream<K, V>,
    windows: Windows,
    is_final: bool,
    on_late: Option<LateHandler<KStream<K, V>>>,
}

/// A stream that is ready to be aggregated by key and session. When sessions merge, the running
/// results delete the old ones.
#[derive(Clone)]
pub struct SessionStream<K, V>(WindowedStream<K, V>);

impl<K: Data, V: Data> KGroupedStream<K, V> {
    /// Aggregates within tumbling, hopping or sliding windows. [`Windows`] has examples.
    pub fn windowed_by(&self, windows: Windows) -> WindowedStream<K, V> {
        WindowedStream { grouped: self.clone(), windows, is_final: false, on_late: None }
    }

    /// Aggregates within sessions. [`SessionStream::count`] has an example.
    pub fn sessions(&self, windows: SessionWindows) -> SessionStream<K, V> {
        SessionStream(self.windowed_by(windows.0))
    }
}

impl<K: Data, V: Data> WindowedStream<K, V> {
    /// Gives one result for each window, when it closes, in place of one for each record.
    ///
    /// A window closes when the input's time has passed it. If input stops, the last ones stay
    /// open, unless they [close when idle](Windows::close_when_idle).
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let windows = Windows::tumbling(Duration::from_millis(10));
    /// let windowed = grouped.windowed_by(windows.close_when_idle(Duration::from_secs(60)));
    /// let store = Store::in_memory("results", Utf8, Long).windowed();
    /// let table = windowed.emit_final().count(&store);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut input, mut output) = (driver.input("in", Utf8, Long), driver.output("out", Utf8, Long));
    /// for time in [1, 2, 3, 11] {
    ///     input.pipe_at("key", 0, time)?;
    /// }
    /// assert_eq!(output.values()?, [3]);
    /// driver.advance_wall_clock(Duration::from_secs(60))?;
    /// assert_eq!(output.values()?, [1]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    #[must_use]
    pub fn emit_final(self) -> Self {
        Self { is_final: true, ..self }
    }

    /// Gives `handle` the records that reach no open window, as a stream. Without this they are
    /// dead letters.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// grouped
    ///     .windowed_by(Windows::tumbling(Duration::from_millis(10)))
    ///     .on_late(|late| late.to("stragglers", Produced::with(Utf8, Long)))
    ///     .count(&Store::in_memory("results", Utf8, Long).windowed());
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for time in [1, 11, 2] {
    ///     driver.input("in", Utf8, Long).pipe_at("key", time, time)?;
    /// }
    /// assert_eq!(driver.output("stragglers", Utf8, Long).values()?, [2]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    #[must_use]
    pub fn on_late(self, handle: impl Fn(KStream<K, V>) + Send + Sync + 'static) -> Self {
        Self { on_late: Some(Arc::new(handle)), ..self }
    }

    /// The number of records of each key in each window.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let windowed = grouped.windowed_by(Windows::tumbling(Duration::from_millis(10)));
    /// let store = Store::in_memory("results", Utf8, Long).windowed();
    /// let table = windowed.count(&store);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (value, time) in [(5, 1), (5, 2), (5, 11)] {
    ///     driver.input("in", Utf8, Long).pipe_at("key", value, time)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [1, 2, 1]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn count(&self, store: &WindowedStore<K, i64>) -> KTable<Windowed<K>, i64> {
        self.fold(counting(), None, store)
    }

    /// Combines the values of each key in each window.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let windowed = grouped.windowed_by(Windows::tumbling(Duration::from_millis(10)));
    /// let store = Store::in_memory("results", Utf8, Long).windowed();
    /// let table = windowed.reduce(i64::max, &store);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (value, time) in [(5, 1), (3, 2), (4, 11)] {
    ///     driver.input("in", Utf8, Long).pipe_at("key", value, time)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 5, 4]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn reduce(
        &self,
        reduce: impl Fn(V, V) -> V + Send + Sync + 'static,
        store: &WindowedStore<K, V>,
    ) -> KTable<Windowed<K>, V> {
        self.fold(reducing(reduce), None, store)
    }

    /// Folds the values of each key in each window into an aggregate that begins as `start()`.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let windowed = grouped.windowed_by(Windows::tumbling(Duration::from_millis(10)));
    /// let store = Store::in_memory("results", Utf8, Long).windowed();
    /// let table = windowed.aggregate(|| 0, |_key, value, sum| sum + value, &store);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (value, time) in [(5, 1), (3, 2), (4, 11)] {
    ///     driver.input("in", Utf8, Long).pipe_at("key", value, time)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 8, 4]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn aggregate<A: Data>(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        store: &WindowedStore<K, A>,
    ) -> KTable<Windowed<K>, A> {
        self.fold(aggregating(start, add), None, store)
    }

    fn fold<A: Data>(
        &self,
        add: Adder<K, V, A>,
        merge: Option<Merger<K, A>>,
        store: &WindowedStore<K, A>,
    ) -> KTable<Windowed<K>, A> {
        let Self { windows, is_final, .. } = *self;
        let late_serdes = self.on_late.is_none().then(|| self.grouped.serdes.clone());
        let plan = Plan { windows, is_final, add, merge, late_serdes };
        let (folded, viewed) = (store.clone(), store.clone());
        let input = self.grouped.input(store.name());
        let changes = input.attach("KSTREAM-AGGREGATE", move |setup| {
            WindowedFold::new(plan.clone(), &folded, setup)
        });
        let open_for = windows.lifetime() + windows.idle_timeout.unwrap_or(0);
        let mut changes = changes.timed(Timing::Holds { open_for, grace: Some(windows.grace) });
        changes.is_windowed = true;
        if let Some(handle) = &self.on_late {
            handle(input.late_records());
        }
        if let Some(problem) = windows.problem() {
            changes.report(problem);
        }
        let view = View::<Windowed<K>, A>::new(move |setup, _| {
            let mut store = setup.window_store(&viewed);
            Box::new(move |at| {
                Ok(store.pane(&at.key, at.window)?.map(|pane| (pane.value, pane.timestamp)))
            })
        });
        KTable { changes, view }
    }
}

impl<K: Data, V: Data> SessionStream<K, V> {
    /// As [`WindowedStream::emit_final`].
    #[must_use]
    pub fn emit_final(self) -> Self {
        Self(self.0.emit_final())
    }

    /// As [`WindowedStream::on_late`].
    #[must_use]
    pub fn on_late(self, handle: impl Fn(KStream<K, V>) + Send + Sync + 'static) -> Self {
        Self(self.0.on_late(handle))
    }

    /// The number of records in each session.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let sessions = grouped.sessions(SessionWindows::with_gap(Duration::from_millis(10)));
    /// let store = Store::in_memory("results", Utf8, Long).windowed();
    /// let table = sessions.emit_final().count(&store);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (value, time) in [(5, 0), (5, 10), (5, 20), (5, 99)] {
    ///     driver.input("in", Utf8, Long).pipe_at("key", value, time)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [3]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn count(&self, store: &WindowedStore<K, i64>) -> KTable<Windowed<K>, i64> {
        self.0.fold(counting(), Some(reducing(|a, b| a + b)), store)
    }

    /// Combines the values in each session.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let sessions = grouped.sessions(SessionWindows::with_gap(Duration::from_millis(10)));
    /// let store = Store::in_memory("results", Utf8, Long).windowed();
    /// let table = sessions.reduce(i64::max, &store);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (value, time) in [(5, 0), (3, 10), (4, 99)] {
    ///     driver.input("in", Utf8, Long).pipe_at("key", value, time)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 5, 4]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn reduce(
        &self,
        reduce: impl Fn(V, V) -> V + Send + Sync + 'static,
        store: &WindowedStore<K, V>,
    ) -> KTable<Windowed<K>, V> {
        let add = reducing(reduce);
        self.0.fold(add.clone(), Some(add), store)
    }

    /// Folds the values in each session. `merge` combines the aggregates of two sessions, the
    /// earlier first; merging `start()` with another aggregate must give that one.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).group_by_key(Grouped::with(Utf8, Long));
    /// let sessions = grouped.sessions(SessionWindows::with_gap(Duration::from_millis(10)));
    /// let store = Store::in_memory("results", Utf8, Long).windowed();
    /// let table = sessions.aggregate(|| 0, |_key, value, sum| sum + value, |_key, a, b| a + b, &store);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (value, time) in [(5, 0), (3, 10), (4, 99)] {
    ///     driver.input("in", Utf8, Long).pipe_at("key", value, time)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 8, 4]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn aggregate<A: Data>(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> A + Send + Sync + 'static,
        merge: impl Fn(&K, A, A) -> A + Send + Sync + 'static,
        store: &WindowedStore<K, A>,
    ) -> KTable<Windowed<K>, A> {
        let merge: Merger<K, A> = Adder::new(move |key, later, earlier| match earlier {
            Some(earlier) => merge(key, earlier, later),
            None => later,
        });
        self.0.fold(aggregating(start, add), Some(merge), store)
    }
}
