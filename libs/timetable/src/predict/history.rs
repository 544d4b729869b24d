//! What recent vehicles took from each stop to the next, on whatever route.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::journey::{Journey, seconds};

/// Where one feed's [`Learnt`] values are kept.
pub trait History {
    fn get(&self, key: &str) -> Option<Learnt>;
}

impl<S: std::hash::BuildHasher> History for HashMap<String, Learnt, S> {
    fn get(&self, key: &str) -> Option<Learnt> {
        HashMap::get(self, key).copied()
    }
}

/// One vehicle's way from a stop to the next.
#[derive(Clone, Debug, PartialEq)]
pub struct Lesson {
    /// Names the [`Learnt`] value that should [learn](Learnt::learn) it.
    pub key: String,
    known_at: i64,
    dwell: f64,
    run: f64,
}

impl Lesson {
    pub(crate) fn new(
        journey: &Journey,
        stop: usize,
        [reached, left, arrived]: [i64; 3],
        now: i64,
    ) -> Self {
        let mut key = String::new();
        write_key(&mut key, journey, stop);
        Self { key, known_at: now, dwell: seconds(reached, left), run: seconds(left, arrived) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Learnt {
    updated_at: i64,
    pub(super) weight: f64,
    pub(super) dwell: f64,
    pub(super) run: f64,
}

impl Learnt {
    /// A value that has not been updated for this long has no effect, and may be deleted.
    pub const MAX_AGE: Duration = Duration::from_secs(24 * 3600);

    pub fn learn(&mut self, lesson: &Lesson) {
        self.updated_at = self.updated_at.max(lesson.known_at);
        self.weight += 1.0;
        self.dwell += lesson.dwell;
        self.run += lesson.run;
    }

    /// The time of the latest report that it learnt from, in epoch milliseconds.
    pub fn updated_at(&self) -> i64 {
        self.updated_at
    }
}

/// The length tells apart two ways between the same stops.
pub(super) fn write_key(key: &mut String, journey: &Journey, stop: usize) {
    let stops = &journey.pattern.stops;
    let length = ((journey.along(stop + 1) - journey.along(stop)) / 250.0) as u32;
    key.clear();
    let _ = write!(key, "{}>{}>{length}", stops[stop].stop.id, stops[stop + 1].stop.id);
}
