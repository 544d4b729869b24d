//! On-time performance and regularity, for each route, direction, stop and hour.
//!
//! A visit counts in the hour for which it was scheduled, so that it can be set against all the
//! visits that were due then. A headway counts in the hour of its departure. A row that gains one
//! after its hour was written is written again, with the next hour.

use std::collections::BTreeMap;

use kstreams::Result;
use rtd_model::{Adherence, Headway, Location, Punctuality, Spacing, StopVisit};
use serde::{Deserialize, Serialize};

use super::Output;
use super::headways::place;
use super::ledger::{Entry, sortable};
use super::turn::{HOUR, Turn};
use crate::stored::Stored;
use crate::timetables::resolve;

/// How long after its end an hour waits for late vehicles.
pub(super) const GRACE: i64 = HOUR;
/// How long after its start a written hour is kept. No report is matched to a trip that is over
/// twelve hours away.
const KEPT_FOR: i64 = 15 * HOUR;
/// Counts a visit or a headway whose hour was never watched, or is no longer kept.
pub(super) const LATE: &str = "late-for-punctuality";

/// An hour that is not yet written. Keyed by its start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Hour {
    start: i64,
    /// The part of it in which the feed was read, and the timetables then.
    watched: Option<(i64, i64, String)>,
}

impl Stored for Hour {}

impl Entry for Hour {
    const KIND: u8 = b'O';
}

/// An hour that has been written, and whose sums are still kept. Keyed by its start.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Written(Hour);

impl Stored for Written {}

impl Entry for Written {
    const KIND: u8 = b'W';
}

/// Under the key of a row that has changed since it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Changed;

impl Stored for Changed {}

impl Entry for Changed {
    const KIND: u8 = b'C';
}

type Rows = BTreeMap<Vec<u8>, Punctuality>;

impl Stored for Punctuality {}

/// Keyed by the hour's start and the place. It has the sums, and not yet what follows from them.
impl Entry for Punctuality {
    const KIND: u8 = b'U';
}

fn hour_of(time: i64) -> i64 {
    time - time.rem_euclid(HOUR)
}

/// Notes that the feed has been read from `since` until now.
pub(super) fn watch(turn: &mut Turn, since: i64) -> Result<()> {
    let now = turn.times.now;
    for start in
        (hour_of(since)..=now).step_by(HOUR as usize).filter(|_| !turn.times.versions.is_empty())
    {
        let before = turn.ledger.get::<Hour>(&sortable(start))?.and_then(|hour| hour.watched);
        let from = before.map_or(since.max(start), |(from, ..)| from);
        let watched = Some((from, now.min(start + HOUR), turn.times.versions.clone()));
        turn.ledger.put(&sortable(start), &Hour { start, watched })?;
    }
    Ok(())
}

pub(super) fn add_visit(turn: &mut Turn, visit: &StopVisit) -> Result<()> {
    let (Some(adherence), Some(delay)) = (visit.adherence, visit.delay_seconds) else {
        return Ok(());
    };
    let due = visit.timestamp - (delay * 1000.0).round() as i64;
    let StopVisit { route_id, route_name, direction_id, stop_id, stop_name, location, .. } = visit;
    let blank = blank(due, [route_id, route_name, stop_id, stop_name], *direction_id, *location);
    add(turn, blank, |sums| match adherence {
        Adherence::Early => sums.early += 1,
        Adherence::OnTime => sums.on_time += 1,
        Adherence::Late => sums.late += 1,
    })
}

pub(super) fn add_headway(turn: &mut Turn, headway: &Headway) -> Result<()> {
    let (Some(spacing), Some(scheduled)) = (headway.spacing, headway.scheduled_seconds) else {
        return Ok(());
    };
    let Headway {
        route_id, route_name, direction_id, stop_id, stop_name, location, seconds, ..
    } = headway;
    let blank = blank(
        headway.departure_time,
        [route_id, route_name, stop_id, stop_name],
        *direction_id,
        *location,
    );
    add(turn, blank, |sums| {
        sums.headways += 1;
        sums.bunched += i64::from(spacing == Spacing::Bunched);
        sums.gapped += i64::from(spacing == Spacing::Gapped);
        sums.headway_seconds += seconds;
        sums.headway_squares += seconds * seconds;
        sums.scheduled_headway_seconds += scheduled;
        sums.scheduled_headway_squares += scheduled * scheduled;
    })
}

fn blank(
    time: i64,
    names: [&String; 4],
    direction_id: Option<i32>,
    location: Location,
) -> Punctuality {
    let [route_id, route_name, stop_id, stop_name] = names.map(String::clone);
    let (timestamp, end_time) = (hour_of(time), hour_of(time) + HOUR);
    Punctuality {
        timestamp,
        end_time,
        route_id,
        route_name,
        direction_id,
        stop_id,
        stop_name,
        location,
        ..Punctuality::default()
    }
}

