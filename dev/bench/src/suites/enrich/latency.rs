//! The delay from when a position is due to be written until a `read_committed` consumer has its
//! result, under steady load.

use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use kstreams::kafka::{Reader, Start};
use kstreams::now_millis;
use rtd_e2e::{Pipeline, Process};

use super::table::{KAFKA_STREAMS, Row, Target};
use crate::contenders;
use crate::options::Options;
use crate::statistics::percentile;
use crate::traffic::{Traffic, past_reports};

const VEHICLES: u32 = 1000;
const RECORDS_PER_SECOND: u32 = 10_000;
const ROUND_MILLIS: i64 = 8000;
/// Of the usual warm-up. A first, unmeasured round follows it.
const WARM_UP_DIVISOR: usize = 2;

pub fn run(options: &Options) -> Result<Row> {
    eprintln!("latency: kstreams");
    let pipeline = contenders::pipeline()?;
    let ours = delays(&pipeline, contenders::kstreams(&pipeline)?, options)?;
    eprintln!("latency: {KAFKA_STREAMS}");
    let pipeline = contenders::pipeline()?;
    let theirs =
        delays(&pipeline, contenders::kafka_streams(&pipeline, "enrich", options)?, options)?;
    let figure = "p99 latency at 10,000 records/s (ms)";
    Ok(Row::new(figure, VEHICLES, KAFKA_STREAMS, Target::AtMost(1.0), ours.into_iter().zip(theirs)))
}

/// The 99th percentile of each round.
fn delays(pipeline: &Pipeline, mut command: Command, options: &Options) -> Result<Vec<f64>> {
    let mut reports = past_reports(VEHICLES as usize);
    let mut traffic = Traffic::new(pipeline, Duration::from_millis(5))?;
    traffic.load(reports.by_ref().take(options.warm_up as usize / WARM_UP_DIVISOR + 1))?;
    let mut job = Process::spawn(&mut command)?;
    pipeline.wait_for(&mut job)?;

    let mut reader = Reader::open(&pipeline.servers.connection()?, &pipeline.enriched, Start::End)?;
    let mut round = || {
        let (end, mut millis) = (now_millis() + ROUND_MILLIS, Vec::new());
        // A stall at the end of a round is waited out, so that its delay is counted.
        while millis.last().is_none_or(|(at, _)| *at < end) {
            match reader.poll(Duration::from_secs(1))? {
                Some(record) => millis.push((now_millis(), record.timestamp)),
                None => job.ensure_running()?,
            }
            ensure!(now_millis() < end + 10 * ROUND_MILLIS, "the job has stalled");
        }
        let mut millis: Vec<_> = millis.into_iter().map(|(at, due)| at - due).collect();
        millis.sort_unstable();
        let [p50, p99] = [50, 99].map(|percent| percentile(&millis, percent));
        eprintln!("  {} results: p50 {p50} ms, p99 {p99} ms", millis.len());
        Ok(p99 as f64)
    };
    let p99s = traffic.during(reports.map(|report| (report, None)), RECORDS_PER_SECOND, || {
        round()?;
        (0..options.enrich.rounds).map(|_| round()).collect()
    })?;
    job.stop()?;
    Ok(p99s)
}
