//! Nexmark's queries and a word count, from Kafka to Kafka, on kstreams, Kafka Streams and Flink.

mod batch;
mod input;
mod summary;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::value_parser;
use serde::Serialize;

use super::Report;
use crate::backlog::{Plan, Run, Share, work_off};
use crate::contenders;
use crate::journal::Journal;
use crate::options::{Engine, Options, Suite};
use input::{Input, Kind};

const ENGINES: [Engine; 3] = [Engine::Kstreams, Engine::Streams, Engine::Flink];
/// Enough to tell how many records kstreams can read in its time.
const SAMPLE: u32 = 200_000;

#[derive(Debug, clap::Args)]
pub struct NexmarkOptions {
    /// The jobs of the nexmark suite
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',')]
    #[arg(default_value = "q0,q1,q2,q3,q4,q5,q6,q7,q8,words")]
    queries: Vec<Query>,

    /// Its events. The word count has a fifth as many lines, of ten words each
    #[arg(long, value_name = "N", default_value = "10000000")]
    #[arg(value_parser = value_parser!(u32).range(10_000..=30_000_000))]
    events: u32,

    /// kstreams reads only as many of them as it can in about this time
    #[arg(long, value_name = "N", default_value = "12", value_parser = value_parser!(u32).range(1..))]
    seconds: u32,

    /// The same for each peer
    #[arg(long, value_name = "N", default_value = "6", value_parser = value_parser!(u64).range(1..))]
    peer_seconds: u64,

    /// The time between every engine's commits, and between kstreams' saves to RocksDB
    #[arg(long, value_name = "N", default_value = "1000", value_parser = value_parser!(u64).range(10..=5000))]
    commit_ms: u64,

    /// Of the nexmark suite's topics
    #[arg(long, value_name = "N", default_value = "6", value_parser = value_parser!(i32).range(1..=600))]
    partitions: i32,

    /// That process records, in each engine of the nexmark suite
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u16).range(1..=64))]
    threads: u16,

    /// Leave its input topics for the next run with this option, and print each job's command
    #[arg(long)]
    keep: bool,

    /// Do not check its results
    #[arg(long)]
    no_check: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Query {
    Q0,
    Q1,
    Q2,
    Q3,
    Q4,
    Q5,
    Q6,
    Q7,
    Q8,
    Words,
}

impl Query {
    fn input(self) -> Kind {
        if self == Self::Words { Kind::Lines } else { Kind::Events }
    }

    /// Whether results can follow the last record, when a window closes.
    fn waits_for_time(self) -> bool {
        matches!(self, Self::Q5 | Self::Q7)
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// A run for each round.
type Runs = BTreeMap<Query, BTreeMap<Engine, Vec<Run>>>;

pub fn run(options: &Options, journal: &mut Journal) -> Result<Report> {
    let NexmarkOptions { queries, .. } = &options.nexmark;
    let (mut inputs, mut runs) = (Vec::<Input>::new(), Runs::new());
    let mut our_shares = BTreeMap::new();
    // Queries and engines take turns, so that a drift in the machine's speed touches all.
    for round in 1..=options.rounds {
        for &query in queries {
            if inputs.iter().all(|input| input.kind != query.input()) {
                inputs.push(Input::load(query.input(), &options.nexmark)?);
            }
            let input = inputs.iter().find(|it| it.kind == query.input()).context("no input")?;
            for engine in ENGINES.into_iter().filter(|engine| options.runs(*engine, round)) {
                let name = format!("nexmark, {query}, round {round}: {engine}");
                eprintln!("{name}");
                let is_checked = round == 1 && !options.nexmark.no_check;
                let share = match (engine, our_shares.entry(query)) {
                    (Engine::Kstreams, Entry::Occupied(known)) => *known.get(),
                    (Engine::Kstreams, Entry::Vacant(new)) => {
                        *new.insert(our_share(query, input, options)?)
                    }
                    _ => Share::Time(Duration::from_secs(options.nexmark.peer_seconds)),
                };
                let run = run_job(query, engine, input, share, is_checked, options);
                let run = run.context(name.clone())?;
                journal.note(&name, &run)?;
                runs.entry(query).or_default().entry(engine).or_default().push(run);
                journal.keep(Suite::Nexmark, summary::report(&runs, options))?;
            }
        }
    }
    Ok(summary::report(&runs, options))
}

fn our_share(query: Query, input: &Input, options: &Options) -> Result<Share> {
    if options.nexmark.events <= SAMPLE {
        return Ok(Share::All);
    }
    let sample = Share::Records(SAMPLE.into());
    let run = run_job(query, Engine::Kstreams, input, sample, false, options)?;
    Ok(Share::Records((f64::from(options.nexmark.seconds) * run.records_per_cpu_second()) as i64))
}

fn run_job(
    query: Query,
    engine: Engine,
    input: &Input,
    share: Share,
    is_checked: bool,
    options: &Options,
) -> Result<Run> {
    let NexmarkOptions { commit_ms, threads, keep, .. } = options.nexmark;
    let pipeline = contenders::reading(&input.pipeline)?;
    let mut command = contenders::job(engine, &pipeline, &query.to_string(), options)?;
    command
        .envs(["COMMIT_INTERVAL_MS", "SAVE_INTERVAL_MS"].map(|name| (name, commit_ms.to_string())));
    command.env("NUM_STREAM_THREADS", threads.to_string());
    if keep {
        eprintln!("  {command:?}");
    }
    let commits = match engine {
        // After its last record, a timer may fire and then a checkpoint must complete.
        Engine::Flink if query == Query::Words => 2.0,
        Engine::Flink => 1.5,
        Engine::Kstreams if query.waits_for_time() => 1.5,
        _ => 0.0,
    };
    let settling = Duration::from_millis(commit_ms).mul_f64(commits) + Duration::from_millis(300);
    let run = work_off(engine, &pipeline, command, Plan { settling, share }, options)?;
    if is_checked {
        let expected = batch::results(query, &input.entries()[run.skipped as usize..]);
        eprintln!("  {} results are right", expected.check(&pipeline)?);
    }
    Ok(run)
}
