//! The `rtd` binary as a user runs it, with no servers.

mod captures;
mod enrich;
mod feeds;
mod run;
mod timetable;

use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value, json};

/// The binary with none of the developer's settings, and with `home` as its home and temporary folder.
fn rtd(home: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rtd"));
    let library_paths =
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().contains("LIBRARY_PATH"));
    command.env_clear().envs(library_paths).env("HOME", home).env("TMPDIR", home).current_dir(home);
    // So that no test can poll the agency's live feed by leaving this out.
    command.env("FEED_URL", "no-feed").env("METRICS_LISTEN", "0").env("LIVE_LISTEN", "0");
    command
}

/// Writes a snapshot of one bus, `steps` of 1/512 degree (217.2 m) north of where it starts.
fn write_snapshot(path: &Path, second: u64, steps: u32) {
    let position = json!({"latitude": 39.75 + f64::from(steps) / 512.0, "longitude": -105.0});
    let time = 1_700_000_000 + second;
    let entities = json!([
        {"id": "1", "vehicle": {"vehicle": {"id": "bus"}, "position": position, "timestamp": time}},
        {"id": "2", "alert": {}},
    ]);
    let message = json!({"header": {"timestamp": time}, "entity": entities});
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, message.to_string()).unwrap();
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).unwrap()
}

fn records(output: &Output) -> Vec<Value> {
    text(&output.stdout).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The number beside `label` in a summary.
fn figure(summary: &[u8], label: &str) -> Option<f64> {
    let number =
        |line: &str| line.trim().strip_prefix(label)?.split_whitespace().next()?.parse().ok();
    text(summary).lines().find_map(number)
}

#[test]
fn the_topology_names_its_topics_and_store() {
    let home = tempfile::tempdir().unwrap();
    let output = rtd(home.path()).arg("topology").env("POSITION_TOPIC", "mine\r").output().unwrap();
    let description = text(&output.stdout);
    for name in ["[mine]", "busPositionStore", "rtd-bus-position-enriched"] {
        assert!(description.contains(name), "{description}");
    }
}

#[test]
fn help_shows_no_variables_value() {
    let home = tempfile::tempdir().unwrap();
    for command in ["run", "doctor", "enrich", "backfill", "tail"] {
        let secrets =
            ["SASL_JAAS_CONFIG", "FEED_PASSWORD", "FEED_URL"].map(|name| (name, "hunter2"));
        let help = text(
            &rtd(home.path()).args([command, "--help"]).envs(secrets).output().unwrap().stdout,
        );
        assert!(help.contains("[env: ") && !help.contains("hunter2"), "{help}");
    }
}

#[test]
fn every_variable_is_documented() {
    let home = tempfile::tempdir().unwrap();
    let help = text(&rtd(home.path()).args(["run", "--help"]).output().unwrap().stdout);
    let names: Vec<_> =
        help.split("[env:").skip(1).filter_map(|rest| rest.split(']').next()).collect();
    assert!(names.len() > 30, "{help}");
    let pages = [
        include_str!("../../../../docs/settings.md"),
        include_str!("../../../../docs/mqtt.md"),
        include_str!("../../../../docs/priorities.md"),
        include_str!("../../../../docs/pubsub.md"),
    ]
    .concat();
    for name in names.into_iter().map(str::trim) {
        assert!(pages.contains(&format!("`{name}`")), "no settings table has {name}");
    }
}

#[test]
fn tail_says_that_it_needs_kafka() {
    let home = tempfile::tempdir().unwrap();
    let output = rtd(home.path()).arg("tail").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(text(&output.stderr).starts_with("error: BOOTSTRAP_SERVERS is not set"));
}
