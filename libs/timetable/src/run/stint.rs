//! One vehicle on one trip.
//!
//! Its first positions are only kept, since it may yet turn back to the first stop or prove to be
//! going the other way. Once it is clearly under way they are played through [`Calls`].

use std::sync::Arc;

use rtd_model::TripPerformed;
use serde::{Deserialize, Serialize};

use super::calls::{Calls, Fix, Link};
use super::records::Recorder;
use super::{Findings, Sighting};
use crate::follow::CONVINCING_METERS;
use crate::journey::{FALSE_START_METERS, Journey, NOISE_METERS, seconds};
use crate::{Phase, Placement, Timetable, TripInstance};

const MAX_APPROACH: usize = 24;
/// A vehicle that stands this near its first stop before it is due to leave is still waiting.
const STAND_METERS: f64 = 200.0;
/// A vehicle that is found further back than this is driving the trip anew.
const MAX_SETBACK_METERS: f64 = 1000.0;
/// How long a trip is kept after its last claim, and how much of it may be left for it to be finished.
const UNCLAIMED_SECONDS: f64 = 600.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stint {
    pub trip: TripInstance,
    pub phase: Phase,
    pub first_seen: i64,
    pub reports: u32,
    claimed_at: i64,
    /// Reports off route since the last fix.
    pub misses: u8,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// The fixes that lead to the latest without a break.
    Approach(Vec<Fix>),
    Calling(Calls),
}

impl Stint {
    pub fn new(trip: TripInstance, time: i64, earlier: Option<Fix>) -> Self {
        let stage = Stage::Approach(earlier.into_iter().collect());
        Self {
            trip,
            phase: Phase::Waiting,
            first_seen: time,
            reports: 0,
            claimed_at: time,
            misses: 0,
            stage,
        }
    }

    /// Where it was last on route.
    pub fn fix(&self) -> Option<Fix> {
        match &self.stage {
            Stage::Approach(fixes) => fixes.last().copied(),
            Stage::Calling(calls) => Some(calls.fix),
        }
    }

    pub fn calls(&self) -> Option<&Calls> {
        match &self.stage {
            Stage::Approach(_) => None,
            Stage::Calling(calls) => Some(calls),
        }
    }

    pub(super) fn observe(
        &mut self,
        journey: &Journey,
        vehicle_id: &str,
        time: i64,
        placement: &Placement,
        findings: &mut Findings,
    ) {
        (self.claimed_at, self.reports) = (time, self.reports.saturating_add(1));
        // One that has called at stops does not wait again, though it may go back a little.
        if placement.phase != Phase::Waiting || self.calls().is_none() {
            self.phase = placement.phase;
        }
        if !placement.is_on_route {
            self.misses = self.misses.saturating_add(1);
            return;
        }
        let link = match std::mem::take(&mut self.misses) {
            _ if placement.is_leap => Link::Unseen,
            0 => Link::Driven,
            1 => Link::Unseen,
            _ => Link::Detour,
        };
        self.advance(
            journey,
            vehicle_id,
            Fix { time, along: placement.along_meters },
            link,
            findings,
        );
    }

    fn advance(
        &mut self,
        journey: &Journey,
        vehicle_id: &str,
        fix: Fix,
        link: Link,
        findings: &mut Findings,
    ) {
        if let Stage::Approach(fixes) = &mut self.stage {
            let is_forward =
                fixes.last().is_some_and(|last| fix.along > last.along + CONVINCING_METERS);
            let is_broken = link != Link::Driven;
            if is_broken && is_forward && self.phase != Phase::Waiting {
                // What it did before the break still stands.
                self.commit(journey, vehicle_id, findings);
            } else {
                if is_broken {
                    fixes.clear();
                }
                extend_approach(fixes, journey, fix);
                let is_clear = fix.along - journey.along(0) >= FALSE_START_METERS
                    && fix.along - fixes[0].along >= CONVINCING_METERS;
                if self.phase == Phase::Finished || (is_clear && self.phase != Phase::Waiting) {
                    self.commit(journey, vehicle_id, findings);
                }
                return;
            }
        }
        let mut recorder =
            Recorder::new(journey, &self.trip, self.first_seen, vehicle_id, findings);
        if let Stage::Calling(calls) = &mut self.stage {
            calls.advance(fix, link, &mut recorder);
        }
    }

    fn commit(&mut self, journey: &Journey, vehicle_id: &str, findings: &mut Findings) {
        if let Stage::Approach(fixes) = &self.stage
            && let Some((first, rest)) = fixes.split_first()
        {
            let mut recorder =
                Recorder::new(journey, &self.trip, self.first_seen, vehicle_id, findings);
            let first = match is_waiting(journey, *first) {
                true => Fix { along: first.along.min(journey.exit(0)), ..*first },
                false => *first,
            };
            let mut calls = Calls::new(journey, first);
            rest.iter().for_each(|fix| calls.advance(*fix, Link::Driven, &mut recorder));
            self.stage = Stage::Calling(calls);
        }
    }

