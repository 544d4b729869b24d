//! Writes what a stint finds as the model's records.

use rtd_model::{SegmentSpeed, StopVisit, TripPerformed, miles_per_hour};

use super::calls::Call;
use super::{Findings, Stint, Visit};
use crate::journey::{Journey, seconds};
use crate::mode::tides_word;
use crate::placement::Kind;
use crate::trip::Timing;
use crate::{Lesson, TripInstance};

pub(super) struct Recorder<'a> {
    pub journey: &'a Journey<'a>,
    trip: &'a TripInstance,
    first_seen: i64,
    vehicle_id: &'a str,
    findings: &'a mut Findings,
}

impl<'a> Recorder<'a> {
    pub fn new(
        journey: &'a Journey<'a>,
        trip: &'a TripInstance,
        first_seen: i64,
        vehicle_id: &'a str,
        findings: &'a mut Findings,
    ) -> Self {
        Self { journey, trip, first_seen, vehicle_id, findings }
    }

    /// The `number`th visit of the trip, which was found at `now`.
    pub fn visit(&mut self, stop: usize, number: u32, call: Call, is_skipped: bool, now: i64) {
        let Self { journey, trip, .. } = *self;
        let (pattern, planned) = (journey.pattern, journey.trip.calls[stop]);
        let place = &pattern.stops[stop].stop;
        let (arrival, departure) =
            (call.arrival.map(|it| it.time), call.departure.map(|it| it.time));
        let due = journey.has_schedule.then(|| (journey.arrival(stop), journey.departure(stop)));
        let (due_in, due_out) = due.unzip();
        let measured = if stop == 0 { due_out.zip(departure) } else { due_in.zip(arrival) };
        let event = call.arrival.or(call.departure);
        let record = StopVisit {
            feed: None,
            timestamp: event.map_or(now, |event| event.time),
            service_date: trip.service_date(),
            trip_id_performed: id(trip, self.vehicle_id, self.first_seen),
            trip_stop_sequence: number as i32,
            scheduled_stop_sequence: Some(planned.sequence.into()),
            pattern_id: pattern.id.clone(),
            vehicle_id: self.vehicle_id.to_owned(),
            trip_id_scheduled: scheduled_id(trip),
            route_id: pattern.route.id.clone(),
            route_name: pattern.route.name.clone(),
            direction_id: pattern.direction_id,
            stop_id: place.id.clone(),
            stop_name: place.name.clone(),
            location: place.location,
            timepoint: journey.has_schedule && planned.timing != Timing::Estimated,
            schedule_arrival_time: due_in,
            schedule_departure_time: due_out,
            actual_arrival_time: arrival,
            actual_departure_time: departure,
            dwell: arrival.zip(departure).map(|(from, to)| seconds(from, to).round() as i32),
            distance: (stop > 0)
                .then(|| (journey.along(stop) - journey.along(stop - 1)).round() as i32),
            along_meters: journey.along(stop),
            schedule_relationship: match event {
                None if is_skipped => "Skipped",
                None => "Missing",
                Some(_) if trip.kind == Kind::Added => "Added",
                Some(_) => "Scheduled",
            }
            .to_owned(),
            delay_seconds: measured.map(|(due, actual)| seconds(due, actual)),
            adherence: None,
            report_before: event.map(|event| event.reports.0),
            report_after: event.map(|event| event.reports.1),
            timetable: trip.version.clone(),
        };
        let is_last_stop = stop == journey.last();
        let leaves = due_out.or(departure).filter(|_| !is_last_stop);
        let scheduled_headway =
            leaves.and_then(|time| journey.timetable.headway(pattern, stop, time));
        self.findings.visits.push(Visit { record, scheduled_headway, is_last_stop });
    }

