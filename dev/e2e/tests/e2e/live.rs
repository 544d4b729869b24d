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

/// With topics of its own, whose settings are in `KAFKA_SETTINGS`.
fn pass_on_kafka(node: &mut Command, name: &str) -> Result<()> {
    let pipeline = Pipeline::new(name)?;
    let configured = pipeline.command("rtd-live")?;
    let settings: BTreeMap<_, _> = (configured.get_envs())
        .filter_map(|(name, value)| name.to_str().zip(value?.to_str()))
        .filter(|(name, _)| *name != "STATE_DIR")
        .collect();
    pass(node.env("KAFKA_SETTINGS", serde_json::to_string(&settings)?))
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
    pass_on_kafka(&mut node_test("pipeline")?, "live")
}

#[test]
fn the_map_works_in_a_browser() -> Result<()> {
    pass(&mut node_test("map")?)
}

#[test]
fn the_map_tells_how_current_it_is() -> Result<()> {
    pass(&mut node_test("health")?)
}

#[test]
fn the_map_answers_as_the_tables_do_and_can_be_shared() -> Result<()> {
    pass(&mut node_test("simulated")?)
}

#[test]
fn the_map_answers_as_the_tables_do_on_kafka() -> Result<()> {
    pass_on_kafka(node_test("simulated")?.env("SCENES", "service,speeds"), "live-map")
}

#[test]
fn the_report_shows_what_the_tables_hold() -> Result<()> {
    pass(&mut node_test("report")?)
}

mod captures {
    use super::*;

    fn on_captures() -> Result<Command> {
        let mut node = node_test("captures")?;
        node.env("CAPTURES", rtd_e2e::capture("")?);
        Ok(node)
    }

    #[test]
    #[ignore = "needs SHARED_DATA"]
    fn the_map_works_on_real_captures() -> Result<()> {
        pass(&mut on_captures()?)
    }

    #[test]
    #[ignore = "needs SHARED_DATA"]
    fn the_map_works_on_real_captures_on_kafka() -> Result<()> {
        pass_on_kafka(&mut on_captures()?, "live-captures")
    }

    #[test]
    #[ignore = "needs SHARED_DATA"]
    fn the_report_works_on_real_captures() -> Result<()> {
        pass(node_test("report-captures")?.env("CAPTURES", rtd_e2e::capture("")?))
    }
}
