//! Feeds the same random input to each operator in kstreams and in Kafka Streams'
//! `TopologyTestDriver`, and compares the keys, values and timestamps that each record causes.

mod cases;
mod edges;
mod tables;
mod topologies;

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use kstreams::Record;
use kstreams::testing::TestDriver;
use serde::Deserialize;

use crate::cases::Case;
use crate::topologies::{TEXT, Text, show};

const DIFFERENCES_SHOWN: usize = 5;
/// The operators whose nodes have the same names in both, so that `describe` must agree too.
const SAME_DESCRIPTION: &[&str] =
    &["filter", "map", "map_values", "select_key", "flat_map", "flat_map_values", "peek", "merge"];

#[derive(Parser)]
#[command(name = "./x conformance")]
struct Options {
    /// Decides all of the input
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many cases to run, spread evenly over the operators
    #[arg(long, default_value_t = 2000)]
    cases: u64,
    /// Only the operators whose name starts with this
    #[arg(long, default_value = "")]
    only: String,
}

#[derive(Deserialize)]
struct Outcome {
    description: String,
    /// For each input, the key, value and timestamp of each output. A side effect has the time -1,
    /// and a key in another topic than `out` has that topic's name in front.
    steps: Vec<Vec<(Text, Text, i64)>>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let operators: Vec<_> =
        cases::operators().into_iter().filter(|name| name.starts_with(&options.only)).collect();
    ensure!(!operators.is_empty() && options.cases > 0, "that leaves no case to run");

    let class_path = std::env::var("PEER_CLASSPATH").context("run this through ./x conformance")?;
    let mut peer = Command::new("java")
        .args([
            "-XX:TieredStopAtLevel=1",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
            "-cp",
            &class_path,
            "kstreams.conformance.Oracle",
        ])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot start java")?;
    let mut requests = peer.stdin.take().context("no pipe to the peer")?;
    let mut replies = BufReader::new(peer.stdout.take().context("no pipe from the peer")?).lines();

    let (mut differing, mut inputs, mut outputs) = (0, 0, 0);
    for (number, operator) in (0..options.cases).zip(operators.iter().cycle()) {
        let case = Case::random(operator, options.seed, number);
        writeln!(requests, "{}", serde_json::to_string(&case)?)?;
        let ours = run(&case).with_context(|| format!("case {number}, {operator}"))?;
        let theirs: Outcome =
            serde_json::from_str(&replies.next().context("the peer has stopped")??)?;
        (inputs, outputs) =
            (inputs + case.inputs.len(), outputs + theirs.steps.iter().flatten().count());
        if let Some(difference) = difference(&case, ours, theirs) {
            differing += 1;
            println!("case {number}, {operator}, differs");
            if differing <= DIFFERENCES_SHOWN {
                println!("{difference}");
            }
        }
    }
    drop(requests);
    peer.wait()?;
    println!(
        "seed {}: {} operators, {inputs} records in, {outputs} out",
        options.seed,
        operators.len()
    );
    println!("{} of {} cases agree", options.cases - differing as u64, options.cases);
    Ok(if differing == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn run(case: &Case) -> Result<Outcome> {
    let (report, effects) = std::sync::mpsc::channel();
    let topology = topologies::build(case, report)?;
    let driver = TestDriver::new(&topology)?;
    let mut steps = Vec::new();
    for input in &case.inputs {
        driver.input(input.topic, TEXT, TEXT).pipe_at(
            input.key.clone(),
            input.value.clone(),
            input.time,
        )?;
        let mut step: Vec<_> = effects.try_iter().map(|(key, value)| (key, value, -1)).collect();
        for topic in edges::OUTPUTS {
            for Record { key, value, timestamp, .. } in
                driver.output(topic, TEXT, TEXT).records()?
            {
                let key =
                    if topic == "out" { key } else { Some(format!("{topic} {}", show(&key))) };
                step.push((key, value, timestamp));
            }
        }
        steps.push(step);
    }
    Ok(Outcome { description: topology.describe(), steps })
}

fn difference(case: &Case, mut ours: Outcome, mut theirs: Outcome) -> Option<String> {
    if SAME_DESCRIPTION.contains(&&case.operator[..]) && ours.description != theirs.description {
        return Some(format!(
            "kstreams:\n{}Kafka Streams:\n{}",
            ours.description, theirs.description
        ));
    }
    // Kafka Streams sends an unmatched record some time after its window closes, not at once.
    if case.has_unmatched_results() {
        for outcome in [&mut ours, &mut theirs] {
            let mut all: Vec<_> = outcome.steps.iter_mut().flat_map(std::mem::take).collect();
            all.sort();
            *outcome.steps.last_mut()? = all;
        }
    }
    // Kafka Streams' foreign-key joins also delete rows that they never had.
    if case.family() == "foreign" {
        let mut rows = HashSet::new();
        for step in &mut theirs.steps {
            step.retain(|(key, value, _)| match value {
                Some(_) => {
                    rows.insert(key.clone());
                    true
                }
                None => rows.remove(key),
            });
        }
    }
    // Kafka keeps order only within a key. The sort is stable, so that order is still compared.
    for step in ours.steps.iter_mut().chain(&mut theirs.steps) {
        step.sort_by(|a, b| a.0.cmp(&b.0));
    }
    // Kafka Streams sometimes sends the same update of a sliding window twice.
    if case.has_sliding_windows() {
        theirs.steps.iter_mut().for_each(Vec::dedup);
    }
    // A row that names itself gets its own change and the answer to its request, which are equal.
    if case.operator == "foreign.self" {
        ours.steps.iter_mut().chain(&mut theirs.steps).for_each(Vec::dedup);
    }
    let step =
        (0..case.inputs.len()).find(|&step| ours.steps.get(step) != theirs.steps.get(step))?;
    let inputs = case.inputs[..=step].iter().map(|input| {
        format!("    {}\n", serde_json::json!([input.topic, input.key, input.value, input.time]))
    });
    Some(format!(
        "  size {}, advance {}, grace {}, history {}, after\n{}  kstreams:      {}\n  Kafka Streams: {}",
        case.size,
        case.advance,
        case.grace,
        case.history,
        inputs.collect::<String>(),
        serde_json::json!(ours.steps.get(step)),
        serde_json::json!(theirs.steps.get(step)),
    ))
}
