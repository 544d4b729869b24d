//! `elastic-sink` on Kafka and OpenSearch.

mod captures;
mod connect;
mod credentials;
mod months;
mod panels;
mod tables;

use anyhow::Result;
use kstreams::RawRecord;
use kstreams::kafka::Writer;
use kstreams::processor::DeadLetter;
use kstreams::serdes::{Avro, AvroRecord, Serde};
use rtd_e2e::{Offsets, Pipeline, PrivateServers, Process, Search, wait_until};
use rtd_model::{BusPositionSpeed, topics};
use serde_json::{Value, json};

pub use connect::write_aborted;

const INDEXED: &str = r#"rtd_elastic_records_total{outcome="indexed"}"#;
const DAY: i64 = 86_400_000;

fn set_up(prefix: &str) -> Result<(Pipeline, Search)> {
    let pipeline = Pipeline::new(prefix)?;
    pipeline.create_topics()?;
    let search = Search::new(&pipeline.servers, &pipeline)?;
    Ok((pipeline, search))
}

/// `values`, each as a `T` in a record of `topic` that is published at `timestamp`.
fn records<T: AvroRecord>(
    pipeline: &Pipeline,
    topic: &str,
    timestamp: i64,
    values: impl IntoIterator<Item = Value>,
) -> Result<Vec<RawRecord>> {
    let mut serde = Avro::<T>::new(&pipeline.servers.registry()?);
    let record = |(key, value): (usize, Value)| {
        let value = serde.encode_value(topic, &serde_json::from_value(value)?)?;
        Ok(RawRecord::new(topic, key.to_string(), value, timestamp))
    };
    values.into_iter().enumerate().map(record).collect()
}

fn position(timestamp: i64, lat: f64) -> Value {
    json!({"id": "7", "timestamp": timestamp, "location": {"lon": 1.0, "lat": lat}, "h3": "8c"})
}

fn positions(pipeline: &Pipeline, timestamp: i64, latitudes: &[f64]) -> Result<Vec<RawRecord>> {
    let positions = latitudes.iter().enumerate().map(|(id, lat)| {
        let mut position = position(timestamp, *lat);
        position["id"] = id.to_string().into();
        position
    });
    records::<BusPositionSpeed>(pipeline, &pipeline.enriched, timestamp, positions)
}

fn write(pipeline: &Pipeline, records: &[RawRecord]) -> Result<()> {
    let mut writer = Writer::new(&pipeline.servers.connection()?)?;
    records.iter().try_for_each(|record| writer.send(record))?;
    Ok(writer.flush()?)
}

fn progress(pipeline: &Pipeline, topic: &str) -> Result<Offsets> {
    Offsets::new(&pipeline.servers.connection()?, topic, &format!("{}-elastic", pipeline.name))
}

fn wait_for_commit(pipeline: &Pipeline, topic: &str, sink: &mut Process) -> Result<()> {
    let offsets = progress(pipeline, topic)?;
    wait_until("the sink has committed its input", || {
        sink.ensure_running()?;
        Ok(offsets.consumed()? == offsets.end()?)
    })
}

/// Indexes the pipeline's enriched topic, killing the sink and then stopping the cluster on the way.
fn index_through_faults(pipeline: &Pipeline, servers: &PrivateServers) -> Result<Search> {
    servers.up(&["opensearch"])?;
    let search = Search::new(&servers.addresses()?, pipeline)?;
    let total = pipeline.committed_records(&pipeline.enriched)?.len();
    let mut command = search.command(pipeline, "elastic-sink")?;
    // Small requests, so that there is a midway.
    command.env("ELASTICSEARCH_BATCH_SIZE", (total / 600).to_string());
    command.env("ELASTICSEARCH_TOPICS", &pipeline.enriched);
    command.env("KAFKA_PROPERTIES", "session.timeout.ms=6000");
    let mut start = || -> Result<Process> {
        let mut sink = Process::spawn(&mut command)?;
        wait_until("the sink is under way", || Ok(sink.metric(INDEXED)? as usize > total / 10))?;
        Ok(sink)
    };

    start()?.kill()?;
    let mut sink = start()?;
    sink.freeze()?;
    assert!(search.count(&pipeline.enriched)? < total, "the sink was done before the faults");
    servers.down(&["opensearch"])?;
    sink.thaw()?;
    wait_until("health shows the outage", || Ok(sink.get("/health")?.1.contains("cannot reach")))?;
    let offsets = progress(pipeline, &pipeline.enriched)?;
    assert!(offsets.consumed()? < offsets.end()?);

    servers.up(&["opensearch"])?;
    wait_for_commit(pipeline, &pipeline.enriched, &mut sink)?;
    wait_until("health has recovered", || Ok(sink.get("/health")?.0 == 200))?;
    sink.stop()?;
    search.wait_for_shards()?;
    Ok(search)
}

#[test]
fn every_record_is_one_document_after_a_kill_and_a_cluster_restart() -> Result<()> {
    let (pipeline, _) = set_up("elastic-faults")?;
    pipeline.write_simulated(200, 12_000)?;
    pipeline.run_job()?;
    let servers = PrivateServers::new()?;
    let search = index_through_faults(&pipeline, &servers)?;
    let expected = pipeline.committed_records(&pipeline.enriched)?.len();
    assert_eq!(search.count(&pipeline.enriched)?, expected);
    Ok(())
}

