//! A real capture, all the way into OpenSearch.

use anyhow::Result;
use rtd_e2e::{PrivateServers, Process, capture};
use rtd_model::{BusPositionSpeed, Location, Table};
use serde_json::json;

use super::{index_through_faults, panels, set_up, tables};

#[test]
#[ignore = "reads SHARED_DATA"]
fn an_hour_of_boston_survives_faults_and_answers_queries_rightly() -> Result<()> {
    let (pipeline, _) = set_up("elastic-captures")?;
    let mut feed = pipeline.command("rtd-feed")?;
    feed.env("FEED_URL", capture("gtfs-rt/mbta/sequence-30s")?).env("POLL_INTERVAL", "0");
    Process::run(&mut feed)?;
    pipeline.run_job()?;
    let servers = PrivateServers::new()?;
    let search = index_through_faults(&pipeline, &servers)?;
    assert_eq!(search.count(&pipeline.enriched)?, 35_283);

    let records = pipeline.committed_values::<BusPositionSpeed>(&pipeline.enriched)?;
    let check = |query, matches: &dyn Fn(&BusPositionSpeed) -> bool| {
        let expected = records.iter().filter(|record| matches(record)).count();
        assert!((1000..20_000).contains(&expected), "{expected} is no test of {query}");
        assert_eq!(search.count_where(&pipeline.enriched, query)?, expected);
        anyhow::Ok(())
    };
    let common = Location { lon: -71.0656, lat: 42.355 };
    check(json!({"geo_distance": {"distance": "2km", "location": common}}), &|record| {
        chord_meters(&record.location, &common) <= 2000.0
    })?;
    let range = json!({"gte": "2022-11-22T01:10:00Z", "lt": "2022-11-22T01:20:00Z", "format": "date_time_no_millis"});
    check(json!({"range": {"timestamp": range}}), &|record| {
        (1_669_079_400_000..1_669_080_000_000).contains(&record.timestamp)
    })?;
    assert_eq!(panels::check(&pipeline, &search, &[&pipeline.enriched])?, 4);
    Ok(())
}

#[test]
#[ignore = "reads SHARED_DATA"]
fn washington_with_its_timetable_gives_one_document_a_record_and_right_panels() -> Result<()> {
    let (pipeline, search) = set_up("elastic-timetable")?;
    let mut run = pipeline.command("rtd")?;
    run.args(["run", "--feed-name=wmata", "--poll-interval=0", "--no-live"]);
    run.env("FEED_URL", capture("scheduled/wmata/positions")?);
    Process::run(run.env("GTFS_URL", capture("scheduled/wmata/gtfs.zip")?))?;

    let kept = Table::ALL.into_iter().filter(|it| it.needs_timetable && *it != Table::PREDICTIONS);
    let topics: Vec<_> = kept.map(|table| table.topic(&pipeline.enriched)).collect();
    tables::index(&pipeline, &search, &topics)?;
    for topic in &topics {
        let records = pipeline.committed_records(topic)?.len();
        assert!(records > 20, "{topic} has {records} records");
        assert_eq!(search.count(topic)?, records, "{topic}");
    }
    assert_eq!(panels::check(&pipeline, &search, &Vec::from_iter(&topics))?, 10);
    Ok(())
}

/// Over 2 km, a chord is within a hundredth of a millimetre of the arc.
fn chord_meters(a: &Location, b: &Location) -> f64 {
    let point = |at: &Location| {
        let (lon, lat) = (at.lon.to_radians(), at.lat.to_radians());
        [lat.cos() * lon.cos(), lat.cos() * lon.sin(), lat.sin()]
    };
    let squares = point(a).into_iter().zip(point(b)).map(|(a, b)| (a - b).powi(2));
    6_371_008.8 * squares.sum::<f64>().sqrt()
}
