//! Limiting how often a table passes on each key.

mod buffer;
mod operator;

use std::time::Duration;

use self::buffer::Buffer;
use self::operator::Suppress;
use super::KTable;
use super::parked::private;
use super::view::View;
use crate::clock::millis;
use crate::processor::{Data, UNKNOWN};
use crate::state::Store;
use crate::topology::Timing;

/// How long, and how much, [`KTable::suppress`] holds back.
#[derive(Clone, Copy, Debug)]
pub struct Suppressed {
    limit: i64,
    max_records: u64,
    max_bytes: u64,
    stops_when_full: bool,
    idle_timeout: Option<i64>,
}

impl Suppressed {
    /// A key waits until time is `limit` past its first waiting update. Later updates replace that
    /// one, and do not prolong the wait.
    pub fn until_time_limit(limit: Duration) -> Self {
        let (limit, max_records, max_bytes) = (millis(limit), u64::MAX, u64::MAX);
        Self { limit, max_records, max_bytes, stops_when_full: false, idle_timeout: None }
    }

    /// With more keys waiting in a task, the oldest are passed on early.
    #[must_use]
    pub fn max_records(self, max_records: u64) -> Self {
        Self { max_records, ..self }
    }

    /// As [`max_records`](Self::max_records), for the stored bytes: of the keys, their old and new
    /// values, their headers and the names of their source topics.
    #[must_use]
    pub fn max_bytes(self, max_bytes: u64) -> Self {
        Self { max_bytes, ..self }
    }

    /// Past a bound, the application stops in place of passing anything on early.
    #[must_use]
    pub fn stop_when_full(self) -> Self {
        Self { stops_when_full: true, ..self }
    }

    /// Also passes on all that wait once there has been no update and no backlog for `timeout`.
    /// Without this, the last updates wait until later records move the time.
    #[must_use]
    pub fn release_when_idle(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(millis(timeout)), ..self }
    }
}

impl<K: Data, V: Data> KTable<K, V> {
    /// Holds back each key's updates for a while, and then passes on the last. Until then, a join
    /// sees the row that was last passed on. The updates wait in `store`, which cannot be queried.
    ///
    /// For one result for each window, use [`emit_final`](crate::WindowedStream::emit_final).
    ///
    /// ```
    /// # use {kstreams::{prelude::*, testing::TestDriver}, std::time::Duration};
    /// # let builder = StreamsBuilder::new();
    /// # let prices = builder.table("in", Consumed::with(Utf8, Long), &Store::in_memory("t", Utf8, Long));
    /// let rule = Suppressed::until_time_limit(Duration::from_secs(1)).max_records(10_000);
    /// let calm = prices.suppress(rule, &Store::in_memory("waiting", Utf8, Long));
    /// # calm.to_value_stream().to("out", Produced::with(Utf8, Long));
    /// # let driver = TestDriver::new(&builder.build()?)?;
    /// for (price, time) in [(3, 0), (4, 500), (5, 1000), (6, 1500)] {
    ///     driver.input("in", Utf8, Long).pipe_at("tea", price, time)?;
    /// }
    /// assert_eq!(driver.output("out", Utf8, Long).values()?, [5]);
    /// # Ok::<(), kstreams::Error>(())
    /// ```
    pub fn suppress(&self, rule: Suppressed, store: &Store<K, V>) -> Self {
        let (written, parent) = (private(store), self.view.current.clone());
        let read = written.clone();
        // The watermark follows the updates by up to one more limit.
        let open_for = rule.limit.saturating_mul(2).saturating_add(rule.idle_timeout.unwrap_or(0));
        let changes = (self.changes)
            .attach("KTABLE-SUPPRESS", move |setup| Suppress::new(setup, rule, &written))
            .timed(Timing::Holds { open_for, grace: None });
        if self.view.history.is_some() {
            changes
                .report("a versioned table cannot be suppressed, since each update is a version");
        }
        let view = View::new(move |setup, expired| {
            let (mut buffer, mut lookup) = (Buffer::new(setup, &read), parent(setup, expired));
            Box::new(move |key| match buffer.last_passed_on(key)? {
                Some(row) => Ok(row.map(|row| (row, UNKNOWN))),
                None => lookup(key),
            })
        });
        let view = View {
            key: self.view.key.clone(),
            value: Some(store.value.clone()),
            is_ahead_of_changes: self.view.is_ahead_of_changes,
            ..view
        };
        Self { changes, view }
    }
}
