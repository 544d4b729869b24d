//! A job that asks an HTTP service about each record, on one thread at default settings.

use std::time::{Duration, Instant};

use anyhow::Result;
use axum::extract::Path;
use axum::routing::get;
use clap::value_parser;
use kstreams::kafka::{Reader, Start, Writer};
use kstreams::{RawRecord, now_millis};
use rtd_e2e::{Pipeline, Process, WebService, wait_until};
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::contenders;
use crate::journal::Journal;
use crate::measurement::wake_transaction_coordinator;
use crate::options::{Engine, Options};
use crate::results::Results;
use crate::statistics::Spread;
use crate::usage::Usage;

const LATENCY: Duration = Duration::from_millis(20);
const KEYS: i64 = 10_000;
const TARGET: f64 = 10_000.0;

#[derive(Debug, clap::Args)]
pub struct CallsOptions {
    /// Records in each round of the async suite
    #[arg(long, value_name = "N", default_value = "300000", value_parser = value_parser!(i64).range(1000..))]
    calls: i64,
}

#[derive(Serialize)]
struct Run {
    records_per_second: f64,
    cpu_micros_per_record: f64,
    peak_memory_mib: f64,
}

pub fn run(options: &Options, journal: &mut Journal) -> Result<Report> {
    let echo = async |Path(number): Path<String>| {
        tokio::time::sleep(LATENCY).await;
        number
    };
    let service = WebService::start(axum::Router::new().route("/{number}", get(echo)))?;
    let (input, count) = (contenders::pipeline()?, options.calls.calls);
    let (mut writer, mut expected) =
        (Writer::new(&input.servers.connection()?)?, Results::stream());
    for number in 0..count {
        let key = (number % KEYS).to_be_bytes();
        writer.send(&RawRecord::new(&input.positions, key, number.to_be_bytes(), now_millis()))?;
        expected.add(&key, number.to_string().as_bytes());
    }
    writer.flush()?;

    let mut runs = Vec::new();
    for round in 1..=options.rounds {
        let (name, pipeline) = (format!("async, round {round}"), contenders::reading(&input)?);
        eprintln!("{name}");
        let run = work_off(&pipeline, &service, options)?;
        expected.check(&pipeline)?;
        journal.note(&name, &run)?;
        runs.push(run);
    }
    Ok(report(&runs, options))
}

/// Times it from the job's launch until the last result is committed.
fn work_off(pipeline: &Pipeline, service: &WebService, options: &Options) -> Result<Run> {
    wake_transaction_coordinator(pipeline)?;
    let count = options.calls.calls;
    let mut results =
        Reader::open(&pipeline.servers.connection()?, &pipeline.enriched, Start::Beginning)?;
    let mut command = contenders::job(Engine::Kstreams, pipeline, "async", options)?;
    let (started, mut seen) = (Instant::now(), 0);
    let mut job = Process::spawn(command.env("SERVICE_URL", &service.url))?;
    while seen < count {
        wait_until("another result is committed", || {
            job.ensure_running()?;
            Ok(results.poll(Duration::from_millis(100))?.is_some())
        })?;
        seen += 1;
    }
    let (seconds, usage) = (started.elapsed().as_secs_f64(), Usage::of(&job)?);
    job.stop()?;
    Ok(Run {
        records_per_second: count as f64 / seconds,
        cpu_micros_per_record: usage.cpu_seconds * 1e6 / count as f64,
        peak_memory_mib: usage.peak_mib,
    })
}

fn report(runs: &[Run], options: &Options) -> Report {
    let spread = |figure: fn(&Run) -> f64| Spread::of(runs.iter().map(figure));
    let (rate, cpu) = (spread(|it| it.records_per_second), spread(|it| it.cpu_micros_per_record));
    let (memory, count) = (spread(|it| it.peak_memory_mib), options.calls.calls);
    let mut text = format!(
        "{count} calls to a service that takes {LATENCY:?}, each result checked\n\n\
         | Records a second | CPU per record (µs) | Peak memory (MiB) |\n|--:|--:|--:|\n\
         | {rate} | {cpu} | {memory} |\n"
    );
    if options.targets {
        let verdict = if rate.median >= TARGET { "met" } else { "**missed**" };
        text += &format!("\nThe target of {TARGET} records a second is {verdict}.\n");
    }
    let figures = json!({
        "records_per_second": rate,
        "cpu_micros_per_record": cpu,
        "peak_memory_mib": memory,
    });
    Report { text, figures: [("async".to_owned(), figures)].into_iter().collect() }
}
