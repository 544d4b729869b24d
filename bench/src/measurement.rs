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

/// The figures of one run. Rates leave out the warm-up; the others cover the process's whole life.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    pub measured_records: i64,
    pub records_per_second: f64,
    pub cpu_micros_per_record: f64,
    pub total_cpu_seconds: f64,
    pub peak_memory_mib: f64,
    pub first_record_seconds: f64,
}

/// What a job had done and used, just after one of its commits.
#[derive(Clone, Copy)]
struct Sample {
    records: i64,
    seconds: f64,
    cpu_seconds: f64,
}

struct Run {
    job: Process,
    input: Offsets,
    started: Instant,
}

/// Runs `command` until it has committed all of the pipeline's positions, then stops it.
pub fn measure(pipeline: &Pipeline, mut command: Command, warm_up: u32) -> Result<Measurement> {
    wake_transaction_coordinator(pipeline)?;
    let input = pipeline.offsets(&pipeline.positions)?;
    let end = input.end()?;
    ensure!(input.consumed()? == 0, "the group {} has run before", pipeline.name);

    let started = Instant::now();
    let mut run = Run { job: Process::spawn(&mut command)?, input, started };
    let first = run.sample_at(1)?;
    let warm = run.sample_at(warm_up.into())?;
    let last = run.sample_at(end)?;
    let peak_kib = run.statistics()?.status()?.vmhwm.context("the kernel gives no peak memory")?;
    run.job.stop()?;
    let figures = summarize(first, warm, last, peak_kib)?;
    let Measurement { cpu_micros_per_record, peak_memory_mib, .. } = figures;
    eprintln!("  {cpu_micros_per_record:.2} µs of CPU a record, {peak_memory_mib:.0} MiB");
    Ok(figures)
}

/// A new broker creates its transaction log at first use, which no contender should pay for.
fn wake_transaction_coordinator(pipeline: &Pipeline) -> Result<()> {
    let mut config = pipeline.servers.connection()?.client_config();
    let producer: BaseProducer = config.set("transactional.id", "rtd-bench").create()?;
    Ok(producer.init_transactions(Duration::from_secs(60))?)
}

impl Run {
    /// Waits until at least `wanted` records are committed.
    fn sample_at(&mut self, wanted: i64) -> Result<Sample> {
        let mut records = self.input.consumed()?;
        while records < wanted {
            // One wait for each commit, so that only a stall runs out of patience.
            let before = records;
            wait_until("the job commits", || {
                self.job.ensure_running()?;
                records = self.input.consumed()?;
                Ok(records > before)
            })?;
        }
        let times = self.statistics()?.stat()?;
        let cpu_seconds = (times.utime + times.stime) as f64 / procfs::ticks_per_second() as f64;
        Ok(Sample { records, seconds: self.started.elapsed().as_secs_f64(), cpu_seconds })
    }

    fn statistics(&self) -> Result<procfs::process::Process> {
        Ok(procfs::process::Process::new(self.job.id().try_into()?)?)
    }
}

fn summarize(first: Sample, warm: Sample, last: Sample, peak_kib: u64) -> Result<Measurement> {
    let measured_records = last.records - warm.records;
    let cpu_seconds = last.cpu_seconds - warm.cpu_seconds;
    ensure!(
        measured_records > 0 && cpu_seconds > 0.0,
        "the job finished within its warm-up: raise --records"
    );
    Ok(Measurement {
        measured_records,
        records_per_second: measured_records as f64 / (last.seconds - warm.seconds),
        cpu_micros_per_record: cpu_seconds * 1e6 / measured_records as f64,
        total_cpu_seconds: last.cpu_seconds,
        peak_memory_mib: peak_kib as f64 / 1024.0,
        first_record_seconds: first.seconds,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Sample = Sample { records: 10, seconds: 2.0, cpu_seconds: 3.0 };
    const WARM: Sample = Sample { records: 1000, seconds: 5.0, cpu_seconds: 8.0 };

    #[test]
    fn rates_leave_out_the_warm_up() {
        let last = Sample { records: 5000, seconds: 7.0, cpu_seconds: 9.0 };
        let figures = summarize(FIRST, WARM, last, 2048).unwrap();
        assert_eq!((figures.records_per_second, figures.cpu_micros_per_record), (2000.0, 250.0));
        assert_eq!((figures.first_record_seconds, figures.peak_memory_mib), (2.0, 2.0));
    }

    #[test]
    fn a_run_that_ends_within_its_warm_up_gives_no_figures() {
        assert!(summarize(FIRST, WARM, WARM, 2048).is_err());
    }
}
