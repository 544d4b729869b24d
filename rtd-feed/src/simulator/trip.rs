//! A trip as it is really driven. Each of its times has a closed form, so a vehicle's place at any
//! moment is found without driving up to it. Times are epoch seconds.

use std::ops::Range;

use rtd_model::Location;

use super::route::{LAYOVER, Pattern, Route, direction};
use super::streets::{bearing, between, to_the_right};
use super::truth::IncidentKind;
use super::vehicle::{Draw, Vehicle};

/// A vehicle has an incident on one trip in this many, each kind in turn.
const TRIPS_PER_INCIDENT: i64 = 11;

/// Layovers have made up for an incident after this many trips.
const TRIPS_TO_RECOVER: i64 = 3;

const SHORTEST_LAYOVER: f64 = 90.0;
const BREAKDOWN_SECONDS: f64 = 900.0;
const DETOUR_SECONDS: f64 = 100.0;
const DETOUR_METERS_ASIDE: f64 = 400.0;

pub(super) struct Trip<'a> {
    pub route: &'a Route,
    pub pattern: &'a Pattern,
    vehicle: &'a Vehicle,
    /// Counts the vehicle's trips.
    pub number: i64,
    pub scheduled_start: f64,
    late_start: f64,
    /// The seconds that it loses evenly from end to end.
    drift: f64,
    pub setback: Option<Setback>,
}

/// Time lost to an incident, after the stop `hops.start` and before the stop `hops.end`.
pub(super) struct Setback {
    pub kind: IncidentKind,
    pub hops: Range<usize>,
    seconds: f64,
}

pub(super) struct Whereabouts {
    pub place: Location,
    pub bearing: f32,
    pub meters_per_second: f64,
    /// The stop that the vehicle is at or is going to.
    pub stop: usize,
    pub is_at_stop: bool,
}

impl<'a> Trip<'a> {
    pub fn new(route: &'a Route, vehicle: &'a Vehicle, number: i64) -> Self {
        let pattern = &route.patterns[direction(number)];
        let turn = number + vehicle.stagger;
        let draw = |draw| vehicle.draw(draw, number);
        let run = pattern.stops[pattern.stops.len() - 1].due;
        let mut trip = Self {
            route,
            pattern,
            vehicle,
            number,
            scheduled_start: route.departure(vehicle.slot, number),
            late_start: 90.0 * draw(Draw::LateStart).powi(2),
            drift: run.min(3000.0) * (0.145 * draw(Draw::Drift).powi(2) - 0.035),
            setback: None,
        };
        match turn.rem_euclid(TRIPS_PER_INCIDENT) {
            0 => trip.setback = Setback::new(turn.div_euclid(TRIPS_PER_INCIDENT), route, pattern),
            1..=TRIPS_TO_RECOVER => {
                let before = Self::new(route, vehicle, number - 1);
                let behind = before.end() + SHORTEST_LAYOVER - trip.scheduled_start;
                if behind > trip.late_start {
                    (trip.late_start, trip.drift) = (behind, trip.drift.min(0.0));
                }
            }
            _ => {}
        }
        trip
    }

    /// The trip that the vehicle names at `time`. It takes the next one early in its layover.
    pub fn at(route: &'a Route, vehicle: &'a Vehicle, time: f64) -> Self {
        let trip = |number| Self::new(route, vehicle, number);
        // None ends before it is due to by as much as half a layover.
        let mut current = trip(route.trip_due(vehicle.slot, time + 1.5 * LAYOVER));
        while time < current.start() {
            let before = trip(current.number - 1);
            let lingers = SHORTEST_LAYOVER / 2.0 * vehicle.draw(Draw::Linger, before.number);
            if time >= before.end() + lingers {
                break;
            }
            current = before;
        }
        current
    }

    pub fn start(&self) -> f64 {
        self.scheduled_start + self.late_start
    }

    pub fn end(&self) -> f64 {
        self.passing(self.pattern.stops.len() - 1)
    }

    pub fn arrival(&self, stop: usize) -> f64 {
        self.passing(stop) - self.dwell(stop) / 2.0
    }

    pub fn departure(&self, stop: usize) -> f64 {
        self.passing(stop) + self.dwell(stop) / 2.0
    }

    pub fn bypasses(&self, stop: usize) -> bool {
        self.hops_of(IncidentKind::Detour).is_some_and(|hops| hops.start < stop && stop < hops.end)
    }

    pub fn is_crowded(&self) -> bool {
        self.hops_of(IncidentKind::Crowding).is_some()
    }

    /// From when until when the incident lasts.
    pub fn span_of(&self, setback: &Setback) -> Range<f64> {
        let (from, until) = (self.departure(setback.hops.start), self.arrival(setback.hops.end));
        let driving = match setback.kind {
            IncidentKind::Breakdown => (until - from - setback.seconds) / 2.0,
            _ => 0.0,
        };
        from + driving..until - driving
    }