    /// Its movement so far belongs to another trip.
    pub(super) fn forget_its_approach(&mut self) {
        if let Stage::Approach(fixes) = &mut self.stage {
            fixes.clear();
        }
    }

    /// Whether a placement on its trip is so far back that this stint cannot go on from there.
    pub(super) fn is_contradicted(&self, journey: &Journey, placement: &Placement) -> bool {
        self.calls().is_some_and(|calls| {
            let setback = calls.fix.along - placement.along_meters;
            let is_at_start = placement.along_meters <= journey.exit(0);
            placement.is_on_route
                && (setback > MAX_SETBACK_METERS || (is_at_start && setback > NOISE_METERS))
        })
    }

    /// Follows the end of a trip that is no longer claimed, and returns whether the vehicle drove on
    /// along it. If the vehicle `has_moved_on` to another trip, only a sighting at the last stop counts.
    pub(super) fn coast(
        &mut self,
        journey: &Journey,
        sighting: &Sighting,
        moved: f64,
        has_moved_on: bool,
        findings: &mut Findings,
    ) -> bool {
        let Some(last) = self.fix().filter(|_| self.phase != Phase::Waiting) else { return false };
        let end = journey.along(journey.last());
        if journey.seconds_to(end) - journey.seconds_to(last.along) > UNCLAIMED_SECONDS {
            return false;
        }
        let elapsed = seconds(last.time, sighting.time);
        let passes = journey.passes(sighting.location).into_iter();
        let reachable =
            passes.filter(|pass| journey.is_within_reach(pass.along - last.along, elapsed));
        let cost = |along: f64, offset: f64| offset + (along - last.along - moved).abs() * 0.1;
        let best =
            reachable.min_by(|a, b| cost(a.along, a.offset).total_cmp(&cost(b.along, b.offset)));
        // A layover bay may be off the shape.
        let from_end = sighting.location.meters_to(journey.location(journey.last()));
        let is_in_bay = from_end <= 2.0 * journey.mode.terminal_zone
            && journey.is_within_reach(end - last.along, elapsed);
        let Some(along) = best.map(|pass| pass.along.max(last.along)).or(is_in_bay.then_some(end))
        else {
            self.misses = self.misses.saturating_add(1);
            return false;
        };
        let phase = journey.phase_at(along);
        if (has_moved_on && phase != Phase::Finished) || self.misses > 0 {
            return false;
        }
        self.phase = phase;
        let fix = Fix { time: sighting.time, along };
        self.advance(journey, &sighting.vehicle_id, fix, Link::Driven, findings);
        along > last.along
    }

    /// Whether a trip that is no longer claimed can be let go.
    pub(super) fn is_over(&self, now: i64) -> bool {
        self.phase == Phase::Finished || seconds(self.claimed_at, now) > UNCLAIMED_SECONDS
    }

    pub(super) fn end(
        mut self,
        timetables: &[Arc<Timetable>],
        vehicle_id: &str,
        findings: &mut Findings,
    ) {
        let journey = Journey::of(timetables, &self.trip);
        let Some(journey) = journey.filter(|_| self.phase != Phase::Waiting) else { return };
        self.commit(&journey, vehicle_id, findings);
        if let Stage::Calling(calls) = &mut self.stage {
            calls.close(&mut Recorder::new(
                &journey,
                &self.trip,
                self.first_seen,
                vehicle_id,
                findings,
            ));
        }
        findings.trips.extend(self.performed(&journey, vehicle_id));
    }

    /// `None` until it is under way.
    pub(super) fn performed(&self, journey: &Journey, vehicle_id: &str) -> Option<TripPerformed> {
        (self.phase != Phase::Waiting).then(|| super::records::trip(journey, self, vehicle_id))
    }
}

fn extend_approach(fixes: &mut Vec<Fix>, journey: &Journey, mut fix: Fix) {
    if let Some(last) = fixes.last() {
        let (meters, elapsed) = (fix.along - last.along, seconds(last.time, fix.time));
        let is_standing = meters.abs() < elapsed.min(30.0) * 0.5;
        if fix.along <= journey.exit(0)
            || !journey.is_within_reach(meters, elapsed)
            || (is_standing && is_waiting(journey, fix))
        {
            fixes.clear();
        } else {
            fix.along = fix.along.max(last.along);
        }
    }
    if fixes.len() == MAX_APPROACH {
        // Thinning the oldest would lose the departure.
        fixes.remove(MAX_APPROACH / 2);
    }
    fixes.push(fix);
}

fn is_waiting(journey: &Journey, fix: Fix) -> bool {
    fix.time < journey.start && fix.along - journey.along(0) <= STAND_METERS
}
