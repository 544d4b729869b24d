//! What is remembered of one vehicle, and when it raises an alarm.
//!
//! Vehicles stand still and switch off at the end of every trip. A timetable tells that from a
//! breakdown. Without one they look the same, so only their length tells them apart.

mod stored;

use std::time::Duration;

use rtd_model::{
    BusPositionSpeed, EventKind, Location, Match, VehicleEvent, VehicleState, VehicleStatus,
};
use rtd_timetable::Phase;
use serde::{Deserialize, Serialize};

use super::AnalyticsSettings;
use super::settings::millis;

/// Fewer reports off the route can be bad fixes.
const REPORTS_OF_A_DETOUR: u32 = 3;

pub(super) type Route = (String, Option<i32>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Vehicle {
    last: BusPositionSpeed,
    status: VehicleStatus,
    /// When its last report came, on the fleet's clock rather than its own.
    pub heard_at: i64,
    /// Where it has been standing, and since when on its own clock.
    anchor: Location,
    anchored_at: i64,
    pub visits: Visits,
    /// The alarm that no `recovered` has ended yet.
    alarm: Option<EventKind>,
    last_event_at: i64,
    /// Where on its trip it was, if the timetable has that trip.
    phase: Option<Phase>,
    /// The time of its first report on a detour, and how many there have been.
    detour: Option<(i64, u32)>,
}

/// Where a vehicle has been counted in its current window. Its reports come in time order, so this
/// is enough to count distinct vehicles with plain sums.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Visits {
    window_start: i64,
    cells: Vec<i64>,
    routes: Vec<Route>,
}

impl Visits {
    /// Whether the cell and the route are new for the vehicle in this window.
    pub fn enter(&mut self, window_start: i64, cell: i64, route: Option<&Route>) -> (bool, bool) {
        if window_start != self.window_start {
            *self = Self { window_start, ..Self::default() };
        }
        (insert(&mut self.cells, &cell), route.is_some_and(|route| insert(&mut self.routes, route)))
    }
}

fn insert<T: Clone + PartialEq>(seen: &mut Vec<T>, item: &T) -> bool {
    let is_new = !seen.contains(item);
    seen.extend(is_new.then(|| item.clone()));
    is_new
}

impl Vehicle {
    pub fn new(first: BusPositionSpeed, phase: Option<Phase>, heard_at: i64) -> Self {
        let (anchor, anchored_at) = (first.location, first.timestamp);
        Self {
            last: first,
            status: VehicleStatus::Active,
            heard_at,
            anchor,
            anchored_at,
            visits: Visits::default(),
            alarm: None,
            last_event_at: 0,
            phase,
            detour: None,
        }
    }

    pub fn last(&self) -> &BusPositionSpeed {
        &self.last
    }

    pub fn into_state(self) -> VehicleState {
        VehicleState::new(self.last, self.status)
    }

