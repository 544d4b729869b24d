use std::sync::Arc;

use kstreams::RawRecord;
use kstreams::serdes::{Avro, Registry, Serde};
use prost::Message;
use rtd_model::{Adherence, Headway, Prediction, SegmentSpeed, Spacing, StopVisit, TripUpdate};
use rtd_timetable::Timetable;
use serde_json::{Value, json};

use super::departures::Wanted;
use super::trip_updates::{Served, messages};
use super::*;
use crate::fleet::Fleet;
use crate::fleet::tests::{MINUTE, bus, fleet, leg};
use crate::predictions::{Current, Predictions};

/// 08:00 on 2024-05-06.
const EIGHT: i64 = 1_714_982_400_000;

fn at(minute: i64) -> i64 {
    EIGHT + minute * MINUTE
}

/// Trips `t0` to `t3` leave A every ten minutes from 08:00, and take five to B and five more to C.
/// `t3` takes no riders at B, which is part of a station.
fn timetable() -> Timetable {
    let trips: String = (0..4).map(|trip| format!("r,daily,t{trip},0,Town\n")).collect();
    let calls = (0..4).flat_map(|trip| {
        ["A", "B", "C"].into_iter().zip(0..).map(move |(stop, n)| {
            let (time, pickup) =
                (format!("08:{:02}:00", trip * 10 + n * 5), u8::from((trip, n) == (3, 1)));
            format!("t{trip},{time},{time},{stop},{},{pickup}\n", n + 1)
        })
    });
    let folder = tempfile::tempdir().unwrap();
    for (name, columns, rows) in [
        ("agency", "agency_name,agency_url,agency_timezone", "Town,http://town.example,Etc/UTC"),
        (
            "routes",
            "route_id,route_short_name,route_type,route_color",
            "r,15,3,0076CE\nunused,0,3,",
        ),
        (
            "stops",
            "stop_id,stop_name,stop_lat,stop_lon,location_type,parent_station",
            "A,First,39.70,-105,0,\nB,Second,39.71,-105,0,S\nC,Third,39.72,-105,0,\nS,Station,39.71,-105,1,",
        ),
        ("calendar_dates", "service_id,date,exception_type", "daily,20240506,1"),
        ("trips", "route_id,service_id,trip_id,direction_id,trip_headsign", &trips),
        (
            "stop_times",
            "trip_id,arrival_time,departure_time,stop_id,stop_sequence,pickup_type",
            &calls.collect::<String>(),
        ),
    ] {
        std::fs::write(folder.path().join(format!("{name}.txt")), format!("{columns}\n{rows}"))
            .unwrap();
    }
    Timetable::load(&rtd_timetable::pack(folder.path()).unwrap()).unwrap()
}

/// Trip number `trip`, `late` by some minutes, with its stops from number `first` on.
fn update(timetable: &Timetable, trip: i64, first: usize, late: i64) -> TripUpdate {
    let call = |(stop, n): (&str, i64)| Prediction {
        stop_sequence: n + 1,
        stop_id: stop.into(),
        arrival_time: at(trip * 10 + n * 5 + late),
        departure_time: at(trip * 10 + n * 5 + late),
        scheduled_time: Some(at(trip * 10 + n * 5)),
    };
    TripUpdate {
        timestamp: at(12),
        vehicle_id: format!("v{trip}"),
        trip_id: format!("t{trip}"),
        service_date: "2024-05-06".into(),
        route_id: "r".into(),
        schedule_relationship: "SCHEDULED".into(),
        timetable: timetable.version().into(),
        stops: ["A", "B", "C"].into_iter().zip(0..).skip(first).map(call).collect(),
        ..TripUpdate::default()
    }
}

fn fleet_at(time: i64) -> Fleet {
    let mut fleet = fleet();
    fleet.report(&bus("bus", time, "r", 39.7), time, time);
    fleet
}

