//! What is remembered of a vehicle's way, and the speed that follows from it.
//!
//! A fix is often some seconds older than its timestamp. That cancels out in sums of legs, but not
//! in one leg, so a speed spans several short legs and is withheld where it cannot be true.

mod stored;

use rtd_model::{Location, miles_per_hour};
pub(crate) use stored::TrackSerde;

/// A speed covers at least this many milliseconds.
pub(crate) const SPEED_SPAN: i64 = 15_000;
/// Shorter legs are joined, so that a span has few of them at any rate of reports.
const SHORTEST_STRETCH: i64 = 3000;
/// The oldest and the newest stretch of a span, the whole ones between them, and one being added.
const MAX_STRETCHES: usize = (SPEED_SPAN / SHORTEST_STRETCH) as usize + 2;

/// In m/s², a brisk start for a bus or a train.
const ACCELERATION: f64 = 1.0;
const FIX_ERROR_METERS: f64 = 50.0;
/// In watts for each kilogram, which is a metro's best. It limits acceleration at speed.
const POWER: f64 = 15.0;
/// Timestamps that are a little off change a steady speed by less than this factor.
const JITTER: f64 = 1.5;

pub(crate) fn seconds(millis: i64) -> f64 {
    millis as f64 / 1000.0
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Fix {
    pub timestamp: i64,
    pub location: Location,
}

impl Fix {
    pub fn leg_to(self, later: Fix) -> Leg {
        let meters = self.location.meters_to(later.location);
        Leg { meters, millis: later.timestamp - self.timestamp }
    }
}

/// The way between two fixes, or several such in a row.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Leg {
    pub meters: f64,
    pub millis: i64,
}

impl Leg {
    /// The same leg, with its length measured another way.
    pub fn of(self, meters: f64) -> Self {
        Self { meters, ..self }
    }

    pub fn seconds(self) -> f64 {
        seconds(self.millis)
    }

    pub fn miles_per_hour(self) -> f64 {
        miles_per_hour(self.meters, self.seconds())
    }

    fn plus(self, other: Self) -> Self {
        Self { meters: self.meters + other.meters, millis: self.millis + other.millis }
    }

    fn is_beyond_a_standing_start(self) -> bool {
        self.meters > FIX_ERROR_METERS + ACCELERATION * self.seconds() * self.seconds() / 2.0
    }

    /// Whether no vehicle gains this much speed on `before` within `millis`.
    fn is_surge_from(self, before: Self, millis: i64) -> bool {
        let (from, to) = (before.meters / before.seconds(), self.meters / self.seconds());
        to > JITTER * from && to * to - from * from > 2.0 * POWER * seconds(millis.max(SPEED_SPAN))
    }
}

/// What an accepted report says of its vehicle's movement.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Movement {
    pub leg: Option<Leg>,
    pub miles_per_hour: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Track {
    /// The last accepted report.
    pub last: Option<Fix>,
    /// The latest report since then that was too fast. It may be the one that is right.
    pub doubted: Option<Fix>,
    /// The time of the last rejected report.
    pub rejected_at: Option<i64>,
    /// When the header last gave the same position a new time.
    pub repeated_at: Option<i64>,
    /// Whether the last leg had no length: the vehicle stands, or its fix is stuck.
    is_still: bool,
    /// The way that the last speed covered, newest first.
    stretches: [Leg; MAX_STRETCHES],
    stretch_count: usize,
}

impl Track {
    /// Forgets the way so far.
    pub fn start_at(&mut self, fix: Fix) {
        *self = Self { last: Some(fix), rejected_at: self.rejected_at, ..Self::default() };
    }

    pub fn move_to(&mut self, fix: Fix, leg: Leg) -> Movement {
        let before = self.span();
        self.add(leg);
        let span = self.span();
        let is_jump = (self.is_still && leg.is_beyond_a_standing_start())
            || span
                .zip(before)
                .is_some_and(|(span, before)| span.is_surge_from(before, leg.millis));
        if is_jump {
            // The leg still counts in sums, where it makes up for those that were too short.
            self.start_at(fix);
            return Movement { leg: Some(leg), miles_per_hour: None };
        }
        (self.last, self.doubted, self.repeated_at) = (Some(fix), None, None);
        self.is_still = leg.meters == 0.0;
        Movement { leg: Some(leg), miles_per_hour: span.map(Leg::miles_per_hour) }
    }

    fn add(&mut self, leg: Leg) {
        if self.stretch_count > 0 && self.stretches[0].millis < SHORTEST_STRETCH {
            self.stretches[0] = self.stretches[0].plus(leg);
        } else {
            self.stretch_count = (self.stretch_count + 1).min(MAX_STRETCHES);
            self.stretches.copy_within(..MAX_STRETCHES - 1, 1);
            self.stretches[0] = leg;
        }
    }

    /// The fewest stretches that make a span, if there are enough. Older ones are dropped.
    fn span(&mut self) -> Option<Leg> {
        let mut span = Leg::default();
        for (index, stretch) in self.stretches[..self.stretch_count].iter().enumerate() {
            span = span.plus(*stretch);
            if span.millis >= SPEED_SPAN {
                self.stretch_count = index + 1;
                return Some(span);
            }
        }
        None
    }
}
