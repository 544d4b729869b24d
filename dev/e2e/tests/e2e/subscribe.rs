//! `rtd subscribe`, on Mosquitto and `rtd-pubsub`.

use std::process::Command;

use anyhow::{Context, Result};
use kstreams::RawRecord;
use kstreams::kafka::Writer;
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::{Mosquitto, Pipeline, Process, binary, wait_until};
use rtd_model::BusPositionSpeed;

use crate::pubsub::{LISTENING, LOG};

const SUBSCRIBED: &str = r#"rtd_pubsub_topics{state="subscribed"}"#;

/// The service, and its address.
fn serve(command: &mut Command) -> Result<(Process, String)> {
    let mut service = Process::spawn(command)?;
    let log = service.wait_for_log(LISTENING)?;
    let address = log.lines().find_map(|line| line.split_once(LISTENING));
    Ok((service, address.context("the log names no address")?.1.to_owned()))
}

fn subscribe(address: &str, arguments: &[&str]) -> Result<Process> {
    Process::spawn(binary("rtd")?.arg("subscribe").args(arguments).env("PUBSUB_URL", address))
}

fn printed(subscriber: &Process) -> Result<Vec<BusPositionSpeed>> {
    let output = subscriber.output()?;
    let whole_lines = output.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    Ok(whole_lines.map(serde_json::from_str).collect::<Result<_, _>>()?)
}

#[test]
fn it_prints_one_feeds_route_and_outlasts_the_broker_and_the_services_state() -> Result<()> {
    let pipeline = Pipeline::new("subscribe")?;
    pipeline.create_topics()?;
    let mut broker = Mosquitto::with_configuration(|_| LOG.into())?;
    let mut command = pipeline.command("rtd-pubsub")?;
    command.env("AGEMO_HOME", pipeline.path("agemo")).env("PUBSUB_BROKER_URL", broker.url());
    let (mut service, address) = serve(command.env("PUBSUB_LISTEN", "0"))?;

    let mut serde = Avro::new(&pipeline.servers.registry()?);
    let mut writer = Writer::new(&pipeline.servers.connection()?)?;
    // What is sent before a topic has started is not published, so it is sent until it shows.
    let mut report_until_printed = |timestamp, subscriber: &Process| {
        wait_until("a record is printed", || {
            for (feed, route) in [("east", "1"), ("west", "2"), ("west", "1")] {
                let (feed, route_id) = (Some(feed.into()), Some(route.into()));
                let bus = BusPositionSpeed { timestamp, feed, route_id, ..Default::default() };
                let value = serde.encode_value(&pipeline.enriched, &bus)?;
                writer.send(&RawRecord::new(
                    &pipeline.enriched,
                    "7",
                    value,
                    kstreams::now_millis(),
                ))?;
            }
            writer.flush()?;
            Ok(printed(subscriber)?.iter().any(|bus| bus.timestamp == timestamp))
        })
    };

    let mut lasting = subscribe(&address, &["feed/west/route/1"])?;
    let mut brief = subscribe(&address, &["route/2", "-n", "1"])?;
    report_until_printed(1, &lasting)?;
    report_until_printed(1, &brief)?;
    brief.succeed()?;
    assert_eq!(printed(&brief)?.len(), 1);
    wait_until("the topic that is left has stopped", || Ok(service.metric(SUBSCRIBED)? == 1.0))?;

    broker.process.stop()?;
    broker.restart()?;
    report_until_printed(2, &lasting)?;
    service.kill()?;
    command.env("PUBSUB_LISTEN", &address).env("STATE_DIR", pipeline.path("new"));
    let _service = serve(&mut command)?;
    report_until_printed(3, &lasting)?;
    lasting.stop()?;
    for bus in printed(&lasting)? {
        assert_eq!((bus.feed.as_deref(), bus.route_id.as_deref()), (Some("west"), Some("1")));
    }
    Ok(())
}

#[test]
fn a_bad_subject_and_a_service_without_buses_are_named() -> Result<()> {
    let (home, broker) = (tempfile::tempdir()?, Mosquitto::with_configuration(|_| LOG.into())?);
    let mut command = binary("rtd-pubsub")?;
    command.env("AGEMO_HOME", home.path()).env("STATE_DIR", home.path());
    let (_service, address) =
        serve(command.env("PUBSUB_BROKER_URL", broker.url()).env("PUBSUB_LISTEN", "0"))?;
    for (subject, code, cause) in [("15", 2, "expected route/ID"), ("route/15", 1, "no BOOTSTRAP")]
    {
        let mut subscriber = subscribe(&address, &[subject])?;
        assert_eq!(subscriber.wait()?.code(), Some(code));
        assert!(subscriber.log()?.contains(cause), "{cause}");
    }
    Ok(())
}
