//! What a released version stored must open whole. `fixtures/README.md` says how it was made.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use kstreams::Config;
use kstreams::embedded::Embedded;
use rtd_e2e::chained::{self, ORDERS, OUTPUTS};
use rtd_e2e::{Pipeline, PrivateServers, Process};

use super::pauses::expect_results;
use super::{App, line};

/// The orders that the fixture's jobs were given.
const GIVEN: i64 = 1250;

fn unpack(member: &str, into: &Path) -> Result<()> {
    std::fs::create_dir_all(into)?;
    let archive = rtd_e2e::root().join("dev/e2e/fixtures/0d70208.tar.gz");
    let mut tar = Command::new("tar");
    tar.arg("-xzf").arg(archive).arg("-C").arg(into).args(["--strip-components=1", member]);
    Process::run(&mut tar).map(drop)
}

#[test]
fn a_job_on_kafka_goes_on_from_its_topics_offsets_and_state_folder() -> Result<()> {
    let servers = PrivateServers::new()?;
    let certificate = servers.addresses()?.get("LOCAL_CA_FILE")?.to_owned();
    unpack("kafka", Path::new(&certificate).ancestors().nth(2).context("no data folder")?)?;
    servers.up(&["kafka"])?;
    for (name, has_folder) in [("stopped", true), ("killed", false)] {
        let mut app = App(Pipeline::on(servers.addresses()?, name)?);
        app.0.name = name.into();
        if has_folder {
            unpack("state", &app.0.path("state"))?;
        }
        let waiting = app.0.offsets(&app.topic("short-repartition"))?;
        assert!(waiting.consumed()? < waiting.end()?, "no record was on its way");

        let mut config = Config::new(name, app.0.path("state"));
        config.threads = 2;
        let streams = app.start(&chained::topology(name)?, &config)?;
        app.write(chained::input(name, GIVEN..ORDERS))?;
        expect_results(&app, || {
            ensure!(!streams.has_stopped(), "{:?}", streams.handle().health());
            Ok(())
        })?;
        assert_eq!(streams.handle().metrics().restored_records == 0, has_folder);
    }
    Ok(())
}

#[test]
fn an_embedded_job_goes_on_from_its_state_folder() -> Result<()> {
    let folder = tempfile::tempdir()?;
    unpack("state", folder.path())?;
    let config = Config::new("embedded", folder.path());
    let mut job = Embedded::open(&chained::topology("embedded")?, &config)?;
    chained::input("embedded", GIVEN..ORDERS).iter().try_for_each(|record| job.process(record))?;
    let output = job.take_output();
    for (topic, expected) in OUTPUTS.into_iter().zip(chained::results()) {
        let topic = format!("embedded-{topic}");
        let earlier = std::fs::read_to_string(folder.path().join(format!("{topic}.txt")))?;
        let later = output.iter().filter(|record| record.topic == topic).map(line);
        let mut found: Vec<_> = earlier.lines().map(str::to_owned).chain(later).collect();
        found.sort();
        assert!(found == expected, "{topic} has {} results of {}", found.len(), expected.len());
    }
    Ok(())
}
