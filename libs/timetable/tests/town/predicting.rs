//! Predictions, and how they are marked.

use rtd_model::{Prediction, StopVisit, TripUpdate};
use rtd_timetable::Scorecard;

use crate::bus::{Bus, Seen, assert_near, time};
use crate::gtfs::Gtfs;
use crate::job::Job;

/// What the last report predicts of a stop.
fn predicted<'a>(seen: &'a Seen, stop: &str) -> &'a Prediction {
    let update = seen.updates.last().unwrap().as_ref().unwrap();
    update.stops.iter().find(|it| it.stop_id == stop).unwrap()
}

/// Trips `t0` to `t5` leave `A` every ten minutes from noon, and `D` is a timepoint.
fn noon_job() -> Job {
    let add = |gtfs: Gtfs, trip: usize| {
        gtfs.trip(&format!("t{trip}"), "main", 720 + trip * 10, "ABCDEFG")
    };
    let gtfs = (0..6).fold(Gtfs::town(), add).trip("guest", "ring", 770, "ABCDEFG");
    Job::new(vec![gtfs.replace("stop_times.txt", "D,40,", "D,40,1").load()])
}

fn noon_bus(trip: usize) -> Bus {
    Bus::on(&format!("t{trip}"), &format!("12:{trip}0"), (0.0, 0.0))
}

#[test]
fn a_waiting_bus_leaves_no_sooner_than_it_is_due_or_can_get_there() {
    let seen = Bus::on("east", "07:50", (0.0, 0.0)).stands(60).in_town();
    assert_near(predicted(&seen, "A").departure_time, "08:00:10", 10);
    assert_near(predicted(&seen, "F").arrival_time, "08:08:20", 30);
    let far = Bus::on("east", "07:59", (0.0, -4000.0)).stands(0).in_town();
    assert!(predicted(&far, "A").departure_time > time("08:05"));
}

#[test]
fn a_late_bus_is_predicted_late_at_every_stop_ahead() {
    let seen = Bus::on("east", "08:05", (0.0, 0.0)).drives((2400.0, 0.0)).in_town();
    let update = seen.updates.last().unwrap().as_ref().unwrap();
    assert_eq!(
        update.stops.iter().map(|it| it.stop_sequence).collect::<Vec<_>>(),
        [40, 50, 60, 70]
    );
    assert_eq!(
        (update.delay_seconds, update.stops[0].scheduled_time),
        (Some(300.0), Some(time("08:05")))
    );
    assert_near(predicted(&seen, "E").arrival_time, "08:11:40", 40);
}

#[test]
fn what_recent_buses_took_counts_on_every_route_but_never_before_it_happened() {
    let mut job = noon_job();
    let guest = |start| Bus::on("guest", start, (0.0, 0.0)).passes("B").reports;
    let cold = predicted(&Seen::of(&mut job, &guest("12:50")), "C").arrival_time;
    for trip in 0..5 {
        Seen::of(
            &mut job,
            &noon_bus(trip).passes("B").at_speed(4.0).passes("C").stands(60).reports,
        );
    }
    let warm = predicted(&Seen::of(&mut job, &guest("12:50")), "C").arrival_time;
    assert_near(cold, "12:53:20", 15);
    assert_near(warm, "12:55:50", 45);

    let earlier = noon_bus(0).passes("B").reports;
    assert_eq!(Seen::of(&mut job, &earlier).updates, Seen::of(&mut noon_job(), &earlier).updates);
}

#[test]
fn an_early_bus_is_held_at_a_timepoint_until_buses_are_seen_not_to_wait() {
    let mut job = noon_job();
    let fast = |trip| noon_bus(trip).at_speed(25.0);
    let cold = Seen::of(&mut job, &fast(0).passes("D").reports);
    assert_near(predicted(&cold, "D").departure_time, "12:04:30", 30);
    for trip in 1..4 {
        Seen::of(&mut job, &fast(trip).passes("G").reports);
    }
    assert_near(
        predicted(&Seen::of(&mut job, &fast(4).passes("D").reports), "D").departure_time,
        "12:42:10",
        15,
    );
}

#[test]
fn one_breakdown_does_not_spoil_the_next_bus() {
    let mut job = noon_job();
    Seen::of(&mut job, &noon_bus(0).drives((1500.0, 0.0)).stands(1800).passes("G").reports);
    assert_near(
        predicted(&Seen::of(&mut job, &noon_bus(5).passes("B").reports), "C").arrival_time,
        "12:53:20",
        60,
    );
}

#[test]
fn a_bus_on_a_detour_is_predicted_for_a_while() {
    let away = Bus::on("east", "08:00", (0.0, 0.0)).drives((1400.0, 0.0)).drives((2600.0, 900.0));
    let seen = away.clone().in_town();
    assert_eq!(seen.updates.last().unwrap().as_ref().unwrap().stops[0].stop_id, "D");
    assert_eq!(away.stands(900).in_town().updates.last(), Some(&None));
}

#[test]
fn the_score_weighs_four_bands_alike_and_marks_the_baseline_on_the_same_samples() {
    let (arrival, mut scorecard) = (time("09:00"), Scorecard::default());
    assert_eq!(scorecard.score(), None);
    // The seconds away, and by how many the bus comes later than predicted.
    for (away, late) in
        [(900, 0), (600, 270), (360, -61), (180, 150), (179, 91), (100, -30), (-5, 0)]
    {
        let stop = Prediction {
            stop_sequence: 7,
            arrival_time: arrival - late * 1000,
            scheduled_time: Some(arrival - 60_000),
            ..Default::default()
        };
        scorecard.add_update(&TripUpdate {
            timestamp: arrival - away * 1000,
            trip_id: "east".into(),
            delay_seconds: Some(100.0),
            stops: vec![stop],
            ..Default::default()
        });
    }
    let visit = StopVisit {
        trip_id_scheduled: Some("east".into()),
        scheduled_stop_sequence: Some(7),
        actual_arrival_time: Some(arrival),
        ..Default::default()
    };
    scorecard.add_visit(&StopVisit { feed: Some("another".into()), ..visit.clone() });
    scorecard.add_visit(&visit);
    let score = scorecard.score().unwrap();
    // The update 179 s away is too soon after the last to count.
    assert_eq!(score.samples, 4);
    assert_eq!(score.predictions.to_string(), "75.0%, mean error 128 s");
    assert_eq!(score.baseline.to_string(), "75.0%, mean error 40 s");
}
