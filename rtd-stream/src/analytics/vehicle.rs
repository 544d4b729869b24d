//! What is remembered of one vehicle, and how its status changes.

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
        let (time, previous_time) = (report.timestamp, self.last.timestamp);
        let standing_for = time - self.anchored_at;
        // A parked vehicle is not stuck, and nothing is known of the time in which one was silent.
        let is_standing = (report.route_id.is_some() || report.trip_id.is_some())
            && self.status != VehicleStatus::Silent
            && self.anchor.meters_to(report.location) <= settings.stuck_radius;
        if !is_standing {
            (self.anchor, self.anchored_at) = (report.location, time);
        }
        (self.last, self.heard_at) = (report, heard_at);
        match self.status {
            VehicleStatus::Silent => self.change(EventKind::Recovered, time, time - previous_time),
            VehicleStatus::Stuck if !is_standing => {
                self.change(EventKind::Recovered, time, standing_for)
            }
            VehicleStatus::Active
                if is_standing && standing_for >= millis(settings.stuck_after) =>
            {
                self.change(EventKind::Stuck, time, standing_for)
            }
            _ => None,
        }
    }

    /// The event is dated when the silence became long enough, however much later that is noticed.
    pub fn check_silence(
        &mut self,
        now: i64,
        settings: &AnalyticsSettings,
    ) -> Option<VehicleEvent> {
        let deadline = self.heard_at + millis(settings.silent_after);
        if self.status == VehicleStatus::Silent || now <= deadline {
            return None;
        }
        self.change(EventKind::Silent, deadline, (deadline - self.last.timestamp).max(0))
    }

    fn change(&mut self, kind: EventKind, timestamp: i64, lasted: i64) -> Option<VehicleEvent> {
        self.status = match kind {
            EventKind::Silent => VehicleStatus::Silent,
            EventKind::Stuck => VehicleStatus::Stuck,
            EventKind::Recovered => VehicleStatus::Active,
        };
        let BusPositionSpeed { id, location, route_id, label, .. } = self.last.clone();
        Some(VehicleEvent {
            id,
            timestamp,
            kind,
            location,
            route_id,
            label,
            seconds: lasted as f64 / 1000.0,
        })
    }
}
