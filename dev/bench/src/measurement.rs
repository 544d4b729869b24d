//! Measures one job from outside, while it works through input that is already in Kafka.
//!
//! Progress is the consumer group's committed offsets. Under exactly-once those move together with
//! the output, so a record counts only once a reader could see its result.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rdkafka::producer::{BaseProducer, Producer};
use rtd_e2e::{Offsets, Pipeline, Process, wait_until};
use serde::Serialize;

use crate::usage::Usage;

/// The input records that are measured: those after the warm-up, up to the end.
#[derive(Clone, Copy)]
pub struct Span {
    pub warm_up: u32,
    pub end: u32,
}

/// The figures of one run. Rates leave out the warm-up; the others cover the process's whole life.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    pub measured_records: i64,
    /// The times that kstreams wrote its state to RocksDB during them. Unknown for the others.
    pub saves: Option<usize>,
    pub records_per_second: f64,
    pub cpu_micros_per_record: f64,
    /// From the first commit: up to the end, and up to a tenth of the way.
    pub cpu_micros_over_all: f64,
    pub cpu_micros_over_a_tenth: f64,
    pub total_cpu_seconds: f64,
    pub peak_memory_mib: f64,
    pub first_record_seconds: f64,
}

impl Measurement {
    pub fn records_per_cpu_second(&self) -> f64 {
        1e6 / self.cpu_micros_per_record
    }
}

/// What a job had done and used, just after one of its commits.
#[derive(Clone, Copy)]
struct Sample {
    records: i64,
    seconds: f64,
    cpu_seconds: f64,
}

/// Runs `command` until it has committed the pipeline's positions up to the span's end.
pub fn measure(pipeline: &Pipeline, mut command: Command, span: Span) -> Result<Measurement> {
    wake_transaction_coordinator(pipeline)?;
    let input = pipeline.offsets(&pipeline.positions)?;
    ensure!(input.consumed()? == 0, "the group {} has run before", pipeline.name);

    let started = Instant::now();
    let mut job = Process::spawn(command.env("RUST_LOG", "warn,kstreams::step=trace"))?;
    let (mut samples, mut records, mut saves_before) = (Vec::new(), 0, None);
    while records < span.end.into() {
        records = next_commit(&mut job, &input, records)?;
        let (seconds, cpu_seconds) =
            (started.elapsed().as_secs_f64(), Usage::of(&job)?.cpu_seconds);
        samples.push(Sample { records, seconds, cpu_seconds });
        if records >= span.warm_up.into() && saves_before.is_none() {
            saves_before = Some(saves(&job)?.unwrap_or(0));
        }
    }
    let saves = saves(&job)?.zip(saves_before).map(|(all, before)| all - before);
    let peak_mib = Usage::of(&job)?.peak_mib;
    job.stop()?;
    let figures =
        summarize(&samples, span, peak_mib).context("too few commits: raise --records")?;
    let Measurement { records_per_second: rate, cpu_micros_per_record: cpu, .. } = figures;
    let first = figures.first_record_seconds;
    eprintln!("  {rate:.0} records/s, {cpu:.2} µs each, {peak_mib:.0} MiB, first in {first:.2} s");
    Ok(Measurement { saves, ..figures })
}

/// `None` if the job logs no steps.
fn saves(job: &Process) -> Result<Option<usize>> {
    let log = job.log()?;
    Ok(log.contains("\"committed\"").then(|| log.matches("\"saved\"").count()))
}

/// Waits until more than `before` records are committed, and returns their number.
pub fn next_commit(job: &mut Process, input: &Offsets, before: i64) -> Result<i64> {
    let mut records = before;
    wait_until("the job commits", || {
        job.ensure_running()?;
        records = input.consumed()?;
        Ok(records > before)
    })?;
    Ok(records)
}

/// A new broker creates its transaction log at first use, which no contender should pay for.
pub fn wake_transaction_coordinator(pipeline: &Pipeline) -> Result<()> {
    let mut config = pipeline.servers.connection()?.client_config();
    let producer: BaseProducer = config.set("transactional.id", "rtd-bench").create()?;
    Ok(producer.init_transactions(Duration::from_secs(60))?)
}

fn summarize(samples: &[Sample], span: Span, peak_memory_mib: f64) -> Option<Measurement> {
    let (first, last) = (*samples.first()?, *samples.last()?);
    let after = |records: i64| samples.iter().copied().find(|sample| sample.records >= records);
    let warm = after(span.warm_up.into())?;
    let tenth = after(first.records + (last.records - first.records) / 10)?;
    let micros = |from: Sample, to: Sample| {
        let (records, seconds) = (to.records - from.records, to.cpu_seconds - from.cpu_seconds);
        (records > 0 && seconds > 0.0).then(|| seconds * 1e6 / records as f64)
    };
    let measured_records = last.records - warm.records;
    Some(Measurement {
        measured_records,
        saves: None,
        records_per_second: measured_records as f64 / (last.seconds - warm.seconds),
        cpu_micros_per_record: micros(warm, last)?,
        cpu_micros_over_all: micros(first, last)?,
        cpu_micros_over_a_tenth: micros(first, tenth)?,
        total_cpu_seconds: last.cpu_seconds,
        peak_memory_mib,
        first_record_seconds: first.seconds,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Sample = Sample { records: 500, seconds: 2.0, cpu_seconds: 3.0 };
    const WARM: Sample = Sample { records: 1500, seconds: 5.0, cpu_seconds: 7.0 };
    const SPAN: Span = Span { warm_up: 1400, end: 5500 };

    #[test]
    fn rates_leave_out_the_warm_up() {
        let last = Sample { records: 5500, seconds: 7.0, cpu_seconds: 8.0 };
        let figures = summarize(&[FIRST, WARM, last], SPAN, 2.0).unwrap();
        assert_eq!((figures.records_per_second, figures.cpu_micros_per_record), (2000.0, 250.0));
        assert_eq!((figures.cpu_micros_over_a_tenth, figures.cpu_micros_over_all), (4e3, 1e3));
        assert_eq!(figures.first_record_seconds, 2.0);
    }

    #[test]
    fn a_run_that_ends_within_its_warm_up_gives_no_figures() {
        assert!(summarize(&[FIRST, WARM], SPAN, 2.0).is_none());
    }
}
