//! The archive and `rtd enrich --out`, as DuckDB and pandas read them.

mod guides;
mod kills;
mod sources;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use rtd_e2e::{Disk, Pipeline, Process, binary, capture, root, wait_until};
use rtd_feed::Simulator;
use serde_json::json;
use tempfile::TempDir;

use crate::replays::entity;

/// 2023-11-14T23:20:00Z, so that the captures span two days.
const START: i64 = 1_700_004_000_000;
const ARCHIVED: &str = r#"rtd_archive_records_total{outcome="archived"}"#;

/// A folder with `captures` of a simulated fleet and its `gtfs.zip`, in which commands run.
struct Home(TempDir);

impl Home {
    fn new(polls: usize) -> Result<Self> {
        let (home, fleet) = (Self(TempDir::new()?), Simulator::new(16, 1, Duration::from_secs(30)));
        fs::write(home.path("gtfs.zip"), fleet.timetable().unwrap())?;
        fs::create_dir(home.path("captures"))?;
        for (poll, snapshot) in fleet.snapshots(START).take(polls).enumerate() {
            let entities: Vec<_> = snapshot.positions.iter().map(entity).collect();
            let message = json!({"header": {"timestamp": snapshot.timestamp}, "entity": entities});
            fs::write(home.path(&format!("captures/{poll:04}.json")), message.to_string())?;
        }
        Ok(home)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn rtd(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = binary("rtd")?;
        command.args(arguments).current_dir(self.0.path());
        command.envs([("FEED_URL", "captures"), ("GTFS_URL", "gtfs.zip"), ("STATE_DIR", "state")]);
        command.envs([("POLL_INTERVAL", "0"), ("NO_LIVE", "true")]);
        Ok(command)
    }

    /// The rows of each table, after checking that both folders have the same.
    fn same(&self, expected: &str, found: &str) -> Result<BTreeMap<String, usize>> {
        check("same", &self.path(expected), &self.path(found))
    }

    /// The most files that a day of a table has.
    fn most_files(&self, archive: &str) -> Result<usize> {
        let list = |path: &Path| Ok(fs::read_dir(path)?.flatten().map(|it| it.path()));
        let tables = list(&self.path(archive))?.filter(|table| !table.ends_with(".work"));
        let days = tables.flat_map(|table| list(&table)).flatten();
        days.map(|day| list(&day).map(Iterator::count))
            .try_fold(0, |most, count: Result<_>| Ok(count?.max(most)))
    }
}

fn python() -> Command {
    let mut command = Command::new(root().join("x"));
    command.arg("python");
    command
}

fn check(action: &str, one: &Path, other: &Path) -> Result<BTreeMap<String, usize>> {
    let script = root().join("dev/e2e/python/tables.py");
    Ok(serde_json::from_str(&Process::run(python().arg(script).arg(action).args([one, other]))?)?)
}

#[test]
fn a_full_disk_shows_in_health_and_loses_nothing_and_missing_analytics_are_no_fault() -> Result<()>
{
    let (home, pipeline) = (Home::new(20)?, Pipeline::new("archive-disk")?);
    let disk = Disk::mount(&home.path("disk"))?;
    disk.fill()?;
    let mut run = home.rtd(&["run", "--analytics=false", "--archive-dir=expected"])?;
    Process::run(&mut run)?;
    let mut run = home.rtd(&["run", "--analytics=false", "--feed-url=captures"])?;
    pipeline.configure(&mut run)?;
    Process::run(&mut run)?;

    let mut command = pipeline.command("archive-sink")?;
    let mut sink = Process::spawn(command.env("ARCHIVE_DIR", disk.root.join("archive")))?;
    wait_until("the sink tells of the disk", || {
        let (status, health) = sink.get("/health")?;
        Ok(status == 503 && health.contains("No space left"))
    })?;
    disk.free()?;
    let positions = pipeline.committed_records(&pipeline.enriched)?.len();
    wait_until("the sink has caught up", || {
        Ok(sink.metric(ARCHIVED)? >= positions as f64 && sink.get("/health")?.0 == 200)
    })?;
    sink.stop()?;

    let rows = check("same", &home.path("expected"), &disk.root.join("archive"))?;
    assert_eq!(rows, BTreeMap::from([("positions".into(), positions)]));
    Ok(())
}

#[test]
#[ignore = "reads SHARED_DATA"]
fn the_tables_of_real_agencies_pass_the_tides_schemas() -> Result<()> {
    for agency in ["capmetro", "kingston", "rtd-rail", "wmata"] {
        let (out, data) = (TempDir::new()?, capture(&format!("scheduled/{agency}"))?);
        let mut enrich = binary("rtd")?;
        enrich.args(["enrich", "positions", "--gtfs-url=gtfs.zip", "--out"]).arg(out.path());
        Process::run(enrich.current_dir(data))?;
        let rows = check("tides", out.path(), &capture("tides")?)?;
        assert!(rows.values().all(|&rows| rows > 10), "{agency}: {rows:?}");
    }
    Ok(())
}
