//! A made-up fleet that drives Denver's street grid and reports as untidily as a real one.
//!
//! A snapshot is a pure function of the seed and the time. So a restarted simulator carries on
//! where the vehicles were, and any span of time can be made at full speed.

mod route;
mod streets;

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rtd_model::{Location, SIMULATED_ID_PREFIX};

use crate::decode::messages::{
    FeedEntity, Position, TripDescriptor, VehicleDescriptor, VehiclePosition,
};
use crate::rules::SnapshotBuilder;
use crate::snapshot::Snapshot;
use route::Route;

const VEHICLES_PER_ROUTE: usize = 8;
const MAX_ROUTES: usize = 200;

// Shares of reports, near those of real feeds.
const LOST: f64 = 0.05;
const LATE: f64 = 0.001;
const TELEPORTED: f64 = 0.0005;
const WITHOUT_FIX: f64 = 0.002;
const WITHOUT_BEARING: f64 = 0.03;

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

struct Vehicle {
    route: usize,
    /// Timetable seconds per real second.
    pace: f64,
    /// Timetable seconds at the epoch.
    head_start: f64,
    /// Seconds between reports, which are due at multiples of it plus `report_offset`.
    report_period: i64,
    report_offset: i64,
    seed: u64,
}

/// The independent draws that are made for each report.
enum Draw {
    Lost,
    Late,
    Glitch,
    Bearing,
    NorthError,
    EastError,
}

impl Simulator {
    /// A fleet that is polled every `interval`. Its vehicles report about that often, each by its
    /// own clock, so some snapshots repeat a report.
    pub fn new(vehicles: usize, seed: u64, interval: Duration) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let route_count = vehicles.div_ceil(VEHICLES_PER_ROUTE).min(MAX_ROUTES);
        let routes: Vec<_> =
            (0..route_count).map(|number| Route::new(number, &mut random)).collect();
        let vehicles = (0..vehicles).map(|number| {
            let route = number % route_count;
            let report_period =
                (interval.as_secs_f64() * random.random_range(0.4..1.4)).round().max(1.0) as i64;
            Vehicle {
                route,
                pace: random.random_range(0.85..1.15),
                head_start: random.random_range(0.0..routes[route].seconds),
                report_period,
                report_offset: random.random_range(0..report_period),
                seed: random.random(),
            }
        });
        Self { vehicles: vehicles.collect(), routes, interval_millis: interval.as_millis() as i64 }
    }

    /// What the feed shows at `epoch_millis`, after the feed rules.
    pub fn snapshot_at(&self, epoch_millis: i64) -> Snapshot {
        let now = epoch_millis / 1000;
        let mut builder = SnapshotBuilder::default();
        for (index, vehicle) in self.vehicles.iter().enumerate() {
            let report = vehicle.report(index + 1, &self.routes[vehicle.route], now);
            builder.add(FeedEntity { vehicle: Some(report), ..FeedEntity::default() });
        }
        builder.finish(now.try_into().ok())
    }

    /// A snapshot at `start_millis` and one for every interval after it, without end.
    pub fn snapshots(&self, start_millis: i64) -> impl Iterator<Item = Snapshot> {
        (0..).map(move |poll| self.snapshot_at(start_millis + poll * self.interval_millis))
    }
}

impl Vehicle {
    /// The latest report that has reached the feed by `now`.
    fn report(&self, number: usize, route: &Route, now: i64) -> VehiclePosition {
        let mut time = now - (now - self.report_offset).rem_euclid(self.report_period);
        if self.draw(Draw::Late, now) < LATE {
            time -= 4 * self.report_period;
        }
        while self.draw(Draw::Lost, time) < LOST {
            time -= self.report_period;
        }

        let driven = time as f64 * self.pace + self.head_start;
        let (hop, place, speed) = route.at(driven.rem_euclid(route.seconds));
        let place = self.as_received(place, speed > 0.0, time);
        let round_trip = (driven / route.seconds) as u64 % 100;
        let bearing =
            if self.draw(Draw::Bearing, time) < WITHOUT_BEARING { 65535.0 } else { hop.bearing };
        VehiclePosition {
            trip: Some(TripDescriptor {
                trip_id: format!("{number}-{round_trip}-{}", hop.direction).into(),
                route_id: route.id.as_str().into(),
                direction_id: Some(hop.direction.into()),
                ..TripDescriptor::default()
            }),
            position: Some(Position {
                latitude: Some(place.lat as f32),
                longitude: Some(place.lon as f32),
                bearing: Some(bearing),
                speed: Some((speed * self.pace) as f32),
                ..Position::default()
            }),
            timestamp: time.try_into().ok(),
            stop_id: hop.stop_id.as_str().into(),
            vehicle: Some(VehicleDescriptor {
                id: format!("{SIMULATED_ID_PREFIX}{number}").into(),
                label: format!("Simulated {number}").into(),
            }),
            ..VehiclePosition::default()
        }
    }

