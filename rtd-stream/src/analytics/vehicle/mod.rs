//! What is remembered of one vehicle, and when it raises an alarm.
//!
//! Vehicles stand still and switch off at the end of every trip. Without a timetable that looks
//! just like a breakdown, so only its length tells them apart.

mod stored;

use rtd_model::{BusPositionSpeed, EventKind, Location, VehicleEvent, VehicleState, VehicleStatus};
use serde::{Deserialize, Serialize};

use super::AnalyticsSettings;
use super::settings::millis;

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
    pub fn new(first: BusPositionSpeed, heard_at: i64) -> Self {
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
        }
    }

    pub fn last(&self) -> &BusPositionSpeed {
        &self.last
    }

    pub fn state(&self) -> VehicleState {
        VehicleState::new(self.last.clone(), self.status)
    }

    pub fn report(
        &mut self,
        report: BusPositionSpeed,
        heard_at: i64,
        settings: &AnalyticsSettings,
    ) -> Option<VehicleEvent> {
        let time = report.timestamp;
        let (silent_for, standing_for) = (time - self.last.timestamp, time - self.anchored_at);
        let limit = millis(settings.stuck_after.max(settings.max_layover));
        // In a long silence it may have made a round trip.
        let was_in_sight = match self.alarm {
            Some(alarm) => alarm == EventKind::Stuck,
            None => silent_for < limit,
        };
        let is_standing = was_in_sight
            && is_in_service(&self.last)
            && is_in_service(&report)
            && self.anchor.meters_to(report.location) <= settings.stuck_radius;
        if !is_standing {
            (self.anchor, self.anchored_at) = (report.location, time);
        }
        (self.last, self.heard_at) = (report, heard_at);
        let event = match self.alarm {
            Some(EventKind::Silent) => Some(self.event(EventKind::Recovered, time, silent_for)),
            Some(_) if !is_standing => Some(self.event(EventKind::Recovered, time, standing_for)),
            None if is_standing && standing_for >= limit => {
                Some(self.event(EventKind::Stuck, time, standing_for))
            }
            _ => None,
        };
        self.status = self.alarm.map_or(VehicleStatus::Active, |_| VehicleStatus::Stuck);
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
        let limit = millis(settings.silent_after.max(settings.max_layover));
        let deadline = self.heard_at + limit;
        // Feeds go on listing a parked vehicle's last trip.
        let is_leftover =
            self.last.seconds.is_none() && self.heard_at - self.last.timestamp > limit;
        let is_due = now > deadline && self.alarm != Some(EventKind::Silent);
        (is_due && is_in_service(&self.last) && !is_leftover).then(|| {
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

fn is_in_service(report: &BusPositionSpeed) -> bool {
    report.route_id.is_some() || report.trip_id.is_some()
}
