//! The windowed aggregation's life cycle: time moves, windows close, and later they expire.

use crate::dsl::grouped::Adder;
use crate::dsl::table::Change;
use crate::processor::{Context, Data, EventTime, Processor, Punctuation, Setup, WORK_SLICE};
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
}

pub(super) struct WindowedFold<K, V, A> {
    pub plan: Plan<K, V, A>,
    pub store: WindowStore<K, A>,
    pub time: EventTime,
}

impl<K: Data, V: Data, A: Data> WindowedFold<K, V, A> {
    pub fn new(plan: Plan<K, V, A>, store: &WindowedStore<K, A>, setup: &mut Setup<'_>) -> Self {
        setup.schedule_every_tick();
        let store = setup.window_store(store);
        // Running results are already out, so idleness has nothing to release.
        let idle_reach = if plan.is_final { plan.windows.lifetime() } else { 0 };
        Self { time: EventTime::new(store.timeline.clone(), idle_reach), plan, store }
    }

    pub fn last_closed_end(&self) -> i64 {
        self.plan.windows.last_closed_end(self.time.now())
    }

    /// Emits up to `limit` final results, and says whether more are due.
    fn close(&mut self, context: &mut Output<'_, K, A>, limit: usize) -> Result<bool> {
        if !self.plan.is_final {
            return Ok(false);
        }
        let due = self.store.timeline.take_due(self.last_closed_end(), limit, self.time.now())?;
        for (key, slot) in &due {
            if let Some((key, pane)) = self.store.listed(key, *slot)? {
                let change = Change { new: Some(pane.value), old: None };
                context.forward(Record::new(
                    Windowed { key, window: pane.window },
                    change,
                    pane.timestamp,
                ))?;
            }
        }
        Ok(due.len() == limit)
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
        if self.close(context, WORK_SLICE)?
            || self.store.timeline.expire(cutoff, slack, WORK_SLICE, now)?
        {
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
        self.time.refresh(context.clock())?;
        while self.close(context, WORK_SLICE)? {}
        self.time.observe(record.timestamp, context.clock())?;
        let was_counted = match self.plan.windows.shape {
            Shape::Hopping { size, advance } => {
                self.add_to_hopping(context, record, size, advance)?
            }
            Shape::Sliding { size } => self.add_to_sliding(context, record, size)?,
            Shape::Session { gap } => self.add_to_session(context, record, gap)?,
        };
        if !was_counted {
            context.drop_late();
        }
        self.catch_up(context)
    }

    fn punctuate(&mut self, context: &mut Output<'_, K, A>, _: Punctuation) -> Result<()> {
        self.time.tick(context.clock())?;
        self.catch_up(context)
    }
}
