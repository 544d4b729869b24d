//! One vehicle on one trip.
//!
//! Once it is clearly under way, its [`Approach`] is played through [`Calls`].

use std::sync::Arc;

use rtd_model::TripPerformed;
use serde::{Deserialize, Serialize};

use super::approach::Approach;
use super::calls::{Calls, Fix, Link};
use super::records::Recorder;
use super::{Findings, Sighting};
use crate::follow::CONVINCING_METERS;
use crate::journey::{Journey, NOISE_METERS, seconds};
use crate::{Phase, Placement, Timetable, TripInstance};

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
    Approach(Approach),
    Calling(Calls),
}

impl Stint {
    pub fn new(trip: TripInstance, time: i64, earlier: Option<Fix>) -> Self {
        let stage = Stage::Approach(Approach::from(earlier));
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
            Stage::Approach(approach) => approach.latest(),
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
        if link != Link::Driven && self.calls().is_none() {
            let is_forward =
                self.fix().is_some_and(|last| fix.along > last.along + CONVINCING_METERS);
            if is_forward && self.phase != Phase::Waiting {
                // What it did before the break still stands.
                self.commit(journey, vehicle_id, findings);
            } else {
                self.forget_its_approach();
            }
        }
        match &mut self.stage {
            Stage::Approach(approach) => {
                approach.extend(journey, fix);
                let is_clear = approach.is_clear(journey) && self.phase != Phase::Waiting;
                if is_clear || self.phase == Phase::Finished {
                    self.commit(journey, vehicle_id, findings);
                }
            }
            Stage::Calling(calls) => {
                let mut recorder =
                    Recorder::new(journey, &self.trip, self.first_seen, vehicle_id, findings);
                calls.advance(fix, link, &mut recorder);
            }
        }
        if self.calls().is_some_and(|calls| calls.is_done(journey)) {
            self.phase = Phase::Finished;
        }
    }

    fn commit(&mut self, journey: &Journey, vehicle_id: &str, findings: &mut Findings) {
        let Stage::Approach(approach) = &self.stage else { return };
        let mut recorder =
            Recorder::new(journey, &self.trip, self.first_seen, vehicle_id, findings);
        let mut calls = None::<Calls>;
        for fix in approach.fixes(journey) {
            match &mut calls {
                None => calls = Some(Calls::new(journey, fix)),
                Some(calls) => calls.advance(fix, Link::Driven, &mut recorder),
            }
        }
        if let Some(calls) = calls {
            self.stage = Stage::Calling(calls);
        }
    }

    /// Its movement so far does not lead on, or belongs to another trip.
    pub(super) fn forget_its_approach(&mut self) {
        if let Stage::Approach(approach) = &mut self.stage {
            *approach = Approach::default();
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
        let is_in_bay = journey.is_in_last_bay(last.along, sighting.location);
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
