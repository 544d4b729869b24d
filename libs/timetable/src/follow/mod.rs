//! Places each of one vehicle's reports on its trip, at once and without looking ahead.

mod claim;
mod clues;
mod progress;

use std::sync::Arc;

use rtd_model::{BusPositionFeed, Location, Match};
use serde::{Deserialize, Serialize};

use self::claim::{Claim, MAX_GAP_SECONDS};
use self::clues::Clues;
pub(crate) use self::progress::CONVINCING_METERS;
use self::progress::{Progress, Standing, Step};
use crate::journey::{Journey, seconds};
use crate::placement::Kind;
use crate::{Phase, Placement, Route, Timetable, TripInstance};

/// A trip that comes back after longer than this starts afresh, perhaps in a newer version.
const MEMORY_SECONDS: f64 = 3600.0;
/// An older report does not show which way a vehicle is heading.
const HEADING_SECONDS: f64 = 300.0;

/// What is remembered of one vehicle between its reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Follower {
    last: Option<(i64, Location)>,
    trip: Option<OnTrip>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct OnTrip {
    instance: TripInstance,
    /// The fingerprint and time of the last claim to it.
    claim: (u32, i64),
    progress: Progress,
}

/// What the timetable tells of one report.
#[derive(Clone, Debug, PartialEq)]
pub struct Followed {
    pub matching: Match,
    /// For a report whose trip is known.
    pub placement: Option<Placement>,
    /// Along the shape since the report before, if both are on the shape of one trip. Never
    /// negative, and `None` where only straight lines join the stops.
    pub meters: Option<f64>,
    pub along_meters: Option<f64>,
    pub delay_seconds: Option<f64>,
    /// The stop that the vehicle is at, or else the next.
    pub next_stop_id: Option<String>,
    /// The trip's, or without one the report's if the timetable has it.
    pub route_id: Option<String>,
    pub route_name: Option<String>,
    pub direction_id: Option<i32>,
    pub headsign: Option<String>,
    pub service_date: Option<String>,
    pub layover: Option<bool>,
    /// The version that the report was judged by.
    pub timetable: Option<String>,
    /// Its trip has no shape, so straight lines join the stops.
    pub is_shapeless: bool,
}

impl Follower {
    /// The version that its trip began with, which the next call needs among its timetables.
    pub fn version(&self) -> Option<&str> {
        self.trip.as_ref().map(|trip| trip.instance.version())
    }

    /// Takes a vehicle's next report. `timetables` has the newest first.
    pub fn follow(&mut self, timetables: &[Arc<Timetable>], report: &BusPositionFeed) -> Followed {
        let time = report.timestamp;
        let last = self.last.replace((time, report.location));
        let recent = last.filter(|(then, _)| seconds(*then, time) <= HEADING_SECONDS);
        let clues = Clues::new(report, recent.map(|(_, location)| location));
        self.trip.take_if(|trip| seconds(trip.claim.1, time).abs() > MEMORY_SECONDS);

        let claim = Claim::of(&clues);
        if let Some(claim) = &claim
            && let Some(followed) = self.follow_claim(timetables, claim, &clues)
        {
            return followed;
        }
        if let Some(trip) = &mut self.trip {
            trip.progress.interrupt();
        }
        let is_unknown = claim.is_some_and(|claim| !claim.is_canceled());
        let matching = if is_unknown { Match::UnknownTrip } else { Match::NoTrip };
        let route = reported_route(timetables, report);
        Followed::bare(matching, route, timetables.first().map(|newest| newest.version()))
    }

    fn follow_claim(
        &mut self,
        timetables: &[Arc<Timetable>],
        claim: &Claim,
        clues: &Clues,
    ) -> Option<Followed> {
        if !self.keeps_its_trip(timetables, claim, clues) {
            let instance = claim.resolve(timetables)?;
            self.trip = Some(OnTrip { instance, claim: (0, 0), progress: Progress::default() });
        }
        let OnTrip { instance, claim: last_claim, progress } = self.trip.as_mut()?;
        *last_claim = (claim.fingerprint(), clues.time);
        let journey = Journey::of(timetables, instance)?;
        if instance.kind == Kind::Canceled {
            return Some(Followed::canceled(&journey, instance));
        }
        let step = progress.advance(&journey, clues);
        Some(Followed::on_trip(&journey, instance, progress, step, clues.time))
    }