fn key_of(row: &Punctuality) -> Vec<u8> {
    [&sortable(row.timestamp)[..], &place(&row.route_id, row.direction_id, &row.stop_id)].concat()
}

fn add(turn: &mut Turn, blank: Punctuality, change: impl FnOnce(&mut Punctuality)) -> Result<()> {
    let (key, start) = (key_of(&blank), blank.timestamp);
    if turn.ledger.get::<Hour>(&sortable(start))?.is_none() {
        if blank.end_time > hour_of(turn.times.now) - GRACE {
            turn.ledger.put(&sortable(start), &Hour { start, watched: None })?;
        } else if turn.ledger.get::<Written>(&sortable(start))?.is_some() {
            turn.ledger.put(&key, &Changed)?;
        } else {
            turn.count_late(LATE);
            return Ok(());
        }
    }
    let mut sums = turn.ledger.get(&key)?.unwrap_or(blank);
    change(&mut sums);
    turn.ledger.put(&key, &sums)
}

/// Writes the rows that have changed since they were written, and the hours that end by `until`.
pub(super) fn write(turn: &mut Turn, until: i64) -> Result<()> {
    for entry in turn.ledger.scan::<Written>(&[], None)? {
        let (start, Written(hour)) = entry?;
        let changed = turn.ledger.scan::<Changed>(&start, Some(&sortable(hour.start + 1)))?;
        let changed = changed.collect::<Result<BTreeMap<_, _>>>()?;
        if !changed.is_empty() {
            changed.keys().try_for_each(|key| turn.ledger.delete::<Changed>(key))?;
            send(turn, &hour, |key| changed.contains_key(key))?;
        }
    }
    for entry in turn.ledger.scan::<Hour>(&[], Some(&sortable(hour_of(until))))? {
        let (start, hour) = entry?;
        send(turn, &hour, |_| true)?;
        turn.ledger.delete::<Hour>(&start)?;
        turn.ledger.put(&start, &Written(hour))?;
    }
    Ok(())
}

/// Forgets the written hours that no vehicle can add to any more.
pub(super) fn forget(turn: &mut Turn, now: i64) -> Result<()> {
    for entry in turn.ledger.scan::<Written>(&[], Some(&sortable(now - KEPT_FOR)))? {
        let (start, Written(hour)) = entry?;
        sums_of(turn, &hour)?.keys().try_for_each(|key| turn.ledger.delete::<Punctuality>(key))?;
        turn.ledger.delete::<Written>(&start)?;
    }
    Ok(())
}

fn sums_of(turn: &mut Turn, hour: &Hour) -> Result<Rows> {
    turn.ledger.scan(&sortable(hour.start), Some(&sortable(hour.start + 1)))?.collect()
}

fn send(turn: &mut Turn, hour: &Hour, is_wanted: impl Fn(&[u8]) -> bool) -> Result<()> {
    let mut rows = sums_of(turn, hour)?;
    if let Some((from, until, versions)) = &hour.watched {
        count_scheduled(turn, &mut rows, *from, *until, versions)?;
    }
    for (_, row) in rows.into_iter().filter(|(key, _)| is_wanted(key)) {
        let row = Punctuality { feed: turn.feed(), ..with_ratios(row) };
        turn.send(&row.route_id.clone(), Output::Punctuality(row.into()))?;
    }
    Ok(())
}

/// By the newest timetable that has service then, since one may be published before it applies.
fn count_scheduled(
    turn: &Turn,
    rows: &mut Rows,
    from: i64,
    until: i64,
    versions: &str,
) -> Result<()> {
    let timetables = resolve(turn.shelf, versions, [])?;
    let applies = timetables.iter().find(|it| it.scheduled_visits(from, until).next().is_some());
    for visit in applies.into_iter().flat_map(|it| it.scheduled_visits(from, until)) {
        let (route, stop) = (visit.route, visit.stop);
        let blank = blank(
            visit.time,
            [&route.id, &route.name, &stop.id, &stop.name],
            visit.direction_id,
            stop.location,
        );
        rows.entry(key_of(&blank)).or_insert(blank).scheduled += 1;
    }
    Ok(())
}

fn with_ratios(sums: Punctuality) -> Punctuality {
    let seen = sums.early + sums.on_time + sums.late;
    // A late vehicle may make a visit that was due before the feed was read.
    let scheduled = sums.scheduled.max(seen);
    let share = |part: i64, whole: i64| (whole > 0).then(|| part as f64 / whole as f64);
    let wait = |sum: f64, squares: f64| (sum > 0.0).then(|| squares / (2.0 * sum));
    let waits = wait(sums.headway_seconds, sums.headway_squares)
        .zip(wait(sums.scheduled_headway_seconds, sums.scheduled_headway_squares));
    Punctuality {
        scheduled,
        on_time_share: share(sums.on_time, seen),
        coverage: share(seen, scheduled),
        excess_wait_seconds: waits.map(|(actual, scheduled)| actual - scheduled),
        ..sums
    }
}
