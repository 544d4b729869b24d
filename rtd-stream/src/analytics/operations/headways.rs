//! The time between departures from a stop, in the order in which they happened.
//!
//! A departure shows only in a vehicle's next report, so two that are close can be found in the
//! wrong order. Each is therefore held for a while.

use kstreams::Result;
use rtd_model::{EventKind, Headway, Spacing, StopVisit, VehicleEvent};
use serde::{Deserialize, Serialize};

use super::ledger::{Entry, sortable};
use super::turn::{HOUR, Turn};
use super::{Output, punctuality};
use crate::stored::Stored;

pub(super) const HOLD: i64 = 180_000;
/// Counts a departure that was found after a later one had been settled.
pub(super) const LATE: &str = "late-for-headways";
/// A longer pause is the night, and no wait.
const LONGEST: i64 = 3 * HOUR;
/// One short headway can be an error of timing. The alarm takes this many stops in a row.
const STOPS_FOR_ALARM: u32 = 3;

/// Keyed by when it may be settled, its time, its vehicle and its place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Held {
    /// Without what the departure before it decides.
    headway: Headway,
    trip_id: Option<String>,
    /// Otherwise the vehicle has passed unseen, and the next headway is unknown.
    is_timed: bool,
}

impl Stored for Held {}

impl Entry for Held {
    const KIND: u8 = b'H';
}

/// The last departure from a place, which is its key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Last {
    time: i64,
    /// `None` if the time is only when it was found to have passed.
    vehicle_id: Option<String>,
}

impl Stored for Last {}

impl Entry for Last {
    const KIND: u8 = b'P';
}

/// A vehicle's bunching on its present trip. Keyed by vehicle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Streak {
    trip_id_performed: String,
    time: i64,
    /// It stays at [`STOPS_FOR_ALARM`] once the alarm is raised.
    stops: u32,
}

impl Stored for Streak {}

impl Entry for Streak {
    const KIND: u8 = b'B';
}

/// The key of a route, direction and stop. No id in a timetable's table has a NUL.
pub(super) fn place(route_id: &str, direction_id: Option<i32>, stop_id: &str) -> Vec<u8> {
    let direction = direction_id.map_or(0, |id| (id as u8).wrapping_add(1));
    [route_id.as_bytes(), &[0, direction], stop_id.as_bytes()].concat()
}

pub(super) fn hold(
    turn: &mut Turn,
    visit: &StopVisit,
    scheduled_seconds: Option<f64>,
) -> Result<()> {
    // Those who wait at a stop that was bypassed wait for the next vehicle.
    if visit.schedule_relationship == "Skipped" {
        return Ok(());
    }
    let time = visit.actual_departure_time.unwrap_or(visit.timestamp);
    let StopVisit {
        feed,
        service_date,
        trip_id_performed,
        vehicle_id,
        route_id,
        route_name,
        direction_id,
        stop_id,
        stop_name,
        location,
        trip_id_scheduled,
        ..
    } = visit.clone();
    let due = time.max(turn.times.settled_until);
    let key = [
        &sortable(due)[..],
        &sortable(time),
        vehicle_id.as_bytes(),
        &[0],
        &place(&route_id, direction_id, &stop_id),
    ]
    .concat();
    let headway = Headway {
        feed,
        timestamp: time,
        service_date,
        trip_id_performed,
        vehicle_id,
        route_id,
        route_name,
        direction_id,
        stop_id,
        stop_name,
        location,
        departure_time: time,
        scheduled_seconds,
        ..Headway::default()
    };
    let is_timed = visit.actual_departure_time.is_some();
    turn.ledger.put(&key, &Held { headway, trip_id: trip_id_scheduled, is_timed })
}

/// Writes the headways of the departures up to `until`.
pub(super) fn settle(turn: &mut Turn, until: i64) -> Result<()> {
    let from = turn.times.settled_until;
    if until < from {
        return Ok(());
    }
    turn.times.settled_until = until;
    for entry in
        turn.ledger.scan::<Held>(&sortable(from), Some(&sortable(until.saturating_add(1))))?
    {
        let (key, held) = entry?;
        turn.ledger.delete::<Held>(&key)?;
        depart(turn, held)?;
    }
    Ok(())
}

fn depart(turn: &mut Turn, Held { mut headway, trip_id, is_timed }: Held) -> Result<()> {
    let (place, time) =
        (place(&headway.route_id, headway.direction_id, &headway.stop_id), headway.departure_time);
    let last = turn.ledger.get::<Last>(&place)?;
    if last.as_ref().is_some_and(|last| last.time > time) {
        if is_timed {
            turn.count_late(LATE);
        }
        return Ok(());
    }
    turn.ledger
        .put(&place, &Last { time, vehicle_id: is_timed.then(|| headway.vehicle_id.clone()) })?;
    // The first snapshot after a break has reports from a little before it.
    let watched_since = turn.times.watched_since - HOLD;
    let is_unbroken = |last: &Last| {
        let is_watched = last.time >= watched_since || time < watched_since;
        is_timed && is_watched && time - last.time <= LONGEST
    };
    let Some(Last { time: before, vehicle_id: Some(leader) }) = last.filter(is_unbroken) else {
        return Ok(());
    };
    (headway.seconds, headway.previous_vehicle_id) = ((time - before) as f64 / 1000.0, leader);
    headway.spacing = turn.settings.spacing(headway.seconds, headway.scheduled_seconds);
    punctuality::add_headway(turn, &headway)?;
    watch_bunching(turn, &headway, trip_id)?;
    turn.send(&headway.route_id.clone(), Output::Headway(headway.into()))
}

/// Raises the alarm at most once a trip.
fn watch_bunching(turn: &mut Turn, headway: &Headway, trip_id: Option<String>) -> Result<()> {
    let key = headway.vehicle_id.as_bytes();
    let is_bunched = headway.spacing == Some(Spacing::Bunched)
        && headway.previous_vehicle_id != headway.vehicle_id;
    let known = turn
        .ledger
        .get::<Streak>(key)?
        .filter(|it| it.trip_id_performed == headway.trip_id_performed);
    let stops = known.map_or(0, |streak| streak.stops);
    if stops == STOPS_FOR_ALARM || (stops == 0 && !is_bunched) || turn.ledger.is_rehearsing() {
        return Ok(());
    }
    let stops = if is_bunched { stops + 1 } else { 0 };
    let trip_id_performed = headway.trip_id_performed.clone();
    turn.ledger.put(key, &Streak { trip_id_performed, time: headway.departure_time, stops })?;
    if stops < STOPS_FOR_ALARM {
        return Ok(());
    }
    let Headway { feed, timestamp, vehicle_id: id, route_id, stop_id, location, seconds, .. } =
        headway.clone();
    let (kind, route_id, stop_id) = (EventKind::Bunched, Some(route_id), Some(stop_id));
    let event = VehicleEvent {
        id,
        timestamp,
        kind,
        location,
        route_id,
        label: None,
        seconds,
        trip_id,
        stop_id,
        feed,
    };
    turn.send(&headway.vehicle_id, Output::Event(event.into()))
}

pub(super) fn forget(turn: &mut Turn, now: i64) -> Result<()> {
    // A departure may be held, or not yet found.
    let oldest = now - LONGEST - HOUR;
    turn.ledger.forget(|last: &Last| last.time < oldest)?;
    turn.ledger.forget(|streak: &Streak| streak.time < oldest)
}