    pub fn report(
        &mut self,
        report: BusPositionSpeed,
        phase: Option<Phase>,
        heard_at: i64,
        settings: &AnalyticsSettings,
    ) -> Option<VehicleEvent> {
        let time = report.timestamp;
        let (silent_for, standing_for) = (time - self.last.timestamp, time - self.anchored_at);
        let limit = patience(&self.last, self.phase, settings.stuck_after, settings)
            .zip(patience(&report, phase, settings.stuck_after, settings))
            .map(|(before, now)| before.max(now));
        // In a long silence it may have made a round trip.
        let was_in_sight = |limit| match self.alarm {
            Some(EventKind::Silent) => false,
            Some(EventKind::Stuck) => true,
            _ => silent_for < limit,
        };
        let is_standing = limit.is_some_and(was_in_sight)
            && self.anchor.meters_to(report.location) <= settings.stuck_radius;
        if !is_standing {
            (self.anchor, self.anchored_at) = (report.location, time);
        }
        // A timetable may have a long wait in mid-trip, which makes the vehicle no later.
        let is_held_up = report
            .delay_seconds
            .is_none_or(|delay| delay >= settings.stuck_after.as_secs_f64() / 2.0);
        let is_stuck =
            is_standing && is_held_up && limit.is_some_and(|limit| standing_for >= limit);
        let is_detour = phase == Some(Phase::UnderWay) && report.matching == Some(Match::OffRoute);
        let (left_at, reports) = self.detour.unwrap_or((time, 0));
        self.detour = is_detour.then_some((left_at, REPORTS_OF_A_DETOUR.min(reports + 1)));
        let is_astray = is_detour
            && reports + 1 >= REPORTS_OF_A_DETOUR
            && time - left_at >= millis(settings.off_route_after);

        (self.last, self.phase, self.heard_at) = (report, phase, heard_at);
        let change = match self.alarm {
            Some(EventKind::Silent) => Some((EventKind::Recovered, silent_for)),
            Some(EventKind::Stuck) => {
                (!is_standing).then_some((EventKind::Recovered, standing_for))
            }
            _ if is_stuck => Some((EventKind::Stuck, standing_for)),
            Some(_) => (!is_detour).then_some((EventKind::Recovered, time - left_at)),
            None => is_astray.then_some((EventKind::OffRoute, time - left_at)),
        };
        let event = change.map(|(kind, lasted)| self.event(kind, time, lasted));
        self.status = match self.alarm {
            Some(EventKind::Stuck) => VehicleStatus::Stuck,
            _ => VehicleStatus::Active,
        };
        event
    }

    /// Whether it has fallen silent since the last call.
    pub fn falls_silent(&mut self, now: i64, settings: &AnalyticsSettings) -> bool {
        now - self.heard_at > millis(settings.silent_after)
            && std::mem::replace(&mut self.status, VehicleStatus::Silent) != VehicleStatus::Silent
    }

    /// The alarm is dated when the silence became long enough, however much later that is noticed.
    pub fn silence_alarm(
        &mut self,
        now: i64,
        settings: &AnalyticsSettings,
    ) -> Option<VehicleEvent> {
        let limit = patience(&self.last, self.phase, settings.silent_after, settings)?;
        let deadline = self.heard_at + limit;
        // Feeds go on listing a parked vehicle's last trip.
        let is_leftover =
            self.last.seconds.is_none() && self.heard_at - self.last.timestamp > limit;
        let is_due = now > deadline && self.alarm != Some(EventKind::Silent);
        (is_due && !is_leftover).then(|| {
            self.event(EventKind::Silent, deadline, (deadline - self.last.timestamp).max(0))
        })
    }

    /// Silence is dated by the fleet's clock and the rest by the vehicle's, which may be behind.
    fn event(&mut self, kind: EventKind, timestamp: i64, lasted: i64) -> VehicleEvent {
        self.alarm = Some(kind).filter(|kind| *kind != EventKind::Recovered);
        self.last_event_at = timestamp.max(self.last_event_at + 1);
        let BusPositionSpeed { id, location, route_id, label, trip_id, stop_id, feed, .. } =
            self.last.clone();
        let (timestamp, seconds) = (self.last_event_at, lasted as f64 / 1000.0);
        VehicleEvent {
            id,
            timestamp,
            kind,
            location,
            route_id,
            label,
            seconds,
            trip_id,
            stop_id,
            feed,
        }
    }
}

/// How long it may stand or be silent after this report, or `None` if that never raises an alarm.
fn patience(
    report: &BusPositionSpeed,
    phase: Option<Phase>,
    in_mid_trip: Duration,
    settings: &AnalyticsSettings,
) -> Option<i64> {
    let is_in_service = report.route_id.is_some() || report.trip_id.is_some();
    match phase {
        Some(phase) => (phase == Phase::UnderWay).then(|| millis(in_mid_trip)),
        None => is_in_service.then(|| millis(in_mid_trip.max(settings.max_layover))),
    }
}
