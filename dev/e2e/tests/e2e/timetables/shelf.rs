use std::net::TcpListener;

use anyhow::{Context, Result};
use kstreams::kafka::{Connection, Writer};
use kstreams::{RawRecord, now_millis};
use rtd_e2e::{Pipeline, Process, wait_until};
use rtd_model::topics;
use rtd_service::{Monitor, TopicSettings};
use rtd_shelf::{Shelf, Unavailable};
use rtd_timetable::version_of;

use super::zips;

/// As a process of its own would open it.
fn shelf_of(pipeline: &Pipeline) -> Result<Shelf> {
    let position_topic = pipeline.positions.clone();
    let topics = TopicSettings { position_topic, ..TopicSettings::default() };
    Ok(Shelf::on_kafka(&pipeline.servers.connection()?, &topics))
}

/// Whether the shelf has `version`, once it knows.
fn settled(shelf: &Shelf, version: &str) -> Result<bool> {
    wait_until("the shelf has an answer", || Ok(shelf.get(version).is_ok()))?;
    Ok(shelf.get(version)?.is_some())
}

#[test]
fn another_process_gets_what_was_put_and_notices_when_a_lost_version_is_back() -> Result<()> {
    let (pipeline, monitor) = (Pipeline::new("shelf")?, Monitor::new());
    let (writer, reader, [first, second]) = (shelf_of(&pipeline)?, shelf_of(&pipeline)?, zips()?);
    reader.report_to(&monitor);
    let trips = writer.put(&first)?.trip_count();
    let topic = topics::timetables(&pipeline.positions);
    let chunks = pipeline.committed_records(&topic)?.len();
    assert!(chunks > 1);
    shelf_of(&pipeline)?.put(&first)?;
    assert_eq!(pipeline.committed_records(&topic)?.len(), chunks);

    assert_eq!(reader.get(&version_of(&first)).err(), Some(Unavailable::Loading));
    assert!(settled(&reader, &version_of(&first))?);
    assert_eq!(reader.get(&version_of(&first))?.context("it is gone")?.trip_count(), trips);
    assert!(monitor.health().is_empty());

    let lost = version_of(&second);
    assert!(!settled(&reader, &lost)?);
    let check = || monitor.health().remove("timetable-shelf");
    wait_until("health names it", || Ok(check().is_some_and(|it| it.detail.contains(&lost))))?;
    writer.put(&second)?;
    wait_until("it is back", || Ok(reader.get(&lost)?.is_some()))?;
    assert!(check().is_some_and(|check| check.healthy));
    Ok(())
}

#[test]
fn a_version_that_no_feed_has_named_for_weeks_gets_tombstones() -> Result<()> {
    let pipeline = Pipeline::new("shelf-tidy")?;
    let (shelf, topic) = (shelf_of(&pipeline)?, topics::timetables(&pipeline.positions));
    let versions = [shelf.put(&zips()?[0])?.version().to_owned()];
    let mut writer = Writer::new(&pipeline.servers.connection()?)?;
    for (key, days) in [("zip/old/00000000/0/1", 20), ("zip/new/00000000/0/1", 10)] {
        writer.send(&RawRecord::new(&topic, key, "\u{1}PK", now_millis() - days * 86_400_000))?;
    }
    writer.flush()?;
    shelf_of(&pipeline)?.list(Some("feed"), "source", &versions)?;

    let shelf = shelf_of(&pipeline)?;
    assert_eq!(
        [shelf.has("old")?, shelf.has("new")?, shelf.has(&versions[0])?],
        [false, true, true]
    );
    assert_eq!(shelf.listed(Some("feed"), "source")?, versions);
    Ok(())
}

#[test]
fn without_kafka_a_version_is_unavailable_and_never_gone() -> Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0")?;
    let connection = Connection::new(silent.local_addr()?.to_string());
    let (shelf, monitor) =
        (Shelf::on_kafka(&connection, &TopicSettings::default()), Monitor::new());
    shelf.report_to(&monitor);
    wait_until("health says so", || {
        assert!(shelf.get("0123456789ab").is_err());
        Ok(monitor.health().values().any(|check| check.detail.contains("waiting for timetable")))
    })?;
    assert!(matches!(shelf.get("0123456789ab"), Err(Unavailable::Away(_))));
    Ok(())
}

#[test]
fn a_pipeline_without_a_timetable_has_no_topic_for_one() -> Result<()> {
    let pipeline = Pipeline::new("shelf-none")?;
    Process::run(pipeline.simulated_feed(2, 2)?.env("GTFS_URL", "none"))?;
    pipeline.run_job()?;
    assert!(!settled(&shelf_of(&pipeline)?, "0123456789ab")?);
    let error = pipeline.committed_records(&topics::timetables(&pipeline.positions)).unwrap_err();
    assert!(error.to_string().contains("does not exist"), "{error}");
    Ok(())
}
