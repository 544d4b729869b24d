//! Turns one vehicle's placements into stop visits, segment speeds and trips.
//!
//! A trip's id often changes before its last stop is seen. So a run follows the old trip by
//! location alone until that trip ends or the new one is under way, and no movement counts for both.

mod approach;
mod calls;
mod records;
mod stint;

use std::sync::Arc;

use rtd_model::{Location, SegmentSpeed, StopVisit, TripPerformed, TripUpdate};
use serde::{Deserialize, Serialize};

pub(crate) use self::calls::Fix;
pub(crate) use self::stint::Stint;
use crate::journey::Journey;
use crate::placement::Kind;
use crate::{History, Lesson, Phase, Placement, Timetable, TripInstance, predict};

/// A report, with what a [`Follower`](crate::Follower) made of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub vehicle_id: String,
    pub label: Option<String>,
    /// Epoch milliseconds.
    pub time: i64,
    pub location: Location,
    pub placement: Option<Placement>,
}

/// What sightings have shown. Nothing here is ever taken back. The records have no `feed`.
#[derive(Debug, Default, PartialEq)]
pub struct Findings {
    pub visits: Vec<Visit>,
    pub segments: Vec<SegmentSpeed>,
    /// The trips that have ended.
    pub trips: Vec<TripPerformed>,
    /// For the [`History`].
    pub lessons: Vec<Lesson>,
    /// The [keys](crate::trip_key) of the trips that this vehicle no longer predicts.
    pub withdrawn: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Visit {
    /// Without `adherence`.
    pub record: StopVisit,
    /// Seconds by the timetable since the last departure of the route and direction from the stop.
    pub scheduled_headway: Option<f64>,
    pub is_last_stop: bool,
}

/// What is remembered of one vehicle's trip.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    vehicle_id: String,
    label: Option<String>,
    /// The last sighting.
    seen: (i64, Location),
    /// The trip that the vehicle claims.
    current: Option<Stint>,
    /// A trip that it no longer claims, but may be finishing or may claim again.
    former: Option<Box<Stint>>,
}

impl Run {
    /// Takes a vehicle's next sighting, and ignores one that is not later than the last.
    /// `timetables` needs the sighting's version and the run's [versions](Self::versions).
    pub fn observe(
        run: &mut Option<Self>,
        timetables: &[Arc<Timetable>],
        sighting: &Sighting,
        findings: &mut Findings,
    ) {
        let before = run.as_ref().map(|run| run.seen);
        if before.is_some_and(|(time, _)| time >= sighting.time)
            || (run.is_none() && sighting.placement.is_none())
        {
            return;
        }
        let this = run.get_or_insert_with(|| Self {
            vehicle_id: sighting.vehicle_id.clone(),
            label: None,
            seen: (sighting.time, sighting.location),
            current: None,
            former: None,
        });
        this.label.clone_from(&sighting.label);
        this.seen = (sighting.time, sighting.location);
        this.change_trip(timetables, sighting, findings);
        let is_finishing = this.follow_former(timetables, sighting, before, findings);
        if let Some(placement) = &sighting.placement {
            this.follow_current(timetables, placement, before, is_finishing, findings);
        } else if this.former.is_none() {
            *run = None;
        }
    }

    fn change_trip(
        &mut self,
        timetables: &[Arc<Timetable>],
        sighting: &Sighting,
        findings: &mut Findings,
    ) {
        let claimed = sighting.placement.as_ref().map(|placement| &placement.trip);
        if let Some(left) = self.current.take_if(|stint| claimed != Some(&stint.trip)) {
            findings.withdrawn.push(predict::key_of(&left.trip));
            if let Some(former) = self.former.take_if(|former| claimed == Some(&former.trip)) {
                self.current = Some(*former);
            }
            // A trip that never began does not displace one that is being finished.
            if (left.phase != Phase::Waiting || self.former.is_none())
                && let Some(older) = self.former.replace(Box::new(left))
            {
                older.end(timetables, &self.vehicle_id, findings);
            }
        } else if let Some(former) = self.former.take_if(|former| claimed == Some(&former.trip)) {
            self.current = Some(*former);
        }
    }

