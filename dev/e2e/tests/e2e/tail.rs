//! `rtd tail` on a real broker.

use anyhow::Result;
use kstreams::RawRecord;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rtd_e2e::{Pipeline, Process, wait_until};
use rtd_model::BusPositionSpeed;
use serde_json::{Value, json};

fn lines(output: &str) -> Result<Vec<Value>> {
    output.lines().map(|line| Ok(line.parse()?)).collect()
}

fn tail(pipeline: &Pipeline, arguments: &[&str]) -> Result<Vec<Value>> {
    lines(&Process::run(pipeline.command("rtd")?.arg("tail").args(arguments))?)
}

fn junk(key: &str) -> RawRecord {
    RawRecord::new("", key, "junk", kstreams::now_millis())
}

#[test]
fn it_prints_the_jobs_output_and_rejections_and_ends() -> Result<()> {
    let mut pipeline = Pipeline::new("tail")?;
    pipeline.partitions = 1;
    pipeline.create_topics()?;
    pipeline.write_simulated(20, 100)?;
    pipeline.write_positions(&[junk("bad")])?;
    pipeline.run_job()?;

    let committed = pipeline.committed_values::<BusPositionSpeed>(&pipeline.enriched)?;
    let expected: Vec<_> = committed.iter().map(|record| json!(record)).collect();
    assert_eq!(tail(&pipeline, &["--to-end"])?, expected);
    assert_eq!(tail(&pipeline, &["-b", "-n", "3"])?, expected[..3]);

    let rejected = tail(&pipeline, &["-e", &pipeline.rejected])?.pop().unwrap_or_default();
    assert_eq!(rejected["reason"], "undecodable");
    assert_eq!(
        rejected["source"],
        json!({"topic": pipeline.positions, "partition": 0, "offset": 100})
    );
    Ok(())
}

#[test]
fn following_takes_in_added_partitions_from_their_start() -> Result<()> {
    let mut pipeline = Pipeline::new("tail")?;
    pipeline.partitions = 1;
    pipeline.create_topics()?;
    let arguments = ["tail", "-n", "20", &pipeline.positions];
    let mut follower = Process::spawn(pipeline.command("rtd")?.args(arguments))?;
    follower.wait_for_log("waiting for new records")?;

    let admin: AdminClient<DefaultClientContext> =
        pipeline.servers.connection()?.client_config().create()?;
    let request = [NewPartitions::new(&pipeline.positions, 3)];
    futures_executor::block_on(admin.create_partitions(&request, &AdminOptions::new()))?;
    let ends = || pipeline.offsets(&pipeline.positions)?.end_by_partition();
    wait_until("it has grown", || Ok(ends().is_ok_and(|ends| ends.len() == 3)))?;
    pipeline.write_positions(&Vec::from_iter((0..20).map(|key| junk(&key.to_string()))))?;
    assert!(pipeline.committed_records(&pipeline.positions)?.iter().any(|it| it.partition > 0));
    follower.succeed()
}

#[test]
fn following_starts_at_the_next_record() -> Result<()> {
    let pipeline = Pipeline::new("tail")?;
    pipeline.create_topics()?;
    pipeline.write_positions(&[junk("earlier")])?;
    let arguments = ["tail", "--metadata", "-n", "1", &pipeline.positions];
    let mut follower = Process::spawn(pipeline.command("rtd")?.args(arguments))?;
    follower.wait_for_log("waiting for new records")?;
    pipeline.write_positions(&[junk("later")])?;
    follower.succeed()?;
    let line = lines(&follower.output()?)?.remove(0);
    assert_eq!((&line["key"], &line["value"]["base64"]), (&json!("later"), &json!("anVuaw==")));
    Ok(())
}

#[test]
fn it_ends_behind_an_open_transaction_and_says_so() -> Result<()> {
    const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);
    let mut pipeline = Pipeline::new("tail")?;
    pipeline.partitions = 1;
    pipeline.create_topics()?;
    pipeline.write_positions(&[junk("before")])?;
    let mut config = pipeline.servers.connection()?.client_config();
    config.set("transactional.id", &pipeline.name).set("transaction.timeout.ms", "600000");
    let producer: BaseProducer = config.create()?;
    producer.init_transactions(TIMEOUT)?;
    producer.begin_transaction()?;
    producer
        .send(BaseRecord::to(&pipeline.positions).key("open").payload(""))
        .map_err(|it| it.0)?;
    producer.flush(TIMEOUT)?;
    pipeline.write_positions(&[junk("behind")])?;

    let arguments = ["tail", "-e", "--metadata", &pipeline.positions];
    let mut held = Process::spawn(pipeline.command("rtd")?.args(arguments))?;
    held.succeed()?;
    let keys = |lines: Vec<Value>| Value::from_iter(lines.iter().map(|it| it["key"].clone()));
    assert_eq!(keys(lines(&held.output()?)?), json!(["before"]));
    assert!(held.log()?.contains("open transaction in the partitions [0]"));
    producer.abort_transaction(TIMEOUT)?;
    assert_eq!(keys(tail(&pipeline, &arguments[1..])?), json!(["before", "behind"]));
    Ok(())
}
