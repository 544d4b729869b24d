//! Memory and CPU of one embedded `rtd run`, with all of its defaults, that polls and archives
//! many feeds while a tenth of them hang.

mod agencies;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use parquet::file::metadata::ParquetMetaDataReader;
use rtd_e2e::{Process, binary, wait_until};
use serde_json::json;

use super::Report;
use crate::options::FeedsOptions;
use crate::traffic::POLL_INTERVAL;
use crate::usage::Usage;
use agencies::{Agencies, VEHICLES};

pub fn run(options: &FeedsOptions) -> Result<Report> {
    let (feeds, polls) = (usize::from(options.feed_count), u32::from(options.feed_polls));
    let (agencies, folder) = (Agencies::start(feeds)?, tempfile::tempdir()?);
    let [file, state, archive] =
        ["feeds.toml", "state", "archive"].map(|it| folder.path().join(it));
    std::fs::write(&file, agencies.feeds_file())?;
    let mut command = binary("rtd")?;
    command.arg("run").env("FEEDS_FILE", file).env("STATE_DIR", state).env("ARCHIVE_DIR", &archive);

    let started = Instant::now();
    let mut run = Process::spawn(&mut command)?;
    wait_until("the run is healthy", || Ok(run.get("/health")?.0 == 200))?;
    // A feed's last poll comes up to an interval after the first feed's.
    while started.elapsed() < POLL_INTERVAL * polls || agencies.served().fewest_polls < polls {
        ensure!(started.elapsed() < POLL_INTERVAL * (polls + 1), "a feed was polled too seldom");
        std::thread::sleep(Duration::from_secs(5));
        let (status, health) = run.get("/health")?;
        ensure!(status == 200, "the run is not healthy: {health}");
    }
    let served = agencies.fall_silent();
    wait_until("the job has read all that was served", || {
        // So many feeds' metrics are costly enough to show in the figures.
        std::thread::sleep(Duration::from_secs(1));
        Ok(run.metric("rtd_stream_reports_total")? == served.positions as f64)
    })?;
    let (usage, seconds) = (Usage::of(&run)?, started.elapsed().as_secs_f64());
    run.stop()?;

    let (records, archived) = (records(&run.output()?)?, rows(&archive.join("positions"))?);
    ensure!(archived == records, "the archive has {archived} of the {records} enriched positions");
    let (peak_mb, cores) = (usage.peak_mb(), usage.cpu_seconds / seconds);
    let (hanging, positions) = (agencies.hanging(), served.positions);
    let text = format!(
        "{feeds} feeds of {VEHICLES} vehicles, {hanging} of them hanging, polled every {} s for \
         {seconds:.0} s: {peak_mb:.0} MB at most, and {cores:.3} of a core.\n\
         The job read all {positions} positions that were served, and the archive has all \
         {records} that it kept.\n",
        POLL_INTERVAL.as_secs(),
    );
    let figures = json!({
        "feeds": feeds,
        "hanging": hanging,
        "seconds": seconds,
        "positions": positions,
        "archived": archived,
        "peak_mb": peak_mb,
        "cores": cores,
    });
    Ok(Report { text, figures: [("feeds".into(), figures)].into_iter().collect() })
}

/// The number of enriched positions in a run's summary.
fn records(output: &str) -> Result<i64> {
    let number = output.lines().find_map(|line| line.strip_prefix("records"));
    Ok(number.context("the run wrote no summary")?.trim().parse()?)
}

/// Of the Parquet files in and below `path`.
fn rows(path: &Path) -> Result<i64> {
    if path.extension().is_some_and(|extension| extension == "parquet") {
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&File::open(path)?)?;
        return Ok(metadata.file_metadata().num_rows());
    }
    if path.is_dir() { path.read_dir()?.map(|entry| rows(&entry?.path())).sum() } else { Ok(0) }
}
