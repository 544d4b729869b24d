//! A trip instance joined to its timetable: where its stops are, and when it is due at each point.

use std::sync::Arc;

use rtd_model::Location;

use crate::mode::Mode;
use crate::shape::Pass;
use crate::trip::Trip;
use crate::{Pattern, Phase, Timetable, TripInstance};

/// A vehicle that turns back within this distance of its first stop had not really left.
pub(crate) const FALSE_START_METERS: f64 = 400.0;
/// A position may be this far behind the last one through noise alone.
pub(crate) const NOISE_METERS: f64 = 60.0;
const ENDING_METERS: f64 = 300.0;
const ENDING_SECONDS: f64 = 180.0;
/// Trains often stop reporting soon after their last stop but one.
const RAIL_ENDING_METERS: f64 = 4000.0;
/// Where straight lines join the stops, the road may stray by this share of a line's length.
const STRAY_SHARE: f64 = 0.35;
const STRAY_METERS: std::ops::Range<f64> = 150.0..5000.0;

#[derive(Clone, Copy)]
pub(crate) struct Journey<'a> {
    pub timetable: &'a Timetable,
    pub trip: &'a Trip,
    pub pattern: &'a Pattern,
    pub mode: Mode,
    /// Epoch milliseconds. For a trip without a schedule it is only a guess.
    pub start: i64,
    pub has_schedule: bool,
}

impl<'a> Journey<'a> {
    /// `None` if its version is not among these.
    pub fn of(timetables: &'a [Arc<Timetable>], instance: &TripInstance) -> Option<Self> {
        let timetable = timetables.iter().find(|it| it.version == instance.version)?;
        let trip = timetable.trips.get(instance.template.as_deref().unwrap_or(&instance.id))?;
        let has_schedule = instance.kind.has_schedule();
        Some(Self { has_schedule, ..Self::new(timetable, trip, instance.start_millis()) })
    }

    pub fn new(timetable: &'a Timetable, trip: &'a Trip, start: i64) -> Self {
        let pattern = &timetable.patterns[trip.pattern as usize];
        let mode = Mode::of(pattern.route.route_type);
        Self { timetable, trip, pattern, mode, start, has_schedule: false }
    }

    pub fn last(&self) -> usize {
        self.pattern.stops.len() - 1
    }

    pub fn along(&self, stop: usize) -> f64 {
        self.pattern.stops[stop].along_meters
    }

    pub fn location(&self, stop: usize) -> Location {
        self.pattern.stops[stop].stop.location
    }

    /// Where a stop's zone begins. Zones meet halfway if they would overlap.
    pub fn entry(&self, stop: usize) -> f64 {
        let zone = if stop == self.last() { self.mode.terminal_zone } else { self.mode.stop_zone };
        (self.along(stop) - zone).max(self.along(stop).midpoint(self.along(stop.saturating_sub(1))))
    }

    pub fn exit(&self, stop: usize) -> f64 {
        let zone = if stop == 0 { self.mode.terminal_zone } else { self.mode.stop_zone };
        (self.along(stop) + zone)
            .min(self.along(stop).midpoint(self.along(self.last().min(stop + 1))))
    }

    /// The stop that a vehicle is at, or else the next one.
    pub fn stop_ahead(&self, along: f64) -> usize {
        let ahead = self.pattern.stops.partition_point(|stop| stop.along_meters < along);
        if ahead > 0 && along <= self.exit(ahead - 1) { ahead - 1 } else { ahead.min(self.last()) }
    }

    pub fn arrival(&self, stop: usize) -> i64 {
        self.start + i64::from(self.trip.calls[stop].arrival) * 1000
    }

    pub fn departure(&self, stop: usize) -> i64 {
        self.start + i64::from(self.trip.calls[stop].departure) * 1000
    }

