//! Every table in OpenSearch, from records of feeds whose ids are all the same.

use anyhow::{Context, Result};
use elastic_sink::naming;
use kstreams::kafka::{TopicSpec, create_topics};
use kstreams::serdes::AvroRecord;
use rtd_e2e::{Pipeline, Process, Search};
use rtd_model::{
    BusPositionSpeed, CellSpeed, Headway, Punctuality, RouteSpeed, SegmentSpeed, StopVisit, Table,
    TripPerformed, VehicleEvent,
};
use serde_json::{Value, json};

use super::{panels, records, set_up, wait_for_commit, write};

const FEEDS: [Option<&str>; 3] = [None, Some("east"), Some("west")];
/// 2024-03-09, 12:00 UTC.
const NOON: i64 = 1_709_985_600_000;

/// The fields of every table. Between feeds only the measures differ. There are more cells, routes
/// and segments than the panels show.
fn row(number: i64, feed: usize) -> Value {
    let (n, m) = (number, number + 7 * feed as i64);
    let pick = |words: &[&'static str]| words[n as usize % words.len()];
    let (time, route, vehicle) = (NOON - n * 61_001, n % 11, format!("bus{}", n % 17));
    let place = json!({
        "feed": FEEDS[feed], "timestamp": time, "location": {"lon": -105, "lat": 39.7},
        "id": vehicle, "h3": format!("cell{}", n % 130), "routeId": format!("route{route}"),
        "kind": pick(&["silent", "stuck", "recovered", "off_route", "bunched"]),
        "endTimestamp": time + 300_000, "milesPerHour": m % 40, "meters": 50 + m * m % 977,
        "seconds": 30 + m, "samples": 9, "vehicles": 3,
    });
    let trip = json!({
        "service_date": "2024-03-09", "trip_id_performed": format!("trip{n}"), "pattern_id": "p",
        "vehicle_id": vehicle, "route_id": route.to_string(), "route_name": (route % 9).to_string(),
        "schedule_relationship": pick(&["Scheduled", "Added"]), "timetable": "v1", "reports": 5,
        "trip_start_stop_id": "0", "trip_end_stop_id": "1", "trip_type": "In service",
    });
    let stop = json!({
        "stop_id": (n % 5).to_string(), "stop_name": "Main St", "trip_stop_sequence": 1,
        "timepoint": true, "along_meters": 5, "actual_arrival_time": time,
        "delay_seconds": (n % 4 > 0).then_some(m * m % 400 - 60), "departure_time": time,
        "previous_vehicle_id": "other", "spacing": (n % 7 > 0).then(|| pick(&["bunched", "regular", "gapped"])),
        "from_stop_id": (n % 5).to_string(), "from_stop_name": "Main St", "to_stop_id": "9",
        "to_stop_name": "Park", "start_time": time, "miles_per_hour": m * m % 31, "path": "_p~iF~ps|U",
    });
    let hour = json!({
        "end_time": time + 3_600_000, "scheduled": 9 + m % 6, "early": m % 2, "on_time": m % 5,
        "late": m % 3, "headways": 4 + m % 3, "bunched": m % 3, "gapped": m % 2,
        "headway_seconds": 3000 + m, "headway_squares": 2_000_000 + m * m,
        "scheduled_headway_seconds": 3600, "scheduled_headway_squares": 2_160_000,
    });
    [place, trip, stop, hour].iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()
}

/// Returns the table's topic.
fn publish<T: AvroRecord>(pipeline: &Pipeline, table: Table, rows: &[Value]) -> Result<String> {
    let topic = table.topic(&pipeline.enriched);
    create_topics(&pipeline.servers.connection()?, &[TopicSpec::new(&topic, pipeline.partitions)])?;
    write(pipeline, &records::<T>(pipeline, &topic, kstreams::now_millis(), rows.to_vec())?)?;
    Ok(topic)
}

pub fn index(pipeline: &Pipeline, search: &Search, topics: &[String]) -> Result<()> {
    let mut sink = Process::spawn(&mut search.command(pipeline, "elastic-sink")?)?;
    topics.iter().try_for_each(|topic| wait_for_commit(pipeline, topic, &mut sink))?;
    sink.stop()
}

#[test]
fn every_panel_shows_the_values_of_the_records_and_keeps_feeds_apart() -> Result<()> {
    let (pipeline, search) = set_up("elastic-panels")?;
    pipeline.write_simulated(60, 3000)?;
    pipeline.run_job()?;

    // Beside whatever the job has written.
    let rows: Vec<_> =
        (0..200).flat_map(|n| (0..FEEDS.len()).map(move |feed| row(n, feed))).collect();
    let topics = [
        publish::<BusPositionSpeed>(&pipeline, Table::POSITIONS, &rows)?,
        publish::<CellSpeed>(&pipeline, Table::CELL_SPEEDS, &rows)?,
        publish::<RouteSpeed>(&pipeline, Table::ROUTE_SPEEDS, &rows)?,
        publish::<VehicleEvent>(&pipeline, Table::EVENTS, &rows)?,
        publish::<StopVisit>(&pipeline, Table::STOP_VISITS, &rows)?,
        publish::<TripPerformed>(&pipeline, Table::TRIPS_PERFORMED, &rows)?,
        publish::<SegmentSpeed>(&pipeline, Table::SEGMENT_SPEEDS, &rows)?,
        publish::<Headway>(&pipeline, Table::HEADWAYS, &rows)?,
        publish::<Punctuality>(&pipeline, Table::PUNCTUALITY, &rows)?,
    ];
    index(&pipeline, &search, &topics)?;
    for topic in &topics {
        // As the dashboards' control asks.
        assert_eq!(search.count_where(topic, json!({"match_phrase": {"feed": "west"}}))?, 200);
    }
    assert_eq!(panels::check(&pipeline, &search, &topics.each_ref())?, 19);
    Ok(())
}

#[test]
fn an_hour_that_is_written_again_keeps_its_fullest_form_and_empty_topics_cost_no_shard()
-> Result<()> {
    let (pipeline, search) = set_up("elastic-hours")?;
    for on_time in [3, 8, 5] {
        let mut hour = row(0, 1);
        hour["on_time"] = on_time.into();
        publish::<Punctuality>(&pipeline, Table::PUNCTUALITY, &[hour])?;
    }
    let topic = Table::PUNCTUALITY.topic(&pipeline.enriched);
    index(&pipeline, &search, std::slice::from_ref(&topic))?;
    let reply = search.search(&format!("*{}*", pipeline.name), &json!({}))?;
    let [hit] = &reply["hits"]["hits"].as_array().context("no hits")?[..] else {
        panic!("{reply}")
    };
    assert_eq!(hit["_id"], format!("{topic}-20240309+east:0++0+{NOON}"));
    assert_eq!((&hit["_source"]["on_time"], &reply["_shards"]["total"]), (&json!(8), &json!(1)));
    Ok(())
}

/// Confluent's connector sends plain JSON to a daily name, and leaves the types to the template.
#[test]
fn the_connectors_topics_have_templates_with_dates_and_points() -> Result<()> {
    let (pipeline, search) = set_up("elastic-types")?;
    Process::run(search.command(&pipeline, "elastic-sink")?.arg("setup"))?;
    let listed = Process::run(pipeline.command("elastic-sink")?.arg("topics"))?;
    let topic = Table::STOP_VISITS.topic(&pipeline.enriched);
    let listed: Vec<_> = listed.trim().split(',').collect();
    assert!(listed.len() == 9 && listed.contains(&topic.as_str()), "{listed:?}");

    let visit: StopVisit = serde_json::from_value(row(0, 1))?;
    let name = naming::routed_topic(&topic, naming::day(NOON).context("no day")?);
    search.call("PUT", &format!("{name}/_doc/1"), serde_json::to_vec(&visit)?)?;
    let noon = json!({"gte": "2024-03-09T12:00Z", "lt": "2024-03-09T12:01Z", "format": "date_optional_time"});
    let near = json!({"geo_distance": {"distance": "1m", "location": visit.location}});
    for query in [json!({"range": {"actual_arrival_time": noon}}), near] {
        assert_eq!(search.count_where(&topic, query)?, 1);
    }
    Ok(())
}
