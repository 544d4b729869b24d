//! Joining two streams within a window of time.

use std::sync::Arc;

use super::operator::{Joiner, Plan, StreamJoin};
use super::{Side, attach_both};
use crate::dsl::late::LateHandler;
use crate::processor::Data;
use crate::serdes::{Codec, Serde};
use crate::state::StoreSpec;
use crate::topology::Timing;
use crate::{JoinWindows, KStream};

type LateStreams<K, L, R> = (KStream<K, L>, KStream<K, R>);

/// The store in which a stream-stream join keeps the records of both sides, and their serdes.
#[derive(Clone)]
pub struct StreamJoined<K, L, R> {
    pub(super) spec: Arc<StoreSpec>,
    pub(super) key: Codec<K>,
    pub(super) left: Codec<L>,
    pub(super) right: Codec<R>,
    pub(super) on_late: Option<LateHandler<LateStreams<K, L, R>>>,
}

impl<K: Data, L: Data, R: Data> StreamJoined<K, L, R> {
    /// On RocksDB.
    pub fn persistent(
        name: &str,
        key: impl Serde<Item = K>,
        left: impl Serde<Item = L>,
        right: impl Serde<Item = R>,
    ) -> Self {
        let mut joined = Self::in_memory(name, key, left, right);
        Arc::make_mut(&mut joined.spec).persistent = true;
        joined
    }

    /// In memory.
    pub fn in_memory(
        name: &str,
        key: impl Serde<Item = K>,
        left: impl Serde<Item = L>,
        right: impl Serde<Item = R>,
    ) -> Self {
        let spec = Arc::new(StoreSpec { is_timed: true, ..StoreSpec::in_memory(name) });
        let (key, left, right) = (Codec::new(key), Codec::new(left), Codec::new(right));
        Self { spec, key, left, right, on_late: None }
    }

    /// Gives `handle` the left and the right records that come too late to be kept and give no
    /// result, as streams. Without this they are dead letters.
    #[must_use]
    pub fn on_late(
        self,
        handle: impl Fn(KStream<K, L>, KStream<K, R>) + Send + Sync + 'static,
    ) -> Self {
        Self { on_late: Some(Arc::new(move |(left, right)| handle(left, right))), ..self }
    }
}

