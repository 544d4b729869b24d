//! What the timetable has running between two instants, over every service day that overlaps them.

use std::ops::Range;
use std::sync::Arc;

use jiff::civil::Date;

use crate::calendar::Day;
use crate::journey::seconds;
use crate::trip::Trip;
use crate::{Pattern, Route, Stop, Timetable};

/// A longer wait is a break in service.
const LONGEST_HEADWAY_MILLIS: i64 = 3 * 3_600_000;

/// A trip that is to leave a stop.
#[derive(Clone, Debug)]
pub struct Departure<'a> {
    /// Epoch milliseconds.
    pub time: i64,
    pub trip_id: &'a str,
    pub service_date: Date,
    /// `HH:MM:SS`, for a trip that `frequencies.txt` repeats.
    pub start_time: Option<String>,
    /// If not, vehicles only keep a headway, and the time is no promise.
    pub is_exact: bool,
    pub route: &'a Route,
    pub direction_id: Option<i32>,
    pub headsign: Option<&'a str>,
    pub stop: &'a Stop,
    pub stop_sequence: i64,
}

/// A visit that the timetable promises.
#[derive(Clone, Copy, Debug)]
pub struct ScheduledVisit<'a> {
    pub route: &'a Route,
    pub direction_id: Option<i32>,
    pub stop: &'a Stop,
    /// The arrival, or at a trip's first stop the departure, in epoch milliseconds.
    pub time: i64,
}

/// One start of a trip on one day.
#[derive(Clone, Copy)]
struct Start<'a> {
    id: &'a str,
    trip: &'a Trip,
    day: Day,
    seconds: i32,
    millis: i64,
    is_exact: bool,
}

impl Start<'_> {
    fn after(&self, seconds: i32) -> i64 {
        self.millis + i64::from(seconds) * 1000
    }
}