    /// Where the vehicle's receiver believes it is. At rest it holds its fix, as real ones do.
    fn as_received(&self, place: Location, is_moving: bool, time: i64) -> Location {
        const ERROR_DEGREES: f64 = 0.000_04;
        let error = |draw| (self.draw(draw, time) - 0.5) * ERROR_DEGREES;
        match self.draw(Draw::Glitch, time) {
            draw if draw < WITHOUT_FIX => Location { lon: 0.0, lat: 0.0 },
            draw if draw < WITHOUT_FIX + TELEPORTED => Location { lat: place.lat + 0.2, ..place },
            _ if is_moving => Location {
                lon: place.lon + error(Draw::EastError),
                lat: place.lat + error(Draw::NorthError),
            },
            _ => place,
        }
    }

    /// A number from 0 to 1 that depends only on the vehicle, the draw and the time. This is
    /// SplitMix64's mixer: a generator that has to be seeded would cost more than the report.
    fn draw(&self, draw: Draw, time: i64) -> f64 {
        let counter = (time as u64) << 3 | draw as u64;
        let mut bits = self.seed.wrapping_add(counter.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rtd_model::{BusPositionFeed, miles_per_hour};

    use super::*;
    use crate::EntityOutcome;

    const START: i64 = 1_700_000_000_000;
    const INTERVAL: Duration = Duration::from_secs(30);

    #[test]
    fn seed_and_time_decide_the_snapshot() {
        let snapshot = |seed, time| Simulator::new(50, seed, INTERVAL).snapshot_at(time);
        assert_eq!(snapshot(1, START), snapshot(1, START));
        assert_ne!(snapshot(1, START).positions, snapshot(2, START).positions);
        assert_ne!(snapshot(1, START).positions, snapshot(1, START + 60_000).positions);
    }

    #[test]
    fn a_fleet_of_any_size_is_listed_in_full_around_denver() {
        for (seed, size) in [0, 1, 9, 2000].into_iter().enumerate() {
            let snapshot = Simulator::new(size, seed as u64, INTERVAL).snapshot_at(START);
            assert_eq!(snapshot.counts.total(), size as u64);
            assert_eq!(snapshot.vehicles, snapshot.positions.len());
            for position in snapshot.positions {
                assert!(
                    position.location.meters_to(Location { lon: -104.98, lat: 39.74 }) < 40_000.0
                );
                assert!(rtd_model::is_simulated(&position.id) && position.timestamp <= START);
            }
        }
    }

    #[test]
    fn the_fleet_drives_like_buses_with_the_faults_of_a_real_feed() {
        let mut previous = HashMap::<String, BusPositionFeed>::new();
        let (mut repeats, mut late, mut teleports, mut no_fix, mut no_bearing) = (0, 0, 0, 0, 0);
        let (mut meters, mut seconds) = (0.0, 0.0);
        for snapshot in Simulator::new(500, 1, INTERVAL).snapshots(START).take(60) {
            no_fix += snapshot.counts[EntityOutcome::InvalidPosition];
            for report in snapshot.positions {
                no_bearing += u64::from(report.bearing.is_none());
                let Some(before) = previous.insert(report.id.clone(), report.clone()) else {
                    continue;
                };
                let elapsed = (report.timestamp - before.timestamp) as f64 / 1000.0;
                let distance = before.location.meters_to(report.location);
                if elapsed == 0.0 {
                    assert_eq!(report, before);
                    repeats += 1;
                } else if elapsed < 0.0 {
                    late += 1;
                } else if miles_per_hour(distance, elapsed) > 140.0 {
                    teleports += 1;
                } else {
                    meters += distance;
                    seconds += elapsed;
                }
            }
        }
        // Out of 30,000 reports.
        assert!((1500..6000).contains(&repeats), "{repeats}");
        assert!((500..1500).contains(&no_bearing), "{no_bearing}");
        for rare in [late, teleports, no_fix] {
            assert!((5..120).contains(&rare), "{late} {teleports} {no_fix}");
        }
        let mph = miles_per_hour(meters, seconds);
        assert!((11.0..19.0).contains(&mph), "{mph}");
    }
}
