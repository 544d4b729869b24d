//! Gathers what each answer about the present is made from.

use std::sync::Arc;
use std::time::Duration;

use super::request::{Request, required};
use crate::answers::departures::{self, Wanted};
use crate::answers::{Period, network, route, speeds, vehicles};
use crate::fleet::Vehicle;
use crate::server::reply::{Answer, Refused, Reply};

/// A version of a timetable never changes. This only gives its memory back.
const NETWORK_KEPT_FOR: Duration = Duration::from_secs(3600);

/// The header's time rises by a second with each change, and so must not change more often.
const TRIP_UPDATES_KEPT_FOR: Duration = Duration::from_secs(1);

fn with_vehicle<T>(
    request: &Request,
    id: &str,
    look: fn(&Vehicle) -> T,
) -> Result<(T, i64), Refused> {
    let found = request.with_feed(|feed, now| Some((look(feed.vehicles.get(id)?), now)))?;
    found.ok_or(Refused::missing("no vehicle on the map has this id"))
}

pub fn traces(request: &Request) -> Answer {
    if request.shared.fleet.lock().listed().next().is_none() {
        return Reply::json(&[(); 0]);
    }
    request.remembering(|| Reply::json(&request.with_feed(|feed, _| vehicles::traces(feed))?))
}

pub fn trail(request: &Request) -> Answer {
    let id = required("vehicle", &request.parameters.vehicle)?;
    Reply::json(&with_vehicle(request, id, Vehicle::trail)?.0)
}

/// It has no next stops while predictions cannot be had.
pub fn vehicle(request: &Request) -> Answer {
    let (report, now) =
        with_vehicle(request, required("id", &request.parameters.id)?, Vehicle::report)?;
    let updates = request.predictions().map(|(updates, _)| updates).unwrap_or_default();
    let update = vehicles::update_of(&report, &updates);
    let timetable = update.and_then(|it| request.shared.sources.shelf.get(&it.timetable).ok()?);
    Reply::json(&vehicles::vehicle(&report, update, timetable.as_deref(), now))
}

pub fn alarms(request: &Request) -> Answer {
    Reply::json(&request.with_feed(|feed, now| vehicles::alarms(feed, request.route(), now))?)
}

pub fn cells(request: &Request) -> Answer {
    request.remembering(|| {
        Reply::json(&request.with_feed(|feed, now| {
            let period = Period::before(now, feed.window);
            speeds::cells(&feed.cells(now, request.route()), period)
        })?)
    })
}

pub fn segments(request: &Request) -> Answer {
    request.remembering(|| {
        Reply::json(&request.with_feed(|feed, now| {
            Ok::<_, Refused>(speeds::segments(feed, request.period(now)?, request.route()))
        })??)
    })
}

pub fn slowest(request: &Request) -> Answer {
    let limit = request.limit(10, 100)?;
    request.remembering(|| {
        let timetable = request.timetable().ok();
        Reply::json(&request.with_feed(|feed, now| {
            let period = request.period(now)?;
            Ok::<_, Refused>(speeds::slowest(
                feed,
                timetable.as_deref(),
                period,
                request.route(),
                limit,
            ))
        })??)
    })
}

pub fn network(request: &Request) -> Answer {
    let timetable = request.timetable()?;
    let make = || Reply::json(&network::network(&timetable));
    request.kept.replies.recall(timetable.version(), 0, NETWORK_KEPT_FOR, make)
}

pub fn route(request: &Request) -> Answer {
    let (id, timetable) = (required("id", &request.parameters.id)?, request.timetable()?);
    let route = timetable.route(id).ok_or(Refused::missing("the timetable has no such route"))?;
    request.remembering(|| {
        Reply::json(&request.with_feed(|feed, now| {
            Ok::<_, Refused>(route::route(feed, &timetable, route, request.period(now)?))
        })??)
    })
}

pub fn departures(request: &Request) -> Answer {
    let (length, limit) = (request.length(90, 24 * 60)?, request.limit(20, 200)?);
    let (id, timetable) = (required("stop", &request.parameters.stop)?, request.timetable()?);
    let stop = timetable.stop(id).ok_or(Refused::missing("the timetable has no such stop"))?;
    let (updates, now) = request.predictions()?;
    let wanted =
        Wanted { stop, route: request.route(), now, until: now.saturating_add(length), limit };
    Reply::json(&departures::departures(&timetable, &updates, &wanted))
}

pub fn trip_updates(request: &Request) -> Answer {
    request.timetable_version()?;
    // Held throughout, so that messages are made in the order of their headers' times.
    let mut served = request.kept.trip_updates.lock();
    let (name, clock) =
        request.with_feed(|feed, now| (feed.name.clone(), feed.clock.time().unwrap_or(now)))?;
    let key = format!("trip updates of {name:?}");
    request.kept.replies.recall(&key, 0, TRIP_UPDATES_KEPT_FOR, || {
        let message = served.entry(name).or_default().next(&request.predictions()?.0, clock);
        Ok(Arc::new(Reply::new("application/x-protobuf", message)))
    })
}
