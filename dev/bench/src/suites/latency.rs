//! The delay through a repartition under steady load: from when a record is due to be written until
//! a `read_committed` consumer has its result. Each engine is taken at its best commit interval.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use kstreams::kafka::{Reader, Start, Writer};
use kstreams::{RawRecord, now_millis};
use rtd_e2e::{Pipeline, Process, wait_until};
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::backlog::Watch;
use crate::contenders;
use crate::journal::Journal;
use crate::options::{Engine, Options};
use crate::statistics::{Spread, percentile};
use crate::table::{self, MEMORY, Row, Target};
use crate::traffic::at_pace;
use crate::usage::Usage;

const RECORDS_PER_SECOND: u32 = 10_000;
/// Worked off at full speed first, so that a JVM has compiled its code.
const JVM_BACKLOG: i64 = 500_000;
const STALL_MILLIS: i64 = 60_000;

#[derive(Debug, clap::Args)]
pub struct LatencyOptions {
    /// The commit intervals that the latency suite tries
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1,10,30")]
    #[arg(value_parser = value_parser!(u64).range(1..=5000))]
    latency_commit_ms: Vec<u64>,

    /// The length of each of its rounds
    #[arg(long, value_name = "N", default_value = "4", value_parser = value_parser!(u32).range(1..=600))]
    latency_seconds: u32,
}

#[derive(Serialize)]
struct Trial {
    commit_ms: u64,
    rounds: Vec<Round>,
}

#[derive(Clone, Copy, Serialize)]
struct Round {
    p50_ms: f64,
    p99_ms: f64,
    peak_memory_mib: f64,
}

impl Trial {
    fn p99(&self) -> Spread {
        Spread::of(self.rounds.iter().map(|round| round.p99_ms))
    }
}

pub fn run(options: &Options, journal: &mut Journal) -> Result<Report> {
    let mut trials = BTreeMap::<_, Vec<_>>::new();
    for &commit_ms in &options.latency.latency_commit_ms {
        for engine in options.ours_and_streams(1) {
            let name = format!("latency, a commit every {commit_ms} ms: {engine}");
            eprintln!("{name}");
            let trial = Trial {
                commit_ms,
                rounds: measure(engine, commit_ms, options).context(name.clone())?,
            };
            journal.note(&name, &trial)?;
            trials.entry(engine).or_default().push(trial);
        }
    }
    Ok(report(&trials, options))
}

fn measure(engine: Engine, commit_ms: u64, options: &Options) -> Result<Vec<Round>> {
    let pipeline = contenders::pipeline()?;
    let mut writer = Writer::new(&pipeline.servers.connection()?.set("linger.ms", "1"))?;
    let is_jvm = engine != Engine::Kstreams;
    // Negative numbers are not measured.
    for number in if is_jvm { -JVM_BACKLOG } else { -1000 }..0 {
        send(&mut writer, &pipeline, number, now_millis())?;
    }
    writer.flush()?;
    let mut command = contenders::job(engine, &pipeline, "latency", options)?;
    let mut job = Process::spawn(command.env("COMMIT_INTERVAL_MS", commit_ms.to_string()))?;
    pipeline.wait_for(&mut job)?;
    let watch = Watch::new(&pipeline)?;
    wait_until("the repartition is read", || Ok(watch.written()?.share_read >= 1.0))?;

    let reader = Reader::open(&pipeline.servers.connection()?, &pipeline.enriched, Start::End)?;
    let mut arrivals = Arrivals { reader, job, next: 0, early: HashSet::new() };
    let send = |number, due| send(&mut writer, &pipeline, number, due);
    let rounds = at_pace(0.., RECORDS_PER_SECOND, send, || {
        arrivals.round(if is_jvm { options.warm_up_seconds as u32 } else { 1 })?;
        (0..options.rounds).map(|_| arrivals.round(options.latency.latency_seconds)).collect()
    })?;
    arrivals.job.stop()?;
    Ok(rounds)
}

fn send(writer: &mut Writer, pipeline: &Pipeline, number: i64, due: i64) -> Result<()> {
    let bytes = number.to_be_bytes();
    Ok(writer.send(&RawRecord::new(&pipeline.positions, bytes, bytes, due))?)
}

struct Arrivals {
    reader: Reader,
    job: Process,
    /// Every number below it has come.
    next: i64,
    /// Those above it that have.
    early: HashSet<i64>,
}

impl Arrivals {
    /// Lasts until each record of the next `seconds` has come, so that a stall or a loss shows.
    fn round(&mut self, seconds: u32) -> Result<Round> {
        let end = self.next + i64::from(seconds * RECORDS_PER_SECOND);
        let deadline = now_millis() + i64::from(seconds) * 1000 + STALL_MILLIS;
        let mut delays = Vec::new();
        while self.next < end {
            ensure!(now_millis() < deadline, "record {} never came", self.next);
            let Some(record) = self.reader.poll(Duration::from_secs(1))? else {
                self.job.ensure_running()?;
                continue;
            };
            let number = i64::from_be_bytes(record.value.unwrap_or_default()[..].try_into()?);
            if number >= 0 {
                ensure!(
                    number >= self.next && self.early.insert(number),
                    "record {number} came twice"
                );
                delays.push(now_millis() - record.timestamp);
            }
            while self.early.remove(&self.next) {
                self.next += 1;
            }
        }
        delays.sort_unstable();
        let [p50_ms, p99_ms] = [50, 99].map(|percent| percentile(&delays, percent) as f64);
        eprintln!("  p50 {p50_ms} ms, p99 {p99_ms} ms");
        Ok(Round { p50_ms, p99_ms, peak_memory_mib: Usage::of(&self.job)?.peak_mib })
    }
}

fn report(trials: &BTreeMap<Engine, Vec<Trial>>, options: &Options) -> Report {
    let mut heading = format!(
        "Delay through a repartition at {RECORDS_PER_SECOND} records a second, exactly once. \
         Medians, with their range."
    );
    let mut best = BTreeMap::new();
    for (engine, trials) in trials {
        let each = trials.iter().map(|it| format!("{} at {} ms", it.p99(), it.commit_ms));
        heading += &format!(
            "\nThe p99 of {engine} in ms, by commit interval: {}.",
            each.collect::<Vec<_>>().join(", ")
        );
        let trial = trials.iter().min_by(|a, b| a.p99().median.total_cmp(&b.p99().median));
        best.extend(trial.map(|trial| (*engine, trial.rounds.clone())));
    }
    let row = |name, figure: fn(&Round) -> f64| {
        Row::versus(name, "Each at its best", Engine::Streams, &best, figure)
    };
    let p99 = row("p99 latency (ms)", |it| it.p99_ms).map(|it| it.aiming(Target::AtMost(0.5)));
    let figures =
        json!({ "latency_vs_streams": p99.as_ref().map(|it| it.ratio.median), "latency": trials });
    let rows = [
        p99,
        row("p50 latency (ms)", |it| it.p50_ms),
        row(MEMORY, |it| it.peak_memory_mib).map(|it| it.aiming(Target::AtMost(0.2))),
    ];
    table::report(&heading, &rows.into_iter().flatten().collect::<Vec<_>>(), figures, options)
}
