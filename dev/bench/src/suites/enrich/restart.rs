//! From SIGKILL to the next committed record, for a job with large state under steady load.

use std::collections::HashSet;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::{Pipeline, Process};
use rtd_model::BusPositionSpeed;

use crate::contenders;
use crate::measurement::next_commit;
use crate::options::{Engine, Options};
use crate::table::{Row, Target};
use crate::traffic::{Traffic, past_reports};

const RECORDS_PER_SECOND: u32 = 10_000;
/// Half of our checkpoint interval, so that the changelog has an average tail to replay.
const RUNNING_TIME: Duration = Duration::from_secs(5);
/// For a commit that the broker already had, which must not count for the new process.
const SETTLING_TIME: Duration = Duration::from_millis(100);

pub fn run(options: &Options) -> Result<Option<Row>> {
    let (keys, rounds) = (options.enrich.restart_keys, options.rounds);
    eprintln!("restart: kstreams");
    let pipeline = contenders::pipeline()?;
    let ours = restart_times(&pipeline, contenders::kstreams(&pipeline)?, keys, rounds)?;
    let mut theirs = Vec::new();
    if options.runs(Engine::Streams, 1) {
        eprintln!("restart: Kafka Streams");
        let pipeline = contenders::pipeline()?;
        let mut peer = contenders::kafka_streams(&pipeline, "enrich", options)?;
        peer.env("FAST_RESTART", "true");
        // A million keys overflow the heap that suits the other parts. This overrides the command line.
        peer.env("_JAVA_OPTIONS", "-Xmx1g");
        theirs = restart_times(&pipeline, peer, keys, rounds)?;
    }
    let row = Row::new(
        "SIGKILL to first record (s)",
        format!("{keys} keys"),
        Engine::Streams,
        &ours,
        &theirs,
    );
    Ok(row.map(|row| row.aiming(Target::AtMost(0.2))))
}

fn restart_times(
    pipeline: &Pipeline,
    mut command: Command,
    keys: u32,
    rounds: u32,
) -> Result<Vec<f64>> {
    // A poll leaves out the few vehicles that have no fix.
    let mut reports = past_reports(keys as usize + keys as usize / 100);
    let mut vehicles = HashSet::new();
    let mut traffic = Traffic::new(pipeline, Duration::from_millis(10))?;
    let first_of_each = reports.by_ref().filter(|report| vehicles.insert(report.id.clone()));
    traffic.load(first_of_each.take(keys as usize))?;
    // Simulating a poll of this fleet takes a while, which must not happen during a restart.
    let mut later = reports.filter(|report| vehicles.contains(&report.id)).peekable();
    later.peek();

    let mut job = Process::spawn(&mut command)?;
    pipeline.wait_for(&mut job)?;
    let input = pipeline.offsets(&pipeline.positions)?;
    let undated = later.map(|report| (report, None));
    let times = traffic.during(undated, RECORDS_PER_SECOND, || {
        let restart = |_| {
            std::thread::sleep(RUNNING_TIME);
            let killed = Instant::now();
            job.kill()?;
            job = Process::spawn(&mut command)?;
            std::thread::sleep(SETTLING_TIME);
            next_commit(&mut job, &input, input.consumed()?)?;
            let seconds = killed.elapsed().as_secs_f64();
            eprintln!("  {seconds:.2} s");
            Ok(seconds)
        };
        (0..rounds).map(restart).collect()
    })?;
    pipeline.wait_for(&mut job)?;
    job.stop()?;
    check_state_survived(pipeline, keys)?;
    Ok(times)
}

/// Only a vehicle's first sighting has no leg, so a job that forgot one would write a second.
fn check_state_survived(pipeline: &Pipeline, keys: u32) -> Result<()> {
    let mut serde = Avro::<BusPositionSpeed>::new(&pipeline.servers.registry()?);
    let (mut first_sightings, mut measured) = (0, 0);
    for record in pipeline.read(&pipeline.enriched)? {
        match serde.decode_value(&record?)?.seconds {
            Some(_) => measured += 1,
            None => first_sightings += 1,
        }
    }
    ensure!(
        first_sightings == keys && measured > 0,
        "{first_sightings} first sightings and {measured} legs for {keys} vehicles"
    );
    Ok(())
}
