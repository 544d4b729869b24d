//! Walks a trip from where its vehicle is to its last stop.

use rtd_model::Location;

use super::History;
use super::history::write_key;
use super::plan::{Plan, pace};
use crate::Phase;
use crate::journey::{FALSE_START_METERS, Journey, after};
use crate::run::Stint;

/// Metres a second, as the crow flies, of a vehicle on its way to the first stop.
const APPROACH_SPEED: f64 = 7.0;
/// A vehicle that is seen at its first stop, or at another, stays at least this much longer.
const LINGER_SECONDS: (f64, f64) = (30.0, 5.0);

/// Each stop ahead, with its arrival and departure.
pub(super) fn times(
    journey: &Journey,
    stint: &Stint,
    (now, place): (i64, Location),
    history: &impl History,
) -> Vec<(usize, i64, i64)> {
    let mut key = String::new();
    let mut plan = |stop: usize| {
        write_key(&mut key, journey, stop);
        let plan = Plan::of(journey, stop);
        history.get(&key).map_or(plan, |learnt| learnt.improve(plan, now))
    };
    let fix = stint.fix().filter(|_| stint.phase != Phase::Waiting);
    let first = fix.map_or(0, |fix| journey.stop_ahead(fix.along));
    let (mut arrival, earliest_departure) = match fix {
        Some(fix) if first > 0 && fix.along < journey.entry(first) => {
            let (from, to) = (journey.exit(first - 1), journey.entry(first));
            let (run, share) = (plan(first - 1).run, (to - fix.along) / (to - from));
            let pace = pace(journey, first - 1, after(fix.time, -run * (1.0 - share)));
            (after(fix.time, run * pace * share), fix.time)
        }
        Some(fix) => {
            let arrived = stint.calls().and_then(|calls| calls.arrived());
            (arrived.unwrap_or(fix.time), after(fix.time, LINGER_SECONDS.1))
        }
        None => {
            let meters = (place.meters_to(journey.location(0)) - FALSE_START_METERS).max(0.0);
            let arrival = after(now, meters / APPROACH_SPEED);
            (arrival, after(arrival, LINGER_SECONDS.0))
        }
    };
    let mut times = Vec::with_capacity(journey.last() + 1 - first);
    for stop in first..journey.last() {
        let plan = plan(stop);
        let departure = plan.departure(journey, stop, arrival).max(earliest_departure);
        times.push((stop, arrival, departure));
        arrival = after(departure, plan.run * pace(journey, stop, departure));
    }
    times.push((journey.last(), arrival, arrival));
    times
}
