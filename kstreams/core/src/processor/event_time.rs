//! The time by which an operator closes windows: its gate's watermark, which never goes back here.
//! Only if the window asks for it does it also move with the wall clock.

use std::rc::Rc;

use super::progress::UNKNOWN;
use super::scope::InHand;
use super::{Context, Data, Gate, Setup, TaskClock};
use crate::record::RecordView;
use crate::state::Timeline;
use crate::{Record, Result};

const NOTE: &str = "time";

/// A time that is kept in a store, beside the entries that it has closed.
pub(crate) struct StoredTime {
    notes: Timeline,
    is_loaded: bool,
    /// The highest timestamp seen.
    observed: i64,
    now: i64,
}

impl StoredTime {
    pub fn new(notes: Timeline) -> Self {
        Self { notes, is_loaded: false, observed: UNKNOWN, now: UNKNOWN }
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    /// Takes in a timestamp, and moves to what `target` makes of the highest one.
    pub fn advance(&mut self, timestamp: i64, target: impl FnOnce(i64) -> i64) -> Result<i64> {
        if !self.is_loaded {
            let saved = self.notes.note(NOTE, |bytes| postcard::from_bytes(bytes).ok())?;
            (self.observed, self.now) = saved.flatten().unwrap_or((UNKNOWN, UNKNOWN));
            self.is_loaded = true;
        }
        let observed = self.observed.max(timestamp);
        // Before the first record nothing is open, so there is nothing to remember.
        let now = if observed == UNKNOWN { self.now } else { self.now.max(target(observed)) };
        if (observed, now) != (self.observed, self.now) {
            (self.observed, self.now) = (observed, now);
            let mut buffer = [0; 20];
            if let Ok(bytes) = postcard::to_slice(&(observed, now), &mut buffer) {
                self.notes.set_note(NOTE, bytes, observed);
            }
        }
        Ok(now)
    }
}

/// Closing by the wall clock.
#[derive(Clone, Copy)]
pub(crate) struct IdleClosing {
    pub timeout: i64,
    /// How long after the last record everything has closed.
    pub reach: i64,
}

pub(crate) struct EventTime {
    gate: Rc<Gate>,
    stored: StoredTime,
    idle_closing: Option<IdleClosing>,
    /// The watermark, and on the wall clock when it last moved or a record came.
    last_sign: Option<(i64, i64)>,
}

impl EventTime {
    pub fn new(setup: &mut Setup<'_>, notes: Timeline, idle_closing: Option<IdleClosing>) -> Self {
        setup.follow_time();
        let gate = setup.gate().unwrap_or_default();
        Self { gate, stored: StoredTime::new(notes), idle_closing, last_sign: None }
    }

    pub fn now(&self) -> i64 {
        self.stored.now
    }

    /// Takes in a record's timestamp, and gives the time by which to judge whether it is late.
    pub fn observe(&mut self, timestamp: i64, clock: &TaskClock) -> Result<i64> {
        let source_time = self.gate.arrive(timestamp, clock);
        let watermark = self.gate.watermark();
        self.last_sign = Some((watermark, clock.wall.get()));
        Ok(self.stored.advance(timestamp, |_| watermark)?.max(source_time))
    }

    /// Takes in what has changed without a record. Not to be called with one in hand.
    pub fn tick(&mut self, clock: &TaskClock) -> Result<()> {
        let (watermark, wall) = (self.gate.watermark(), clock.wall.get());
        let now = self.stored.advance(UNKNOWN, |_| watermark)?;
        let unmoved = self.last_sign.filter(|(last, _)| *last == watermark);
        let (_, since) = *self.last_sign.insert(unmoved.unwrap_or((watermark, wall)));
        let Some(IdleClosing { timeout, reach }) = self.idle_closing else { return Ok(()) };
        // The windows upstream get the time to close first.
        let wait = timeout.saturating_add(self.gate.upstream_delay);
        if wall - since < wait {
            clock.wake_by(since.saturating_add(wait));
        } else if clock.has_nothing_coming() {
            self.stored.advance(UNKNOWN, |observed| match wall - wait {
                time if time >= observed + reach => observed + reach,
                // In steps of a second, so that an idle task does not commit at every tick.
                time if time - now >= 1000 => time,
                _ => now,
            })?;
        }
        Ok(())
    }

    /// Tells the nodes downstream that no result is to come from before `earliest_open(now)`. All
    /// that has closed must have been sent.
    pub fn pass_on(&self, earliest_open: impl FnOnce(i64) -> i64) {
        let now = if self.stored.observed == UNKNOWN { self.gate.watermark() } else { self.now() };
        self.gate.passed.set(earliest_open(now).max(UNKNOWN));
    }

    /// Sends a result, whose time is this operator's and no longer its source's. With `stored`, it
    /// does not come from the input in hand, and a dead letter holds those bytes instead.
    pub fn forward<K: Data, V: Data>(
        &self,
        context: &mut Context<'_, K, V>,
        result: Record<K, V>,
        stored: Option<&RecordView<'_>>,
    ) -> Result<()> {
        self.gate.sent.raise(result.timestamp);
        let in_hand = InHand { timestamp: Some(result.timestamp), source_time: UNKNOWN };
        context.forward_own(result, in_hand, stored)
    }
}
