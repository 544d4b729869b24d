//! Windows, and the ways to cut time into them.

use std::time::Duration;

use crate::clock::millis;

/// The most hopping windows that one record may fall into.
const MAX_OVERLAP: i64 = 10_000;

/// A span of time in epoch milliseconds. A tumbling or hopping window does not include its end;
/// a sliding or session window does.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Window {
    /// Where it starts.
    pub start: i64,
    /// Where it ends.
    pub end: i64,
}

/// The key of a windowed result.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Windowed<K> {
    /// The key of the records.
    pub key: K,
    /// Their window.
    pub window: Window,
}

/// How records are grouped by time. See
/// [`KGroupedStream::windowed_by`](crate::KGroupedStream::windowed_by).
#[derive(Clone, Copy, Debug)]
pub struct Windows {
    pub(crate) shape: Shape,
    pub(crate) grace: i64,
    pub(crate) idle_timeout: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Hopping { size: i64, advance: i64 },
    Sliding { size: i64 },
    Session { gap: i64 },
}

impl Windows {
    /// Back-to-back windows of one size, aligned to the epoch.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// let windows = Windows::tumbling(Duration::from_millis(10)).grace(Duration::from_secs(1));
    /// # let (builder, store) = (StreamsBuilder::new(), Store::in_memory("counts", Utf8, Long).windowed());
    /// # builder.stream("in", Consumed::with(Utf8, Utf8)).group_by_key(Grouped::with(Utf8, Utf8)).windowed_by(windows).count(&store);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for time in [1, 9, 10] {
    ///     driver.input("in", Utf8, Utf8).pipe_at("page", "view", time)?;
    /// }
    /// # let counts = driver.window_store(&store)?.fetch(&"page".into(), ..)?;
    /// # let counts: Vec<_> = counts.into_iter().map(|(window, n)| (window.start, window.end, n)).collect();
    /// // Start, end, count:
    /// assert_eq!(counts, [(0, 10, 2), (10, 20, 1)]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn tumbling(size: Duration) -> Self {
        Self::hopping(size, size)
    }

    /// Windows of one size that start every `advance`, and so overlap.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// let windows = Windows::hopping(Duration::from_millis(10), Duration::from_millis(5));
    /// # let (builder, store) = (StreamsBuilder::new(), Store::in_memory("counts", Utf8, Long).windowed());
    /// # builder.stream("in", Consumed::with(Utf8, Utf8)).group_by_key(Grouped::with(Utf8, Utf8)).windowed_by(windows).count(&store);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for time in [1, 7] {
    ///     driver.input("in", Utf8, Utf8).pipe_at("page", "view", time)?;
    /// }
    /// # let counts = driver.window_store(&store)?.fetch(&"page".into(), ..)?;
    /// # let counts: Vec<_> = counts.into_iter().map(|(window, n)| (window.start, window.end, n)).collect();
    /// // Start, end, count:
    /// assert_eq!(counts, [(0, 10, 2), (5, 15, 1)]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn hopping(size: Duration, advance: Duration) -> Self {
        Self::of(Shape::Hopping { size: millis(size), advance: millis(advance) })
    }

    /// One window for each distinct set of records that lie within `size` of each other: one that
    /// ends at each record, and one that starts just after it.
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// let windows = Windows::sliding(Duration::from_millis(10)).grace(Duration::from_secs(1));
    /// # let (builder, store) = (StreamsBuilder::new(), Store::in_memory("counts", Utf8, Long).windowed());
    /// # builder.stream("in", Consumed::with(Utf8, Utf8)).group_by_key(Grouped::with(Utf8, Utf8)).windowed_by(windows).count(&store);
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for time in [20, 25] {
    ///     driver.input("in", Utf8, Utf8).pipe_at("page", "view", time)?;
    /// }
    /// # let counts = driver.window_store(&store)?.fetch(&"page".into(), ..)?;
    /// # let counts: Vec<_> = counts.into_iter().map(|(window, n)| (window.start, window.end, n)).collect();
    /// // Start, end, count:
    /// assert_eq!(counts, [(10, 20, 1), (15, 25, 2), (21, 31, 1)]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn sliding(size: Duration) -> Self {
        Self::of(Shape::Sliding { size: millis(size) })
    }

    fn of(shape: Shape) -> Self {
        Self { shape, grace: 0, idle_timeout: None }
    }

    /// Keeps a window open for out-of-order records until stream time is this far past its end.
    /// The default is none. A later record is a dead letter with the reason `late`, unless
    /// [`on_late`](crate::WindowedStream::on_late) takes it.
    #[must_use]
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: millis(grace), ..self }
    }

    /// Lets the wall clock close the final windows that input has stopped short of. After `timeout`
    /// with no input and no backlog, time follows the wall clock less that timeout, until all that
    /// was open has closed: live windows soon after their grace, and historical ones at once.
    ///
    /// Results then depend on when the input came. What a producer sends for those windows after a
    /// longer pause is late. [`emit_final`](crate::WindowedStream::emit_final) has an example.
    #[must_use]
    pub fn close_when_idle(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(millis(timeout)), ..self }
    }

    /// The earliest timestamp that a result can have once stream time is `now`.
    pub(crate) fn earliest_open(&self, now: i64) -> i64 {
        let first_open_end = self.last_closed_end(now) + 1;
        match self.shape {
            Shape::Hopping { size, advance } => {
                (first_open_end - size + advance - 1).div_euclid(advance) * advance
            }
            Shape::Sliding { size } => first_open_end - size,
            Shape::Session { .. } => first_open_end,
        }
    }

    /// The latest end that a closed window has at stream time `now`.
    pub(crate) fn last_closed_end(&self, now: i64) -> i64 {
        match self.shape {
            Shape::Hopping { .. } => now - self.grace,
            Shape::Sliding { .. } => now - self.grace - 1,
            Shape::Session { gap } => now - self.grace - gap - 1,
        }
    }

    /// How long after a record all of its windows have closed.
    pub(crate) fn lifetime(&self) -> i64 {
        match self.shape {
            Shape::Hopping { size, .. } => size + self.grace,
            Shape::Sliding { size: span } | Shape::Session { gap: span } => span + self.grace + 1,
        }
    }

    pub(crate) fn problem(&self) -> Option<String> {
        match self.shape {
            Shape::Hopping { size, advance } if !(1..=size).contains(&advance) => {
                Some("a window's size and advance must be at least 1 ms, and the advance at most the size".into())
            }
            Shape::Hopping { size, advance } if size / advance > MAX_OVERLAP => {
                Some(format!("each record would fall into over {MAX_OVERLAP} windows; use a larger advance"))
            }
            _ => None,
        }
    }
}

