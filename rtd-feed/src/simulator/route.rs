//! A route's timetable for one round trip, which gives a vehicle's place at any moment of it.

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rtd_model::Location;

use super::streets;

pub(super) struct Route {
    pub id: String,
    /// The length of a round trip.
    pub seconds: f64,
    hops: Vec<Hop>,
}

/// A wait at one stop and the drive to the next. Times are seconds into the round trip.
pub(super) struct Hop {
    pub direction: u8,
    pub bearing: f32,
    pub stop_id: String,
    from: Location,
    to: Location,
    departs: f64,
    arrives: f64,
    meters_per_second: f64,
}

impl Route {
    pub fn new(number: usize, random: &mut ChaCha8Rng) -> Self {
        let is_express = number % 7 == 6;
        let (spacing, cruise) = if is_express {
            (1500.0, random.random_range(15.0..21.0))
        } else {
            (400.0, random.random_range(8.0..13.0))
        };
        let id = format!("{}{}", number + 1, if is_express { "X" } else { "" });
        let stops = stops_along(&streets::line(number, random), spacing);

        let last = stops.len() - 1;
        let outbound = (0..last).map(|stop| (0, stop, stop + 1));
        let inbound = (0..last).rev().map(|stop| (1, stop + 1, stop));
        let mut seconds = 0.0;
        let mut hops = Vec::with_capacity(2 * last);
        for (direction, stop, next) in outbound.chain(inbound) {
            let (from, to) = (stops[stop], stops[next]);
            let wait = if stop == 0 || stop == last {
                random.random_range(90.0..240.0)
            } else if random.random_bool(0.6) {
                random.random_range(8.0..45.0)
            } else {
                0.0
            };
            let meters_per_second = cruise * traffic(from) * random.random_range(0.8..1.2);
            let departs = seconds + wait;
            seconds = departs + from.meters_to(to) / meters_per_second;
            let (stop_id, bearing) = (format!("{id}-{next}"), bearing(from, to));
            hops.push(Hop {
                direction,
                bearing,
                stop_id,
                from,
                to,
                departs,
                arrives: seconds,
                meters_per_second,
            });
        }
        Self { id, seconds, hops }
    }

    /// The hop under way `second`s into the round trip, the place, and the speed there.
    pub fn at(&self, second: f64) -> (&Hop, Location, f64) {
        let index = self.hops.partition_point(|hop| hop.arrives <= second);
        let hop = &self.hops[index.min(self.hops.len() - 1)];
        if second <= hop.departs {
            return (hop, hop.from, 0.0);
        }
        let share = (second - hop.departs) / (hop.arrives - hop.departs);
        (hop, between(hop.from, hop.to, share), hop.meters_per_second)
    }
}

fn stops_along(corners: &[Location], spacing: f64) -> Vec<Location> {
    let mut stops = vec![corners[0]];
    for leg in corners.windows(2) {
        let count = (leg[0].meters_to(leg[1]) / spacing).ceil();
        stops.extend((1..=count as usize).map(|stop| between(leg[0], leg[1], stop as f64 / count)));
    }
    stops
}

/// Downtown is slow and the suburbs are quick, which gives a map of speeds a shape.
fn traffic(place: Location) -> f64 {
    const DOWNTOWN: Location = Location { lon: -104.9874, lat: 39.7430 };
    (0.55 + place.meters_to(DOWNTOWN) / 12_000.0).min(1.25)
}

fn between(from: Location, to: Location, share: f64) -> Location {
    Location {
        lon: from.lon + (to.lon - from.lon) * share,
        lat: from.lat + (to.lat - from.lat) * share,
    }
}

fn bearing(from: Location, to: Location) -> f32 {
    let east = (to.lon - from.lon) * from.lat.to_radians().cos();
    east.atan2(to.lat - from.lat).to_degrees().rem_euclid(360.0) as f32
}