    /// Whether a claim goes on with the trip that the vehicle is on, in that trip's version.
    fn keeps_its_trip(
        &mut self,
        timetables: &[Arc<Timetable>],
        claim: &Claim,
        clues: &Clues,
    ) -> bool {
        let Some(OnTrip { instance, claim: (fingerprint, _), progress }) = &mut self.trip else {
            return false;
        };
        let pinned = timetables.iter().find(|it| it.version == instance.version);
        let Some(pinned) = pinned.filter(|_| instance.id == claim.id).map(std::slice::from_ref)
        else {
            return false;
        };
        let Some(journey) = Journey::of(pinned, instance) else { return false };
        let is_repeated = matches!(instance.kind, Kind::Repeated | Kind::Unscheduled);
        let is_guessed = is_repeated && claim.start().is_none();
        let goes_round_again = is_guessed || instance.kind == Kind::Unscheduled;
        if (progress.phase == Phase::Finished && goes_round_again)
            || seconds(journey.arrival(journey.last()), clues.time) > MAX_GAP_SECONDS as f64
        {
            return false;
        }

        let is_going_back = progress.phase == Phase::Waiting && progress.along > journey.exit(0);
        let is_lost =
            instance.template.is_some() && (progress.standing == Standing::Away || is_going_back);
        let may_miss_its_turn =
            is_guessed && instance.kind == Kind::Repeated && progress.phase == Phase::Waiting;
        if *fingerprint == claim.fingerprint() && !is_lost && !may_miss_its_turn {
            return true;
        }
        let Some(now) = claim.resolve(pinned) else { return is_lost };
        if may_miss_its_turn {
            // Until it leaves, it is taken for whichever departure is nearest.
            *instance = now;
            return true;
        }
        let is_named_by_start = (is_repeated && !is_guessed) || instance.kind == Kind::Duplicated;
        let is_on_other_stops = is_lost && now.template != instance.template;
        now.kind == instance.kind
            && (now.day == instance.day || !instance.kind.has_schedule())
            && !(is_named_by_start && now.start != instance.start)
            && !is_on_other_stops
    }
}

impl Followed {
    fn bare(matching: Match, route: Option<&Route>, version: Option<&str>) -> Self {
        Self {
            matching,
            placement: None,
            meters: None,
            along_meters: None,
            delay_seconds: None,
            next_stop_id: None,
            route_id: route.map(|route| route.id.clone()),
            route_name: route.map(|route| route.name.clone()),
            direction_id: None,
            headsign: None,
            service_date: None,
            layover: None,
            timetable: version.map(str::to_owned),
            is_shapeless: false,
        }
    }

    /// The placement tells a [`Run`](crate::Run) to end.
    fn canceled(journey: &Journey, instance: &TripInstance) -> Self {
        let placement = Some(Placement {
            trip: instance.clone(),
            along_meters: 0.0,
            is_on_route: false,
            phase: Phase::Finished,
            is_leap: false,
        });
        let route = Some(&*journey.pattern.route);
        Self { placement, ..Self::bare(Match::NoTrip, route, Some(instance.version())) }
    }

    fn on_trip(
        journey: &Journey,
        instance: &TripInstance,
        progress: &Progress,
        step: Step,
        time: i64,
    ) -> Self {
        let Progress { phase, along, .. } = *progress;
        let pattern = journey.pattern;
        let is_on_route = progress.standing != Standing::Away;
        let is_shapeless = pattern.shape_id.is_none();
        let stop = if phase == Phase::Waiting { 0 } else { journey.stop_ahead(along) };
        // Long after its trip should have begun, a vehicle that is nowhere near may be doing anything.
        let is_astray =
            phase == Phase::Waiting && !is_on_route && seconds(journey.start, time) > 900.0;
        let delay_seconds = match phase {
            _ if is_astray || !(is_on_route || phase == Phase::Waiting) => None,
            Phase::Finished => {
                journey.has_schedule.then_some(f64::from(progress.final_lateness.round()) + 0.0)
            }
            _ => journey.delay(phase, time, along),
        };
        let matching = if is_on_route { Match::Matched } else { Match::OffRoute };
        Self {
            placement: Some(Placement {
                trip: instance.clone(),
                along_meters: along,
                is_on_route,
                phase,
                is_leap: step == Step::Leap,
            }),
            meters: match step {
                Step::Driven(meters) if !is_shapeless => Some(meters),
                _ => None,
            },
            along_meters: is_on_route.then_some(along),
            delay_seconds,
            next_stop_id: (is_on_route || phase == Phase::Waiting)
                .then(|| pattern.stops[stop].stop.id.clone()),
            direction_id: pattern.direction_id,
            headsign: journey.trip.headsign(stop).map(str::to_owned),
            service_date: Some(instance.service_date()),
            layover: (!is_astray).then_some(phase.is_layover()),
            is_shapeless,
            ..Self::bare(matching, Some(&pattern.route), Some(instance.version()))
        }
    }
}

/// GTFS `route_type`, basic or extended, of a report's route, or else of its trip's.
pub fn route_type(timetables: &[Arc<Timetable>], report: &BusPositionFeed) -> Option<u16> {
    let of_trip = || {
        let id = report.trip_id.as_deref()?.trim();
        timetables.iter().find_map(|timetable| Some(&*timetable.pattern_of(id)?.route))
    };
    reported_route(timetables, report).or_else(of_trip)?.route_type
}

fn reported_route<'a>(
    timetables: &'a [Arc<Timetable>],
    report: &BusPositionFeed,
) -> Option<&'a Route> {
    let id = report.route_id.as_deref()?.trim();
    timetables.iter().find_map(|timetable| timetable.route(id))
}
