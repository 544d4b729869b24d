//! Daily names on monthly indices.

use anyhow::{Context, Result};
use elastic_sink::naming;
use kstreams::serdes::AvroRecord;
use rtd_e2e::{Pipeline, Process, Search, wait_until};
use rtd_model::BusPositionSpeed;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{DAY, position, positions, records, set_up, wait_for_commit, write};

/// 2019-11-28.
const START: i64 = 18_228 * DAY;

/// A position from before `timeSource`, whose document is named by its offset.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct EarlierPosition(Value);

impl AvroRecord for EarlierPosition {
    const SCHEMA: &str = include_str!("../../../java-schemas/BusPositionSpeed.avsc");
}

fn daily_name(topic: &str, millis: i64) -> Result<String> {
    Ok(naming::routed_topic(topic, naming::day(millis).context("no day")?))
}

fn documents(search: &Search, name: &str) -> Result<u64> {
    let reply = search.search(name, &json!({"size": 0, "track_total_hits": true}))?;
    reply["hits"]["total"]["value"].as_u64().context("no total")
}

/// Replicas included, as the cluster's limit counts them.
fn shards(search: &Search, pipeline: &Pipeline) -> Result<usize> {
    let listed = search.call("GET", &format!("_cat/shards/*{}*?format=json", pipeline.name), "")?;
    Ok(listed.as_array().context("no list")?.len())
}

fn index_all(pipeline: &Pipeline, search: &Search, flags: &[&str]) -> Result<()> {
    let mut sink = Process::spawn(search.command(pipeline, "elastic-sink")?.args(flags))?;
    wait_for_commit(pipeline, &pipeline.enriched, &mut sink)?;
    sink.stop()
}

#[test]
fn three_years_take_a_shard_a_month_and_every_day_keeps_its_name() -> Result<()> {
    let (pipeline, search) = set_up("elastic-years")?;
    let times = (0..1096).map(|day| START + day * DAY);
    let days = times.clone().map(|time| position(time, 1.0));
    write(&pipeline, &records::<BusPositionSpeed>(&pipeline, &pipeline.enriched, START, days)?)?;
    index_all(&pipeline, &search, &[])?;

    assert_eq!((search.count(&pipeline.enriched)?, shards(&search, &pipeline)?), (1096, 37));
    for time in times.step_by(13) {
        assert_eq!(documents(&search, &daily_name(&pipeline.enriched, time)?)?, 1, "{time}");
    }
    let mapping = search.call("GET", &format!("{}-20191128/_mapping", pipeline.enriched), "")?;
    assert!(mapping.to_string().contains(r#""location":{"type":"geo_point"}"#), "{mapping}");
    Ok(())
}

#[test]
fn daily_indices_stay_in_use_beside_a_month_and_retention_takes_whole_days() -> Result<()> {
    let (pipeline, search) = set_up("elastic-mixed")?;
    let write_day = |day: i64| write(&pipeline, &positions(&pipeline, START + day * DAY, &[1.0])?);
    let mut earlier = position(START, 1.0);
    (earlier["bearing"], earlier["milesPerHour"]) = (0.0.into(), 0.0.into());
    write(
        &pipeline,
        &records::<EarlierPosition>(&pipeline, &pipeline.enriched, START, [earlier])?,
    )?;
    index_all(&pipeline, &search, &["--elasticsearch-daily-indices"])?;
    (-1..=2).try_for_each(write_day)?;
    // Another group reads the first record again, which must overwrite its document.
    let mut command = search.command(&pipeline, "elastic-sink")?;
    let mut sink = Process::spawn(command.env("ELASTICSEARCH_GROUP_ID", &pipeline.name))?;
    let offsets = pipeline.offsets(&pipeline.enriched)?;
    wait_until("all is indexed", || Ok(offsets.consumed()? == 5))?;
    sink.stop()?;

    let days = || -> Result<Vec<_>> {
        let names = (27..=30).map(|day| format!("{}-201911{day}*", pipeline.enriched));
        names.map(|name| documents(&search, &name)).collect()
    };
    assert_eq!((days()?, shards(&search, &pipeline)?), (vec![1, 2, 1, 1], 2));

    let since_the_29th = (kstreams::now_millis() - START) / DAY - 1;
    command.arg("prune").env("ELASTICSEARCH_RETENTION_DAYS", since_the_29th.to_string());
    Process::run(&mut command)?;
    assert_eq!((days()?, shards(&search, &pipeline)?), (vec![0, 0, 1, 1], 1));
    Ok(())
}

#[test]
fn a_newer_template_keeps_a_users_edits_and_reaches_the_months_that_exist() -> Result<()> {
    let (pipeline, search) = set_up("elastic-newer")?;
    let name = &pipeline.enriched;
    let edits = json!({
        "settings": {"index": {"refresh_interval": "7s"}},
        "mappings": {"properties": {"label": {"type": "text"}}},
    });
    let old = json!({"index_patterns": [format!("{name}-*")], "version": 1, "template": edits});
    search.call("PUT", &format!("_index_template/{name}"), old.to_string())?;
    search.call("PUT", &format!("{name}-201911-month"), "")?;
    Process::run(search.command(&pipeline, "elastic-sink")?.arg("setup"))?;
    let mapping = search.call("GET", &format!("{name}-201911-month/_mapping"), "")?;
    assert!(mapping.to_string().contains(r#""delaySeconds":{"type":"double"}"#), "{mapping}");
    let new = search.call("GET", &format!("_index_template/{name}"), "")?;
    let new = &new["index_templates"][0]["index_template"]["template"];
    assert_eq!(new["settings"], edits["settings"]);
    let kind = |field| new["mappings"]["properties"][field]["type"].as_str();
    assert_eq!((kind("label"), kind("feed")), (Some("text"), Some("keyword")));
    Ok(())
}

#[test]
fn a_writer_that_only_knows_daily_names_fills_the_reserved_months() -> Result<()> {
    let (pipeline, search) = set_up("elastic-reserve")?;
    let mut command = search.command(&pipeline, "elastic-sink")?;
    command.arg("reserve").env("ELASTICSEARCH_TOPICS", &pipeline.enriched);
    let now = kstreams::now_millis();
    Process::run(&mut command)?;
    for day in [1, 2, 1095] {
        let name = daily_name(&pipeline.enriched, now + day * DAY)?;
        search.call("PUT", &format!("{name}/_doc/{day}"), r#"{"id": "7"}"#)?;
        assert_eq!(documents(&search, &name)?, 1);
    }
    assert_eq!(shards(&search, &pipeline)?, 37);
    Process::run(&mut command)?;
    assert_eq!(search.count(&pipeline.enriched)?, 3);
    Ok(())
}
