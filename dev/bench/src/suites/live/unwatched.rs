//! What the map adds to the CPU time of an embedded `rtd run` while no client is connected.

use std::fmt;

use anyhow::{Result, ensure};
use rtd_e2e::{Process, binary};
use serde::Serialize;

use super::VEHICLES;

const REPEATS: usize = 3;

#[derive(Serialize)]
pub struct Figures {
    snapshots: u32,
    runs: Vec<Comparison>,
}

#[derive(Serialize)]
struct Comparison {
    has_timetable: bool,
    cpu_seconds_without_map: f64,
    cpu_seconds_with_map: f64,
    added_percent: f64,
}

pub fn measure(snapshots: u32) -> Result<Figures> {
    eprintln!("live: runs with the map and without it, and no client");
    // Without a timetable the job does least, so the map's share is greatest.
    let runs = [false, true].into_iter().map(|has_timetable| compare(snapshots, has_timetable));
    Ok(Figures { snapshots, runs: runs.collect::<Result<_>>()? })
}

fn compare(snapshots: u32, has_timetable: bool) -> Result<Comparison> {
    let mut seconds = [Vec::new(), Vec::new()];
    for _ in 0..REPEATS {
        for (has_map, seconds) in [false, true].into_iter().zip(&mut seconds) {
            seconds.push(cpu_seconds(snapshots, has_timetable, has_map)?);
        }
    }
    let [without, with] = seconds.map(|mut seconds| {
        seconds.sort_by(f64::total_cmp);
        seconds[REPEATS / 2]
    });
    Ok(Comparison {
        has_timetable,
        cpu_seconds_without_map: without,
        cpu_seconds_with_map: with,
        added_percent: (with / without - 1.0) * 100.0,
    })
}

fn cpu_seconds(snapshots: u32, has_timetable: bool, has_map: bool) -> Result<f64> {
    let mut command = binary("rtd")?;
    command.args(["run", "--simulate"]).env("NO_LIVE", (!has_map).to_string());
    command.env("SIMULATE_VEHICLES", VEHICLES.to_string());
    command.env("SIMULATE_SNAPSHOTS", snapshots.to_string());
    if !has_timetable {
        command.env("GTFS_URL", "none");
    }
    let before = cpu_seconds_of_ended_children()?;
    let mut run = Process::spawn(&mut command)?;
    run.succeed()?;
    ensure!(run.log()?.contains("the map is at") == has_map, "NO_LIVE had no effect");
    ensure!(run.output()?.contains("matched") == has_timetable, "GTFS_URL had no effect");
    Ok(cpu_seconds_of_ended_children()? - before)
}

fn cpu_seconds_of_ended_children() -> Result<f64> {
    let times = procfs::process::Process::myself()?.stat()?;
    Ok((times.cutime + times.cstime) as f64 / procfs::ticks_per_second() as f64)
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let snapshots = self.snapshots;
        writeln!(
            f,
            "No client: CPU time of `rtd run` for {snapshots} polls of {VEHICLES} vehicles.\n"
        )?;
        writeln!(f, "| Timetable | Without the map (s) | With it (s) | Added |")?;
        writeln!(f, "|-----------|--------------------:|------------:|------:|")?;
        for run in &self.runs {
            let timetable = if run.has_timetable { "Yes" } else { "No" };
            let (without, with) = (run.cpu_seconds_without_map, run.cpu_seconds_with_map);
            let added = run.added_percent;
            writeln!(f, "| {timetable:<9} | {without:>19.2} | {with:>11.2} | {added:>4.0}% |")?;
        }
        Ok(())
    }
}
