//! What really happened in a simulation, for tests to compare results with. Times are epoch
//! milliseconds.

use std::ops::Range;

use super::Simulator;
use super::gtfs::ServiceTime;
use super::route::direction;
use super::trip::Trip;
use super::vehicle::Vehicle;

/// One trip of one simulated vehicle.
#[derive(Clone, Debug, PartialEq)]
pub struct TrueTrip {
    pub vehicle_id: String,
    pub route_id: String,
    pub direction_id: i32,
    /// Trips that the timetable gives by frequency share one, and differ in `start_time`.
    pub trip_id: String,
    /// The service date, as `YYYYMMDD`.
    pub start_date: String,
    pub start_time: String,
    /// From leaving the first stop until reaching the last.
    pub span: Range<i64>,
    pub calls: Vec<TrueCall>,
    pub incident: Option<Incident>,
}

/// A trip at one of its stops.
#[derive(Clone, Debug, PartialEq)]
pub struct TrueCall {
    pub stop_id: String,
    pub stop_sequence: i64,
    /// By [`Simulator::timetable`], for both arrival and departure.
    pub scheduled: i64,
    /// From arrival to departure, or `None` if a detour went round the stop. It is empty at a stop
    /// that was driven past, and at the first and the last: a layover belongs to no trip.
    pub actual: Option<Range<i64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    pub kind: IncidentKind,
    pub span: Range<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IncidentKind {
    /// The vehicle stands between two stops for 15 minutes.
    Breakdown,
    /// It takes a parallel street, 400 m away.
    Detour,
    /// It loses most of a headway in the first half of its trip, so the next one closes up.
    Crowding,
}

impl Simulator {
    /// Every trip that is under way at some time in `span`, by vehicle and then by time.
    pub fn true_trips(&self, span: Range<i64>) -> Vec<TrueTrip> {
        let of_vehicle = |vehicle| {
            let route = self.route_of(vehicle);
            let [first, last] = [span.start, span.end]
                .map(|millis| Trip::at(route, vehicle, millis as f64 / 1000.0).number);
            (first..=last).map(move |number| describe(vehicle, &Trip::new(route, vehicle, number)))
        };
        let trips = self.vehicles.iter().flat_map(of_vehicle);
        trips.filter(|trip| trip.span.start < span.end && span.start < trip.span.end).collect()
    }
}

fn describe(vehicle: &Vehicle, trip: &Trip) -> TrueTrip {
    let start = ServiceTime::at(trip.scheduled_start);
    let calls = trip.pattern.stops.iter().enumerate().map(|(index, stop)| TrueCall {
        stop_id: stop.id.clone(),
        stop_sequence: index as i64 + 1,
        scheduled: millis(trip.scheduled_start + stop.due),
        actual: (!trip.bypasses(index)).then(|| span(trip.arrival(index)..trip.departure(index))),
    });
    TrueTrip {
        vehicle_id: vehicle.id(),
        route_id: trip.route.id.clone(),
        direction_id: direction(trip.number) as i32,
        trip_id: trip.route.trip_id(direction(trip.number), start.seconds),
        start_date: start.date(),
        start_time: start.time(),
        span: span(trip.start()..trip.end()),
        calls: calls.collect(),
        incident: (trip.setback.as_ref())
            .map(|setback| Incident { kind: setback.kind, span: span(trip.span_of(setback)) }),
    }
}

fn millis(seconds: f64) -> i64 {
    (seconds * 1000.0).round() as i64
}

fn span(seconds: Range<f64>) -> Range<i64> {
    millis(seconds.start)..millis(seconds.end)
}
