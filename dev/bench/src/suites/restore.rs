//! From the launch of a job that has lost its state folder until it answers from a large table.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use kstreams::RawRecord;
use kstreams::kafka::Writer;
use rtd_e2e::{Pipeline, Process, wait_until};
use serde::Serialize;
use serde_json::json;

use super::Report;
use super::state::row;
use crate::backlog::Watch;
use crate::contenders;
use crate::journal::Journal;
use crate::options::{Engine, Options, Suite};
use crate::results::Results;
use crate::table::{self, MEMORY, Row, Target};
use crate::usage::Usage;

const VALUE_BYTES: usize = 32;
const QUESTIONS: usize = 1000;

#[derive(Serialize)]
struct Restore {
    seconds: f64,
    cpu_seconds: f64,
    peak_memory_mib: f64,
}

/// An application that has read all of the table's topic.
struct Application {
    pipeline: Pipeline,
    command: Command,
    answers: Results,
}

pub fn run(options: &Options, journal: &mut Journal) -> Result<Report> {
    let (table, keys) = (contenders::pipeline()?, options.restore_keys as usize);
    eprintln!("restore: loading {keys} keys");
    let (mut writer, now) = (Writer::new(&table.servers.connection()?)?, kstreams::now_millis());
    for (key, value) in (0..keys).map(|number| row(number, VALUE_BYTES)) {
        writer.send(&RawRecord::new(&table.positions, key, value, now))?;
    }
    writer.flush()?;

    let (mut ours, mut runs) = (None, BTreeMap::<_, Vec<_>>::new());
    for round in 1..=options.rounds {
        for engine in options.ours_and_streams(round) {
            let name = format!("restore, round {round}: {engine}");
            eprintln!("{name}");
            // Kafka Streams does not leave its group, so a second run would wait out the session.
            let kept = if engine == Engine::Kstreams { ours.take() } else { None };
            let mut application =
                kept.map_or_else(|| Application::new(engine, &table, options), Ok)?;
            let restore = application.restore(keys).context(name.clone())?;
            journal.note(&name, &restore)?;
            runs.entry(engine).or_default().push(restore);
            if engine == Engine::Kstreams {
                ours = Some(application);
            }
        }
        journal.keep(Suite::Restore, report(&runs, keys, options))?;
    }
    Ok(report(&runs, keys, options))
}

impl Application {
    fn new(engine: Engine, table: &Pipeline, options: &Options) -> Result<Self> {
        let pipeline = contenders::pipeline()?;
        let mut command = contenders::job(engine, &pipeline, "restore", options)?;
        command.env("TABLE_TOPIC", &table.positions).env("LEAVE_GROUP", "true");
        let rows = pipeline.offsets(&table.positions)?;
        if engine == Engine::Kstreams {
            eprintln!("  writing the changelog");
            let (mut job, end) = (Process::spawn(&mut command)?, rows.end()?);
            wait_until("the table is read", || {
                job.ensure_running().and(Ok(rows.consumed()? >= end))
            })?;
            job.stop()?;
        } else {
            // It restores from the table's own topic, as far as it has committed there.
            Watch::new(&pipeline)?.start_at(&table.positions, &rows.end_by_partition()?)?;
        }
        std::fs::create_dir_all(pipeline.path("state"))?;
        Ok(Self { pipeline, command, answers: Results::stream() })
    }

    fn restore(&mut self, keys: usize) -> Result<Restore> {
        let Self { pipeline, command, answers } = self;
        std::fs::remove_dir_all(pipeline.path("state"))?;
        let mut writer = Writer::new(&pipeline.servers.connection()?)?;
        for number in (0..keys).rev().step_by(keys.div_ceil(QUESTIONS)) {
            let (key, value) = row(number, VALUE_BYTES);
            writer.send(&RawRecord::new(&pipeline.positions, key, [0], kstreams::now_millis()))?;
            answers.add(&key, &value);
        }
        writer.flush()?;

        let started = Instant::now();
        let mut job = Process::spawn(command)?;
        pipeline.wait_for(&mut job)?;
        let (seconds, Usage { cpu_seconds, peak_mib, .. }) =
            (started.elapsed().as_secs_f64(), Usage::of(&job)?);
        let cpu_seconds = cpu_seconds - Usage::compiler_seconds(&job)?;
        job.stop()?;
        answers.check(pipeline)?;
        eprintln!("  {seconds:.1} s, {cpu_seconds:.1} s of CPU, {peak_mib:.0} MiB");
        Ok(Restore { seconds, cpu_seconds, peak_memory_mib: peak_mib })
    }
}

fn report(runs: &BTreeMap<Engine, Vec<Restore>>, keys: usize, options: &Options) -> Report {
    let row = |name, figure: &dyn Fn(&Restore) -> f64| {
        Row::versus(name, format!("{keys} keys"), Engine::Streams, runs, figure)
    };
    let speed = row("Keys per second", &|run| keys as f64 / run.seconds)
        .map(|it| it.aiming(Target::AtLeast(3.0)));
    let figures =
        json!({ "restore_vs_streams": speed.as_ref().map(|it| it.ratio.median), "restore": runs });
    let rows = [
        speed,
        row("Keys per CPU-second", &|run| keys as f64 / run.cpu_seconds),
        row(MEMORY, &|run| run.peak_memory_mib).map(|it| it.aiming(Target::AtMost(0.2))),
    ];
    let heading = "Restoring a table into an empty state folder. Medians, with their range.";
    table::report(heading, &rows.into_iter().flatten().collect::<Vec<_>>(), figures, options)
}
