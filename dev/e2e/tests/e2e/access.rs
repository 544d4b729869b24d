//! The whole pipeline under an authorizer, with exactly the ACLs in `docs/access.md`.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rtd_e2e::{Pipeline, Process, wait_until};
use rtd_model::topics;

use crate::confluent::python;
use crate::oauth::{unsigned_token, use_tokens_from};

const GUIDE: &str = include_str!("../../../../docs/access.md");

fn quoted(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

fn user(pipeline: &Pipeline, program: &str) -> String {
    format!("{}.{}", pipeline.name, program.replace(' ', "-"))
}

/// What a default name is in this pipeline.
fn renamed(pipeline: &Pipeline, name: &str) -> String {
    let bases = [
        (topics::ENRICHED, &pipeline.enriched),
        (topics::POSITION, &pipeline.positions),
        ("rtd-stream", &pipeline.name),
    ];
    let renamed =
        bases.iter().find_map(|(from, to)| Some(format!("{to}{}", name.strip_prefix(from)?)));
    renamed.unwrap_or_else(|| topics::beside(name, &pipeline.enriched))
}

/// The guide's table, as arguments for `grant.py`.
fn grants(pipeline: &Pipeline) -> Result<Vec<String>> {
    let results = GUIDE.lines().find(|it| it.starts_with("The results are")).context("no list")?;
    let table = GUIDE.lines().skip_while(|it| !it.starts_with("| Program |")).skip(2);
    let mut grants = Vec::new();
    for row in table.take_while(|it| it.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        let user = user(pipeline, cells[1].trim_matches('`'));
        let constant =
            |word: &str| word.replace("Id", "_Id").replace("Conf", "_Conf").to_uppercase();
        for name in quoted(&cells[3].replace("The results", results)) {
            let (resource, name) = (constant(cells[2]), renamed(pipeline, name));
            let operations = cells[4].split(", ").map(constant);
            grants.extend(operations.map(|it| format!("{user},{resource},{name},{it}")));
        }
    }
    Ok(grants)
}

/// Has `command` log in as the account of `program`, with a token file.
fn start(pipeline: &Pipeline, program: &str, command: &mut Command) -> Result<Process> {
    let (file, in_an_hour) = (pipeline.path(program), kstreams::now_millis() + 3_600_000);
    std::fs::write(&file, unsigned_token(&user(pipeline, program), in_an_hour))?;
    use_tokens_from(pipeline, command, &format!("file:{}", file.display()))?;
    Process::spawn(command)
}

/// What the broker has refused this pipeline's accounts, but for the groups that the guide excuses.
fn refusals(pipeline: &Pipeline) -> Result<BTreeSet<String>> {
    let log = std::fs::read(pipeline.servers.get("LOCAL_KAFKA_LOG")?)?;
    let log = String::from_utf8_lossy(&log);
    let account = format!("Principal = User:{}.", pipeline.name);
    let is_excused = |line: &str| {
        ["kstreams-reader", "rtd-shelf"].iter().any(|it| line.contains(&format!("LITERAL:{it} ")))
    };
    let ours = log.lines().filter_map(|line| Some(line.split_once(&account)?.1));
    Ok(ours.filter(|it| it.contains("Denied") && !is_excused(it)).map(str::to_owned).collect())
}

fn has_purged(pipeline: &Pipeline) -> Result<bool> {
    const TIMEOUT: Duration = Duration::from_secs(60);
    let client: BaseConsumer = pipeline.servers.connection()?.client_config().create()?;
    for topic in client.fetch_metadata(None, TIMEOUT)?.topics().iter().map(|it| it.name()) {
        let is_ours = topic.starts_with(&pipeline.name) && topic.ends_with("-repartition");
        if is_ours && client.fetch_watermarks(topic, 0, TIMEOUT)?.0 > 0 {
            return Ok(true);
        }
    }
    std::thread::sleep(Duration::from_secs(1));
    Ok(false)
}

#[test]
fn the_documented_acls_are_enough_for_every_program() -> Result<()> {
    let mut pipeline = Pipeline::new("acls")?;
    // Outside the application id's prefix, whose rights would cover them.
    pipeline.positions = format!("in.{}", pipeline.name);
    pipeline.enriched = format!("out.{}", pipeline.name);
    pipeline.partitions = 2;
    let grants = grants(&pipeline)?;
    python(&pipeline, "grant", &grants.iter().map(String::as_str).collect::<Vec<_>>())?;
    let outcome = run_every_program(&pipeline);
    assert_eq!(refusals(&pipeline)?, BTreeSet::new());
    outcome?;

    // The authorizer is really there, and its log is understood.
    let mut tail = pipeline.command("rtd")?;
    let mut tail = start(&pipeline, "rtd tail", tail.args(["tail", "-e", &pipeline.positions]))?;
    assert!(!tail.wait()?.success() && tail.log()?.contains("uthorization failed"));
    wait_until("the refusal is logged", || Ok(!refusals(&pipeline)?.is_empty()))
}

fn run_every_program(pipeline: &Pipeline) -> Result<()> {
    let stage = |name| start(pipeline, name, &mut pipeline.command(name)?);
    let mut job = stage("rtd-stream")?;
    let mut archive = pipeline.command("archive-sink")?;
    let mut archive =
        start(pipeline, "archive-sink", archive.env("ARCHIVE_DIR", pipeline.path("a")))?;
    start(pipeline, "rtd-feed", &mut pipeline.simulated_feed(10, 12)?)?.succeed()?;
    pipeline.wait_for(&mut job)?;
    let enriched = pipeline.committed_records(&pipeline.enriched)?.len();
    assert!(enriched > 100, "{enriched}");

    let mut live = stage("rtd-live")?;
    wait_until("the map and the archive have the results", || {
        Ok(live.metric("rtd_live_vehicles")? > 0.0
            && live.metric("rtd_live_results_total")? > 0.0
            && archive.metric(r#"rtd_archive_records_total{outcome="archived"}"#)?
                > enriched as f64)
    })?;
    let mut tail = start(pipeline, "rtd tail", pipeline.command("rtd")?.args(["tail", "-e"]))?;
    tail.succeed()?;
    assert_eq!(tail.output()?.lines().count(), enriched);
    wait_until("the job has purged a repartition topic", || has_purged(pipeline))?;
    [&mut live, &mut archive, &mut job].into_iter().try_for_each(Process::stop)?;

    let mut reset =
        start(pipeline, "rtd reset", pipeline.command("rtd")?.args(["reset", "--yes"]))?;
    reset.succeed()?;
    assert!(reset.log()?.contains("deleted topic"));
    Ok(())
}