    /// Returns whether the vehicle's last move was on the former trip.
    fn follow_former(
        &mut self,
        timetables: &[Arc<Timetable>],
        sighting: &Sighting,
        before: Option<(i64, Location)>,
        findings: &mut Findings,
    ) -> bool {
        let Some(former) = &mut self.former else { return false };
        let next = sighting.placement.as_ref();
        let is_canceled = next.is_some_and(|it| it.trip.kind == Kind::Canceled);
        let has_moved_on = next.is_some_and(|it| it.phase != Phase::Waiting);
        let has_driven = !is_canceled
            && Journey::of(timetables, &former.trip).is_some_and(|journey| {
                let moved = before.map_or(0.0, |(_, from)| from.meters_to(sighting.location));
                former.coast(&journey, sighting, moved, has_moved_on, findings)
            });
        if let Some(over) = self.former.take_if(|it| has_moved_on || it.is_over(sighting.time)) {
            over.end(timetables, &self.vehicle_id, findings);
        }
        has_driven
    }

    fn follow_current(
        &mut self,
        timetables: &[Arc<Timetable>],
        placement: &Placement,
        before: Option<(i64, Location)>,
        is_finishing_former: bool,
        findings: &mut Findings,
    ) {
        let time = self.seen.0;
        let journey = Journey::of(timetables, &placement.trip);
        let is_over =
            |stint: &mut Stint| journey.is_none_or(|it| stint.is_contradicted(&it, placement));
        if let Some(over) = self.current.take_if(is_over) {
            findings.withdrawn.push(predict::key_of(&over.trip));
            over.end(timetables, &self.vehicle_id, findings);
        }
        let Some(journey) = journey else { return };
        if self.current.is_none() && placement.phase != Phase::Finished {
            // The id may come only once the vehicle has left its first stop.
            let at_start = before
                .filter(|(_, at)| at.meters_to(journey.location(0)) <= journey.mode.terminal_zone);
            let fix = at_start.map(|(time, _)| Fix { time, along: journey.along(0) });
            self.current = Some(Stint::new(placement.trip.clone(), time, fix));
        }
        let Some(stint) = &mut self.current else { return };
        if is_finishing_former {
            stint.forget_its_approach();
        }
        stint.observe(&journey, &self.vehicle_id, time, placement, findings);
        if let Some(over) = self.current.take_if(|stint| stint.phase == Phase::Finished) {
            findings.withdrawn.push(predict::key_of(&over.trip));
            over.end(timetables, &self.vehicle_id, findings);
        }
    }

    /// Ends the trips of a vehicle that has vanished.
    pub fn finish(self, timetables: &[Arc<Timetable>], findings: &mut Findings) {
        findings.withdrawn.extend(self.key());
        for stint in self.former.map(|former| *former).into_iter().chain(self.current) {
            stint.end(timetables, &self.vehicle_id, findings);
        }
    }

    /// When the vehicle will be at each stop ahead, as of its last sighting.
    pub fn predict(
        &self,
        timetables: &[Arc<Timetable>],
        history: &impl History,
    ) -> Option<TripUpdate> {
        let stint = self.current.as_ref()?;
        let journey = Journey::of(timetables, &stint.trip)?;
        let update = predict::update(&journey, stint, self.seen, history)?;
        Some(TripUpdate {
            vehicle_id: self.vehicle_id.clone(),
            label: self.label.clone(),
            ..update
        })
    }

    /// The [key](crate::trip_key) of what [`predict`](Self::predict) gives.
    pub fn key(&self) -> Option<String> {
        self.trip().map(predict::key_of)
    }

    /// The trip that the vehicle claims and has not finished.
    pub fn trip(&self) -> Option<&TripInstance> {
        self.current.as_ref().map(|stint| &stint.trip)
    }

    /// The versions of the timetable that its trips began with: at most two.
    pub fn versions(&self) -> impl Iterator<Item = &str> {
        self.stints().map(|stint| stint.trip.version())
    }

    fn stints(&self) -> impl Iterator<Item = &Stint> {
        self.former.as_deref().into_iter().chain(&self.current)
    }
}
