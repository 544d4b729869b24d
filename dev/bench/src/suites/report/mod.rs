//! The time and the peak memory of `rtd report` on a month of a fleet's archive.

mod month;

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rtd_e2e::binary;
use serde_json::json;

use super::Report;
use crate::options::ReportOptions;
use crate::usage::Usage;

const TARGET_SECONDS: f64 = 60.0;
const TARGET_MB: f64 = 1000.0;

pub fn run(options: &ReportOptions) -> Result<Report> {
    let ReportOptions { report_vehicles: vehicles, report_days: days } = *options;
    let folder = tempfile::tempdir()?;
    let [sample, archive, page] = ["sample", "archive", "page"].map(|it| folder.path().join(it));
    simulate(vehicles, &sample)?;
    let month::Size { rows, bytes } = month::write(&sample, &archive, days)?;

    let (seconds, peak_mb, summary) = measure(&archive, &page)?;
    let positions = rows["positions"];
    ensure!(summary.contains(&format!(" {positions} reports")), "of {positions}: {summary}");
    let (archive_gb, page_mb) = (bytes as f64 / 1e9, page.metadata()?.len() as f64 / 1e6);
    let is_met = seconds <= TARGET_SECONDS && peak_mb <= TARGET_MB;
    let text = format!(
        "A report on {days} days of {vehicles} vehicles: {positions} positions and {} stop visits, \
         in an archive of {archive_gb:.2} GB.\n\
         {seconds:.1} s and {peak_mb:.0} MB, for a page of {page_mb:.1} MB \
         (at most {TARGET_SECONDS} s and {TARGET_MB} MB: {})\n",
        rows["stop_visits"],
        if is_met { "met" } else { "MISSED" },
    );
    let figures = json!({
        "vehicles": vehicles, "days": days, "rows": rows, "archive_gb": archive_gb,
        "seconds": seconds, "peak_mb": peak_mb, "page_mb": page_mb, "is_met": is_met,
    });
    Ok(Report { text, figures: [("report".into(), figures)].into_iter().collect() })
}

/// Archives some hours of the fleet, polled every 30 s.
fn simulate(vehicles: u32, archive: &Path) -> Result<()> {
    let mut command = binary("rtd")?;
    command.args(["run", "--simulate"]).env("NO_LIVE", "true").env("ARCHIVE_DIR", archive);
    command.env("SIMULATE_VEHICLES", vehicles.to_string());
    let output =
        command.env("SIMULATE_SNAPSHOTS", (month::SAMPLE_HOURS * 120).to_string()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

/// Seconds, peak memory, and what the command said.
fn measure(archive: &Path, page: &Path) -> Result<(f64, f64, String)> {
    let mut command = binary("rtd")?;
    command.arg("report").arg(archive).arg("--out").arg(page).stderr(Stdio::piped());
    let (started, mut peak_mb) = (Instant::now(), 0.0);
    let mut child = command.spawn()?;
    // The kernel keeps the peak, but only until the process ends.
    while child.try_wait()?.is_none() {
        peak_mb = Usage::of_id(child.id()).map_or(peak_mb, |usage| usage.peak_mb());
        std::thread::sleep(Duration::from_millis(10));
    }
    let (seconds, output) = (started.elapsed().as_secs_f64(), child.wait_with_output()?);
    let summary = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "{summary}");
    Ok((seconds, peak_mb, summary))
}
