//! Each way in, tried past its limit. Memory is capped by its peak, and time by the tests' patience.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use kstreams::RawRecord;
use kstreams::kafka::Writer;
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::v2x::tim;
use rtd_e2e::{Depositor, Mosquitto, Pipeline, Process, Relay, binary, wait_until};
use rtd_model::{BusPositionFeed, BusPositionSpeed};

use crate::mec::bus;
use crate::pubsub::LISTENING;

/// `command`, with no more than 512 open files.
fn with_few_files(command: &Command) -> Command {
    let mut limited = Command::new("/bin/sh");
    limited.args(["-c", r#"ulimit -n 512 && exec "$0" "$@""#]).arg(command.get_program());
    let variables = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
    limited.args(command.get_args()).env_clear().envs(variables);
    limited
}

fn send(address: &str, text: &str) -> Result<TcpStream> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(Duration::from_secs(180)))?;
    stream.write_all(text.as_bytes())?;
    Ok(stream)
}

/// What comes until the other side closes.
fn rest(mut stream: TcpStream) -> Result<String> {
    let mut bytes = Vec::new();
    match stream.read_to_end(&mut bytes) {
        Err(error) if error.kind() != ErrorKind::ConnectionReset => Err(error.into()),
        _ => Ok(String::from_utf8_lossy(&bytes).into_owned()),
    }
}

fn get(address: &str, path: &str, host: &str) -> Result<String> {
    rest(send(
        address,
        &format!("GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n"),
    )?)
}

#[test]
fn more_idle_clients_than_descriptors_keep_nobody_out_and_are_all_closed() -> Result<()> {
    let (broker, home) = (Mosquitto::start()?, tempfile::tempdir()?);
    let mut command = binary("rtd")?;
    command.args(["run", "--simulate", "--simulate-vehicles=5", "--poll-interval=1s"]);
    command.env("PUBSUB_BROKER_URL", broker.url()).env("PUBSUB_LISTEN", "0");
    let mut run = Process::spawn(&mut with_few_files(command.env("STATE_DIR", home.path())))?;
    let doors = ["serving http://", "the map is at http://", LISTENING];
    let doors =
        doors.map(|words| run.address_after(words)).into_iter().collect::<Result<Vec<_>>>()?;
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

/// Writes a value of any size, as a producer can whose records compress well.
fn write_packed(pipeline: &Pipeline, topic: &str, values: [Vec<u8>; 2]) -> Result<()> {
    let connection = pipeline.servers.connection()?.set("compression.type", "zstd");
    let mut writer = Writer::new(&connection.set("message.max.bytes", "100000000"))?;
    for value in values {
        writer.send(&RawRecord::new(topic, "k", value, kstreams::now_millis()))?;
    }
    Ok(writer.flush()?)
}

#[test]
fn a_tim_of_20_mb_is_refused_unparsed_and_the_next_one_is_deposited() -> Result<()> {
    let (mut depositor, broker) =
        (Depositor::new("doors-tim", &["TIM_MQTT"])?, Mosquitto::start()?);
    let mut sink = depositor.add_broker("NMI", &broker).start_healthy()?;
    let before = sink.peak_mib()?;
    let description = format!(r#""description":[{}[]],"anchor""#, "[0],".repeat(5_000_000));
    let large = tim(1).replace(r#""anchor""#, &description);
    write_packed(&depositor.pipeline, &depositor.topic("TIM_MQTT"), [large.into(), tim(2).into()])?;

    let series = r#"mec_deposit_mqtt_outcome_total{broker="nmi",message_type="TIM",outcome="#;
    wait_until("both have ended", || Ok(sink.metric(series)? == 2.0))?;
    assert_eq!(sink.metric(&format!(r#"{series}"success"#))?, 1.0);
    sink.wait_for_log("the limit is 1 MiB")?;
    assert!(sink.peak_mib()? < before + 100, "from {before} to {} MiB", sink.peak_mib()?);
    sink.stop()
}

#[test]
fn an_avro_record_of_20_mb_is_refused_by_each_stage_and_the_next_one_is_taken() -> Result<()> {
    let (mut pipeline, broker) = (Pipeline::new("doors-avro")?, Mosquitto::start()?);
    pipeline.partitions = 1;
    pipeline.create_topics()?;
    let (registry, good) = (pipeline.servers.registry()?, bus("good"));
    let large = BusPositionSpeed { label: Some("x".repeat(20_000_000)), ..bus("large") };
    let position = |it: &BusPositionSpeed| {
        let (id, label) = (it.id.clone(), it.label.clone());
        let (timestamp, location) = (it.timestamp, it.location);
        let position = BusPositionFeed { id, label, timestamp, location, ..Default::default() };
        Avro::new(&registry).encode_value(&pipeline.positions, &position)
    };
    write_packed(&pipeline, &pipeline.positions, [position(&large)?, position(&good)?])?;
    let enriched = |it| Avro::new(&registry).encode_value(&pipeline.enriched, it);
    write_packed(&pipeline, &pipeline.enriched, [enriched(&large)?, enriched(&bus("other"))?])?;

    let buses = r#"mec_deposit_mqtt_outcome_total{broker="mqtt",message_type="BUS","#;
    let stages = [
        ("rtd-stream", "rtd_stream_reports_total{", "undecodable", "first-sighting"),
        ("archive-sink", "rtd_archive_records_total{", "invalid", "archived"),
        ("rtd-live", "rtd_live_records_total{", "undecodable", "shown"),
        ("mec-sink", buses, "invalid", "success"),
    ];
    let mut started = Vec::new();
    for (name, ..) in stages {
        let mut command = pipeline.command(name)?;
        command.env("ARCHIVE_DIR", pipeline.path("archive")).env("MQTT_URL", broker.url());
        command.env("METRICS_ENABLED", "false").env("ANALYTICS", "false");
        started.push(Process::spawn(&mut command)?);
    }
    for (stage, (name, series, refused, taken)) in started.iter_mut().zip(stages) {
        let mut count = |outcome| stage.metric(&format!(r#"{series}outcome="{outcome}""#));
        wait_until(&format!("{name} has both"), || {
            Ok(count(refused)? == 1.0 && count(taken)? >= 1.0)
        })?;
        assert!(stage.peak_mib()? < 200, "{name} took {} MiB", stage.peak_mib()?);
    }
    started.iter_mut().try_for_each(Process::stop)
}
