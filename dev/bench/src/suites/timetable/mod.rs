//! The time and the peak memory of a new process that reads a timetable's zip and loads it.

mod city;

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use rtd_timetable::{Timetable, pack};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Report;
use crate::usage::Usage;

/// For each multiple of RTD's size.
const TARGET_SECONDS: f64 = 3.0;
const TARGET_MB: f64 = 80.0;
/// One more than a timetable may have.
const TOO_MANY_LINES: usize = 20_000_001;

#[derive(Serialize, Deserialize)]
struct Load {
    seconds: f64,
    peak_mb: f64,
    trips: usize,
    warnings: u64,
    refusal: Option<String>,
}

pub fn run(scales: &[u32]) -> Result<Report> {
    let folder = tempfile::tempdir()?;
    let mut text = format!(
        "Loading a timetable. RTD's size is {} stop times and {} shape points.\n",
        city::STOP_TIMES,
        city::POINTS
    );
    let mut loads = Vec::new();
    for (scale, is_shuffled) in scales.iter().flat_map(|&scale| [(scale, false), (scale, true)]) {
        city::write(folder.path(), scale, is_shuffled)?;
        let load = measure(folder.path())?;
        let Load { seconds, peak_mb, trips, warnings, refusal } = &load;
        let is_whole = *trips == (city::TRIPS * scale) as usize && *warnings == 0;
        ensure!(is_whole, "{trips} trips loaded with {warnings} warnings; refusal: {refusal:?}");
        let (most_seconds, most_mb) =
            (TARGET_SECONDS * f64::from(scale), TARGET_MB * f64::from(scale));
        let is_met = *seconds <= most_seconds && *peak_mb <= most_mb;
        writeln!(
            text,
            "{scale} times RTD's size, {}: {seconds:.2} s and {peak_mb:.0} MB \
             (at most {most_seconds} s and {most_mb} MB: {})",
            if is_shuffled { "shuffled" } else { "in order" },
            if is_met { "met" } else { "MISSED" },
        )?;
        loads.push(
            json!({"scale": scale, "is_shuffled": is_shuffled, "is_met": is_met, "load": load}),
        );
    }

    city::write(folder.path(), 1, false)?;
    std::fs::write(folder.path().join("stop_times.txt"), "1,,,1,1\n".repeat(TOO_MANY_LINES))?;
    let refused = measure(folder.path())?;
    let Load { seconds, peak_mb, refusal, .. } = &refused;
    let cause = refusal.as_deref().unwrap_or_default();
    ensure!(cause.contains("too large"), "{TOO_MANY_LINES} stop times gave {refusal:?}");
    writeln!(text, "Refused in {seconds:.2} s and {peak_mb:.0} MB: {cause}")?;
    let figures = json!({"loads": loads, "refused": refused});
    Ok(Report { text, figures: [("timetable".into(), figures)].into_iter().collect() })
}

fn measure(folder: &Path) -> Result<Load> {
    let zip = tempfile::NamedTempFile::new()?;
    std::fs::write(&zip, pack(folder)?)?;
    let output =
        Command::new(std::env::current_exe()?).arg("--load-timetable").arg(zip.path()).output()?;
    ensure!(output.status.success(), "loading failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// What the measured process does.
pub fn load(zip: &Path) -> Result<()> {
    let started = Instant::now();
    let timetable = Timetable::load(&std::fs::read(zip)?);
    let load = Load {
        seconds: started.elapsed().as_secs_f64(),
        peak_mb: Usage::of_id(std::process::id())?.peak_mb(),
        trips: timetable.as_ref().map_or(0, Timetable::trip_count),
        warnings: timetable.as_ref().map_or(0, |timetable| timetable.warnings().total),
        refusal: timetable.err().map(|error| error.to_string()),
    };
    Ok(serde_json::to_writer(std::io::stdout(), &load)?)
}
