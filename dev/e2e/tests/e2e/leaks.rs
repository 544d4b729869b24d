//! A key in a configured URL's path, and all the places where it must not show.

use anyhow::Result;
use rtd_e2e::{Process, Servers, binary, wait_until};

const KEY: &str = "k3y-1n-the-path";

#[test]
fn a_key_in_a_path_reaches_no_output_health_or_metric() -> Result<()> {
    // OpenSearch refuses both requests, and quotes the path in its answer.
    let server = Servers::shared()?.get("ELASTICSEARCH_URL")?.to_owned();
    let mut command = binary("rtd")?;
    command.arg("run").env("RUST_LOG", "trace").env("POLL_INTERVAL", "200ms");
    command.env("FEED_URL", format!("{server}/feeds/{KEY}/vehicles.pb"));
    command.env("ELASTICSEARCH_URL", format!("{server}/{KEY}, http://127.0.0.1:1/{KEY}"));
    let state = tempfile::tempdir()?;
    let mut run = Process::spawn(command.env("STATE_DIR", state.path()))?;
    run.wait_for_log("no handler found")?;
    let mut health = String::new();
    wait_until("health names both failures", || {
        health = run.get("/health")?.1;
        Ok(health.contains("the server answered") && health.contains("no handler found"))
    })?;
    let metrics = run.get("/metrics")?.1;
    run.stop()?;
    assert!(run.output()?.contains(&format!("polling {server}/...")));
    for text in [health, metrics, run.output()?, run.log()?] {
        assert!(!text.contains(KEY), "{text}");
    }
    Ok(())
}

#[test]
fn a_key_in_a_path_reaches_no_error_at_start() -> Result<()> {
    let closed = format!("http://127.0.0.1:1/{KEY}");
    let without_scheme = format!("127.0.0.1:1/{KEY}/vehicles.pb");
    for (program, arguments, name, url) in [
        ("rtd", &["run"][..], "FEED_URL", &without_scheme),
        ("rtd", &["enrich", &closed], "FEED_URL", &closed),
        ("rtd", &["run", "--simulate"], "MQTT_URL", &closed.replace("http", "mqtt")),
        ("elastic-sink", &["setup"], "ELASTICSEARCH_URL", &closed),
    ] {
        let mut process = Process::spawn(binary(program)?.args(arguments).env(name, url))?;
        assert!(!process.wait()?.success(), "{name}");
        let text = process.output()? + &process.log()?;
        assert!(text.contains("error") && !text.contains(KEY), "{text}");
    }
    Ok(())
}

#[test]
fn the_next_start_removes_the_temporary_state_of_a_killed_run_and_not_of_a_living_one()
-> anyhow::Result<()> {
    let temporary = tempfile::tempdir()?;
    let start = || {
        let mut command = rtd_e2e::binary("rtd")?;
        command.args(["run", "--simulate", "--simulate-vehicles=1", "--gtfs-url=none"]);
        let mut run = rtd_e2e::Process::spawn(command.env("TMPDIR", temporary.path()))?;
        run.wait_for_log("the map is at").map(|_| run)
    };
    let folders = || anyhow::Ok(temporary.path().read_dir()?.count());
    let (mut living, mut killed) = (start()?, start()?);
    killed.kill()?;
    assert_eq!(folders()?, 2);
    start()?.stop()?;
    assert_eq!(folders()?, 1);
    living.stop()?;
    assert_eq!(folders()?, 0);
    Ok(())
}
