//! Predicts when a vehicle will be at each stop ahead.

mod forecast;
mod history;
mod plan;
mod scorecard;

use rtd_model::{Location, Prediction, TripUpdate};

pub use self::history::{History, Learnt, Lesson};
pub use self::scorecard::{Accuracy, Score, Scorecard};
use crate::journey::{Journey, seconds};
use crate::placement::Kind;
use crate::run::Stint;
use crate::{Phase, TripInstance};

/// A vehicle that has been off its route for longer may not be coming back.
const MAX_DETOUR_SECONDS: f64 = 900.0;

/// What tells a trip from the others of its feed: `<service date>/<trip id>/<start time, if any>`.
pub fn trip_key(service_date: &str, trip_id: &str, start_time: Option<&str>) -> String {
    format!("{service_date}/{trip_id}/{}", start_time.unwrap_or_default())
}

pub(crate) fn key_of(trip: &TripInstance) -> String {
    trip_key(&trip.service_date(), &trip.id, trip.start_time().as_deref())
}

/// The update but for its vehicle, given the time and place of the last report.
pub(crate) fn update(
    journey: &Journey,
    stint: &Stint,
    (now, place): (i64, Location),
    history: &impl History,
) -> Option<TripUpdate> {
    let (trip, pattern) = (&stint.trip, journey.pattern);
    let schedule_relationship = match trip.kind {
        Kind::Scheduled | Kind::Repeated => "SCHEDULED",
        Kind::Unscheduled => "UNSCHEDULED",
        Kind::Duplicated => "DUPLICATED",
        Kind::Added if trip.template.is_some() => "ADDED",
        // A replacement has stops of its own, which positions do not give.
        Kind::Added | Kind::Canceled => return None,
    };
    let is_waiting = stint.phase == Phase::Waiting;
    let is_on_route = stint.misses == 0;
    let last_known = stint.fix().filter(|_| !is_waiting);
    let since = if is_waiting { journey.start } else { last_known?.time };
    if !is_on_route && seconds(since, now) > MAX_DETOUR_SECONDS {
        return None;
    }

    let mut stops: Vec<Prediction> = Vec::new();
    let mut earliest = whole_second(now.saturating_add(999));
    for (stop, arrival, departure) in forecast::times(journey, stint, (now, place), history) {
        let stop_id = &pattern.stops[stop].stop.id;
        // A vehicle on a detour has gone round the stops that it would have reached by now.
        let is_bypassed = !is_on_route && departure < now && stop < journey.last();
        // Validators want each stop to differ from the one before, and to be later.
        if is_bypassed || stops.last().is_some_and(|before| before.stop_id == *stop_id) {
            continue;
        }
        let arrival_time = whole_second(arrival.saturating_add(500)).max(earliest);
        let departure_time = whole_second(departure.saturating_add(500)).max(arrival_time);
        earliest = departure_time.saturating_add(1000);
        stops.push(Prediction {
            stop_sequence: journey.trip.calls[stop].sequence.into(),
            stop_id: stop_id.clone(),
            arrival_time,
            departure_time,
            scheduled_time: journey.has_schedule.then(|| journey.arrival(stop)),
        });
    }
    let along = last_known.map_or(0.0, |fix| fix.along);
    Some(TripUpdate {
        timestamp: now,
        trip_id: trip.id.clone(),
        service_date: trip.service_date(),
        start_time: trip.start_time(),
        route_id: pattern.route.id.clone(),
        route_name: pattern.route.name.clone(),
        direction_id: pattern.direction_id,
        headsign: journey.trip.headsign(journey.stop_ahead(along)).map(str::to_owned),
        schedule_relationship: schedule_relationship.to_owned(),
        delay_seconds: journey.delay(stint.phase, now, along).filter(|_| is_on_route || is_waiting),
        timetable: trip.version.clone(),
        stops,
        ..TripUpdate::default()
    })
}

fn whole_second(millis: i64) -> i64 {
    millis.div_euclid(1000).saturating_mul(1000)
}