fn columns(rows: &Value, names: &[&str]) -> Value {
    let row = |row: &Value| names.iter().map(|name| row[name].clone()).collect::<Value>();
    rows.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn departures_are_predicted_where_a_vehicle_runs_and_else_scheduled() {
    let timetable = timetable();
    let added = TripUpdate {
        trip_id: "extra".into(),
        schedule_relationship: "ADDED".into(),
        ..update(&timetable, 4, 1, 0)
    };
    // `t0` is long overdue, `t1` has passed B early, and `t3` will not take anybody there.
    let running = [(0, 1, 9), (1, 2, -4), (3, 0, 1)]
        .map(|(trip, first, late)| update(&timetable, trip, first, late));
    let updates: Vec<_> = running.into_iter().chain([added]).map(Arc::new).collect();
    let listed = |stop, limit| {
        let wanted = Wanted {
            stop: timetable.stop(stop).unwrap(),
            route: None,
            now: at(12),
            until: at(60),
            limit,
        };
        let answer = departures::departures(&timetable, &updates, &wanted);
        columns(&answer["departures"], &["tripId", "time", "delaySeconds", "vehicleId"])
    };
    let expected = json!([
        ["t0", at(14), 540.0, "v0"],
        ["t2", at(25), null, null],
        ["extra", at(45), 0.0, "v4"]
    ]);
    assert_eq!((listed("B", 9), listed("S", 9)), (expected.clone(), expected));
    assert_eq!(listed("A", 1), json!([["t2", at(20), null, null]]));
    assert_eq!(listed("C", 9), json!([]));
}

#[test]
fn ended_stale_and_other_feeds_trips_are_not_current() {
    let (timetable, registry) = (timetable(), Registry::in_memory());
    let (mut predictions, mut serde) =
        (Predictions::new(&registry), Avro::<TripUpdate>::new(&registry));
    let trip = |number| update(&timetable, number, 0, 0);
    let others = TripUpdate { feed: Some("other".into()), ..trip(2) };
    for (key, update) in
        [("0", trip(0)), ("1", trip(1)), ("2", trip(2)), ("3", trip(3)), ("other:2", others)]
    {
        predictions
            .take(&RawRecord::new("t", key, serde.encode_value("t", &update).unwrap(), 0), 0);
    }
    predictions.take(&RawRecord::new("t", "4", "no Avro", 0), 0);
    predictions.take(&RawRecord { value: None, ..RawRecord::new("t", "3", "", 0) }, 0);
    let mut current_at = |minute| {
        let current = Current::of(fleet_at(at(12)).feed(None).unwrap(), at(minute));
        predictions
            .current(&current)
            .unwrap()
            .iter()
            .map(|it| it.trip_id.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(current_at(12), ["t0", "t1", "t2"]);
    assert_eq!(current_at(13), ["t1", "t2"]);
    assert_eq!(current_at(18), [""; 0]);
}

#[test]
fn the_headers_time_rises_with_every_change_and_only_then() {
    let timetable = timetable();
    let mut served = Served::default();
    let mut header = |trips: i64, clock| {
        let updates: Vec<_> = (0..trips).map(|it| Arc::new(update(&timetable, it, 0, 0))).collect();
        let message = messages::FeedMessage::decode(served.next(&updates, clock)).unwrap();
        assert_eq!(message.entity.len() as i64, trips);
        message.header.unwrap().timestamp - at(12) / 1000
    };
    let steps = [(2, at(11)), (2, at(12)), (1, at(12)), (1, at(12)), (1, at(13)), (0, at(-8))];
    assert_eq!(steps.map(|(trips, clock)| header(trips, clock)), [0, 0, 1, 1, 60, -1200]);
}

#[test]
fn a_route_has_its_punctuality_coverage_headways_and_trips() {
    let (timetable, mut fleet) = (timetable(), fleet_at(at(21)));
    let pattern = &timetable.pattern_of("t0").unwrap();
    for (trip, stop, due, late, adherence) in [
        (0, 0, 0, 0, Adherence::OnTime),
        (0, 1, 5, 9, Adherence::Late),
        (1, 1, 15, 0, Adherence::OnTime),
    ] {
        let visit = StopVisit {
            timestamp: at(due + late),
            trip_id_performed: format!("t{trip}"),
            vehicle_id: format!("v{trip}"),
            route_id: "r".into(),
            direction_id: Some(0),
            stop_id: pattern.stops[stop].stop.id.clone(),
            actual_departure_time: Some(at(due + late)),
            schedule_departure_time: Some(at(due)),
            adherence: Some(adherence),
            ..StopVisit::default()
        };
        fleet.add_result(None, |it| it.add_visit(&visit));
    }
    for (vehicle, minute, seconds, spacing) in
        [("v0", 14, 1140.0, Spacing::Gapped), ("v1", 15, 60.0, Spacing::Bunched)]
    {
        let headway = Headway {
            timestamp: at(minute),
            vehicle_id: vehicle.into(),
            route_id: "r".into(),
            direction_id: Some(0),
            stop_id: "B".into(),
            seconds,
            scheduled_seconds: Some(600.0),
            spacing: Some(spacing),
            ..Headway::default()
        };
        fleet.add_result(None, |it| it.add_headway(&headway));
    }
    let (feed, period) = (fleet.feed(None).unwrap(), Period::before(at(21), 60 * MINUTE));
    let answer = route::route(feed, &timetable, timetable.route("r").unwrap(), period);

    let punctuality = json!({"early": 0, "onTime": 2, "late": 1, "onTimeShare": 2.0 / 3.0, "scheduled": 7, "coverage": 3.0 / 7.0});
    let direction = &answer["directions"][0];
    assert_eq!([&answer["punctuality"], &direction["punctuality"]], [&punctuality; 2]);
    let figures = ["count", "bunched", "gapped", "meanSeconds", "excessWaitSeconds"];
    assert_eq!(
        columns(&json!([direction["headways"]]), &figures),
        json!([[2, 1, 1, 600.0, 243.0]])
    );
    let [first, second] = [0, 1].map(|stop| pattern.stops[stop].along_meters);
    assert_eq!(
        columns(&direction["trips"], &["vehicleId", "points"]),
        json!([
            ["v0", [[at(0), first, 0.0, false, at(0)], [at(14), second, 540.0, false, at(5)]]],
            ["v1", [[at(15), second, 0.0, true, at(15)]]],
        ])
    );
}

#[test]
fn the_longest_period_has_a_visit_that_was_due_in_it_and_made_before_it() {
    let (timetable, mut fleet) = (timetable(), fleet_at(at(128)));
    let visit = StopVisit {
        timestamp: at(6),
        route_id: "r".into(),
        direction_id: Some(0),
        actual_departure_time: Some(at(6)),
        schedule_departure_time: Some(at(10)),
        adherence: Some(Adherence::Early),
        ..StopVisit::default()
    };
    fleet.add_result(None, |it| it.add_visit(&visit));
    let (feed, period) = (fleet.feed(None).unwrap(), Period::before(at(128), 120 * MINUTE));
    feed.results.keep_from(period.from);
    let answer = route::route(feed, &timetable, timetable.route("r").unwrap(), period);
    assert_eq!(answer["punctuality"]["early"], 1);
    feed.results.keep_from(at(11));
    assert_eq!(feed.results.len(), 0);
}

#[test]
fn segments_add_up_over_routes_and_the_slowest_need_samples() {
    let mut fleet = fleet();
    for second in 0..5 {
        let report = leg(at(30) + second, "r", 1.0, 1.0);
        fleet.report(&report, at(31), at(31));
    }
    for (route, from, minute, seconds) in
        [("r", "A", -40, 999.0), ("r", "A", 1, 100.0), ("x", "A", 2, 300.0), ("r", "B", 3, 900.0)]
    {
        let (route_id, from_stop_id, timestamp) = (route.into(), from.into(), at(minute));
        let pass = SegmentSpeed {
            route_id,
            from_stop_id,
            timestamp,
            seconds,
            meters: 1000.0,
            ..Default::default()
        };
        fleet.add_result(None, |it| it.add_segment(&pass));
    }
    let (feed, period) = (fleet.feed(None).unwrap(), Period::before(at(31), 60 * MINUTE));
    let listed = |answer: &Value| {
        columns(&answer["segments"], &["fromStopId", "routes", "seconds", "samples"])
    };
    let both = json!(["A", ["r", "x"], 400.0, 2]);
    assert_eq!(
        listed(&speeds::segments(feed, period, None)),
        json!([both, ["B", ["r"], 900.0, 1]])
    );
    assert_eq!(listed(&speeds::segments(feed, period, Some("x"))), json!([["A", ["x"], 300.0, 1]]));

    let slowest = speeds::slowest(feed, Some(&timetable()), period, None, 10);
    assert_eq!(listed(&slowest), json!([both]));
    assert_eq!(
        columns(&slowest["cells"], &["near", "routes", "reports"]),
        json!([["First", ["r"], 5]])
    );
}

#[test]
fn the_network_has_only_what_trips_use() {
    let network = network::network(&timetable());
    let line = "_|hqF~xz_So}@?o}@?";
    assert_eq!(
        columns(&network["routes"], &["name", "color", "lines"]),
        json!([["15", "#0076ce", [line]]])
    );
    assert_eq!(
        columns(&network["stops"], &["id", "routes"]),
        json!([["A", ["r"]], ["B", ["r"]], ["C", ["r"]]])
    );
}
