//! What recent vehicles took from each stop to the next, on whatever route.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::{Plan, pace};
use crate::journey::{Journey, seconds};

/// The seconds over which a lesson loses most of its weight, for the usual and for the recent.
const FADING_SECONDS: (f64, f64) = (12.0 * 3600.0, 3600.0);
/// How many vehicles the timetable counts for.
const WEIGHT_OF_PLAN: Weights = Weights { dwell: 1.5, hold: 0.5, release: 2.0, run: 1.0 };
/// How many recent vehicles the usual time counts for.
const WEIGHT_OF_USUAL: f64 = 6.0;
/// The share that is believed of the difference between this trip's scheduled time and others'.
const TRUST_IN_TIME_OF_DAY: f64 = 0.3;
/// A vehicle with less time in hand does not show whether vehicles wait.
const TELLING_SLACK_SECONDS: f64 = 60.0;
/// One breakdown must not spoil the next vehicle's times, so a lesson is cut to these.
const MAX_EXTRA_DWELL_SECONDS: f64 = 100.0;
const MAX_RELEASE_SECONDS: f64 = 180.0;
const MAX_RUN: fn(f64) -> f64 = |expected| expected * 2.0 + 20.0;

struct Weights {
    dwell: f64,
    hold: f64,
    release: f64,
    run: f64,
}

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
    dwell: Mean,
    hold: Mean,
    release: Mean,
    run: f64,
    planned_run: f64,
}

impl Lesson {
    /// From the times at which it reached and left a stop, and reached the next.
    pub(crate) fn new(
        journey: &Journey,
        stop: usize,
        [reached, left, arrived]: [i64; 3],
        now: i64,
    ) -> Self {
        let mut key = String::new();
        write_key(&mut key, journey, stop);
        let plan = Plan::of(journey, stop);
        let late = seconds(journey.departure(stop), left);
        let slack = seconds(reached, journey.departure(stop)) - plan.dwell;
        let could_wait = journey.has_schedule && (stop == 0 || slack > TELLING_SLACK_SECONDS);
        let has_waited = could_wait && (stop == 0 || late > -slack * 0.3);
        let stood = seconds(reached, left).min(plan.dwell + MAX_EXTRA_DWELL_SECONDS);
        Self {
            key,
            known_at: now,
            dwell: Mean::of(stood).only_if(!has_waited),
            hold: Mean::of(has_waited.into()).only_if(could_wait),
            release: Mean::of(late).only_if(has_waited && late.abs() <= MAX_RELEASE_SECONDS),
            run: seconds(left, arrived) / pace(journey, stop, left),
            planned_run: plan.run,
        }
    }
}

/// A weighted mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Mean {
    sum: f32,
    weight: f32,
}

impl Mean {
    fn of(value: f64) -> Self {
        Self { sum: value as f32, weight: 1.0 }
    }

    fn only_if(self, counts: bool) -> Self {
        if counts { self } else { Self::default() }
    }

    fn plus(self, other: Self) -> Self {
        Self { sum: self.sum + other.sum, weight: self.weight + other.weight }
    }

    fn times(self, factor: f64) -> Self {
        Self { sum: self.sum * factor as f32, weight: self.weight * factor as f32 }
    }

    /// The mean with one more value of some weight.
    fn with(self, value: f64, weight: f64) -> f64 {
        (f64::from(self.sum) + value * weight) / (f64::from(self.weight) + weight)
    }
}

/// The fading means of one segment's lessons. It is stored with postcard, in 54 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Learnt {
    updated_at: i64,
    dwell: Mean,
    hold: Mean,
    release: Mean,
    run: Mean,
    planned_run: Mean,
    recent_run: Mean,
}

impl Learnt {
    /// A value that has not been updated for this long has no effect, and may be deleted.
    pub const MAX_AGE: Duration = Duration::from_secs(3 * 24 * 3600);

    pub fn learn(&mut self, lesson: &Lesson) {
        let old = self.faded(lesson.known_at.max(self.updated_at));
        let run = Mean::of(lesson.run.min(MAX_RUN(old.expected_run(lesson.planned_run))));
        *self = Self {
            updated_at: old.updated_at,
            dwell: old.dwell.plus(lesson.dwell),
            hold: old.hold.plus(lesson.hold),
            release: old.release.plus(lesson.release),
            run: old.run.plus(run),
            planned_run: old.planned_run.plus(Mean::of(lesson.planned_run)),
            recent_run: old.recent_run.plus(run),
        };
    }

    /// The time of the latest report that it learnt from, in epoch milliseconds.
    pub fn updated_at(&self) -> i64 {
        self.updated_at
    }

    pub(super) fn improve(&self, plan: Plan, now: i64) -> Plan {
        let learnt = self.faded(now);
        Plan {
            dwell: learnt.dwell.with(plan.dwell, WEIGHT_OF_PLAN.dwell),
            hold: learnt.hold.with(plan.hold, WEIGHT_OF_PLAN.hold),
            release: learnt.release.with(plan.release, WEIGHT_OF_PLAN.release),
            run: learnt.expected_run(plan.run),
        }
    }

    /// As it stands at `now`. It is blank if it holds a later report, which a prediction must not use.
    fn faded(&self, now: i64) -> Self {
        let age = seconds(self.updated_at, now);
        if !(0.0..Self::MAX_AGE.as_secs_f64()).contains(&age) {
            return Self { updated_at: now, ..Self::default() };
        }
        let (usual, recent) = ((-age / FADING_SECONDS.0).exp(), (-age / FADING_SECONDS.1).exp());
        Self {
            updated_at: now,
            dwell: self.dwell.times(usual),
            hold: self.hold.times(usual),
            release: self.release.times(usual),
            run: self.run.times(usual),
            planned_run: self.planned_run.times(usual),
            recent_run: self.recent_run.times(recent),
        }
    }

    fn expected_run(&self, planned: f64) -> f64 {
        let longer = planned - self.planned_run.with(planned, WEIGHT_OF_PLAN.run);
        let usual = self.run.with(planned, WEIGHT_OF_PLAN.run) + TRUST_IN_TIME_OF_DAY * longer;
        self.recent_run.with(usual.max(0.0), WEIGHT_OF_USUAL)
    }
}

/// The length tells apart two ways between the same stops. A trip's first segment is kept
/// apart, since it starts from a layover.
pub(super) fn write_key(key: &mut String, journey: &Journey, stop: usize) {
    let stops = &journey.pattern.stops;
    let length = ((journey.along(stop + 1) - journey.along(stop)) / 250.0) as u32;
    key.clear();
    let (from, to) = (&stops[stop].stop.id, &stops[stop + 1].stop.id);
    key.extend([from, ">", to, ">", itoa::Buffer::new().format(length)]);
    if stop == 0 {
        key.push('^');
    }
}
