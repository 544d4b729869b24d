//! Windowed aggregations that can fail. A record is in all of its windows or in none, so its
//! updates wait until the last one has been worked out.

use super::operator::{Output, WindowedFold};
use super::{SessionStream, WindowedStream};
use crate::dsl::adder::{Adder, try_aggregating, try_reducing};
use crate::processor::Data;
use crate::state::WindowedStore;
use crate::{Failure, KTable, OnError, Record, Result, Window, Windowed};

/// The updates of the record in hand.
pub(super) enum Staged<A> {
    /// Each with its window, the old and the new aggregate, and its timestamp.
    Updates(Vec<(Window, Option<A>, A, i64)>),
    /// The record has failed, and is dealt with.
    GivenUp,
}

impl<K: Data, V: Data, A: Data> WindowedFold<K, V, A> {
    /// Carries out the updates that wait, and says whether the record was given up instead.
    pub(super) fn apply_staged(
        &mut self,
        context: &mut Output<'_, K, A>,
        record: &Record<K, V>,
    ) -> Result<bool> {
        let Some(staged) = &mut self.staged else { return Ok(false) };
        let Staged::Updates(updates) = std::mem::replace(staged, Staged::Updates(Vec::new()))
        else {
            return Ok(true);
        };
        for (window, old, new, timestamp) in updates {
            self.update(context, record, window, old, new, timestamp)?;
        }
        Ok(false)
    }
}

impl<K: Data, V: Data> WindowedStream<K, V> {
    /// As [`reduce`](Self::reduce), with a function that can fail. A record that is given up is in
    /// none of its windows.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).grouped();
    /// # let windowed = grouped.windowed_by(Windows::tumbling(Duration::from_millis(10)));
    /// let sums = Store::in_memory("sums", Utf8, Long).windowed();
    /// let add = |a: i64, b| Ok(a.checked_add(b).ok_or("too large")?);
    /// let table = windowed.try_reduce(add, OnError::skip(), &sums);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, i64::MAX, 7] {
    ///     driver.input("in", Utf8, Long).pipe_at("key", value, 1)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 12]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_reduce(
        &self,
        reduce: impl Fn(V, V) -> Result<V, Failure> + Send + Sync + 'static,
        on_error: OnError,
        store: &WindowedStore<K, V>,
    ) -> KTable<Windowed<K>, V> {
        self.fold(try_reducing(reduce, on_error, store.name()), None, store)
    }

    /// As [`aggregate`](Self::aggregate), with a function that can fail. A record that is given up
    /// is in none of its windows.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Utf8)).grouped();
    /// # let windowed = grouped.windowed_by(Windows::tumbling(Duration::from_millis(10)));
    /// let sums = Store::in_memory("sums", Utf8, Long).windowed();
    /// let table =
    ///     windowed.try_aggregate(|| 0, |_, text, sum| Ok(sum + text.parse::<i64>()?), OnError::skip(), &sums);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in ["5", "many", "7"] {
    ///     driver.input("in", Utf8, Utf8).pipe_at("key", value, 1)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 12]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_aggregate<A: Data>(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> Result<A, Failure> + Send + Sync + 'static,
        on_error: OnError,
        store: &WindowedStore<K, A>,
    ) -> KTable<Windowed<K>, A> {
        self.fold(try_aggregating(start, add, on_error, store.name()), None, store)
    }
}

impl<K: Data, V: Data> SessionStream<K, V> {
    /// As [`reduce`](Self::reduce), with a function that can fail. A record that is given up
    /// neither extends nor merges sessions.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Long)).grouped();
    /// # let sessions = grouped.sessions(SessionWindows::with_gap(Duration::from_millis(10)));
    /// let sums = Store::in_memory("sums", Utf8, Long).windowed();
    /// let add = |a: i64, b| Ok(a.checked_add(b).ok_or("too large")?);
    /// let table = sessions.try_reduce(add, OnError::skip(), &sums);
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in [5, i64::MAX, 7] {
    ///     driver.input("in", Utf8, Long).pipe_at("key", value, 1)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 12]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_reduce(
        &self,
        reduce: impl Fn(V, V) -> Result<V, Failure> + Send + Sync + 'static,
        on_error: OnError,
        store: &WindowedStore<K, V>,
    ) -> KTable<Windowed<K>, V> {
        let add = try_reducing(reduce, on_error, store.name());
        self.0.fold(add.clone(), Some(add), store)
    }

    /// As [`aggregate`](Self::aggregate), with functions that can fail. A record that is given up
    /// neither extends nor merges sessions.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let grouped = builder.stream("in", Consumed::with(Utf8, Utf8)).grouped();
    /// # let sessions = grouped.sessions(SessionWindows::with_gap(Duration::from_millis(10)));
    /// let sums = Store::in_memory("sums", Utf8, Long).windowed();
    /// let table = sessions.try_aggregate(
    ///     || 0,
    ///     |_key, text, sum| Ok(sum + text.parse::<i64>()?),
    ///     |_key, a, b| Ok(a + b),
    ///     OnError::skip(),
    ///     &sums,
    /// );
    /// # table.to_value_stream().select_key(|at, _| at.key).to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for value in ["5", "many", "7"] {
    ///     driver.input("in", Utf8, Utf8).pipe_at("key", value, 1)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5, 12]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn try_aggregate<A: Data>(
        &self,
        start: impl Fn() -> A + Send + Sync + 'static,
        add: impl Fn(&K, V, A) -> Result<A, Failure> + Send + Sync + 'static,
        merge: impl Fn(&K, A, A) -> Result<A, Failure> + Send + Sync + 'static,
        on_error: OnError,
        store: &WindowedStore<K, A>,
    ) -> KTable<Windowed<K>, A> {
        let merge = move |key: &K, later, earlier| match earlier {
            Some(earlier) => merge(key, earlier, later),
            None => Ok(later),
        };
        let merge = Adder::fallible(merge, on_error.clone(), store.name());
        self.0.fold(try_aggregating(start, add, on_error, store.name()), Some(merge), store)
    }
}