    pub fn whereabouts(&self, time: f64) -> Whereabouts {
        let stops = &self.pattern.stops;
        // The first stop that the vehicle has not left.
        let (mut stop, mut last) = (0, stops.len() - 1);
        while stop < last {
            let middle = stop.midpoint(last);
            if self.departure(middle) < time { stop = middle + 1 } else { last = middle }
        }
        if let Some(hops) = self.hops_of(IncidentKind::Detour)
            && (self.departure(hops.start)..self.arrival(hops.end)).contains(&time)
        {
            return self.on_detour(hops, time);
        }
        let arrival = self.arrival(stop);
        if stop == 0 || time >= arrival {
            let (place, bearing) = (stops[stop].site.place, stops[stop].bearing);
            return Whereabouts { place, bearing, meters_per_second: 0.0, stop, is_at_stop: true };
        }

        let (from, departure) = (&stops[stop - 1], self.departure(stop - 1));
        let is_broken = self.hops_of(IncidentKind::Breakdown).is_some_and(|hops| hops.end == stop);
        let pause = if is_broken { BREAKDOWN_SECONDS } else { 0.0 };
        let driving = arrival - departure - pause;
        let stood = (time - departure - driving / 2.0).clamp(0.0, pause);
        let is_standing = 0.0 < stood && stood < pause;
        let share = if is_standing { 0.5 } else { (time - departure - stood) / driving };
        Whereabouts {
            place: between(from.site.place, stops[stop].site.place, share),
            bearing: from.bearing,
            meters_per_second: if is_standing { 0.0 } else { from.meters_onward / driving },
            stop,
            is_at_stop: false,
        }
    }

    /// Along the three other sides of a block.
    fn on_detour(&self, hops: &Range<usize>, time: f64) -> Whereabouts {
        let (from, to) = (&self.pattern.stops[hops.start], &self.pattern.stops[hops.end]);
        let aside = |place| to_the_right(place, from.bearing, DETOUR_METERS_ASIDE);
        let (start, end) = (from.site.place, to.site.place);
        let corners = [start, aside(start), aside(end), end];
        let sides = [DETOUR_METERS_ASIDE, start.meters_to(end), DETOUR_METERS_ASIDE];
        let departure = self.departure(hops.start);
        let meters_per_second = sides.iter().sum::<f64>() / (self.arrival(hops.end) - departure);
        let (mut side, mut meters) = (0, (time - departure) * meters_per_second);
        while side < 2 && meters > sides[side] {
            meters -= sides[side];
            side += 1;
        }
        Whereabouts {
            place: between(corners[side], corners[side + 1], meters / sides[side]),
            bearing: bearing(corners[side], corners[side + 1]),
            meters_per_second,
            stop: hops.end,
            is_at_stop: false,
        }
    }

    fn hops_of(&self, kind: IncidentKind) -> Option<&Range<usize>> {
        self.setback.as_ref().filter(|setback| setback.kind == kind).map(|setback| &setback.hops)
    }

    /// The middle of the dwell.
    fn passing(&self, stop: usize) -> f64 {
        let stops = &self.pattern.stops;
        let share = |hops: &Range<usize>| {
            let (first, last) = (stops[hops.start].due, stops[hops.end].due);
            ((stops[stop].due - first) / (last - first)).clamp(0.0, 1.0)
        };
        let setback = self.setback.as_ref().map_or(0.0, |it| it.seconds * share(&it.hops));
        self.start() + stops[stop].usual + self.drift * share(&(0..stops.len() - 1)) + setback
    }

    fn dwell(&self, stop: usize) -> f64 {
        /// The share of stops where nobody gets on or off.
        const PASSED: f64 = 0.4;
        let draw = self.vehicle.draw(Draw::Dwell, self.number * 256 + stop as i64);
        if draw < PASSED { 0.0 } else { draw * self.pattern.stops[stop].longest_dwell }
    }
}

impl Setback {
    fn new(turn: i64, route: &Route, pattern: &Pattern) -> Option<Self> {
        let middle = pattern.stops.len() / 2;
        let (kind, hops, seconds) = match turn.rem_euclid(3) {
            0 => (IncidentKind::Breakdown, middle - 1..middle, BREAKDOWN_SECONDS),
            1 => (IncidentKind::Detour, pattern.detour.clone()?, DETOUR_SECONDS),
            _ => {
                let most = pattern.stops[middle].due.min(BREAKDOWN_SECONDS);
                (IncidentKind::Crowding, 0..middle, most.min(0.9 * route.headway))
            }
        };
        Some(Self { kind, hops, seconds })
    }
}
