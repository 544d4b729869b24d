//! The library's stateful operators beside Kafka Streams', and state far larger than its cache.

use std::collections::HashMap;
use std::process::Command;

use anyhow::{Result, ensure};
use kstreams::kafka::{TopicSpec, Writer, create_topics};
use kstreams::{Config, RawRecord};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rtd_e2e::Pipeline;
use serde_json::json;

use super::Report;
use crate::agreement::compare;
use crate::comparison::Comparison;
use crate::contenders;
use crate::measurement::{Span, measure};
use crate::options::Options;

const KEYS: u32 = 10_000;
/// So that a key has 30 records in each one-minute window.
const RECORDS_PER_MILLISECOND: u32 = 5;
const STATE_VALUE_BYTES: usize = 500;
const MIB: f64 = (1 << 20) as f64;

pub fn run(options: &Options) -> Result<Report> {
    let span = options.span();
    let (input, records) = (contenders::pipeline()?, span.end);
    eprintln!("operators: loading the input");
    load_events(&input, records)?;
    let mut report = Report { text: String::new(), figures: serde_json::Map::new() };
    for (job, title) in
        [("window", "Final sums in one-minute windows"), ("join", "A stream-table join")]
    {
        let (ours, theirs) = (contenders::reading(&input)?, contenders::reading(&input)?);
        eprintln!("{job}: running Kafka Streams");
        let their_figures =
            measure(&theirs, contenders::kafka_streams(&theirs, job, options)?, span)?;
        eprintln!("{job}: running kstreams");
        let our_figures = measure(&ours, our_job(&ours, job)?, span)?;
        let results = if job == "window" {
            compare_as_sets(&ours, &theirs)?
        } else {
            compare_in_order(&ours, &theirs)?
        };
        ensure!(results > 0, "neither job wrote anything: raise --records");
        let comparison = Comparison::new(our_figures, their_figures);
        report.text += &format!(
            "{title}, over {records} records of {KEYS} keys.\nOutputs agree: {results} results.\n\n{comparison}\n"
        );
        report.figures.insert(job.into(), json!(comparison));
    }
    Ok(report)
}

/// The budget covers the caches and RocksDB. The rest of the process is measured on the same number
/// of records with few keys.
pub fn run_large_state() -> Result<Report> {
    let defaults = Config::new("", "");
    let budget = (defaults.cache_bytes + defaults.rocksdb_bytes) as f64 / MIB;
    let keys = (10 * defaults.cache_bytes).div_ceil(STATE_VALUE_BYTES) as u32;
    let (small, large) = (peak_with_state(1000, 2 * keys)?, peak_with_state(keys, 2 * keys)?);
    let (state, growth) = ((keys as usize * STATE_VALUE_BYTES) as f64 / MIB, large - small);
    let verdict = if growth <= budget { "within" } else { "OVER" };
    Ok(Report {
        text: format!(
            "{state:.0} MiB of state in {keys} keys, each written once and then read back at random.\n\
             Peak memory: {large:.0} MiB, against {small:.0} MiB with 1000 keys. \
             The difference, {growth:.0} MiB, is {verdict} the budget of {budget:.0} MiB.\n"
        ),
        figures: serde_json::Map::from_iter([(
            "large_state".into(),
            json!({ "state_mib": state, "peak_memory_mib": large, "baseline_memory_mib": small, "budget_mib": budget }),
        )]),
    })
}

fn peak_with_state(keys: u32, records: u32) -> Result<f64> {
    eprintln!("state: {keys} keys");
    let ours = contenders::pipeline()?;
    let (mut writer, mut random) =
        (Writer::new(&ours.servers.connection()?)?, ChaCha8Rng::seed_from_u64(1));
    let value_of = |key: u32| {
        let mut value = vec![0; STATE_VALUE_BYTES];
        ChaCha8Rng::seed_from_u64(key.into()).fill(&mut value[..]);
        value
    };
    for number in 0..records {
        // Later values differ, so the output shows whether the first was remembered.
        let (key, seed) =
            if number < keys { (number, number) } else { (random.random_range(0..keys), number) };
        writer.send(&RawRecord::new(
            &ours.positions,
            key.to_string(),
            value_of(seed),
            kstreams::now_millis(),
        ))?;
    }
    writer.flush()?;
    let figures = measure(&ours, our_job(&ours, "state")?, Span { warm_up: 1, end: records })?;
    let mut checked = 0;
    for record in ours.read(&ours.enriched)? {
        let RawRecord { key, value, .. } = record?;
        let key = String::from_utf8(key.unwrap_or_default())?.parse()?;
        ensure!(value == Some(value_of(key)), "key {key} lost its first value");
        checked += 1;
    }
    ensure!(checked == records, "{checked} results for {records} records");
    Ok(figures.peak_memory_mib)
}

fn our_job(pipeline: &Pipeline, job: &str) -> Result<Command> {
    let mut command = pipeline.command("kstreams-job")?;
    command.arg(job);
    Ok(command)
}

/// A row for each key, then events of random keys, up to a second out of order.
fn load_events(pipeline: &Pipeline, records: u32) -> Result<()> {
    let (connection, table) =
        (pipeline.servers.connection()?, format!("{}-table", pipeline.positions));
    create_topics(
        &connection,
        &[TopicSpec::new(&table, pipeline.partitions).set("retention.ms", "-1")],
    )?;
    let start = kstreams::now_millis() - i64::from(records / RECORDS_PER_MILLISECOND);
    let (mut writer, mut random) = (Writer::new(&connection)?, ChaCha8Rng::seed_from_u64(1));
    for key in 0..KEYS {
        writer.send(&RawRecord::new(
            &table,
            format!("key-{key}"),
            format!("the row of key {key}"),
            start - 2000,
        ))?;
    }
    for number in 0..records {
        let time =
            start + i64::from(number / RECORDS_PER_MILLISECOND) - random.random_range(0..1000);
        let (key, value) = (random.random_range(0..KEYS), random.random_range(0..1000i64));
        writer.send(&RawRecord::new(
            &pipeline.positions,
            format!("key-{key}"),
            value.to_be_bytes(),
            time,
        ))?;
    }
    Ok(writer.flush()?)
}

fn compare_in_order(ours: &Pipeline, theirs: &Pipeline) -> Result<usize> {
    compare(ours.read(&ours.enriched)?, theirs.read(&theirs.enriched)?, |our, their| {
        ensure!(
            (&our.value, our.timestamp) == (&their.value, their.timestamp),
            "{our:?} is not {their:?}"
        );
        Ok(())
    })
}

/// Windows that close together come out in no particular order.
fn compare_as_sets(ours: &Pipeline, theirs: &Pipeline) -> Result<usize> {
    let read = |pipeline: &Pipeline| {
        let mut results = HashMap::new();
        for record in pipeline.read(&pipeline.enriched)? {
            let RawRecord { key, value, timestamp, .. } = record?;
            ensure!(
                results.insert(key, (value, timestamp)).is_none(),
                "{} has a window twice",
                pipeline.enriched
            );
        }
        Ok(results)
    };
    let (our, their) = (read(ours)?, read(theirs)?);
    ensure!(our == their, "the windows differ: {} of ours, {} of theirs", our.len(), their.len());
    Ok(our.len())
}