    /// The way from a stop, with its arrival and departure there, to the next.
    pub fn segment(
        &mut self,
        stop: usize,
        (reached, left): (Option<i64>, i64),
        arrival: i64,
        now: i64,
    ) {
        let Self { journey, trip, .. } = *self;
        let Some(start) = reached.or((stop == 0).then_some(left)) else { return };
        self.findings.lessons.push(Lesson::new(journey, stop, [start, left, arrival], now));

        let pattern = journey.pattern;
        let stretch = journey.along(stop)..journey.along(stop + 1);
        let (meters, taken) = (stretch.end - stretch.start, seconds(start, arrival));
        if meters < 1.0 || taken <= 0.0 {
            return;
        }
        let (from, to) = (&pattern.stops[stop].stop, &pattern.stops[stop + 1].stop);
        let due = if stop == 0 { journey.departure(0) } else { journey.arrival(stop) };
        self.findings.segments.push(SegmentSpeed {
            feed: None,
            timestamp: start,
            service_date: trip.service_date(),
            trip_id_performed: id(trip, self.vehicle_id, self.first_seen),
            vehicle_id: self.vehicle_id.to_owned(),
            route_id: pattern.route.id.clone(),
            route_name: pattern.route.name.clone(),
            direction_id: pattern.direction_id,
            from_stop_id: from.id.clone(),
            from_stop_name: from.name.clone(),
            to_stop_id: to.id.clone(),
            to_stop_name: to.name.clone(),
            start_time: start,
            meters,
            seconds: taken,
            miles_per_hour: miles_per_hour(meters, taken),
            scheduled_seconds: (trip.kind != Kind::Added)
                .then(|| seconds(due, journey.arrival(stop + 1))),
            location: pattern.shape.location_at(stretch.start.midpoint(stretch.end)),
            path: pattern.shape.polyline(stretch),
            timetable: trip.version.clone(),
        });
    }
}

pub(super) fn trip(journey: &Journey, stint: &Stint, vehicle_id: &str) -> TripPerformed {
    let (trip, pattern, last) = (&stint.trip, journey.pattern, journey.last());
    TripPerformed {
        feed: None,
        timestamp: stint.first_seen,
        service_date: trip.service_date(),
        trip_id_performed: performed_id(stint, vehicle_id),
        vehicle_id: vehicle_id.to_owned(),
        trip_id_scheduled: scheduled_id(trip),
        route_id: pattern.route.id.clone(),
        route_name: pattern.route.name.clone(),
        direction_id: pattern.direction_id,
        route_type: pattern.route.route_type.and_then(tides_word).map(str::to_owned),
        shape_id: pattern.shape_id.clone(),
        pattern_id: pattern.id.clone(),
        block_id: journey
            .trip
            .block_id
            .as_deref()
            .filter(|_| trip.template.is_none())
            .map(str::to_owned),
        trip_start_stop_id: pattern.stops[0].stop.id.clone(),
        trip_end_stop_id: pattern.stops[last].stop.id.clone(),
        schedule_trip_start: journey.has_schedule.then(|| journey.departure(0)),
        schedule_trip_end: journey.has_schedule.then(|| journey.arrival(last)),
        actual_trip_start: stint.calls().and_then(|calls| calls.started),
        actual_trip_end: stint.calls().and_then(|calls| calls.ended),
        trip_type: "In service".to_owned(),
        schedule_relationship: match trip.kind {
            Kind::Scheduled | Kind::Repeated => "Scheduled",
            Kind::Unscheduled => "Unscheduled",
            Kind::Duplicated => "Duplicated",
            Kind::Added => "Added",
            Kind::Canceled => "Canceled",
        }
        .to_owned(),
        reports: stint.reports.into(),
        timetable: trip.version.clone(),
    }
}

pub(super) fn performed_id(stint: &Stint, vehicle_id: &str) -> String {
    id(&stint.trip, vehicle_id, stint.first_seen)
}

/// A vehicle begins one stint at a time. Escaping its id keeps the three parts apart.
fn id(trip: &TripInstance, vehicle_id: &str, first_seen: i64) -> String {
    format!("{}:{}:{first_seen}", trip.id, vehicle_id.replace('%', "%25").replace(':', "%3A"))
}

fn scheduled_id(trip: &TripInstance) -> Option<String> {
    trip.template.is_none().then(|| trip.id.clone())
}
