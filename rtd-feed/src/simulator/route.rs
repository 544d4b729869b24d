//! A route as it is planned: its stops in each direction, its running times and its departures.
//!
//! Buses leave at one headway around the clock, and the headway divides a day, so every day has
//! the same timetable. Times are seconds.

use std::ops::Range;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rtd_model::Location;

use super::streets::{self, Site};

pub(super) const DAY: i64 = 86_400;

/// The scheduled wait at each end.
pub(super) const LAYOVER: f64 = 600.0;

/// What a stop adds to a trip, on average.
const STOP_TIME: f64 = 10.0;

pub(super) struct Route {
    pub id: String,
    pub name: String,
    pub vehicles: usize,
    pub headway: f64,
    /// Whether the timetable lists each trip, in blocks. If not, it gives them by frequency.
    pub is_listed: bool,
    pub patterns: [Pattern; 2],
}

/// One direction of a route.
pub(super) struct Pattern {
    pub stops: Vec<Stop>,
    /// When the route's first vehicle leaves on its first lap.
    pub first_departure: f64,
    /// A detour leaves at the first of these stops and comes back at the one after the last.
    pub detour: Option<Range<usize>>,
}

pub(super) struct Stop {
    pub id: String,
    pub site: Site,
    /// Of the street onward, or at the last stop of the street that led there.
    pub bearing: f32,
    pub meters_onward: f64,
    /// After the trip's start, by the timetable.
    pub due: f64,
    /// After the trip's start, as buses really run: some stretches always take longer than planned.
    pub usual: f64,
    pub longest_dwell: f64,
}

impl Route {
    /// Without `is_timetabled` the headway may be any fraction of a second.
    pub fn new(
        number: usize,
        vehicles: usize,
        is_timetabled: bool,
        random: &mut ChaCha8Rng,
    ) -> Self {
        /// More would make the timetable slow to load.
        const LISTED_VEHICLES: usize = 32;

        let is_express = number % 7 == 6;
        let (spacing, cruise) = if is_express {
            (1700.0, random.random_range(16.0..21.0))
        } else {
            (420.0, random.random_range(9.5..13.5))
        };
        let id = format!("{}{}", number + 1, if is_express { "X" } else { "" });
        let (name, sites) = streets::line(number, spacing, random);
        let drive = |hop: &[Site]| {
            hop[0].place.meters_to(hop[1].place) / (cruise * traffic(hop[0].place)) + STOP_TIME
        };
        let mut hops: Vec<_> = sites.windows(2).map(drive).collect();

        let shortest_run: f64 = hops.iter().sum();
        let mut headway = 2.0 * (shortest_run + LAYOVER) / vehicles as f64;
        if is_timetabled {
            let divisor = (headway.ceil() as i64..DAY).find(|seconds| DAY % seconds == 0);
            headway = divisor.unwrap_or(DAY) as f64;
        }
        let half_lap = headway * vehicles as f64 / 2.0;
        hops.iter_mut().for_each(|hop| *hop *= (half_lap - LAYOVER) / shortest_run);

        let start = random.random_range(0.0..2.0 * half_lap).floor();
        let detour_hops = if is_express { 1 } else { 3 };
        let patterns = [0, 1].map(|direction| {
            let (mut sites, mut hops) = (sites.clone(), hops.clone());
            if direction == 1 {
                sites.reverse();
                hops.reverse();
            }
            let stops = stops(&format!("{id}-{direction}"), &sites, &hops, random);
            Pattern {
                first_departure: start + (half_lap * f64::from(direction)).floor(),
                detour: straight_stretch(&stops, detour_hops),
                stops,
            }
        });
        let is_listed = (number + 1) * vehicles <= LISTED_VEHICLES;
        Self { id, name, vehicles, headway, is_listed, patterns }
    }

    /// The scheduled start of a trip of the vehicle in `slot`. Its even trips go in direction 0.
    pub fn departure(&self, slot: usize, trip: i64) -> f64 {
        let departures = trip.div_euclid(2) * self.vehicles as i64 + slot as i64;
        self.patterns[direction(trip)].first_departure + departures as f64 * self.headway
    }

    /// The last trip of the vehicle in `slot` that is due to have started at `time`.
    pub fn trip_due(&self, slot: usize, time: f64) -> i64 {
        let lap = (time - self.departure(slot, 0)) / (self.headway * self.vehicles as f64);
        let outbound = 2 * lap.floor() as i64;
        outbound + i64::from(self.departure(slot, outbound + 1) <= time)
    }

    /// The id of the trip that leaves `start` seconds into its day.
    pub fn trip_id(&self, direction: usize, start: i64) -> String {
        match self.is_listed {
            true => format!("{}-{direction}-{:02}{:02}", self.id, start / 3600, start / 60 % 60),
            false => format!("{}-{direction}", self.id),
        }
    }
}

pub(super) fn direction(trip: i64) -> usize {
    trip.rem_euclid(2) as usize
}

fn stops(prefix: &str, sites: &[Site], hops: &[f64], random: &mut ChaCha8Rng) -> Vec<Stop> {
    const LARGEST_BIAS: f64 = 45.0;
    let (mut due, mut bias) = (0.0_f64, 0.0);
    let stop = |(index, site): (usize, &Site)| {
        let hop = index.min(hops.len() - 1);
        let (from, to) = (sites[hop].place, sites[hop + 1].place);
        let is_terminal = index == 0 || index == hops.len();
        let stop = Stop {
            id: format!("{prefix}-{}", index + 1),
            site: site.clone(),
            bearing: streets::bearing(from, to),
            meters_onward: from.meters_to(to),
            due: due.round(),
            usual: due + bias,
            longest_dwell: match is_terminal {
                true => 0.0,
                false => (0.4 * hops[hop].min(hops[hop - 1])).min(35.0),
            },
        };
        due += hops[hop];
        bias += hops[hop] * random.random_range(-0.15..0.15);
        bias = bias.clamp(-LARGEST_BIAS, LARGEST_BIAS);
        stop
    };
    sites.iter().enumerate().map(stop).collect()
}

/// The stretch of `hops` nearest the middle that has no corner in it or at its ends.
fn straight_stretch(stops: &[Stop], hops: usize) -> Option<Range<usize>> {
    let is_straight = |&first: &usize| {
        stops[first - 1..=first + hops].iter().all(|stop| stop.bearing == stops[first].bearing)
    };
    let firsts = (1..stops.len().saturating_sub(hops + 1)).filter(is_straight);
    firsts.min_by_key(|first| first.abs_diff(stops.len() / 2)).map(|first| first..first + hops)
}

/// Downtown is slow and the suburbs are quick, which gives a map of speeds a shape.
fn traffic(place: Location) -> f64 {
    const DOWNTOWN: Location = Location { lon: -104.9874, lat: 39.7430 };
    (0.55 + place.meters_to(DOWNTOWN) / 12_000.0).min(1.25)
}