impl<K: Data, V: Data> KStream<K, V> {
    /// A result for each pair of records with the same key that lie within `windows`. A side whose
    /// keys have changed is repartitioned first.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let asked = builder.stream("asked", Consumed::with(Utf8, Utf8));
    /// # let answered = builder.stream("answered", Consumed::with(Utf8, Utf8));
    /// let windows = JoinWindows::within(Duration::from_millis(10));
    /// let store = StreamJoined::in_memory("pairs", Utf8, Utf8, Utf8);
    /// let joined = asked.join(&answered, |question, answer| format!("{question} {answer}"), windows, store);
    /// # joined.to("out", Produced::with(Utf8, Utf8));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut asked, mut answered) = (driver.input("asked", Utf8, Utf8), driver.input("answered", Utf8, Utf8));
    /// asked.pipe_at("a", "who?", 1)?;
    /// asked.pipe_at("b", "why?", 2)?;
    /// answered.pipe_at("a", "me", 3)?;
    /// answered.pipe_at("c", "unasked", 4)?;
    /// answered.pipe_at("d", "much later", 100)?;
    /// assert_eq!(driver.output("out", Utf8, Utf8).values()?, ["who? me"]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn join<R: Data, VOut: Data>(
        &self,
        other: &KStream<K, R>,
        join: impl Fn(V, R) -> VOut + Send + Sync + 'static,
        windows: JoinWindows,
        store: StreamJoined<K, V, R>,
    ) -> KStream<K, VOut> {
        self.join_within(
            other,
            Arc::new(move |left, right| Some(join(left?, right?))),
            [false, false],
            windows,
            store,
        )
    }

    /// As [`join`](Self::join), with a result as well for each record of this stream that has found
    /// no partner when its window closes.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let asked = builder.stream("asked", Consumed::with(Utf8, Utf8));
    /// # let answered = builder.stream("answered", Consumed::with(Utf8, Utf8));
    /// let windows = JoinWindows::within(Duration::from_millis(10));
    /// let store = StreamJoined::in_memory("pairs", Utf8, Utf8, Utf8);
    /// let joined = asked.left_join(&answered, |question, answer| format!("{question} {answer:?}"), windows, store);
    /// # joined.to("out", Produced::with(Utf8, Utf8));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut asked, mut answered) = (driver.input("asked", Utf8, Utf8), driver.input("answered", Utf8, Utf8));
    /// asked.pipe_at("a", "who?", 1)?;
    /// asked.pipe_at("b", "why?", 2)?;
    /// answered.pipe_at("a", "me", 3)?;
    /// answered.pipe_at("c", "unasked", 4)?;
    /// answered.pipe_at("d", "much later", 100)?;
    /// assert_eq!(driver.output("out", Utf8, Utf8).values()?, [r#"who? Some("me")"#, "why? None"]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn left_join<R: Data, VOut: Data>(
        &self,
        other: &KStream<K, R>,
        join: impl Fn(V, Option<R>) -> VOut + Send + Sync + 'static,
        windows: JoinWindows,
        store: StreamJoined<K, V, R>,
    ) -> KStream<K, VOut> {
        self.join_within(
            other,
            Arc::new(move |left, right| Some(join(left?, right))),
            [true, false],
            windows,
            store,
        )
    }

    /// As [`left_join`](Self::left_join), for the records of both streams.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let asked = builder.stream("asked", Consumed::with(Utf8, Utf8));
    /// # let answered = builder.stream("answered", Consumed::with(Utf8, Utf8));
    /// let windows = JoinWindows::within(Duration::from_millis(10));
    /// let store = StreamJoined::in_memory("pairs", Utf8, Utf8, Utf8);
    /// let joined = asked.outer_join(&answered, |question, answer| question.or(answer).unwrap(), windows, store);
    /// # joined.to("out", Produced::with(Utf8, Utf8));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// # let (mut asked, mut answered) = (driver.input("asked", Utf8, Utf8), driver.input("answered", Utf8, Utf8));
    /// asked.pipe_at("a", "who?", 1)?;
    /// asked.pipe_at("b", "why?", 2)?;
    /// answered.pipe_at("a", "me", 3)?;
    /// answered.pipe_at("c", "unasked", 4)?;
    /// answered.pipe_at("d", "much later", 100)?;
    /// assert_eq!(driver.output("out", Utf8, Utf8).values()?, ["who?", "why?", "unasked"]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn outer_join<R: Data, VOut: Data>(
        &self,
        other: &KStream<K, R>,
        join: impl Fn(Option<V>, Option<R>) -> VOut + Send + Sync + 'static,
        windows: JoinWindows,
        store: StreamJoined<K, V, R>,
    ) -> KStream<K, VOut> {
        self.join_within(
            other,
            Arc::new(move |left, right| Some(join(left, right))),
            [true, true],
            windows,
            store,
        )
    }

    fn join_within<R: Data, VOut: Data>(
        &self,
        other: &KStream<K, R>,
        join: Joiner<V, R, VOut>,
        keeps_unmatched: [bool; 2],
        windows: JoinWindows,
        store: StreamJoined<K, V, R>,
    ) -> KStream<K, VOut> {
        let left = self.by_key(&format!("{}-left", store.spec.name), &store.key, &store.left);
        let right = other.by_key(&format!("{}-right", store.spec.name), &store.key, &store.right);
        let (plan, on_late) = (Plan { windows, keeps_unmatched, join }, store.on_late.clone());
        let (joined, [left, right]) = attach_both(&left, &right, "KSTREAM-JOIN", move |setup| {
            StreamJoin::new(setup, &store, plan.clone())
        });
        if let Some(handle) = on_late {
            let left = left.late_records().flat_map_values(|_, side| match side {
                Side::Left(value) => Some(value),
                Side::Right(_) => None,
            });
            let right = right.late_records().flat_map_values(|_, side| match side {
                Side::Left(_) => None,
                Side::Right(value) => Some(value),
            });
            handle((left, right));
        }
        let open_for = windows.open_for(keeps_unmatched) + windows.idle_timeout.unwrap_or(0);
        joined.timed(Timing::Holds { open_for, grace: None })
    }
}