    /// The seconds from the start in which the timetable has a vehicle reach a point.
    pub fn seconds_to(&self, along: f64) -> f64 {
        let ahead = self.pattern.stops.partition_point(|stop| stop.along_meters < along);
        if ahead == 0 || ahead > self.last() {
            return self.trip.calls[ahead.min(self.last())].arrival.max(0).into();
        }
        let share = (along - self.along(ahead - 1)) / (self.along(ahead) - self.along(ahead - 1));
        let (from, to) = (self.trip.calls[ahead - 1].departure, self.trip.calls[ahead].arrival);
        f64::from(from) + f64::from(to - from) * share
    }

    /// Seconds behind the timetable. A vehicle is not early while it waits to start, nor late while
    /// the timetable has it stand at a stop.
    pub fn lateness(&self, time: i64, along: f64) -> f64 {
        let stop = self.stop_ahead(along);
        let (arrival, departure) = (self.arrival(stop), self.departure(stop));
        if stop == 0 {
            seconds(departure, time).max(0.0)
        } else if along >= self.entry(stop) && arrival < departure {
            seconds(time.clamp(arrival, departure), time)
        } else {
            seconds(self.start, time) - self.seconds_to(along)
        }
    }

    /// The delay that is published: in whole seconds, and only where there is a schedule.
    pub fn delay(&self, phase: Phase, time: i64, along: f64) -> Option<f64> {
        let along = if phase == Phase::Waiting { self.along(0) } else { along };
        self.has_schedule.then(|| self.lateness(time, along).round() + 0.0)
    }

    /// The phase of a vehicle that has started.
    pub fn phase_at(&self, along: f64) -> Phase {
        let (last, end) = (self.last(), self.along(self.last()));
        let seconds_left = self.seconds_to(end) - self.seconds_to(along);
        let is_last_run = last > 1 && along >= self.entry(last - 1);
        if along >= self.entry(last) {
            Phase::Finished
        } else if end - along <= ENDING_METERS
            || seconds_left <= ENDING_SECONDS.min(f64::from(self.trip.seconds()) / 4.0)
            || (self.mode.is_rail && is_last_run && end - along <= RAIL_ENDING_METERS)
        {
            Phase::Ending
        } else {
            Phase::UnderWay
        }
    }

    /// Whether a vehicle that was last on the shape at `along` has turned off it at the last stop.
    pub fn is_in_last_bay(&self, along: f64, place: Location) -> bool {
        self.phase_at(along) == Phase::Ending
            && place.meters_to(self.location(self.last())) <= self.mode.parking()
            && along > self.along(0).midpoint(self.along(self.last()))
    }

    /// The points of the shape at which a vehicle in this place could be.
    pub fn passes(&self, place: Location) -> Vec<Pass> {
        let shape = &self.pattern.shape;
        if self.pattern.shape_id.is_some() {
            return shape.passes(place, self.mode.tolerance);
        }
        let mut passes = shape.passes(place, self.mode.tolerance + STRAY_METERS.end);
        passes.retain(|pass| {
            let length = shape.distances()[pass.segment + 1] - shape.distances()[pass.segment];
            pass.offset <= self.mode.tolerance + (length * STRAY_SHARE).max(STRAY_METERS.start)
        });
        passes
    }

    /// Whether a vehicle can have gone so far forward in this time, or only seems to have gone back.
    pub fn is_within_reach(&self, meters: f64, seconds: f64) -> bool {
        // A place that is far from a straight line can be near two of them.
        let slack = if self.pattern.shape_id.is_some() { NOISE_METERS } else { STRAY_METERS.start };
        (-slack..=self.mode.top_speed * seconds + 2.0 * slack).contains(&meters)
    }
}

/// The seconds from one instant to another, both in epoch milliseconds.
pub(crate) fn seconds(from: i64, to: i64) -> f64 {
    to.saturating_sub(from) as f64 / 1000.0
}

pub(crate) fn after(instant: i64, seconds: f64) -> i64 {
    instant.saturating_add((seconds * 1000.0).round() as i64)
}
