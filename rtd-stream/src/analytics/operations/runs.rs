//! Each vehicle's run along its trip: what it shows, and what is predicted of it.

use foldhash::HashMap;
use kstreams::Result;
use rtd_model::{SegmentSpeed, TripPerformed, TripUpdate};
use rtd_timetable::{Findings, Learnt, Lesson, Run, Sighting, Visit};
use serde::{Deserialize, Serialize};

use super::ledger::Entry;
use super::turn::{HOUR, Turn};
use super::{Output, headways, punctuality};
use crate::analytics::settings::millis;
use crate::stored::Stored;

/// The trip of a vehicle that is not heard for this long has ended.
const VANISHED_AFTER: i64 = HOUR / 2;

/// A copy of each feed's stored history, since a prediction reads it for every stop ahead.
pub(super) type Histories = HashMap<String, HashMap<String, Learnt>>;

impl Stored for Learnt {}

/// Keyed by [`Lesson::key`].
impl Entry for Learnt {
    const KIND: u8 = b'L';
}

/// Keyed by vehicle.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Running {
    run: Run,
    /// On the feed's clock.
    heard_at: i64,
    /// The key of its predictions, while they stand.
    predicted: Option<String>,
}

impl Stored for Running {}

impl Entry for Running {
    const KIND: u8 = b'R';
}

pub(super) fn observe(turn: &mut Turn, sighting: &Sighting) -> Result<()> {
    let key = sighting.vehicle_id.as_bytes();
    let (mut run, was_predicted) = match turn.ledger.get::<Running>(key)? {
        Some(running) => (Some(running.run), running.predicted),
        None if sighting.placement.is_none() => return Ok(()),
        None => (None, None),
    };
    let claimed = sighting.placement.as_ref().map(|placement| placement.trip.version());
    let timetables = turn.timetables(run.iter().flat_map(Run::versions).chain(claimed))?;
    let mut findings = Findings::default();
    Run::observe(&mut run, &timetables, sighting, &mut findings);
    turn.times.has_news = true;
    learn(turn, &findings.lessons)?;
    publish(turn, findings)?;

    let history = history(turn)?;
    let update = run.as_ref().and_then(|run| run.key().zip(run.predict(&timetables, history)));
    let predicted = update.as_ref().map(|(key, _)| key.clone());
    if let Some(stale) = was_predicted.filter(|before| Some(before) != predicted.as_ref()) {
        turn.send(&stale, Output::Update(None))?;
    }
    if let Some((key, update)) = update {
        let update = TripUpdate { feed: turn.feed(), ..update };
        turn.send(&key, Output::Update(Some(update.into())))?;
    }
    match run {
        Some(run) => turn.ledger.put(key, &Running { run, heard_at: turn.times.now, predicted }),
        None => turn.ledger.delete::<Running>(key),
    }
}

/// Withdraws the predictions of vehicles that are silent at `now`, and ends the trips of those that
/// have vanished. The last predictions outlive a feed's end.
pub(super) fn sweep(turn: &mut Turn, now: i64) -> Result<()> {
    for entry in turn.ledger.scan::<Running>(&[], None)? {
        let (key, mut running) = entry?;
        let silence = now - running.heard_at;
        let is_silent = silence > millis(turn.settings.silent_after).min(VANISHED_AFTER);
        if let Some(stale) =
            running.predicted.take_if(|_| is_silent && !turn.ledger.is_rehearsing())
        {
            turn.send(&stale, Output::Update(None))?;
            turn.ledger.put(&key, &running)?;
        }
        if silence > VANISHED_AFTER {
            let (timetables, mut findings) =
                (turn.timetables(running.run.versions())?, Findings::default());
            running.run.finish(&timetables, &mut findings);
            turn.ledger.delete::<Running>(&key)?;
            publish(turn, findings)?;
        }
    }
    Ok(())
}

fn publish(turn: &mut Turn, findings: Findings) -> Result<()> {
    for Visit { mut record, scheduled_headway, is_last_stop } in findings.visits {
        record.feed = turn.feed();
        record.adherence = record.delay_seconds.map(|delay| turn.settings.on_time.adherence(delay));
        punctuality::add_visit(turn, &record)?;
        if !is_last_stop {
            headways::hold(turn, &record, scheduled_headway)?;
        }
        turn.send(&record.vehicle_id.clone(), Output::Visit(record.into()))?;
    }
    for segment in findings.segments {
        let segment = SegmentSpeed { feed: turn.feed(), ..segment };
        turn.send(&segment.route_id.clone(), Output::Segment(segment.into()))?;
    }
    for trip in findings.trips {
        let trip = TripPerformed { feed: turn.feed(), ..trip };
        turn.send(&trip.vehicle_id.clone(), Output::Trip(trip.into()))?;
    }
    Ok(())
}

fn history<'a>(turn: &'a mut Turn) -> Result<&'a mut HashMap<String, Learnt>> {
    if !turn.histories.contains_key(&turn.ledger.feed) {
        let stored = turn.ledger.scan::<Learnt>(&[], None)?;
        let named =
            |(key, learnt): (Vec<u8>, _)| (String::from_utf8_lossy(&key).into_owned(), learnt);
        let history = stored.map(|entry| entry.map(named)).collect::<Result<_>>()?;
        turn.histories.insert(turn.ledger.feed.clone(), history);
    }
    Ok(turn.histories.entry(turn.ledger.feed.clone()).or_default())
}

fn learn(turn: &mut Turn, lessons: &[Lesson]) -> Result<()> {
    for lesson in lessons {
        let learnt = history(turn)?.entry(lesson.key.clone()).or_default();
        learnt.learn(lesson);
        let learnt = *learnt;
        turn.ledger.put(lesson.key.as_bytes(), &learnt)?;
    }
    Ok(())
}

pub(super) fn forget(turn: &mut Turn, now: i64) -> Result<()> {
    turn.histories.remove(&turn.ledger.feed);
    turn.ledger.forget(|learnt: &Learnt| now - learnt.updated_at() > millis(Learnt::MAX_AGE))
}
