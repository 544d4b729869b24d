//! Reads `stop_times.txt`, and gives each trip a time at every stop that never decreases.

use super::table::Column::{Optional, Required};
use super::table::{Field, Tables};
use super::trips::ListedTrip;
use super::{Known, LoadError, Texts, Warnings};
use crate::PatternStop;
use crate::calendar::DAY_SECONDS;
use crate::timetable::ById;
use crate::trip::{Call, Timing};

const FILE: &str = "stop_times.txt";
const BLANK: i32 = -1;
const MAX_STOPS_OF_A_TRIP: u64 = 5000;

/// There are millions of these at once, so they hold numbers only.
pub(super) struct StopTime {
    pub stop: u32,
    /// `shape_dist_traveled`, or NaN.
    pub mark: f32,
    /// Its number in [`Texts`].
    pub headsign: Option<std::num::NonZeroU32>,
    line: u32,
    call: Call,
}

impl StopTime {
    fn is_timed(&self) -> bool {
        self.call.arrival != BLANK
    }
}

/// Gives each trip its rows in sequence, of which the first and the last have times.
pub(super) fn read(
    tables: &mut Tables,
    known: &Known,
    trips: &mut ById<ListedTrip>,
    texts: &mut Texts,
) -> Result<(), LoadError> {
    let columns = [
        Required("trip_id"),
        Required("stop_id"),
        Required("stop_sequence"),
        Optional("arrival_time"),
        Optional("departure_time"),
        Optional("timepoint"),
        Optional("pickup_type"),
        Optional("shape_dist_traveled"),
        Optional("stop_headsign"),
    ];

    make_room(tables, trips)?;
    tables.read(FILE, columns, |line, fields| {
        let [trip, stop, sequence, arrival, departure, timepoint, pickup, mark, headsign] = fields;
        let time = |field: Field| (!field.is_blank()).then(|| field.seconds()).transpose();
        let (arrival, departure) = (time(arrival)?, time(departure)?);
        let call = Call {
            sequence: sequence.number()?,
            arrival: arrival.or(departure).unwrap_or(BLANK),
            departure: departure.or(arrival).unwrap_or(BLANK),
            timing: match timepoint.number_if_any() {
                Some(0) => Timing::Estimated,
                Some(1) => Timing::Timepoint,
                _ => Timing::Given,
            },
            takes_riders: !pickup.is(1),
        };
        let (trip, stop) = (trip.index_in(trips)?, stop.index_in(&known.stops)?);
        let mark = mark.number_if_any().unwrap_or(f32::NAN);
        let row = StopTime { stop, mark, headsign: texts.number(headsign), line, call };
        trips[trip as usize].stop_times.push(row);
        Ok(())
    })?;

    for trip in trips.values_mut() {
        tidy(&mut trip.stop_times, &mut tables.warnings);
    }
    Ok(())
}

/// Counts each trip's rows. Lists that grew by turns, as in an unsorted file, would need half as
/// much memory again.
fn make_room(tables: &mut Tables, trips: &mut ById<ListedTrip>) -> Result<(), LoadError> {
    let mut counts = vec![0; trips.len()];
    let warnings = tables.warnings.clone();
    tables.read(FILE, [Required("trip_id")], |_, [trip]| {
        counts[trip.index_in(trips)? as usize] += 1;
        Ok(())
    })?;
    // The next reading gives them again.
    tables.warnings = warnings;
    for (trip, count) in trips.values_mut().zip(counts) {
        LoadError::check_size(count, MAX_STOPS_OF_A_TRIP, "stops on one trip")?;
        trip.stop_times.reserve_exact(count as usize);
    }
    Ok(())
}

fn tidy(rows: &mut Vec<StopTime>, warnings: &mut Warnings) {
    rows.sort_by_key(|row| row.call.sequence);
    rows.dedup_by(|row, kept| {
        let is_repeat = row.call.sequence == kept.call.sequence;
        if is_repeat {
            warnings.add(FILE, row.line, format_args!("line {} has its stop_sequence", kept.line));
        }
        is_repeat
    });
    put_in_order(rows, warnings);
    let end = rows.iter().rposition(StopTime::is_timed).map_or(0, |last| last + 1);
    let after = rows.split_off(end);
    let start = rows.iter().position(StopTime::is_timed).unwrap_or(0);
    for row in rows.drain(..start).chain(after) {
        warnings.add(FILE, row.line, "a trip must start and end with a time");
    }
}

/// Carries times over midnight where the clock starts again, and blanks those out of order.
fn put_in_order(trip: &mut [StopTime], warnings: &mut Warnings) {
    let mut latest = BLANK;
    for index in 0..trip.len() {
        if !trip[index].is_timed() {
            continue;
        }
        let after = |earlier: i32, time: i32| {
            if earlier - time > DAY_SECONDS * 3 / 4 { time + DAY_SECONDS } else { time }
        };
        let arrival = after(latest, trip[index].call.arrival);
        let departure = after(arrival, trip[index].call.departure);
        let next = trip[index + 1..].iter().find(|row| row.is_timed());
        let next = next.map(|row| after(departure, row.call.arrival));
        // Of two times out of order, this one is wrong if the trip is in order without it.
        let is_too_late = index > 0 && next.is_some_and(|next| (latest..arrival).contains(&next));
        let row = &mut trip[index];
        if arrival < latest || is_too_late {
            warnings.add(FILE, row.line, "its time is out of order, so it is estimated");
            (row.call.arrival, row.call.departure) = (BLANK, BLANK);
            continue;
        }
        latest = departure.min(next.unwrap_or(departure)).max(arrival);
        if latest != departure {
            warnings.add(FILE, row.line, "its departure_time is out of order, so it is estimated");
        }
        (row.call.arrival, row.call.departure) = (arrival, latest);
    }
}

/// A trip's start, and its calls counted from then. Blank times are filled in by distance.
pub(super) fn calls(rows: &[StopTime], stops: &[PatternStop]) -> (i32, Vec<Call>) {
    let start = rows[0].call.departure;
    let mut calls: Vec<_> = rows.iter().map(|row| row.call).collect();
    let mut from = 0;
    for to in (1..rows.len()).filter(|to| rows[*to].is_timed()) {
        let (leaves, arrives) = (calls[from].departure, calls[to].arrival);
        let meters = |to: usize| stops[to].along_meters - stops[from].along_meters;
        for (between, call) in calls.iter_mut().enumerate().take(to).skip(from + 1) {
            let share = meters(between) / meters(to).max(f64::MIN_POSITIVE);
            let time = leaves + (f64::from(arrives - leaves) * share).round() as i32;
            *call = Call { arrival: time, departure: time, timing: Timing::Estimated, ..*call };
        }
        from = to;
    }
    for call in &mut calls {
        call.arrival -= start;
        call.departure -= start;
    }
    (start, calls)
}
