//! State of ten times the memory that may hold it, beside Kafka Streams with the same budget.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use kstreams::RawRecord;
use kstreams::kafka::Writer;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rtd_e2e::Pipeline;
use serde_json::json;

use super::Report;
use crate::backlog::{Plan, Run, Share, work_off};
use crate::contenders;
use crate::journal::Journal;
use crate::options::{Engine, Options, Suite};
use crate::results::Results;
use crate::table::{self, MEMORY, Row, SPEED, Target};

const VALUE_BYTES: usize = 500;
const PLAN: Plan = Plan { settling: Duration::from_millis(300), share: Share::All };

pub fn run(options: &Options, journal: &mut Journal) -> Result<Report> {
    let budget = (options.budget_mib as usize) << 20;
    let (input, keys) = (contenders::pipeline()?, (10 * budget).div_ceil(VALUE_BYTES));
    eprintln!("state: loading {keys} keys");
    let expected = load(&input, keys)?;
    let mut runs = BTreeMap::<_, Vec<_>>::new();
    for round in 1..=options.rounds {
        for engine in options.ours_and_streams(round) {
            let name = format!("state, round {round}: {engine}");
            eprintln!("{name}");
            let pipeline = contenders::reading(&input)?;
            let mut command = contenders::job(engine, &pipeline, "state", options)?;
            command.env("STATE_BUDGET_BYTES", budget.to_string()).env("COMMIT_INTERVAL_MS", "1000");
            let run = work_off(engine, &pipeline, command, PLAN, options).context(name.clone())?;
            if round == 1 {
                expected.check(&pipeline).context(name.clone())?;
            }
            journal.note(&name, &run)?;
            runs.entry(engine).or_default().push(run);
        }
        journal.keep(Suite::State, report(&runs, keys, options))?;
    }
    Ok(report(&runs, keys, options))
}

/// A key and a value that do not compress, and come in no order.
pub fn row(number: usize, value_bytes: usize) -> ([u8; 8], Vec<u8>) {
    let (mut random, mut value) = (ChaCha8Rng::seed_from_u64(number as u64), vec![0; value_bytes]);
    random.fill(&mut value[..]);
    (key(number), value)
}

/// An odd factor gives each number a key of its own.
fn key(number: usize) -> [u8; 8] {
    (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_be_bytes()
}

/// Each key's value, and then as many visits to keys at random.
fn load(input: &Pipeline, keys: usize) -> Result<Results> {
    let (mut writer, now) = (Writer::new(&input.servers.connection()?)?, kstreams::now_millis());
    let (mut random, mut visits) = (ChaCha8Rng::seed_from_u64(1), vec![0u8; keys]);
    let visited: Vec<_> = (0..keys).map(|_| random.random_range(0..keys)).collect();
    visited.iter().for_each(|&number| visits[number] = visits[number].wrapping_add(1));
    let mut expected = Results::table();
    for (number, visits) in visits.into_iter().enumerate() {
        let (key, mut value) = row(number, VALUE_BYTES);
        writer.send(&RawRecord::new(&input.positions, key, value.clone(), now))?;
        value[0] = value[0].wrapping_add(visits);
        expected.add(&key, &value);
    }
    for number in visited {
        writer.send(&RawRecord::new(&input.positions, key(number), [0], now))?;
    }
    writer.flush()?;
    Ok(expected)
}

fn report(runs: &BTreeMap<Engine, Vec<Run>>, keys: usize, options: &Options) -> Report {
    let row = |name, figure: fn(&Run) -> f64| {
        Row::versus(name, format!("{keys} keys"), Engine::Streams, runs, figure)
    };
    let speed = row(SPEED, Run::records_per_cpu_second).map(|it| it.aiming(Target::AtLeast(3.0)));
    let figures =
        json!({ "state_vs_streams": speed.as_ref().map(|it| it.ratio.median), "state": runs });
    let rows = [
        speed,
        row("Records per second", |run| run.records as f64 / run.seconds),
        row(MEMORY, |run| run.peak_memory_mib).map(|it| it.aiming(Target::AtMost(0.2))),
    ];
    let heading = format!(
        "{} MiB of state with a budget of {} MiB. Each key is written, and then as many are updated \
         at random.\nMedians, with their range.",
        10 * options.budget_mib,
        options.budget_mib
    );
    table::report(&heading, &rows.into_iter().flatten().collect::<Vec<_>>(), figures, options)
}
