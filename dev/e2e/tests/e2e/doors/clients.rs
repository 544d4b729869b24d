//! Clients that are too many, or that stall.

use std::io::Read;
use std::process::Command;

use anyhow::Result;
use rtd_e2e::{Mosquitto, Process, Relay, binary, wait_until};

use super::{addresses, get, listening_run, rest, send};

/// `command`, with no more than 512 open files.
fn with_few_files(command: &Command) -> Command {
    let mut limited = Command::new("/bin/sh");
    limited.args(["-c", r#"ulimit -n 512 && exec "$0" "$@""#]).arg(command.get_program());
    let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
    limited.args(command.get_args()).env_clear().envs(variables);
    limited
}

#[test]
fn more_idle_clients_than_descriptors_keep_nobody_out_and_are_all_closed() -> Result<()> {
    let (broker, home) = (Mosquitto::start()?, tempfile::tempdir()?);
    let mut run = Process::spawn(&mut with_few_files(&listening_run(&broker, home.path())?))?;
    let doors = addresses(&mut run)?;
    let relay = Relay::start(&broker.url(), &[("RELAY_MAX_CLIENTS", "5")])?;

    let mut idle = Vec::new();
    for door in &doors {
        for _ in 0..190 {
            idle.push(send(door, "")?);
        }
    }
    for _ in 0..20 {
        idle.push(send(&relay.address.to_string(), "")?);
    }
    let polls = run.metric("rtd_feed_polls_total")?;
    wait_until("it goes on polling", || Ok(run.metric("rtd_feed_polls_total")? >= polls + 2.0))?;
    assert!(get(&doors[1], "/api/feeds", "localhost")?.starts_with("HTTP/1.1 200"));
    for (door, path) in [(&doors[0], "/vehicles"), (&doors[1], "/api/feeds")] {
        assert!(get(door, path, "rebound.example")?.starts_with("HTTP/1.1 403"));
    }
    idle.into_iter().try_for_each(|stream| rest(stream).map(drop))?;
    assert!(!run.log()?.contains("Too many open files"));
    run.stop()
}

#[test]
fn clients_that_never_read_the_fleet_cost_a_bounded_amount() -> Result<()> {
    let mut command = binary("rtd")?;
    command.args(["run", "--simulate", "--simulate-vehicles=1500", "--gtfs-url=none", "--no-live"]);
    let mut run = Process::spawn(command.arg("--poll-interval=4m"))?;
    wait_until("the fleet is there", || Ok(run.get("/vehicles")?.1.len() > 900_000))?;
    let door = run.address_after("serving http://")?;

    let (before, mut stalled) = (run.peak_mib()?, Vec::new());
    // One at a time, so that what is measured is the replies that wait, and not their making.
    while stalled.len() < 100 {
        let (mut stream, mut start) = (send(&door, "GET /vehicles HTTP/1.1\r\n\r\n")?, [0; 12]);
        stream.read_exact(&mut start)?;
        stalled.push(stream);
        if start.ends_with(b"503") {
            break;
        }
    }
    assert!(run.peak_mib()? < before + 80, "from {before} to {} MiB", run.peak_mib()?);
    wait_until("the room is free again", || Ok(run.get("/vehicles")?.0 == 200))?;
    run.stop()
}
