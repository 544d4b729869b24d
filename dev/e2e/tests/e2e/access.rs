//! The whole pipeline under an authorizer, with exactly the ACLs in `docs/access.md`.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::RawRecord;
use kstreams::kafka::{TopicSpec, Writer, create_topics};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rtd_e2e::v2x::tim;
use rtd_e2e::{Mosquitto, Pipeline, Process, Search, wait_until};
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
        ("topic.", &format!("topic.{}.", pipeline.name)),
        ("jpo-mec-deposit", &format!("jpo.{}", pipeline.name)),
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
        let (names, suffix) = match cells[3].strip_prefix("Each result with ") {
            Some(rest) => (results.into(), rest.split('"').nth(1).context("no suffix")?),
            None => (cells[3].replace("The results", results), ""),
        };
        for name in quoted(&names) {
            let (resource, name) = (constant(cells[2]), renamed(pipeline, name) + suffix);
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
    run_the_other_sinks(pipeline)?;
    [&mut live, &mut archive, &mut job].into_iter().try_for_each(Process::stop)?;

    let mut reset =
        start(pipeline, "rtd reset", pipeline.command("rtd")?.args(["reset", "--yes"]))?;
    reset.succeed()?;
    assert!(reset.log()?.contains("deleted topic"));
    Ok(())
}

/// `mec-sink` with buses for a plain broker, and TIMs, MAPs and SPaT for two regional ones.
fn depositor(pipeline: &Pipeline, broker: &Mosquitto) -> Result<Command> {
    let mut command = pipeline.command("mec-sink")?;
    command.env("MQTT_URL", broker.url()).env("ETX_MQTT_MULTI_BROKER_ENABLED", "true");
    command.env("KAFKA_CONSUMER_GROUP_ID", renamed(pipeline, "jpo-mec-deposit"));
    command.env("METRICS_KAFKA_TOPIC", renamed(pipeline, "topic.MecDepositMetrics"));
    for name in ["NMI", "AV"] {
        command.env(format!("{name}_MQTT_ENABLED"), "true");
        command.env(format!("{name}_MQTT_BROKER_URI"), broker.url());
    }
    for kind in ["BSM", "PSM", "SDSM"] {
        command.env(format!("DEPOSITORS_{kind}_MQTT_ENABLED"), "false");
    }
    for kind in ["Tim", "Map", "Spat"] {
        let topic = renamed(pipeline, &format!("topic.Ode{kind}Json"));
        create_topics(&pipeline.servers.connection()?, &[TopicSpec::new(&topic, 1)])?;
        command.env(format!("DEPOSITORS_{}_MQTT_KAFKA_TOPIC", kind.to_uppercase()), topic);
    }
    Ok(command)
}

fn run_the_other_sinks(pipeline: &Pipeline) -> Result<()> {
    let (broker, search) = (Mosquitto::start()?, Search::new(&pipeline.servers, pipeline)?);
    let mut elastic =
        start(pipeline, "elastic-sink", &mut search.command(pipeline, "elastic-sink")?)?;
    let mut mec = start(pipeline, "mec-sink", &mut depositor(pipeline, &broker)?)?;
    let mut pubsub = pipeline.command("rtd-pubsub")?;
    pubsub.env("PUBSUB_BROKER_URL", broker.url()).env("PUBSUB_LISTEN", "0");
    let mut pubsub = start(pipeline, "rtd-pubsub", pubsub.env("AGEMO_HOME", pipeline.path("p")))?;

    let mut writer = Writer::new(&pipeline.servers.connection()?)?;
    let (tims, now) = (renamed(pipeline, "topic.OdeTimJson"), kstreams::now_millis());
    let has_records =
        |topic: &str| pipeline.committed_records(topic).is_ok_and(|it| !it.is_empty());
    // Again and again, since some groups start at the end of their topic.
    wait_until("each sink has read and written", || {
        writer.send(&RawRecord::new(&pipeline.enriched, "k", "junk", now))?;
        writer.send(&RawRecord::new(&tims, "k", tim(1), now))?;
        writer.flush()?;
        std::thread::sleep(Duration::from_secs(1));
        let mut deposited = |broker, kind| {
            let labels = format!(r#"broker="{broker}",message_type="{kind}",outcome="success""#);
            anyhow::Ok(mec.metric(&format!("mec_deposit_mqtt_outcome_total{{{labels}"))? > 0.0)
        };
        Ok(deposited("mqtt", "BUS")?
            && deposited("av", "TIM")?
            && pubsub.metric("rtd_pubsub_records_total{")? > 0.0
            && elastic.metric(r#"rtd_elastic_records_total{outcome="indexed"}"#)? > 0.0
            && has_records(&topics::rejected(&pipeline.enriched))
            && has_records(&renamed(pipeline, "topic.MecDepositMetrics")))
    })?;
    [&mut elastic, &mut mec, &mut pubsub].into_iter().try_for_each(Process::stop)
}
