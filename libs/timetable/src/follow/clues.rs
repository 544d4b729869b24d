//! Chooses among the points of a shape that are near a report. Costs are in metres of offset, so
//! a clue decides only between points that are about equally near.

use geo::{Bearing, Haversine, Point};
use rtd_model::{BusPositionFeed, Location};

use crate::journey::{Journey, seconds};
use crate::shape::Pass;

const COST_OF_WRONG_STOP: f64 = 100.0;
const COST_OF_WRONG_WAY: f64 = 60.0;
const COST_OF_WRONG_TIME: f64 = 40.0;
const COST_OF_BEING_TOO_EARLY: f64 = 300.0;
/// A shorter move does not show which way a vehicle is going.
const TELLING_METERS: f64 = 40.0;
const MAX_EARLY_SECONDS: f64 = 900.0;
const MAX_EARLY_SECONDS_BEFORE_START: f64 = 300.0;

/// What a report, and the one before it, say of where a vehicle is.
pub(super) struct Clues<'a> {
    pub report: &'a BusPositionFeed,
    pub time: i64,
    /// In a straight line since the report before.
    pub moved: f64,
    bearing: Option<f64>,
}

impl<'a> Clues<'a> {
    pub fn new(report: &'a BusPositionFeed, before: Option<Location>) -> Self {
        let moved = before.map_or(0.0, |before| before.meters_to(report.location));
        let point = |at: Location| Point::new(at.lon, at.lat);
        // Many feeds write 0 for a bearing that they do not know.
        let bearing = report.bearing.filter(|it| it.is_normal()).or_else(|| {
            let before = before.filter(|_| moved >= TELLING_METERS)?;
            Some(Haversine.bearing(point(before), point(report.location)))
        });
        Self { report, time: report.timestamp, moved, bearing }
    }

    /// The best pass for a vehicle whose last position is unknown or not to be trusted.
    pub fn first_sight(&self, journey: &Journey, passes: &[Pass]) -> Option<Pass> {
        cheapest(passes.iter().copied(), |pass| {
            let lateness = journey.lateness(self.time, pass.along);
            let timing = match is_too_early(journey, self.time, pass.along) {
                true => COST_OF_BEING_TOO_EARLY,
                false => COST_OF_WRONG_TIME * lateness.abs() / (lateness.abs() + 600.0),
            };
            // At the terminal of a loop, a late start is likelier than a claim that comes as it ends.
            let is_over = pass.along >= journey.entry(journey.last());
            self.cost(journey, pass) + timing + if is_over { COST_OF_WRONG_TIME } else { 0.0 }
        })
    }

    /// The best pass that can be reached from a known position.
    pub fn onward(
        &self,
        journey: &Journey,
        passes: &[Pass],
        along: f64,
        since: i64,
    ) -> Option<Pass> {
        let seconds = seconds(since, self.time);
        let reachable =
            passes.iter().filter(|it| journey.is_within_reach(it.along - along, seconds));
        cheapest(reachable.copied(), |pass| {
            // Going round is dearer than going straight, and going back is dearer still.
            let progress = pass.along - along;
            let detour = (progress - self.moved).max(0.0) * 0.1 + (-progress).max(0.0) * 0.5;
            // A standing vehicle's bearing is noise, and a feed's stop may lag or run ahead.
            let trust = if self.moved >= TELLING_METERS { 0.5 } else { 0.1 };
            pass.offset + (self.cost(journey, pass) - pass.offset) * trust + detour
        })
    }

    pub fn cost(&self, journey: &Journey, pass: &Pass) -> f64 {
        let wrong_way = (1.0 - self.alignment(journey, pass)) / 2.0;
        pass.offset + self.cost_of_stop(journey, pass.along) + COST_OF_WRONG_WAY * wrong_way
    }

    /// From 1 for a vehicle that heads along the shape to -1 for one that heads against it.
    pub fn alignment(&self, journey: &Journey, pass: &Pass) -> f64 {
        self.bearing.map_or(0.0, |bearing| journey.pattern.shape.alignment(pass.segment, bearing))
    }

    fn cost_of_stop(&self, journey: &Journey, along: f64) -> f64 {
        let (id, sequence) = (self.report.stop_id.as_deref(), self.report.current_stop_sequence);
        let is_named = |stop: &usize| match (id, sequence) {
            // A borrowed trip has other sequence numbers.
            (_, Some(sequence)) if journey.has_schedule || id.is_none() => {
                i64::from(journey.trip.calls[*stop].sequence) == sequence
            }
            _ => id == Some(&journey.pattern.stops[*stop].stop.id),
        };
        let astray = |stop: usize| {
            let (from, to) = (journey.along(stop.saturating_sub(1)), journey.along(stop));
            (from - along).max(along - to).max(0.0) * 0.2
        };
        (0..=journey.last()).filter(is_named).map(astray).fold(COST_OF_WRONG_STOP, f64::min)
    }
}

/// Whether a vehicle that was not seen to start would be so early here that it is more likely to be
/// on its way to the first stop, or still on the trip before.
pub(super) fn is_too_early(journey: &Journey, time: i64, along: f64) -> bool {
    let most =
        if time < journey.start { MAX_EARLY_SECONDS_BEFORE_START } else { MAX_EARLY_SECONDS };
    journey.lateness(time, along) < -most.min(f64::from(journey.trip.seconds()) / 2.0)
}

fn cheapest(passes: impl Iterator<Item = Pass>, cost: impl Fn(&Pass) -> f64) -> Option<Pass> {
    let mut passes = passes.peekable();
    let first = passes.next()?;
    if passes.peek().is_none() {
        return Some(first);
    }
    let costed = [first].into_iter().chain(passes).map(|pass| (cost(&pass), pass));
    costed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, pass)| pass)
}
