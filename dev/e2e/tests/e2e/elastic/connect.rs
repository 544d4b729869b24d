//! `connect/register.sh` against a real Kafka Connect worker, with a file sink in place of
//! Confluent's connector.

use std::collections::BTreeSet;
use std::process::Command;

use anyhow::{Context, Result};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rtd_e2e::{Pipeline, Process, root, wait_until};
use serde_json::json;

use super::{DAY, positions, set_up, wait_for_commit, write};

/// A standalone worker, and its address.
fn start_worker(pipeline: &Pipeline) -> Result<(Process, String)> {
    let classpath = Process::run(Command::new(root().join("x")).arg("connect-classpath"))?;
    let properties = format!(
        "bootstrap.servers={}\nlisteners=http://127.0.0.1:0\noffset.storage.file.filename={}\n\
         key.converter={CONVERTER}\nvalue.converter={CONVERTER}\nplugin.discovery=only_scan\n",
        pipeline.servers.get("BOOTSTRAP_SERVERS")?,
        pipeline.path("offsets").display(),
    );
    std::fs::write(pipeline.path("worker.properties"), properties)?;
    let mut java = Command::new("java");
    // Far from UTC, where a router that used local time would be a day out.
    java.args(["-Xmx256m", "-XX:TieredStopAtLevel=1", "-Duser.timezone=Pacific/Auckland"]);
    java.args(["-cp", classpath.trim(), "org.apache.kafka.connect.cli.ConnectStandalone"]);
    let mut worker = Process::spawn(java.arg(pipeline.path("worker.properties")))?;
    let log = worker.wait_for_log("advertising URL")?;
    let url = log.split("listening at ").nth(1).and_then(|rest| rest.split(',').next());
    Ok((worker, url.context("the worker names no address")?.to_owned()))
}

const CONVERTER: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

pub fn write_aborted(pipeline: &Pipeline) -> Result<()> {
    let timeout = std::time::Duration::from_secs(60);
    let mut config = pipeline.servers.connection()?.client_config();
    let producer: BaseProducer = config.set("transactional.id", &pipeline.name).create()?;
    producer.init_transactions(timeout)?;
    producer.begin_transaction()?;
    for record in positions(pipeline, kstreams::now_millis(), &[5.0; 8])? {
        let (key, value) = (record.key.unwrap_or_default(), record.value.unwrap_or_default());
        producer.send(BaseRecord::to(&record.topic).key(&key).payload(&value)).map_err(|e| e.0)?;
    }
    producer.flush(timeout)?;
    Ok(producer.abort_transaction(timeout)?)
}

#[test]
fn connect_takes_the_config_and_routes_to_the_names_of_our_sink() -> Result<()> {
    let (mut pipeline, search) = set_up("elastic-connect")?;
    pipeline.enriched += "-Mixed.Case";
    pipeline.create_topics()?;
    write_aborted(&pipeline)?;
    // Either side of a midnight, a leap day, and a date whose week belongs to the next year.
    for timestamp in [18_229 * DAY - 1, 18_229 * DAY, 18_321 * DAY, 18_260 * DAY] {
        write(&pipeline, &positions(&pipeline, timestamp, &[1.0; 8])?)?;
    }

    let (mut worker, url) = start_worker(&pipeline)?;
    let register = |extra: &[&str]| {
        let mut command = Command::new(root().join("connect/register.sh"));
        command.env("CONNECT_URL", &url).env("CONNECTOR_NAME", &pipeline.name);
        command.arg("connector.class=kstreams.connect.FileSink");
        command.arg(format!("value.converter={CONVERTER}"));
        command.arg(format!("topics={}", pipeline.enriched));
        command.arg(format!("file={}", pipeline.path("later/ids").display()));
        Process::spawn(command.args(extra))
    };
    for (extra, complaint) in [(&["tasks.max=none"][..], "refused"), (&[], "cannot write")] {
        let mut script = register(extra)?;
        assert!(!script.wait()?.success() && script.log()?.contains(complaint), "{complaint}");
    }
    std::fs::create_dir(pipeline.path("later"))?;
    register(&[])?.succeed()?;

    let mut routed = BTreeSet::new();
    wait_until("Connect has passed on every record", || {
        worker.ensure_running()?;
        let text = std::fs::read_to_string(pipeline.path("later/ids"))?;
        routed = text.lines().map(String::from).collect();
        Ok(text.ends_with('\n') && routed.len() >= 32)
    })?;
    worker.kill()?;

    // The sink has ids of its own for the job's topics, and the connector's for any other.
    let mut command = search.command(&pipeline, "elastic-sink")?;
    command.env("ELASTICSEARCH_TOPICS", &pipeline.enriched).env_remove("ENRICHED_TOPIC");
    let mut sink = Process::spawn(&mut command)?;
    wait_for_commit(&pipeline, &pipeline.enriched, &mut sink)?;
    sink.stop()?;
    let pattern = format!("{}-*", pipeline.enriched.to_lowercase());
    let reply = search.search(&pattern, &json!({"size": 100}))?;
    let mut ours = BTreeSet::new();
    for hit in reply["hits"]["hits"].as_array().context("no hits")? {
        let id = hit["_id"].as_str().context("no id")?;
        let daily_name = id.split('+').next().context("no name")?.to_lowercase();
        let found = search.search(&daily_name, &json!({"query": {"ids": {"values": [id]}}}))?;
        assert_eq!(found["hits"]["total"]["value"], 1, "{id}");
        ours.insert(id.to_owned());
    }
    assert_eq!((ours.len(), &ours), (32, &routed));
    Ok(())
}