#[test]
fn bad_records_are_dead_lettered_with_the_reason_and_cost_no_others() -> Result<()> {
    let (pipeline, search) = set_up("elastic-rejects")?;
    let now = kstreams::now_millis();
    let mut input = positions(&pipeline, now, &[10.0, 91.0, 20.0])?;
    let junk = RawRecord::new(&pipeline.enriched, "junk", "not Avro", now);
    input.extend([RawRecord { value: None, ..junk.clone() }, junk]);
    write(&pipeline, &input)?;

    let mut sink = Process::spawn(&mut search.command(&pipeline, "elastic-sink")?)?;
    wait_for_commit(&pipeline, &pipeline.enriched, &mut sink)?;
    assert_eq!(sink.metric("rtd_elastic_records_total{")?, 5.0);
    sink.stop()?;

    assert_eq!(search.count(&pipeline.enriched)?, 2);
    let mut letters = pipeline.committed_records(&topics::rejected(&pipeline.enriched))?;
    letters.sort_by(|a, b| a.key.cmp(&b.key));
    let causes: Vec<_> = letters.iter().filter_map(DeadLetter::of).collect();
    let reasons: Vec<_> = causes.iter().map(|cause| cause.reason.as_str()).collect();
    assert_eq!(reasons, ["malformed", "undecodable"]);
    assert!(causes[0].message.contains("latitude"), "{}", causes[0].message);
    assert_eq!((&letters[0].value, &causes[0].topic), (&input[1].value, &pipeline.enriched));
    Ok(())
}

#[test]
fn a_blocked_index_holds_back_the_commit_until_it_takes_its_documents() -> Result<()> {
    let (mut pipeline, search) = set_up("elastic-blocked")?;
    pipeline.enriched += "-single";
    pipeline.partitions = 1;
    pipeline.create_topics()?;
    Process::run(search.command(&pipeline, "elastic-sink")?.arg("setup"))?;
    let blocked = format!("{}-20191128", pipeline.enriched);
    search.call("PUT", &blocked, r#"{"settings": {"index.blocks.write": true}}"#)?;
    for day in [18_227, 18_228, 18_229] {
        write(&pipeline, &positions(&pipeline, day * DAY, &[1.0, 2.0])?)?;
    }

    let mut sink = Process::spawn(&mut search.command(&pipeline, "elastic-sink")?)?;
    wait_until("the other days are indexed", || Ok(sink.metric(INDEXED)? == 4.0))?;
    sink.wait_for_log("cluster_block_exception")?;
    wait_until("the lag shows", || Ok(sink.metric("rtd_elastic_lag")? == 4.0))?;
    sink.stop()?;
    assert_eq!(progress(&pipeline, &pipeline.enriched)?.consumed()?, 2);

    let mut sink = Process::spawn(&mut search.command(&pipeline, "elastic-sink")?)?;
    sink.wait_for_log("cluster_block_exception")?;
    search.call("PUT", &format!("{blocked}/_settings"), r#"{"index.blocks.write": false}"#)?;
    wait_for_commit(&pipeline, &pipeline.enriched, &mut sink)?;
    assert_eq!(search.count(&pipeline.enriched)?, 6);
    sink.stop()
}

#[test]
fn retention_deletes_only_our_own_old_days_and_only_when_asked() -> Result<()> {
    let (pipeline, search) = set_up("elastic-retention")?;
    let now = kstreams::now_millis();
    for age in [0, 1, 5, 70] {
        write(&pipeline, &positions(&pipeline, now - age * DAY, &[1.0])?)?;
    }
    let foreign = format!("{}-west-20191128", pipeline.enriched);
    search.call("PUT", &foreign, "")?;

    let mut command = search.command(&pipeline, "elastic-sink")?;
    let mut sink = Process::spawn(&mut command)?;
    wait_for_commit(&pipeline, &pipeline.enriched, &mut sink)?;
    sink.stop()?;
    assert_eq!(search.count(&pipeline.enriched)?, 4);

    let mut sink = Process::spawn(command.env("ELASTICSEARCH_RETENTION_DAYS", "2"))?;
    sink.wait_for_log("past its retention")?;
    sink.stop()?;
    Process::run(command.arg("prune"))?;
    assert_eq!(search.count(&pipeline.enriched)?, 2);
    search.call("GET", &foreign, "").map(drop)
}

#[test]
fn templates_of_overlapping_names_coexist_and_a_users_edit_stays() -> Result<()> {
    let (pipeline, search) = set_up("elastic-templates")?;
    let mut command = search.command(&pipeline, "elastic-sink")?;
    command.arg("setup").env("ELASTICSEARCH_TOPICS", format!("{0}, {0}-West", pipeline.enriched));
    Process::run(&mut command)?;

    let path = format!("_index_template/{}-west", pipeline.enriched);
    let read = || {
        anyhow::Ok(search.call("GET", &path, "")?["index_templates"][0]["index_template"].take())
    };
    let mut edited = read()?;
    edited["priority"] = json!(999);
    search.call("PUT", &path, edited.to_string())?;
    Process::run(&mut command)?;
    assert_eq!(read()?["priority"], 999);
    Ok(())
}
