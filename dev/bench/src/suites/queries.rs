//! How long an interactive query takes, idle and under load, and what an idle job costs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use kstreams::kafka::{KafkaStreams, Writer};
use kstreams::prelude::*;
use kstreams::{Handle, RawRecord, now_millis};
use rtd_e2e::{Pipeline, Process, wait_until};
use serde_json::json;

use super::Report;
use crate::contenders;
use crate::options::Options;
use crate::statistics::{Spread, percentile};
use crate::traffic::{Traffic, past_reports};

const KEYS: u32 = 10_000;
const RECORDS_PER_SECOND: u32 = 10_000;
const QUERIES: u32 = 100;
/// Before each query: long enough for an idle worker to be asleep, and out of step with commits.
const GAP: Duration = Duration::from_millis(73);
/// After its last record, a job saves its state and slows its surveys.
const SETTLING: Duration = Duration::from_secs(15);
const IDLE_ROUND: Duration = Duration::from_secs(12);

pub fn run(options: &Options) -> Result<Report> {
    let [idle, busy] = query_millis(options.rounds)?;
    let [cpu, wake_ups] = idle_cost(options.rounds)?;
    let text = format!(
        "A get from {KEYS} keys on Kafka, in ms:\n\n\
         | Job | Median | p99 |\n|---|---|---|\n\
         | Idle | {:.3} | {:.3} |\n\
         | At {RECORDS_PER_SECOND} records/s | {:.1} | {:.1} |\n\n\
         An idle rtd-stream takes {cpu:.3}% of a core, and its threads wake {wake_ups} times a second.\n",
        idle[0], idle[1], busy[0], busy[1],
    );
    let figures = json!({
        "idle_get_ms": { "p50": idle[0], "p99": idle[1] },
        "busy_get_ms": { "p50": busy[0], "p99": busy[1] },
        "idle_cpu_percent": cpu,
        "idle_wake_ups_per_second": wake_ups,
    });
    Ok(Report { text, figures: [("queries".into(), figures)].into_iter().collect() })
}

/// The median and the 99th percentile, when idle and when busy.
fn query_millis(rounds: u32) -> Result<[[Spread; 2]; 2]> {
    let (pipeline, builder) = (contenders::pipeline()?, StreamsBuilder::new());
    let counts = Store::persistent("counts", Utf8, Long);
    let input = builder.stream(&pipeline.positions, Consumed::with(Utf8, Utf8));
    input.group_by_key(Grouped::with(Utf8, Utf8)).count(&counts);
    let connection = pipeline.servers.connection()?;
    let config = Config::new(&pipeline.name, pipeline.path("state"));
    let streams = KafkaStreams::start(&builder.build()?, &config, &connection)?;
    let mut writer = Writer::new(&connection.set("linger.ms", "5"))?;
    (0..KEYS).try_for_each(|number| writer.send(&record(&pipeline, number)))?;
    writer.flush()?;
    wait_until("the job has caught up", || Ok(streams.is_caught_up()?))?;

    let measure = || {
        let rounds = (0..rounds).map(|_| time_gets(&streams.handle(), &counts));
        let rounds = rounds.collect::<Result<Vec<_>>>()?;
        anyhow::Ok([50, 99].map(|rank| Spread::of(rounds.iter().map(|it| percentile(it, rank)))))
    };
    let (idle, is_done) = (measure()?, AtomicBool::new(false));
    let busy = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            let started = Instant::now();
            (0..).take_while(|_| !is_done.load(Ordering::Relaxed)).try_for_each(|number| {
                let due = Duration::from_secs(number.into()) / RECORDS_PER_SECOND;
                std::thread::sleep(due.saturating_sub(started.elapsed()));
                writer.send(&record(&pipeline, number))
            })
        });
        let busy = measure();
        is_done.store(true, Ordering::Relaxed);
        load.join().map_err(|_| anyhow!("the producer panicked"))??;
        busy
    })?;
    streams.close()?;
    Ok([idle, busy])
}

fn record(pipeline: &Pipeline, number: u32) -> RawRecord {
    RawRecord::new(&pipeline.positions, (number % KEYS).to_string(), "x", now_millis())
}

/// In milliseconds, sorted.
fn time_gets(handle: &Handle, counts: &Store<String, i64>) -> Result<Vec<f64>> {
    let time = |number: u32| {
        std::thread::sleep(GAP + Duration::from_millis((number % 29).into()));
        let (key, started) = ((number * 97 % KEYS).to_string(), Instant::now());
        ensure!(handle.get(counts, key)?.is_some(), "a key is missing");
        Ok(started.elapsed().as_secs_f64() * 1000.0)
    };
    let mut times = (0..QUERIES).map(time).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times)
}

/// Percent of a core, and wake-ups a second, of `rtd-stream` at its defaults after its input ends.
fn idle_cost(rounds: u32) -> Result<[Spread; 2]> {
    let pipeline = contenders::pipeline()?;
    Traffic::new(&pipeline, Duration::from_millis(100))?.load(past_reports(500).take(1000))?;
    let mut job = Process::spawn(&mut pipeline.command("rtd-stream")?)?;
    pipeline.wait_for(&mut job)?;
    std::thread::sleep(SETTLING);
    let round = |_| {
        let (before, started) = (scheduled(&job)?, Instant::now());
        std::thread::sleep(IDLE_ROUND);
        let (after, seconds) = (scheduled(&job)?, started.elapsed().as_secs_f64());
        // A thread that has begun or ended meanwhile is left out.
        let both =
            after.iter().filter_map(|now| Some((now, before.iter().find(|it| it.0 == now.0)?)));
        let (nanos, runs) =
            both.fold((0, 0), |sum, (now, was)| (sum.0 + now.1 - was.1, sum.1 + now.2 - was.2));
        Ok([nanos as f64 / 1e7 / seconds, runs as f64 / seconds])
    };
    let rounds = (0..rounds).map(round).collect::<Result<Vec<_>>>()?;
    job.stop()?;
    Ok([0, 1].map(|figure| Spread::of(rounds.iter().map(|round| round[figure]))))
}

/// Each thread's id, its nanoseconds on a core, and how often it was put there. The process's own
/// times count in steps of 10 ms, which is too coarse.
fn scheduled(job: &Process) -> Result<Vec<(i32, u64, u64)>> {
    let threads = procfs::process::Process::new(job.id().try_into()?)?.tasks()?.flatten();
    let read = |thread: procfs::process::Task| {
        thread.schedstat().ok().map(|it| (thread.tid, it.sum_exec_runtime, it.pcount))
    };
    Ok(threads.filter_map(read).collect())
}
