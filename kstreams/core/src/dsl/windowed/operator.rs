//! The windowed aggregation's life cycle: time moves, windows close, and later they expire.

use super::fallible::Staged;
use crate::dsl::Grouped;
use crate::dsl::adder::Adder;
use crate::dsl::rows::Change;
use crate::processor::{
    Context, Data, EventTime, IdleClosing, Processor, Punctuation, Setup, WORK_SLICE,
};
use crate::state::{WindowStore, WindowedStore};
use crate::window::Shape;
use crate::{Record, Result, Windowed, Windows};

/// Adds a later session's aggregate to that of the sessions before it.
pub(super) type Merger<K, A> = Adder<K, A, A>;

pub(super) type Output<'a, K, A> = Context<'a, Windowed<K>, Change<A>>;

#[derive(Clone)]
pub(super) struct Plan<K, V, A> {
    pub windows: Windows,
    pub is_final: bool,
    pub add: Adder<K, V, A>,
    pub merge: Option<Merger<K, A>>,
    /// For the dead letters of late records. `None` if a stream takes those.
    pub late_serdes: Option<Grouped<K, V>>,
}

pub(super) struct WindowedFold<K, V, A> {
    pub plan: Plan<K, V, A>,
    pub store: WindowStore<K, A>,
    pub time: EventTime,
    /// If adding can fail.
    pub staged: Option<Staged<A>>,
}

impl<K: Data, V: Data, A: Data> WindowedFold<K, V, A> {
    pub fn new(plan: Plan<K, V, A>, store: &WindowedStore<K, A>, setup: &mut Setup<'_>) -> Self {
        let store = setup.window_store(store);
        // Running results are already out, so idleness has nothing to release.
        let idle_closing = (plan.windows.idle_timeout.filter(|_| plan.is_final))
            .map(|timeout| IdleClosing { timeout, reach: plan.windows.lifetime() });
        let time = EventTime::new(setup, store.timeline.clone(), idle_closing);
        Self { time, staged: plan.add.may_fail().then(|| Staged::Updates(Vec::new())), plan, store }
    }

    pub fn last_closed_end(&self) -> i64 {
        self.plan.windows.last_closed_end(self.time.now())
    }

    /// Emits a slice of the final results, and says whether more are due.
    pub fn close(&mut self, context: &mut Output<'_, K, A>) -> Result<bool> {
        let through = self.last_closed_end();
        if !self.plan.is_final || !self.store.timeline.has_due(through) {
            return Ok(false);
        }
        let due = self.store.timeline.due(through, WORK_SLICE)?;
        let (mut taken, mut key_bytes, mut value_bytes) = (0, Vec::new(), Vec::new());
        for (inner_key, slot) in &due.entries {
            if let Some((key, pane)) = self.store.listed(inner_key, *slot, &mut value_bytes)? {
                // As `WindowedKey` writes it.
                key_bytes.clone_from(inner_key);
                if matches!(self.plan.windows.shape, Shape::Session { .. }) {
                    key_bytes.extend(pane.window.end.to_be_bytes());
                }
                key_bytes.extend(pane.window.start.to_be_bytes());
                let bytes = (Some(&key_bytes[..]), Some(&value_bytes[..]));
                let stored = context.stored(&self.store.changelog, bytes, pane.timestamp);
                let key = Windowed { key, window: pane.window };
                let change = Change { new: Some(pane.value), old: None };
                self.time.forward(
                    context,
                    Record::new(key, change, pane.timestamp),
                    Some(&stored),
                )?;
            }
            taken += 1;
            if context.is_overdue() {
                break;
            }
        }
        self.store.timeline.take(&due, taken, self.time.now());
        Ok(self.store.timeline.has_due(through))
    }

    /// A slice of the work that time has made due. The task comes back for the rest.
    fn catch_up(&mut self, context: &mut Output<'_, K, A>) -> Result<()> {
        let now = self.time.now();
        // A new sliding window starts as a copy of a neighbour, which may have closed.
        let needed = match self.plan.windows.shape {
            Shape::Sliding { size } => self.last_closed_end() - 2 * size,
            _ => self.last_closed_end() + 1,
        };
        let cutoff = needed.min(now - self.store.retention);
        let slack = self.plan.windows.lifetime() / 8;
        let has_more = self.close(context)?;
        if !has_more {
            self.time.pass_on(|now| self.plan.windows.earliest_open(now));
        }
        if has_more || self.store.timeline.expire(cutoff, slack, WORK_SLICE, now)? {
            context.ask_for_more_time();
        }
        Ok(())
    }
}

impl<K: Data, V: Data, A: Data> Processor<K, V, Windowed<K>, Change<A>> for WindowedFold<K, V, A> {
    fn process(&mut self, context: &mut Output<'_, K, A>, record: Record<K, V>) -> Result<()> {
        if self.store.is_null(&record.key) {
            return context.drop_null_key();
        }
        let judged_at = self.time.observe(record.timestamp, context.clock())?;
        let closed_end = self.plan.windows.last_closed_end(judged_at);
        let was_counted = match self.plan.windows.shape {
            Shape::Hopping { size, advance } => {
                self.add_to_hopping(context, &record, closed_end, size, advance)?
            }
            Shape::Sliding { size } => self.add_to_sliding(context, &record, closed_end, size)?,
            Shape::Session { gap } => self.add_to_session(context, &record, closed_end, gap)?,
        };
        self.catch_up(context)?;
        match &mut self.plan.late_serdes {
            _ if was_counted => {}
            Some(Grouped { key, value }) => {
                let subject = format!("{}-late", self.store.changelog);
                context.dead_letter_late(&record, (key, value), &subject, judged_at)?;
            }
            None => context.leave_late(),
        }
        Ok(())
    }

    fn punctuate(&mut self, context: &mut Output<'_, K, A>, _: Punctuation) -> Result<()> {
        self.time.tick(context.clock())?;
        self.catch_up(context)
    }
}
