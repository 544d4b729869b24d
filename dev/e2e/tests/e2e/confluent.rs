//! Our topics with Confluent's Python client, and beside the Java job's schemas.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use kstreams::Recovery;
use kstreams::serdes::AvroRecord;
use rtd_e2e::{Pipeline, PrivateServers, Process, root, wait_until};
use rtd_feed::{PositionEncoder, Simulator};
use rtd_model::{BusPositionFeed, BusPositionSpeed, Location};
use serde_json::{Value, json};

const JAVA_FEED_SCHEMA: &str = "java-schemas/BusPositionFeed.avsc";
const JAVA_SPEED_SCHEMA: &str = "java-schemas/BusPositionSpeed.avsc";

/// The output of a script in `python/`, run with the pipeline's servers.
pub fn python(pipeline: &Pipeline, script: &str, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(root().join("x"));
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    pipeline.configure(&mut command)?;
    Process::run(command.args(["python", "-B", &format!("python/{script}.py")]).args(arguments))
}

fn python_client(pipeline: &Pipeline, arguments: &[&str]) -> Result<String> {
    python(pipeline, "confluent_client", arguments)
}

fn assert_python_reads_the_same<T: AvroRecord>(pipeline: &Pipeline, topic: &str) -> Result<()> {
    let ours = pipeline.committed_values::<T>(topic)?;
    let theirs = python_client(pipeline, &["read", topic])?;
    assert!(!ours.is_empty(), "{topic} is empty");
    assert_eq!(theirs.lines().count(), ours.len());
    for (line, value) in theirs.lines().zip(ours) {
        let value = serde_json::to_value(value)?;
        assert_eq!(
            serde_json::from_str::<Value>(line)?,
            json!({"key": value["id"], "value": value})
        );
    }
    Ok(())
}

#[test]
fn python_reads_both_topics_whose_schemas_succeed_the_java_jobs() -> Result<()> {
    let pipeline = Pipeline::new("python-reads")?;
    python_client(&pipeline, &["register", &pipeline.positions, JAVA_FEED_SCHEMA])?;
    python_client(&pipeline, &["register", &pipeline.enriched, JAVA_SPEED_SCHEMA])?;
    Process::run(&mut pipeline.simulated_feed(50, 10)?)?;
    pipeline.run_job()?;

    assert_python_reads_the_same::<BusPositionFeed>(&pipeline, &pipeline.positions)?;
    assert_python_reads_the_same::<BusPositionSpeed>(&pipeline, &pipeline.enriched)
}

#[test]
fn the_job_reads_what_python_wrote_in_the_java_feeds_schema() -> Result<()> {
    const START_SECONDS: i64 = 1_700_000_000;
    let end = Location { lon: -104.989_707_946_777_34, lat: 39.697_723_388_671_875 };
    let start = Location { lat: end.lat - 0.001, ..end };
    let reports = json!([
        {"id": "6001", "timestamp": START_SECONDS, "location": start, "bearing": 65535.0},
        {"id": "6001", "timestamp": (START_SECONDS + 30) * 1000, "location": end, "bearing": 2.5},
    ]);
    let pipeline = Pipeline::new("python-writes")?;
    pipeline.create_topics()?;
    python_client(
        &pipeline,
        &["write", &pipeline.positions, JAVA_FEED_SCHEMA, &reports.to_string()],
    )?;
    pipeline.run_job()?;

    let enriched = pipeline.committed_values::<BusPositionSpeed>(&pipeline.enriched)?;
    let [first, second] = &enriched[..] else { panic!("expected two records: {enriched:?}") };
    assert_eq!((first.timestamp, first.location), (START_SECONDS * 1000, start));
    assert_eq!((first.miles_per_hour, first.bearing), (None, None));
    assert_eq!((second.id.as_str(), second.h3.as_str()), ("6001", "8c268cd8d171dff"));
    assert_eq!((second.bearing, second.seconds, &second.route_id), (Some(2.5), Some(30.0), &None));
    // 111.195 m in 30 s.
    assert_eq!(second.miles_per_hour.map(|mph| format!("{mph:.3}")).as_deref(), Some("8.291"));
    Ok(())
}

/// As when several stages start together on an empty registry.
#[test]
fn schemas_that_are_registered_at_the_same_moment_are_all_accepted() -> Result<()> {
    let servers = PrivateServers::new()?;
    servers.up(&["registry"])?;
    let addresses = servers.addresses()?;
    let position = &Simulator::new(5, 1, Duration::from_secs(30)).snapshot_at(1 << 40).positions[0];
    for round in 0..5 {
        let register = |stage: u8| {
            let topic = format!("topic-{round}-{}", stage / 2);
            let mut encoder = PositionEncoder::new(&topic, &addresses.registry()?);
            wait_until("the schema is registered", || match encoder.encode(position, 0) {
                Err(error) if error.recovery() == Recovery::Retry => Ok(false),
                outcome => Ok(outcome.map(|_| true)?),
            })
        };
        std::thread::scope(|scope| {
            let stages = [0, 1, 2, 3].map(|stage| scope.spawn(move || register(stage)));
            stages.into_iter().try_for_each(|stage| stage.join().unwrap())
        })?;
    }
    Ok(())
}

/// Otherwise a vehicle would change partition, and lose its state, when the producer is swapped.
#[test]
fn our_feed_puts_a_vehicle_on_the_partition_that_murmur2_does() -> Result<()> {
    let (ours, theirs) = (Pipeline::new("our-keys")?, Pipeline::new("python-keys")?);
    Process::run(&mut ours.simulated_feed(40, 1)?)?;
    let mut positions = ours.committed_values::<BusPositionFeed>(&ours.positions)?;
    positions.iter_mut().for_each(|position| position.bearing = Some(0.0));
    theirs.create_topics()?;
    let values = serde_json::to_string(&positions)?;
    python_client(&theirs, &["write", &theirs.positions, JAVA_FEED_SCHEMA, &values])?;

    let placement = |pipeline: &Pipeline| -> Result<Vec<_>> {
        let records = pipeline.committed_records(&pipeline.positions)?;
        Ok(records.into_iter().map(|record| (record.partition, record.key)).collect())
    };
    assert!(positions.len() > 30);
    assert_eq!(placement(&ours)?, placement(&theirs)?);
    Ok(())
}
