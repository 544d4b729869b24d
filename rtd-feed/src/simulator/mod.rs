//! A made-up fleet that drives a timetable of its own over Denver's street grid, and reports as
//! untidily as a real one.
//!
//! A snapshot is a pure function of the seed and the time. So a restarted simulator carries on
//! where the vehicles were, and any span of time can be made at full speed.

mod gtfs;
mod route;
mod streets;
#[cfg(test)]
mod tests;
mod trip;
mod truth;
mod vehicle;

use std::time::Duration;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::decode::messages::FeedEntity;
use crate::rules::SnapshotBuilder;
use crate::snapshot::Snapshot;
use route::Route;
pub use truth::{Incident, IncidentKind, TrueCall, TrueTrip};
use vehicle::Vehicle;

const VEHICLES_PER_ROUTE: usize = 8;
const MAX_ROUTES: usize = 200;

/// A seeded fleet.
///
/// ```
/// use std::time::Duration;
///
/// let fleet = rtd_feed::Simulator::new(1000, 7, Duration::from_secs(30));
/// let hour: Vec<_> = fleet.snapshots(1_700_000_000_000).take(120).collect();
/// assert_eq!(hour[119], fleet.snapshot_at(1_700_003_570_000));
/// assert!(rtd_model::is_simulated(&hour[0].positions[0].id));
/// ```
pub struct Simulator {
    routes: Vec<Route>,
    vehicles: Vec<Vehicle>,
    interval_millis: i64,
}

impl Simulator {
    /// A larger fleet has no timetable, since its buses run less than a minute apart.
    pub const LARGEST_TIMETABLED_FLEET: usize = 20_000;

    /// A fleet that is polled every `interval`. Its vehicles report about that often, each by its
    /// own clock, so some snapshots repeat a report. The interval changes nothing else.
    pub fn new(vehicles: usize, seed: u64, interval: Duration) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let count = vehicles.div_ceil(VEHICLES_PER_ROUTE).min(MAX_ROUTES);
        let is_timetabled = vehicles <= Self::LARGEST_TIMETABLED_FLEET;
        let route = |number: usize| {
            Route::new(number, (vehicles - number).div_ceil(count), is_timetabled, &mut random)
        };
        let routes = (0..count).map(route).collect();
        let vehicles = (0..vehicles).map(|index| Vehicle::new(index, count, interval, &mut random));
        Self { routes, vehicles: vehicles.collect(), interval_millis: interval.as_millis() as i64 }
    }

    pub(crate) fn vehicles(&self) -> usize {
        self.vehicles.len()
    }

    /// What the feed shows at `epoch_millis`, after the feed rules.
    pub fn snapshot_at(&self, epoch_millis: i64) -> Snapshot {
        let now = epoch_millis / 1000;
        let mut builder = SnapshotBuilder::default();
        for vehicle in &self.vehicles {
            let report = vehicle.report(self.route_of(vehicle), now);
            builder.add(FeedEntity { vehicle: Some(report), ..FeedEntity::default() });
        }
        builder.finish(now.try_into().ok())
    }

    /// A snapshot at `start_millis` and one for every interval after it, without end.
    pub fn snapshots(&self, start_millis: i64) -> impl Iterator<Item = Snapshot> {
        (0..).map(move |poll| self.snapshot_at(start_millis + poll * self.interval_millis))
    }

    /// The static GTFS zip that the fleet drives by. It holds for every day.
    pub fn timetable(&self) -> Option<Vec<u8>> {
        self.has_timetable().then(|| gtfs::zip(&self.routes, 0))
    }

    /// Another version, with the same trips: every stop but a trip's first is due a minute later.
    pub fn revised_timetable(&self) -> Option<Vec<u8>> {
        self.has_timetable().then(|| gtfs::zip(&self.routes, 60))
    }

    fn has_timetable(&self) -> bool {
        (1..=Self::LARGEST_TIMETABLED_FLEET).contains(&self.vehicles.len())
    }

    fn route_of(&self, vehicle: &Vehicle) -> &Route {
        &self.routes[vehicle.route]
    }
}