impl Timetable {
    /// What riders can board at a stop, or at a station's stops, in order of time. The instants
    /// are epoch milliseconds, and `until` is left out.
    pub fn departures(&self, stop_id: &str, from: i64, until: i64) -> Vec<Departure<'_>> {
        let days: Vec<_> = self.days_over(from..until).collect();
        let mut departures = Vec::new();
        for (pattern, place) in self.leaving(stop_id) {
            for start in days.iter().flat_map(|day| self.starts(pattern, *day, from..until)) {
                let call = start.trip.calls[place];
                let time = start.after(call.departure);
                if call.takes_riders && (from..until).contains(&time) {
                    let is_repeated = !start.trip.frequencies.is_empty();
                    departures.push(Departure {
                        time,
                        trip_id: start.id,
                        service_date: start.day.date(),
                        start_time: is_repeated.then(|| clock_time(start.seconds)),
                        is_exact: start.is_exact,
                        route: &pattern.route,
                        direction_id: pattern.direction_id,
                        headsign: start.trip.headsign(place),
                        stop: &pattern.stops[place].stop,
                        stop_sequence: call.sequence.into(),
                    });
                }
            }
        }
        departures.sort_by_key(|departure| (departure.time, departure.trip_id));
        departures
    }

    /// Every visit that could be given a delay, in no particular order. So trips that only keep a
    /// headway are left out. The instants are epoch milliseconds, and `until` is left out.
    pub fn scheduled_visits(
        &self,
        from: i64,
        until: i64,
    ) -> impl Iterator<Item = ScheduledVisit<'_>> {
        self.days_over(from..until)
            .flat_map(move |day| self.patterns.iter().map(move |pattern| (day, pattern)))
            .flat_map(move |(day, pattern)| self.starts(pattern, day, from..until))
            .filter(|start| start.is_exact)
            .flat_map(move |start| {
                let pattern = &self.patterns[start.trip.pattern as usize];
                let calls = start.trip.calls.iter().zip(&pattern.stops).enumerate();
                calls.map(move |(place, (call, at))| ScheduledVisit {
                    route: &pattern.route,
                    direction_id: pattern.direction_id,
                    stop: &at.stop,
                    time: start.after(if place == 0 { call.departure } else { call.arrival }),
                })
            })
            .filter(move |visit| (from..until).contains(&visit.time))
    }

    /// The seconds between the departure that is due at `time`, or else the next, and the one
    /// before it, among those of a pattern's route and direction from one of its stops.
    pub(crate) fn headway(&self, of: &Pattern, place: usize, time: i64) -> Option<f64> {
        let span = time - LONGEST_HEADWAY_MILLIS..time + LONGEST_HEADWAY_MILLIS;
        let days: Vec<_> = self.days_over(span.clone()).collect();
        let (mut before, mut next) = (span.start, span.end);
        for (pattern, place) in self.leaving(&of.stops[place].stop.id) {
            if !Arc::ptr_eq(&pattern.route, &of.route) || pattern.direction_id != of.direction_id {
                continue;
            }
            for start in days.iter().flat_map(|day| self.starts(pattern, *day, span.clone())) {
                match start.after(start.trip.calls[place].departure) {
                    leaves if leaves < time => before = before.max(leaves),
                    leaves => next = next.min(leaves),
                }
            }
        }
        (before > span.start && next < span.end).then(|| seconds(before, next))
    }

    /// The patterns that go on from a stop, each with the stop's place in it.
    fn leaving(&self, stop_id: &str) -> impl Iterator<Item = (&Pattern, usize)> + use<'_> {
        let calls = self.stops.get_index_of(stop_id).map(|stop| &self.stop_calls[stop]);
        calls
            .into_iter()
            .flatten()
            .map(|&(pattern, place)| (&self.patterns[pattern as usize], place as usize))
            .filter(|(pattern, place)| place + 1 < pattern.stops.len())
    }

    /// The days, with their origins, that can have a trip under way at these instants.
    fn days_over(&self, span: Range<i64>) -> impl Iterator<Item = (Day, i64)> {
        let from = span.start.saturating_sub(i64::from(self.latest_seconds) * 1000);
        let days = self.calendar.days_around(from, span.end);
        days.filter(move |(_, origin)| (from..span.end).contains(origin))
    }

    /// A pattern's starts on one day, of which some part may fall within `span`.
    fn starts<'a>(
        &'a self,
        pattern: &'a Pattern,
        (day, origin): (Day, i64),
        span: Range<i64>,
    ) -> impl Iterator<Item = Start<'a>> {
        let second = |millis: i64| {
            (millis.saturating_sub(origin) / 1000).clamp(0, self.latest_seconds.into()) as i32
        };
        let (from, until) = (second(span.start) - pattern.longest_seconds, second(span.end) + 1);
        let before = |second| {
            pattern.timed_trips.partition_point(|&trip| self.trips[trip as usize].start < second)
        };
        let running = move |trips: &'a [u32]| {
            (trips.iter().filter_map(|&trip| self.trips.get_index(trip as usize)))
                .filter(move |(_, trip)| self.calendar.runs(trip.service, day))
        };
        let start = move |id, trip, seconds: i32, is_exact| Start {
            id,
            trip,
            day,
            seconds,
            millis: origin + i64::from(seconds) * 1000,
            is_exact,
        };
        let timed = running(&pattern.timed_trips[before(from.min(until))..before(until)])
            .map(move |(id, trip)| start(id, trip, trip.start, true));
        let repeated = running(&pattern.repeated_trips).flat_map(move |(id, trip)| {
            trip.frequencies.iter().flat_map(move |frequency| {
                let starts = frequency.starts(from..until);
                starts.map(move |seconds| start(id, trip, seconds, frequency.is_exact))
            })
        });
        timed.chain(repeated)
    }
}

/// Seconds of a service day as `HH:MM:SS`, whose hours may pass 24.
pub(crate) fn clock_time(seconds: i32) -> String {
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
