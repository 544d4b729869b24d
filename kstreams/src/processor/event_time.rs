//! The time by which an operator closes windows.
//!
//! As in Kafka Streams, it is the highest timestamp that the operator has seen, with two additions.
//! Behind a repartition it waits for the slowest upstream task. And when input goes idle it moves
//! on with the wall clock, just far enough to close what is open.

use super::TaskClock;
use crate::Result;
use crate::state::Timeline;

const NOTE: &str = "time";

/// What the runtime knows about input that is still to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Horizon {
    /// Every upstream task has reached at least this time.
    pub reached: i64,
    /// Every upstream task is idle.
    pub is_upstream_idle: bool,
    /// The task has no backlog: it has read all that its partitions hold, or is within seconds of it.
    pub is_drained: bool,
}

impl Default for Horizon {
    /// With a single ordered input and nothing queued.
    fn default() -> Self {
        Self { reached: i64::MAX, is_upstream_idle: true, is_drained: true }
    }
}

pub(crate) struct EventTime {
    notes: Timeline,
    is_loaded: bool,
    /// The highest timestamp seen, or -1.
    observed: i64,
    now: i64,
    /// On the wall clock.
    last_record_at: Option<i64>,
    /// How far past `observed` idleness may take it.
    idle_reach: i64,
}

impl EventTime {
    pub fn new(notes: Timeline, idle_reach: i64) -> Self {
        Self { notes, is_loaded: false, observed: -1, now: -1, last_record_at: None, idle_reach }
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    pub fn observe(&mut self, timestamp: i64, clock: &TaskClock) -> Result<i64> {
        self.last_record_at = Some(clock.wall.get());
        self.advance(timestamp, i64::MIN, clock)
    }

    /// Takes in what has changed without a record.
    pub fn refresh(&mut self, clock: &TaskClock) -> Result<i64> {
        self.advance(-1, i64::MIN, clock)
    }

    /// As `refresh`, and moves on if input is idle. Not to be called with a record in hand.
    pub fn tick(&mut self, clock: &TaskClock) -> Result<i64> {
        self.refresh(clock)?;
        let (wall, horizon) = (clock.wall.get(), clock.horizon.get());
        let quiet_for = wall - *self.last_record_at.get_or_insert(wall);
        let Some(timeout) = clock.idle_timeout.filter(|timeout| quiet_for >= *timeout) else {
            return Ok(self.now);
        };
        if !horizon.is_drained || self.observed < 0 {
            return Ok(self.now);
        }
        let limit = if horizon.is_upstream_idle { wall - timeout } else { horizon.reached };
        let target = limit.min(self.observed + self.idle_reach);
        // In steps of a second, so that an idle task does not commit at every tick.
        let is_worth_it = target - self.now >= 1000 || target == self.observed + self.idle_reach;
        self.advance(-1, if is_worth_it { target } else { i64::MIN }, clock)
    }

    fn advance(&mut self, timestamp: i64, at_least: i64, clock: &TaskClock) -> Result<i64> {
        if !self.is_loaded {
            let saved = self.notes.note(NOTE, |bytes| postcard::from_bytes(bytes).ok())?;
            (self.observed, self.now) = saved.flatten().unwrap_or((-1, -1));
            self.is_loaded = true;
        }
        let observed = self.observed.max(timestamp);
        let now = self.now.max(observed.min(clock.horizon.get().reached)).max(at_least);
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
