//! One simulated vehicle, and the reports that it sends.

use std::time::Duration;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rtd_model::{Location, SIMULATED_ID_PREFIX};

use super::gtfs::ServiceTime;
use super::route::{Route, direction};
use super::trip::Trip;
use crate::decode::messages::{Position, TripDescriptor, VehicleDescriptor, VehiclePosition};

// Shares of reports, near those of real feeds.
const LOST: f64 = 0.05;
const LATE: f64 = 0.001;
const TELEPORTED: f64 = 0.0005;
const WITHOUT_FIX: f64 = 0.002;
const WITHOUT_BEARING: f64 = 0.03;

// GTFS-Realtime's numbers.
const SCHEDULED: i32 = 0;
const STOPPED_AT: i32 = 1;
const IN_TRANSIT_TO: i32 = 2;
const MANY_SEATS_AVAILABLE: i32 = 1;
const STANDING_ROOM_ONLY: i32 = 3;

pub(super) struct Vehicle {
    number: usize,
    pub route: usize,
    /// Its place among the route's vehicles.
    pub slot: usize,
    /// Spreads the fleet's incidents over time.
    pub stagger: i64,
    /// Seconds between reports, which are due at multiples of it plus `report_offset`.
    report_period: i64,
    report_offset: i64,
    seed: u64,
}

/// The independent draws that are made for each report, trip or call at a stop.
pub(super) enum Draw {
    Lost,
    Late,
    Glitch,
    Bearing,
    NorthError,
    EastError,
    LateStart,
    Drift,
    Linger,
    Dwell,
}

impl Vehicle {
    /// Vehicles are dealt out to the `routes` in turn.
    pub fn new(index: usize, routes: usize, interval: Duration, random: &mut ChaCha8Rng) -> Self {
        let (route, slot) = (index % routes, index / routes);
        let report_period =
            (interval.as_secs_f64() * random.random_range(0.4..1.4)).round().max(1.0) as i64;
        Self {
            number: index + 1,
            route,
            slot,
            stagger: (route * 7 + slot * 4) as i64,
            report_period,
            report_offset: random.random_range(0..report_period),
            seed: random.random(),
        }
    }

    pub fn id(&self) -> String {
        format!("{SIMULATED_ID_PREFIX}{}", self.number)
    }

    /// The latest report that has reached the feed by `now`.
    pub fn report(&self, route: &Route, now: i64) -> VehiclePosition {
        let mut time = now - (now - self.report_offset).rem_euclid(self.report_period);
        if self.draw(Draw::Late, now) < LATE {
            time -= 4 * self.report_period;
        }
        while self.draw(Draw::Lost, time) < LOST {
            time -= self.report_period;
        }

        let trip = Trip::at(route, self, time as f64);
        let (start, direction) = (ServiceTime::at(trip.scheduled_start), direction(trip.number));
        let here = trip.whereabouts(time as f64);
        let place = self.as_received(here.place, here.meters_per_second > 0.0, time);
        let has_bearing = self.draw(Draw::Bearing, time) >= WITHOUT_BEARING;
        VehiclePosition {
            trip: Some(TripDescriptor {
                trip_id: route.trip_id(direction, start.seconds).into(),
                route_id: route.id.as_str().into(),
                direction_id: Some(direction as u64),
                start_date: start.date().into(),
                start_time: start.time().into(),
                schedule_relationship: Some(SCHEDULED),
                ..TripDescriptor::default()
            }),
            position: Some(Position {
                latitude: Some(place.lat as f32),
                longitude: Some(place.lon as f32),
                bearing: Some(if has_bearing { here.bearing } else { 65535.0 }),
                speed: Some(here.meters_per_second as f32),
                ..Position::default()
            }),
            timestamp: time.try_into().ok(),
            stop_id: trip.pattern.stops[here.stop].id.as_str().into(),
            current_stop_sequence: Some(here.stop as i32 + 1),
            current_status: Some(if here.is_at_stop { STOPPED_AT } else { IN_TRANSIT_TO }),
            occupancy_status: Some(match trip.is_crowded() {
                true => STANDING_ROOM_ONLY,
                false => MANY_SEATS_AVAILABLE,
            }),
            vehicle: Some(VehicleDescriptor {
                id: self.id().into(),
                label: format!("Simulated {}", self.number).into(),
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

    /// A number from 0 to 1 that depends only on the vehicle, the draw and the occasion. This is
    /// SplitMix64's mixer: a generator that has to be seeded would cost more than the report.
    pub fn draw(&self, draw: Draw, occasion: i64) -> f64 {
        let counter = (occasion as u64) << 4 | draw as u64;
        let mut bits = self.seed.wrapping_add(counter.wrapping_mul(0x9e37_79b9_7f4a_7c15));
        bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((bits ^ (bits >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }
}
