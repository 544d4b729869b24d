//! The gateway and the map. The tests themselves are in `dev/web/tests/`, in JavaScript: a client
//! that shares no code with the gateway, and headless Chromium.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rtd_e2e::{Pipeline, binary, root};

fn node_test(subject: &str) -> Result<Command> {
    let rtd = binary("rtd")?;
    let mut node = Command::new("node");
    node.arg(root().join(format!("dev/web/tests/{subject}.test.js")));
    node.env("BINARIES", Path::new(rtd.get_program()).parent().context("rtd is in no folder")?);
    Ok(node)
}

/// Each wait inside has its own deadline.
fn pass(node: &mut Command) -> Result<()> {
    let output = node.output().context("cannot start node: use ./x test")?;
    let report = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&report));
    Ok(())
}

#[test]
fn an_independent_client_passes_every_operation() -> Result<()> {
    pass(&mut node_test("operations")?)
}

#[test]
fn flows_filters_invitations_and_persistence_work() -> Result<()> {
    pass(&mut node_test("additions")?)
}

#[test]
fn feeds_batches_sessions_and_products_work() -> Result<()> {
    pass(&mut node_test("api")?)
}

#[test]
fn strangers_and_slow_clients_do_no_harm() -> Result<()> {
    pass(&mut node_test("guards")?)
}

#[test]
fn the_pipelines_channels_follow_the_fleet_and_survive_a_restart() -> Result<()> {
    let pipeline = Pipeline::new("live")?;
    let configured = pipeline.command("rtd-live")?;
    let settings: BTreeMap<_, _> = (configured.get_envs())
        .filter_map(|(name, value)| name.to_str().zip(value?.to_str()))
        .filter(|(name, _)| *name != "STATE_DIR")
        .collect();
    pass(node_test("pipeline")?.env("KAFKA_SETTINGS", serde_json::to_string(&settings)?))
}

#[test]
fn the_map_works_in_a_browser() -> Result<()> {
    pass(&mut node_test("map")?)
}

mod captures {
    use super::*;

    #[test]
    #[ignore = "needs SHARED_DATA"]
    fn the_map_shows_a_replay_of_boston() -> Result<()> {
        let sequence = rtd_e2e::capture("gtfs-rt/mbta/sequence-30s")?;
        pass(node_test("captures")?.env("MBTA_SEQUENCE", sequence))
    }
}
