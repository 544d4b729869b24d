//! Measures a job from its start until it has worked off input that is already in Kafka.
//!
//! A job with several stages can be far ahead in its input and behind in a repartition topic, so only
//! a whole run shows what a record costs. A JVM therefore warms up on a run of its own.

mod progress;

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rtd_e2e::{Pipeline, Process, wait_until};
use serde::Serialize;

use crate::contenders;
use crate::measurement::{next_commit, wake_transaction_coordinator};
use crate::options::{Engine, Options};
use crate::usage::Usage;
pub use progress::Watch;

const PAUSE: Duration = Duration::from_millis(100);
/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);
/// With fewer, the start of a job would be much of its cost.
const FEWEST_RECORDS: i64 = 400_000;

#[derive(Clone, Copy)]
pub struct Plan {
    /// How long a job that has read everything must write nothing, to count as done.
    pub settling: Duration,
    pub share: Share,
}

/// How much of the input's end a job reads. Less than all needs partitions of equal length.
#[derive(Clone, Copy)]
pub enum Share {
    All,
    Records(i64),
    /// For a JVM: what it can read in about this time, at the pace of its warm-up.
    Time(Duration),
}

#[derive(Clone, Debug, Serialize)]
pub struct Run {
    /// The records at the start of the input that it did not read.
    pub skipped: i64,
    pub records: i64,
    pub seconds: f64,
    /// Without a JVM's compiler threads.
    pub cpu_micros_per_record: f64,
    pub compiler_cpu_seconds: f64,
    /// Unknown unless the broker is local.
    pub broker_cpu_micros_per_record: Option<f64>,
    pub peak_memory_mib: f64,
}

impl Run {
    pub fn records_per_cpu_second(&self) -> f64 {
        1e6 / self.cpu_micros_per_record
    }
}

#[derive(Clone, Copy)]
struct Sample {
    at: Instant,
    job: f64,
    compiler: f64,
    broker: Option<f64>,
}

impl Sample {
    fn take(job: &Process, options: &Options) -> Result<Self> {
        let broker = options.broker_pid_file.as_ref().and_then(|file| {
            Usage::of_id(std::fs::read_to_string(file).ok()?.trim().parse().ok()?).ok()
        });
        Ok(Self {
            at: Instant::now(),
            job: Usage::of(job)?.cpu_seconds,
            compiler: Usage::compiler_seconds(job)?,
            broker: broker.map(|usage| usage.cpu_seconds),
        })
    }
}

pub fn work_off(
    engine: Engine,
    pipeline: &Pipeline,
    mut command: Command,
    plan: Plan,
    options: &Options,
) -> Result<Run> {
    wake_transaction_coordinator(pipeline)?;
    let watch = Watch::new(pipeline)?;
    let end = watch.input.end()?;
    let skip = |rate: f64| {
        let wanted = match plan.share {
            Share::All => return Ok(0),
            Share::Records(records) => records,
            Share::Time(time) => (rate * time.as_secs_f64()) as i64,
        };
        let partitions = i64::from(pipeline.partitions);
        let offset = (end - wanted.max(FEWEST_RECORDS)).max(0) / partitions;
        watch.start_at(&pipeline.positions, &vec![offset; partitions as usize])?;
        anyhow::Ok(offset * partitions)
    };
    // The rehearsal's topics stay until the end, since deleting them is work for the broker.
    let (skipped, mut job, _rehearsal) = if engine == Engine::Kstreams {
        (skip(f64::INFINITY)?, Process::spawn(&mut command)?, None)
    } else {
        let (rehearsal, go) = (contenders::reading(pipeline)?, pipeline.path("go"));
        command.env("WARM_UP_ID", &rehearsal.name).env("WARM_UP_TOPIC", &rehearsal.enriched);
        let mut job = Process::spawn(command.env("GO_FILE", &go))?;
        let rate = warm_up(&mut job, &rehearsal, Duration::from_secs(options.warm_up_seconds))?;
        let skipped = skip(rate)?;
        // Renamed, so that the peer never sees it empty.
        std::fs::write(pipeline.path("count"), (end - skipped).to_string())?;
        std::fs::rename(pipeline.path("count"), go)?;
        job.wait_for_log("the measured run has begun")?;
        (skipped, job, Some(rehearsal))
    };
    let first = Sample::take(&job, options)?;
    let last = wait_until_done(&mut job, &watch, end, plan.settling, options)?;
    let peak_memory_mib = Usage::of(&job)?.peak_mib;
    let is_open = pipeline.offsets(&pipeline.enriched)?.has_open_transaction()?;
    ensure!(!is_open, "the job seemed done, but had results to commit: is the machine busy?");
    job.stop()?;

    let (records, compiler) = (end - skipped, last.compiler - first.compiler);
    let each = |seconds: f64| seconds * 1e6 / records as f64;
    let run = Run {
        skipped,
        records,
        seconds: (last.at - first.at).as_secs_f64(),
        cpu_micros_per_record: each(last.job - first.job - compiler),
        compiler_cpu_seconds: compiler,
        broker_cpu_micros_per_record: last.broker.zip(first.broker).map(|(b, a)| each(b - a)),
        peak_memory_mib,
    };
    let Run { seconds, cpu_micros_per_record: cpu, .. } = run;
    let broker = run.broker_cpu_micros_per_record.map(|cpu| format!(" and {cpu:.2} in the broker"));
    let broker = broker.unwrap_or_default();
    eprintln!(
        "  {records} records in {seconds:.1} s, {cpu:.2} µs each{broker}, {peak_memory_mib:.0} MiB"
    );
    Ok(run)
}

/// Lets the job run for `time` from its first commit, or to the end of its input. Returns the records
/// a second that went through all of its stages.
fn warm_up(job: &mut Process, rehearsal: &Pipeline, time: Duration) -> Result<f64> {
    let watch = Watch::new(rehearsal)?;
    let end = watch.input.end()? as f64;
    let done = || anyhow::Ok(watch.input.consumed()? as f64 * watch.written()?.share_read);
    next_commit(job, &watch.input, 0)?;
    let (started, before, mut after) = (Instant::now(), done()?, 0.0);
    wait_until("the job has warmed up", || {
        std::thread::sleep(5 * PAUSE);
        job.ensure_running()?;
        after = done()?;
        Ok(after >= end || started.elapsed() >= time)
    })?;
    Ok((after - before) / started.elapsed().as_secs_f64())
}

/// Returns what had been used when the job last moved.
fn wait_until_done(
    job: &mut Process,
    watch: &Watch<'_>,
    end: i64,
    settling: Duration,
    options: &Options,
) -> Result<Sample> {
    let (mut state, mut moved) = (None, Sample::take(job, options)?);
    loop {
        std::thread::sleep(PAUSE);
        job.ensure_running()?;
        // Flink says so itself, since its last offsets come late.
        let is_read = job.log()?.contains("the input is read");
        let consumed = if is_read { end } else { watch.input.consumed()? };
        // Listing the topics costs the broker more, so it waits until the input is read.
        let written = (consumed >= end).then(|| watch.written()).transpose()?;
        let now = (consumed, written.as_ref().map(|it| (it.total, it.share_read)));
        if state.replace(now) != Some(now) {
            moved = Sample::take(job, options)?;
        } else if written.is_some_and(|it| it.share_read >= 1.0) && moved.at.elapsed() >= settling {
            return Ok(moved);
        }
        ensure!(
            moved.at.elapsed() < PATIENCE,
            "the job has stalled at {consumed} of {end} records"
        );
    }
}
