//! Walks a trip from where its vehicle is to its last stop.

use rtd_model::Location;

use super::History;
use super::history::write_key;
use crate::Phase;
use crate::journey::{Journey, after, seconds};
use crate::run::Stint;

/// Each stop ahead, with its arrival and departure.
pub(super) fn times(
    journey: &Journey,
    stint: &Stint,
    (now, place): (i64, Location),
    history: &impl History,
) -> Vec<(usize, i64, i64)> {
    let mut key = String::new();
    let mut expect = |stop: usize| {
        write_key(&mut key, journey, stop);
        let learnt = history.get(&key).filter(|it| it.updated_at() <= now).unwrap_or_default();
        let due = seconds(journey.departure(stop), journey.arrival(stop + 1));
        (learnt.dwell / (learnt.weight + 2.0), (learnt.run + due * 2.0) / (learnt.weight + 2.0))
    };
    let fix = stint.fix().filter(|_| stint.phase != Phase::Waiting);
    let first = fix.map_or(0, |fix| journey.stop_ahead(fix.along));
    let mut time = match fix {
        Some(fix) if first > 0 && fix.along < journey.entry(first) => {
            let share = (journey.entry(first) - fix.along)
                / (journey.entry(first) - journey.exit(first - 1));
            after(fix.time, expect(first - 1).1 * share)
        }
        Some(fix) => stint.calls().and_then(|calls| calls.arrived()).unwrap_or(fix.time),
        None => after(now, place.meters_to(journey.location(0)) / journey.mode.cruise),
    };
    let mut times = Vec::new();
    for stop in first..journey.last() {
        let (dwell, run) = expect(stop);
        let leaves = if stop == 0 { time.max(journey.start) } else { after(time, dwell) };
        times.push((stop, time, leaves));
        time = after(leaves, run);
    }
    times.push((journey.last(), time, time));
    times
}