/// Windows that last as long as a key's records keep coming. See
/// [`KGroupedStream::sessions`](crate::KGroupedStream::sessions).
#[derive(Clone, Copy, Debug)]
pub struct SessionWindows(pub(crate) Windows);

impl SessionWindows {
    /// Records at most `gap` apart belong to one session.
    pub fn with_gap(gap: Duration) -> Self {
        Self(Windows::of(Shape::Session { gap: millis(gap) }))
    }

    /// As [`Windows::grace`], counted from the end of the gap.
    #[must_use]
    pub fn grace(self, grace: Duration) -> Self {
        Self(self.0.grace(grace))
    }

    /// As [`Windows::close_when_idle`].
    #[must_use]
    pub fn close_when_idle(self, timeout: Duration) -> Self {
        Self(self.0.close_when_idle(timeout))
    }
}

/// Which records of two streams are joined. See [`KStream::join`](crate::KStream::join).
#[derive(Clone, Copy, Debug)]
pub struct JoinWindows {
    pub(crate) before: i64,
    pub(crate) after: i64,
    pub(crate) grace: i64,
    pub(crate) idle_timeout: Option<i64>,
}

impl JoinWindows {
    /// Those whose timestamps differ by at most `difference`.
    pub fn within(difference: Duration) -> Self {
        Self::between(difference, difference)
    }

    /// Those where the right record is at most `before` earlier or `after` later than the left.
    pub fn between(before: Duration, after: Duration) -> Self {
        Self { before: millis(before), after: millis(after), grace: 0, idle_timeout: None }
    }

    /// Waits this much longer for out-of-order records. The default is none.
    #[must_use]
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace: millis(grace), ..self }
    }

    /// As [`Windows::close_when_idle`], for the unmatched records of a left or outer join.
    #[must_use]
    pub fn close_when_idle(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(millis(timeout)), ..self }
    }

    /// How long after a record a result can still come for it, if these sides keep unmatched ones.
    pub(crate) fn open_for(&self, [left, right]: [bool; 2]) -> i64 {
        self.grace
            + i64::max(if left { self.after } else { 0 }, if right { self.before } else { 0 })
    }
}
