//! `rtd run` without Kafka, where one sink's outage must cost the others nothing.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use rtd_e2e::{Mosquitto, Pipeline, Process, Search, wait_until};

/// Several times what a sink holds in memory.
const MANY: f64 = 25_000.0;
const ON_THE_MAP: &str = "rtd_live_records_total";

/// An address that hangs up, and leads to OpenSearch once the flag is set.
fn gate(search: &Search) -> Result<(String, Arc<AtomicBool>)> {
    let (listener, is_open) = (TcpListener::bind("127.0.0.1:0")?, Arc::<AtomicBool>::default());
    let (url, flag) = (format!("http://{}", listener.local_addr()?), is_open.clone());
    let server = search.url.trim_start_matches("http://").to_owned();
    std::thread::spawn(move || -> Result<()> {
        for client in listener.incoming().flatten().filter(|_| flag.load(Ordering::Relaxed)) {
            let server = TcpStream::connect(&server)?;
            for (mut from, mut to) in [(client.try_clone()?, server.try_clone()?), (server, client)]
            {
                std::thread::spawn(move || (copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
            }
        }
        Ok(())
    });
    Ok((url, is_open))
}

fn embedded(pipeline: &Pipeline) -> Result<Command> {
    let mut command = pipeline.command("rtd")?;
    command.args(["run", "--simulate"]).env_remove("BOOTSTRAP_SERVERS");
    // The sinks are to be the slow part, and not the job.
    command.env("GTFS_URL", "none");
    Ok(command)
}

fn records(run: &Process) -> Result<usize> {
    let summary = run.output()?;
    let records = summary.lines().find_map(|line| line.strip_prefix("records "));
    Ok(records.context("no summary")?.trim().parse()?)
}

#[test]
fn a_replay_reaches_the_map_while_two_sinks_are_dead_and_each_gets_all_of_it_later() -> Result<()> {
    let (pipeline, mut broker) = (Pipeline::new("dead-sinks")?, Mosquitto::start()?);
    let search = Search::new(&pipeline.servers, &pipeline)?;
    let (url, is_open) = gate(&search)?;
    let subscriber = broker.subscribe("#")?;
    broker.process.freeze()?;
    let mut command = embedded(&pipeline)?;
    command.args(["--simulate-vehicles=2000", "--simulate-snapshots=18", "--poll-interval=0"]);
    let mut run =
        Process::spawn(command.env("ELASTICSEARCH_URL", url).env("MQTT_URL", broker.url()))?;
    run.wait_for_log("records still wait for the elastic sink")?;
    wait_until("the map has the replay", || Ok(run.metric(ON_THE_MAP)? > MANY))?;
    assert_eq!(run.get("/health")?.0, 503);

    broker.process.thaw()?;
    subscriber.take(run.metric(ON_THE_MAP)? as usize)?;
    is_open.store(true, Ordering::Relaxed);
    run.succeed()?;
    assert_eq!(search.count(&pipeline.enriched)?, records(&run)?);
    Ok(())
}

#[test]
fn what_a_dead_sink_is_owed_outlasts_a_crash() -> Result<()> {
    let pipeline = Pipeline::new("crashed-sink")?;
    let search = Search::new(&pipeline.servers, &pipeline)?;
    let (url, is_open) = gate(&search)?;
    let replay = || {
        let mut command = embedded(&pipeline)?;
        command.args(["--simulate-vehicles=1000", "--simulate-snapshots=10", "--poll-interval=0"]);
        command.arg("--simulate-until=2026-12-02T15:15:00Z");
        anyhow::Ok(command)
    };
    let mut whole = Process::spawn(replay()?.env_remove("STATE_DIR"))?;
    whole.succeed()?;
    let mut killed = Process::spawn(replay()?.env("ELASTICSEARCH_URL", &url))?;
    killed.wait_for_log("records still wait for the elastic sink")?;
    killed.kill()?;

    // The state has seen all of the replay, so only the backlog can bring its records.
    is_open.store(true, Ordering::Relaxed);
    let mut again = Process::spawn(replay()?.env("ELASTICSEARCH_URL", &url))?;
    again.succeed()?;
    assert_eq!((records(&again)?, search.count(&pipeline.enriched)?), (0, records(&whole)?));
    Ok(())
}

#[test]
fn a_live_feed_goes_on_past_a_full_backlog_and_the_loss_is_told() -> Result<()> {
    let (pipeline, mut broker) = (Pipeline::new("full-backlog")?, Mosquitto::start()?);
    broker.process.stop()?;
    let mut command = embedded(&pipeline)?;
    command.args(["--poll-interval=1s", "--simulate-vehicles=10000", "--sink-backlog=200KiB"]);
    command.env("ELASTICSEARCH_URL", "http://127.0.0.1:1").env("MQTT_URL", broker.url());
    let mut run = Process::spawn(&mut command)?;
    for sink in ["elastic", "mqtt"] {
        run.wait_for_log(&format!("the {sink} sink is behind: SINK_BACKLOG is full"))?;
        assert!(run.metric(&format!("rtd_{sink}_lost_total"))? > 0.0);
    }
    let (status, health) = run.get("/health")?;
    assert!(status == 503 && health.contains("records are lost"), "{health}");
    let (shown, vehicles) = (run.metric(ON_THE_MAP)?, run.get("/vehicles")?);
    assert_eq!(vehicles.0, 200);
    wait_until("the map and /vehicles move on", || {
        Ok(run.metric(ON_THE_MAP)? > shown && run.get("/vehicles")? != vehicles)
    })?;

    assert!(run.stop().is_err(), "a run that lost records succeeded");
    let log = run.log()?;
    assert!(["elastic", "mqtt"].iter().all(|it| log.contains(&format!("did not reach the {it}"))));
    Ok(())
}

#[test]
fn a_cluster_that_comes_up_late_and_refuses_the_login_does_not_end_the_run() -> Result<()> {
    let (pipeline, listener) = (Pipeline::new("late-refusal")?, TcpListener::bind("127.0.0.1:0")?);
    let mut command = embedded(&pipeline)?;
    command.env("ELASTICSEARCH_URL", format!("http://{}", listener.local_addr()?));
    let mut run = Process::spawn(&mut command)?;
    std::thread::spawn(move || {
        // The first requests are hung up on.
        for mut client in listener.incoming().flatten().skip(3) {
            BufReader::new(&client).lines().map_while(Result::ok).find(String::is_empty);
            let _ = write!(client, "HTTP/1.1 401 No\r\nConnection: close\r\n\r\n");
        }
    });
    run.wait_for_log("HTTP 401")?;
    let retries = run.metric("rtd_elastic_retries_total")?;
    wait_until("it tries again", || Ok(run.metric("rtd_elastic_retries_total")? > retries + 1.0))?;
    assert!(run.get("/health")?.1.contains("HTTP 401"));
    run.ensure_running()
}
