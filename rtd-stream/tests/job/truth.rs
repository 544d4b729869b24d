//! What the job finds in a simulated fleet's reports, against what the fleet really did.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Duration;

use rtd_feed::{IncidentKind, Simulator, Snapshot, TrueCall, TrueTrip};
use rtd_model::{EventKind, StopVisit, VehicleEvent, topics};

use crate::replays::replay;
use crate::{Job, START};

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const END: i64 = START + 150 * MINUTE;

/// What happens here is seen from its beginning to its end.
const WELL_SEEN: Range<i64> = START + 20 * MINUTE..END - 20 * MINUTE;

struct Trial {
    trips: Vec<TrueTrip>,
    visits: Vec<StopVisit>,
    events: Vec<VehicleEvent>,
}

/// With 40 vehicles there are listed trips, and a route that runs by frequency.
static TRIAL: LazyLock<Trial> = LazyLock::new(|| {
    let (fleet, job) = (Simulator::new(40, 1, Duration::from_secs(30)), Job::new(&[]));
    let version = job.shelf.put(&fleet.timetable().unwrap()).unwrap().version().to_owned();
    let snapshots = fleet.snapshots(START).take_while(|it| it.timestamp < Some(END));
    let stamp = |snapshot| Snapshot { timetables: vec![version.clone()], ..snapshot };
    replay(&job, &snapshots.map(stamp).collect::<Vec<_>>());
    Trial {
        trips: fleet.true_trips(START - 60 * MINUTE..END),
        visits: job.read(topics::STOP_VISITS),
        events: job.read(topics::VEHICLE_EVENTS),
    }
});

fn calls() -> impl Iterator<Item = (&'static TrueTrip, &'static TrueCall)> {
    TRIAL.trips.iter().flat_map(|trip| trip.calls.iter().map(move |call| (trip, call)))
}

fn events(kind: EventKind) -> impl Iterator<Item = &'static VehicleEvent> {
    TRIAL.events.iter().filter(move |event| event.kind == kind)
}

#[test]
fn each_call_is_one_visit_with_the_true_time_and_delay() {
    let mut visits = HashMap::<_, Vec<_>>::new();
    for visit in &TRIAL.visits {
        let key = (&visit.vehicle_id, &visit.stop_id, visit.schedule_departure_time.unwrap());
        visits.entry(key).or_default().push(visit);
    }
    let (mut errors, mut untimed, mut bypassed) = (Vec::new(), 0, 0);
    for (trip, call) in calls() {
        let found = visits.remove(&(&trip.vehicle_id, &call.stop_id, call.scheduled));
        if !WELL_SEEN.contains(&call.scheduled) {
            continue;
        }
        let [visit] = found.unwrap_or_default()[..] else { panic!("not one visit for {call:?}") };
        assert_eq!(visit.scheduled_stop_sequence, Some(call.stop_sequence));
        assert_eq!(visit.trip_id_scheduled.as_ref(), Some(&trip.trip_id));
        assert_eq!(visit.service_date.replace('-', ""), trip.start_date);
        let time = match call.stop_sequence {
            1 => visit.actual_departure_time,
            _ => visit.actual_arrival_time,
        };
        match (time, &call.actual) {
            (Some(time), Some(actual)) => {
                let delay = (time - call.scheduled) as f64 / 1000.0;
                assert!((visit.delay_seconds.unwrap() - delay).abs() <= 1.0, "{visit:?}");
                errors.push((time - actual.start).abs());
            }
            (Some(_), None) => panic!("a time for a stop that was bypassed: {visit:?}"),
            (None, Some(_)) => untimed += 1,
            (None, None) => bypassed += 1,
        }
    }
    assert!(visits.is_empty(), "visits that never were: {visits:?}");

    errors.sort_unstable();
    let [median, high, worst] = [50, 95, 100].map(|it| errors[(errors.len() - 1) * it / 100]);
    println!("{} times, off by {median}, {high} and {worst} ms; {untimed} untimed", errors.len());
    assert!(errors.len() > 3000 && untimed * 100 < errors.len() && bypassed > 0);
    // A visit begins 50 m before the stop, and reports are about 30 s apart.
    assert!(median < 5 * SECOND && high < 12 * SECOND && worst < 30 * SECOND);
}

#[test]
fn breakdowns_and_detours_raise_one_event_each_and_nothing_else_does() {
    for (incident_kind, event_kind) in
        [(IncidentKind::Breakdown, EventKind::Stuck), (IncidentKind::Detour, EventKind::OffRoute)]
    {
        let (mut unexplained, mut seen): (Vec<_>, _) = (events(event_kind).collect(), 0);
        for trip in &TRIAL.trips {
            let Some(incident) = trip.incident.as_ref().filter(|it| it.kind == incident_kind)
            else {
                continue;
            };
            let is_its = |event: &mut &VehicleEvent| {
                event.id == trip.vehicle_id && incident.span.contains(&event.timestamp)
            };
            let raised = unexplained.extract_if(.., is_its).count();
            if WELL_SEEN.contains(&incident.span.start) {
                assert_eq!(raised, 1, "{} {incident:?}", trip.vehicle_id);
                seen += 1;
            }
        }
        assert!(seen > 0 && unexplained.is_empty(), "{incident_kind:?} {seen} {unexplained:?}");
    }
    assert_eq!(events(EventKind::Silent).count(), 0);
}

#[test]
fn a_vehicle_is_called_bunched_only_when_it_is_and_once_a_trip_when_that_lasts() {
    let mut by_stop = HashMap::<_, Vec<_>>::new();
    calls().for_each(|(trip, call)| by_stop.entry(&call.stop_id).or_default().push((trip, call)));
    // Each departure with its headway, as a share of the scheduled one.
    let mut departures = Vec::new();
    for calls in by_stop.values_mut() {
        calls.sort_by_key(|(_, call)| call.scheduled);
        let gaps = calls.windows(2).map(|pair| pair[1].1.scheduled - pair[0].1.scheduled);
        let scheduled = gaps.min().unwrap() as f64;
        let timed =
            calls.iter().filter_map(|(trip, call)| Some((call.actual.clone()?.end, *trip, *call)));
        let mut timed: Vec<_> = timed.collect();
        timed.sort_by_key(|(time, ..)| *time);
        for pair in timed.windows(2) {
            let (time, trip, call) = pair[1];
            departures.push((trip, call, time, (time - pair[0].0) as f64 / scheduled));
        }
    }

    for event in events(EventKind::Bunched) {
        let is_true = departures.iter().any(|(trip, call, time, share)| {
            (&trip.vehicle_id, Some(&call.stop_id)) == (&event.id, event.stop_id.as_ref())
                && (time - event.timestamp).abs() < 2 * MINUTE
                && *share < 0.55
        });
        assert!(is_true, "{event:?}");
    }
    departures
        .retain(|(_, _, time, share)| WELL_SEEN.contains(time) && (0.05..0.45).contains(share));
    let close_stops = |trip| departures.iter().filter(|it| std::ptr::eq(it.0, trip)).count();
    let bunched: Vec<_> = TRIAL.trips.iter().filter(|&trip| close_stops(trip) >= 5).collect();
    assert!(bunched.len() >= 3);
    for trip in bunched {
        let is_its =
            |it: &&VehicleEvent| it.id == trip.vehicle_id && trip.span.contains(&it.timestamp);
        assert_eq!(events(EventKind::Bunched).filter(is_its).count(), 1, "{trip:?}");
    }
}
