//! What `rtd-stream` costs at its defaults, beside the enrichment alone, and how that changes with a
//! timetable, with more partitions and with more threads.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use rtd_e2e::{Pipeline, Process};
use rtd_model::topics::{CELL_SPEED, STOP_VISITS, beside};
use serde::Serialize;
use serde_json::json;

use super::Report;
use crate::backlog::{Plan, Run, Share, work_off};
use crate::contenders::{self, PARTITIONS};
use crate::journal::Journal;
use crate::options::{Engine, Options, Suite};
use crate::table::{self, CPU, MEMORY, Row, Target};

const PLAN: Plan = Plan { settling: Duration::from_secs(1), share: Share::All };

#[derive(Debug, clap::Args)]
pub struct JobOptions {
    /// The cases of the job suite
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',')]
    #[arg(default_value = "enrichment,default,timetable,partitions,threads")]
    job_cases: Vec<Case>,

    /// Its fleet
    #[arg(long, value_name = "N", default_value = "1000", value_parser = value_parser!(u32).range(1..=20_000))]
    job_vehicles: u32,

    /// Its polls of that fleet, 30 s apart
    #[arg(long, value_name = "N", default_value = "1500", value_parser = value_parser!(u32).range(40..=100_000))]
    job_polls: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
enum Case {
    Enrichment,
    Default,
    Timetable,
    Partitions,
    Threads,
}

impl Case {
    fn title(self) -> &'static str {
        match self {
            Self::Enrichment => "Enrichment alone",
            Self::Default => "The default job",
            Self::Timetable => "With a timetable",
            Self::Partitions => "With 60 partitions",
            Self::Threads => "With two threads",
        }
    }

    /// The case whose input it reads.
    fn input(self) -> Self {
        if matches!(self, Self::Timetable | Self::Partitions) { self } else { Self::Default }
    }
}

pub fn run(options: &Options, journal: &mut Journal) -> Result<Report> {
    let (mut inputs, mut runs) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    for case in &options.job.job_cases {
        if let Entry::Vacant(slot) = inputs.entry(case.input()) {
            slot.insert(load(case.input(), &options.job)?);
        }
    }
    for round in 1..=options.rounds {
        for &case in &options.job.job_cases {
            let name = format!("job, round {round}: {}", case.title());
            eprintln!("{name}");
            let run = run_job(case, &inputs[&case.input()], options).context(name.clone())?;
            journal.note(&name, &run)?;
            runs.entry(case).or_default().push(run);
        }
        journal.keep(Suite::Job, report(&runs, options))?;
    }
    Ok(report(&runs, options))
}

/// Through the real feed, which also marks its progress and publishes the timetable.
fn load(case: Case, options: &JobOptions) -> Result<Pipeline> {
    eprintln!("job: loading the input ({})", case.title());
    let partitions = if case == Case::Partitions { 10 * PARTITIONS } else { PARTITIONS };
    let input = contenders::with_topics(Pipeline::new("bench")?, partitions)?;
    let mut feed = input.simulated_feed(options.job_vehicles, options.job_polls)?;
    if case != Case::Timetable {
        feed.env("GTFS_URL", "none");
    }
    Process::run(&mut feed)?;
    Ok(input)
}

fn run_job(case: Case, input: &Pipeline, options: &Options) -> Result<Run> {
    let pipeline = contenders::reading(input)?;
    let mut command = pipeline.command("rtd-stream")?;
    command.env("ANALYTICS", (case != Case::Enrichment).to_string());
    command.env("NUM_STREAM_THREADS", if case == Case::Threads { "2" } else { "1" });
    let run = work_off(Engine::Kstreams, &pipeline, command, PLAN, options)?;

    let has_records = |table| {
        let offsets = pipeline.offsets(&beside(table, &pipeline.enriched));
        offsets.and_then(|offsets| offsets.end()).is_ok_and(|end| end > 0)
    };
    ensure!(has_records(CELL_SPEED) == (case != Case::Enrichment), "ANALYTICS had no effect");
    ensure!(has_records(STOP_VISITS) == (case == Case::Timetable), "GTFS_URL had no effect");
    Ok(run)
}

fn report(runs: &BTreeMap<Case, Vec<Run>>, options: &Options) -> Report {
    let JobOptions { job_vehicles, job_polls, .. } = options.job;
    // The feed's marks grow with the partitions, so they are cost and not input.
    let reports = f64::from(job_vehicles) * f64::from(job_polls);
    let cpu = |run: &Run| run.cpu_micros_per_record * run.records as f64 / reports;
    let row = |name, figure: &dyn Fn(&Run) -> f64, case: Case, base: Case| {
        let of = |case| runs.get(&case).into_iter().flatten().map(figure).collect::<Vec<_>>();
        Row::new(name, case.title(), base.title(), &of(case), &of(base))
    };
    let (mut rows, mut memory, mut figures) = (Vec::new(), Vec::new(), json!({ "job": runs }));
    for (key, case, base, target) in [
        ("default_job_vs_enrichment", Case::Default, Case::Enrichment, Target::AtMost(2.5)),
        ("timetable_job_vs_enrichment", Case::Timetable, Case::Enrichment, Target::AtMost(4.0)),
        ("partitions_60_vs_6", Case::Partitions, Case::Default, Target::Under(1.5)),
        ("threads_2_vs_1", Case::Threads, Case::Default, Target::Under(1.2)),
    ] {
        let cost = row(CPU, &cpu, case, base).map(|row| row.aiming(target));
        figures[key] = json!(cost.as_ref().map(|row| row.ratio.median));
        rows.extend(cost);
        memory.extend(row(MEMORY, &|run| run.peak_memory_mib, case, base));
    }
    rows.append(&mut memory);
    let heading = format!(
        "`rtd-stream` on {job_polls} polls of {job_vehicles} vehicles. Medians, with their range."
    );
    table::report(&heading, &rows, figures, options)
}
