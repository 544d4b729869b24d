//! Which silences and stands raise an alarm.

use rtd_model::EventKind::{Recovered, Silent, Stuck};
use rtd_model::{BusPositionFeed, VehicleEvent, VehicleStatus, topics};

use crate::analytics::{MUCH_LATER, on_route};
use crate::{Job, report};

const MINUTE: i64 = 60;

fn in_service(second: i64, north: f64) -> BusPositionFeed {
    let (trip_id, stop_id) = (Some("trip".into()), Some("stop".into()));
    BusPositionFeed { trip_id, stop_id, ..on_route("bus", second, north) }
}

/// An hour in which two vehicles keep driving, and `bus` gives what a third reports each minute.
fn hour(published: i64, bus: impl Fn(i64) -> Option<BusPositionFeed>) -> Job {
    let job = Job::new(&[]);
    for second in (0..=60).map(|minute| minute * MINUTE) {
        let others = ["a", "b"].map(|id| on_route(id, second, second as f64));
        others.into_iter().chain(bus(second)).for_each(|it| job.publish(it, published + second));
    }
    job
}

#[test]
fn a_silence_longer_than_a_layover_raises_an_alarm_that_names_trip_and_stop() {
    for published in [0, MUCH_LATER] {
        let is_heard = |second| !(2 * MINUTE..50 * MINUTE).contains(&second);
        let job = hour(published, |at| is_heard(at).then(|| in_service(at, at as f64)));
        let events: Vec<_> = (job.read::<VehicleEvent>(topics::VEHICLE_EVENTS).into_iter())
            .map(|event| (event.kind, event.seconds as i64, event.trip_id.zip(event.stop_id)))
            .collect();
        let place = Some(("trip".into(), "stop".into()));
        assert_eq!(events, [(Silent, 30 * MINUTE, place.clone()), (Recovered, 49 * MINUTE, place)]);
    }
}

#[test]
fn a_vehicle_that_stands_for_longer_than_a_layover_is_stuck_even_if_it_seldom_reports() {
    for every in [MINUTE, 10 * MINUTE] {
        let north = |second| if second < 50 * MINUTE { (second % 120) as f64 / 2.0 } else { 200.0 };
        let job = hour(0, |at| (at % every == 0).then(|| in_service(at, north(at))));
        let expected = [("bus".into(), Stuck, 30 * MINUTE), ("bus".into(), Recovered, 50 * MINUTE)];
        assert_eq!(job.events(), expected);
    }
}

#[test]
fn a_layover_and_a_vehicle_out_of_service_raise_none() {
    type Bus = fn(i64) -> Option<BusPositionFeed>;
    let buses: [(&str, Bus, bool); 6] = [
        ("a layover", |at| Some(in_service(at, (at - 25 * MINUTE).max(0) as f64)), false),
        ("switched off", |at| (at % (25 * MINUTE) == 0).then(|| in_service(at, at as f64)), true),
        ("parked", |at| Some(report("bus", at, 0.0)), false),
        ("gone home", |at| (at == 0).then(|| report("bus", at, 0.0)), true),
        ("still listed from yesterday", |_| Some(in_service(-600 * MINUTE, 0.0)), true),
        (
            "parked, then on a trip",
            |at| Some(if at < 40 * MINUTE { report("bus", at, 0.0) } else { in_service(at, 0.0) }),
            false,
        ),
    ];
    for (name, bus, goes_silent) in buses {
        let job = hour(0, bus);
        assert_eq!(job.events(), [], "{name}");
        assert_eq!(job.statuses().contains(&Some(VehicleStatus::Silent)), goes_silent, "{name}");
    }
}

#[test]
fn a_slow_clock_cannot_date_a_recovery_before_its_alarm() {
    let is_heard = |second| !(2 * MINUTE..33 * MINUTE).contains(&second);
    let job = hour(0, |at| is_heard(at).then(|| in_service(at - 4 * MINUTE, at as f64)));
    let [alarm, recovery] = &job.read::<VehicleEvent>(topics::VEHICLE_EVENTS)[..] else {
        panic!("expected two events")
    };
    assert_eq!((alarm.kind, recovery.kind), (Silent, Recovered));
    assert!(recovery.timestamp > alarm.timestamp);
}
