//! A row of `trips.txt` with its times. They count from the trip's start, so that trips can share
//! them and a repeated trip is the same trip with another start.

use std::ops::Range;
use std::sync::Arc;

pub(crate) struct Trip {
    pub pattern: u32,
    pub service: u32,
    /// The departure from the first stop, in seconds of the service day.
    pub start: i32,
    /// One for each stop of the pattern. Their times never decrease.
    pub calls: Arc<[Call]>,
    pub headsigns: Headsigns,
    pub block_id: Option<Arc<str>>,
    pub frequencies: Box<[Frequency]>,
}

/// A trip at one stop.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub sequence: u32,
    pub arrival: i32,
    pub departure: i32,
    pub timing: Timing,
    pub takes_riders: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Timing {
    /// By the agency, or from the times either side.
    Estimated,
    /// GTFS takes a time to be exact unless it is marked otherwise.
    Given,
    /// Marked as exact, which suggests that early vehicles wait.
    Timepoint,
}

/// Each sign with the place of the call from which it is shown.
pub(crate) type Headsigns = Box<[(u32, Option<Arc<str>>)]>;

#[derive(Clone, Copy)]
pub(crate) struct Frequency {
    pub from: i32,
    pub until: i32,
    pub headway: i32,
    /// Vehicles leave at set times, and do not just keep their distance.
    pub is_exact: bool,
}

impl Trip {
    pub fn seconds(&self) -> i32 {
        self.calls.last().map_or(0, |call| call.departure)
    }

    pub fn headsign(&self, call: usize) -> Option<&str> {
        let shown = self.headsigns.partition_point(|(from, _)| *from as usize <= call);
        self.headsigns.get(shown.checked_sub(1)?)?.1.as_deref()
    }
}

impl Frequency {
    /// Its starts among these seconds of the service day.
    pub fn starts(self, among: Range<i32>) -> impl Iterator<Item = i32> {
        let skipped = (among.start - self.from + self.headway - 1).max(0) / self.headway;
        (self.from + skipped * self.headway..self.until.min(among.end))
            .step_by(self.headway as usize)
    }
}
