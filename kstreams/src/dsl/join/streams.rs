//! Joining two streams within a window of time.

use std::sync::Arc;

use super::waiting::Waiting;
use super::{Side, attach_both};
use crate::processor::{Context, Data, EventTime, Processor, Punctuation, Setup, WORK_SLICE};
use crate::serdes::{Codec, Serde};
use crate::state::{StoreSpec, Timeline};
use crate::{JoinWindows, KStream, Record, Result};

/// The store in which a stream-stream join keeps the records of both sides, and their serdes.
#[derive(Clone)]
pub struct StreamJoined<K, L, R> {
    spec: Arc<StoreSpec>,
    key: Codec<K>,
    left: Codec<L>,
    right: Codec<R>,
}

impl<K: Data, L: Data, R: Data> StreamJoined<K, L, R> {
    /// On RocksDB.
    #[cfg(feature = "rocksdb")]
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
        Self { spec, key: Codec::new(key), left: Codec::new(left), right: Codec::new(right) }
    }
}

/// The result for these values, if they give one.
type Joiner<L, R, V> = Arc<dyn Fn(Option<L>, Option<R>) -> Option<V> + Send + Sync>;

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
    /// driver.advance_wall_clock(Duration::from_secs(60))?;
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
    /// no partner when its window closes or input goes [idle](crate::Config::idle_timeout).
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
    /// driver.advance_wall_clock(Duration::from_secs(60))?;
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
    /// driver.advance_wall_clock(Duration::from_secs(60))?;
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
        attach_both(&left, &right, "KSTREAM-JOIN", move |setup| {
            StreamJoin::new(setup, &store, windows, keeps_unmatched, join.clone())
        })
    }
}

struct StreamJoin<K, L, R, V> {
    left: Waiting<K, L>,
    right: Waiting<K, R>,
    /// Of both sides together. It closes windows; each side's own time expires its records.
    time: EventTime,
    join: Joiner<L, R, V>,
}

impl<K: Data, L: Data, R: Data, V: Data> StreamJoin<K, L, R, V> {
    fn new(
        setup: &mut Setup<'_>,
        store: &StreamJoined<K, L, R>,
        windows: JoinWindows,
        keeps_unmatched: [bool; 2],
        join: Joiner<L, R, V>,
    ) -> Self {
        setup.schedule_every_tick();
        let (bytes, _) = setup.bytes(&store.spec);
        let mirrored = JoinWindows { before: windows.after, after: windows.before, ..windows };
        let is_outer = keeps_unmatched.contains(&true);
        let idle_reach =
            if is_outer { windows.before.max(windows.after) + windows.grace + 1 } else { 0 };
        Self {
            left: Waiting::new(
                &bytes,
                0,
                "left",
                &store.key,
                &store.left,
                windows,
                keeps_unmatched[0],
            ),
            right: Waiting::new(
                &bytes,
                1,
                "right",
                &store.key,
                &store.right,
                mirrored,
                keeps_unmatched[1],
            ),
            time: EventTime::new(Timeline::new(bytes, 2), idle_reach),
            join,
        }
    }

    /// A slice of the work that time has made due. The task comes back for the rest.
    fn catch_up(&mut self, context: &mut Context<'_, K, V>) -> Result<()> {
        let now = self.time.now();
        let (left, has_more_left) = self.left.take_unmatched(now, WORK_SLICE)?;
        let (right, has_more_right) = self.right.take_unmatched(now, WORK_SLICE)?;
        let right = right
            .into_iter()
            .map(|record| record.map_value(|right| (self.join)(None, Some(right))));
        let left =
            left.into_iter().map(|record| record.map_value(|left| (self.join)(Some(left), None)));
        let mut unmatched: Vec<_> = right.chain(left).collect();
        unmatched.sort_by_key(|record| record.timestamp);
        unmatched.into_iter().try_for_each(|record| forward(context, record))?;
        if has_more_left
            || has_more_right
            || self.left.expire(context.clock())?
            || self.right.expire(context.clock())?
        {
            context.ask_for_more_time();
        }
        Ok(())
    }
}

fn forward<K: Data, V: Data>(
    context: &mut Context<'_, K, V>,
    record: Record<K, Option<V>>,
) -> Result<()> {
    let Record { key, value, timestamp, headers } = record;
    value.map_or(Ok(()), |value| context.forward(Record { key, value, timestamp, headers }))
}

/// Handles a record of the side `own`, at the join's time `now`.
fn meet<K: Data, A: Data, B: Data, V: Data>(
    context: &mut Context<'_, K, V>,
    (own, other): (&mut Waiting<K, A>, &mut Waiting<K, B>),
    record: Record<K, A>,
    now: i64,
    join: impl Fn(A, Option<B>) -> Option<V>,
) -> Result<()> {
    if own.is_null(&record.key) {
        return match own.keeps_unmatched {
            true => forward(context, record.map_value(|value| join(value, None))),
            false => context.drop_null_key(),
        };
    }
    let partners =
        other.claim(&record.key, own.partner_times(record.timestamp), context.clock())?;
    let is_alone = partners.is_empty() && own.keeps_unmatched;
    let can_wait = !own.has_closed(record.timestamp, now);
    let is_kept = own.keep(&record, is_alone && can_wait, context.clock())?;
    if is_alone && !can_wait {
        return forward(context, record.map_value(|value| join(value, None)));
    }
    if !is_kept && partners.is_empty() {
        context.drop_late();
    }
    partners.into_iter().try_for_each(|(partner, time)| {
        let joined = record.clone().map_value(|value| join(value, Some(partner)));
        forward(context, Record { timestamp: record.timestamp.max(time), ..joined })
    })
}

impl<K: Data, L: Data, R: Data, V: Data> Processor<K, Side<L, R>, K, V> for StreamJoin<K, L, R, V> {
    fn process(
        &mut self,
        context: &mut Context<'_, K, V>,
        record: Record<K, Side<L, R>>,
    ) -> Result<()> {
        let Record { key, value, timestamp, headers } = record;
        if !self.left.is_null(&key) {
            self.time.observe(timestamp, context.clock())?;
            self.catch_up(context)?;
        }
        let (now, join) = (self.time.now(), &self.join);
        match value {
            Side::Left(value) => {
                let (sides, record) =
                    ((&mut self.left, &mut self.right), Record { key, value, timestamp, headers });
                meet(context, sides, record, now, |left, right| join(Some(left), right))
            }
            Side::Right(value) => {
                let (sides, record) =
                    ((&mut self.right, &mut self.left), Record { key, value, timestamp, headers });
                meet(context, sides, record, now, |right, left| join(left, Some(right)))
            }
        }
    }

    fn punctuate(&mut self, context: &mut Context<'_, K, V>, _: Punctuation) -> Result<()> {
        self.time.tick(context.clock())?;
        self.catch_up(context)
    }
}
