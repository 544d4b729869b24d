//! Topics on demand on Mosquitto. The scenarios are in Python, on grpcio and Paho; this side runs
//! the processes that they ask for.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use kstreams::RawRecord;
use kstreams::kafka::Writer;
use kstreams::serdes::{Avro, Serde};
use rtd_e2e::{Mosquitto, Pipeline, Process, binary, root};
use rtd_model::BusPositionSpeed;
use tempfile::TempDir;

pub const LOG: &str = "log_dest topic\nlog_dest stderr\nlog_type subscribe\nlog_type unsubscribe\n\
                   log_type notice\nsys_interval 1\n";
pub const LISTENING: &str = "gRPC at ";

struct Rig {
    broker: Mosquitto,
    home: TempDir,
    pipeline: Option<Pipeline>,
    service: Option<Process>,
}

impl Rig {
    fn new(broker_settings: &str) -> Result<Self> {
        let broker = Mosquitto::with_configuration(|_| broker_settings.into())?;
        Ok(Self { broker, home: TempDir::new()?, pipeline: None, service: None })
    }

    fn play(mut self, scenario: &str) -> Result<()> {
        let mut python = Command::new(root().join("x"))
            .args(["python", "-B", "python/pubsub_scenarios.py", scenario])
            .arg(self.broker.port.to_string())
            .current_dir(env!("CARGO_MANIFEST_DIR"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (mut answers, requests) = python.stdin.take().zip(python.stdout.take()).unwrap();
        let served = BufReader::new(requests).lines().try_for_each(|request| {
            let answer = self.answer(&request?.split(' ').collect::<Vec<_>>())?;
            anyhow::Ok(writeln!(answers, "{answer}")?)
        });
        // The end of its input ends it.
        drop(answers);
        let status = python.wait()?;
        served?;
        ensure!(status.success(), "{scenario} failed: see Python's traceback");
        Ok(())
    }

    fn answer(&mut self, request: &[&str]) -> Result<String> {
        let service = self.service.as_mut().context("the service was not started");
        match request {
            ["start", program, arguments @ ..] => return self.start(program, arguments),
            ["home"] => return Ok(self.home.path().display().to_string()),
            ["metric", series] => return Ok(service?.metric(series)?.to_string()),
            ["logged", text] => return Ok(service?.log()?.contains(text).to_string()),
            ["health"] => {
                return service?.get("/health").map(|(status, page)| format!("{status} {page}"));
            }
            ["stop"] => service?.stop()?,
            ["kill"] => service?.kill()?,
            ["stop-broker"] => self.broker.process.stop()?,
            ["start-broker"] => self.broker.restart()?,
            ["report", timestamp] => self.report(timestamp.parse()?)?,
            _ => bail!("unknown request {request:?}"),
        }
        Ok(String::new())
    }

    /// Returns its gRPC address.
    fn start(&mut self, program: &str, arguments: &[&str]) -> Result<String> {
        let mut command = binary(program)?;
        command.args(arguments).env("AGEMO_HOME", self.home.path());
        command.env("STATE_DIR", self.home.path()).env("PUBSUB_REMIND_AFTER", "1h");
        command.env("PUBSUB_LISTEN", "0").env("PUBSUB_BROKER_URL", self.broker.url());
        if let Some(pipeline) = &self.pipeline {
            pipeline.configure(&mut command)?;
        }
        let log = self.service.insert(Process::spawn(&mut command)?).wait_for_log(LISTENING)?;
        let address = log.lines().find_map(|line| line.split_once(LISTENING));
        Ok(address.context("the log names no address")?.1.to_owned())
    }

    fn report(&self, timestamp: i64) -> Result<()> {
        let Pipeline { servers, enriched, .. } = self.pipeline.as_ref().context("no Kafka")?;
        let (denver, far_away) = ("8c268cd8d171dff", "8c2a1072b59a5ff");
        let mut serde = Avro::new(&servers.registry()?);
        let mut writer = Writer::new(&servers.connection()?)?;
        for (id, route, h3) in [("a", "15", far_away), ("b", "15", denver), ("c", "15L", denver)] {
            let (route_id, h3) = (Some(route.into()), h3.into());
            let bus =
                BusPositionSpeed { id: id.into(), timestamp, route_id, h3, ..Default::default() };
            let value = serde.encode_value(enriched, &bus)?;
            writer.send(&RawRecord::new(enriched, id, value, kstreams::now_millis()))?;
        }
        Ok(writer.flush()?)
    }
}

#[test]
fn start_and_stop_follow_every_kind_of_subscription_and_deletion_is_announced() -> Result<()> {
    Rig::new(LOG)?.play("lifecycle")
}

#[test]
fn a_real_will_deletes_a_publishers_topics_and_a_forged_one_does_not() -> Result<()> {
    Rig::new(&format!("{LOG}log_timestamp_format %d %b: %H:%M:%S\n"))?.play("wills")
}

#[test]
fn an_idle_topic_gets_reminders_and_an_abandoned_one_goes() -> Result<()> {
    Rig::new(&format!("{LOG}log_timestamp false\n"))?.play("timers")
}

#[test]
fn a_callback_that_fails_or_hangs_is_made_again() -> Result<()> {
    Rig::new(LOG)?.play("retries")
}

#[test]
fn topics_outlast_restarts_and_are_published_while_in_doubt() -> Result<()> {
    Rig::new(LOG)?.play("restarts")
}

#[test]
fn a_broker_that_publishes_no_log_starts_every_topic_and_is_reported() -> Result<()> {
    Rig::new("")?.play("silent_broker")
}

#[test]
fn bad_calls_are_refused() -> Result<()> {
    Rig::new(LOG)?.play("guards")
}

#[test]
fn settings_files_register_it_with_chariott_even_after_a_crash() -> Result<()> {
    Rig::new(LOG)?.play("chariott")
}

#[test]
fn records_from_kafka_flow_between_start_and_stop_and_over_a_restart() -> Result<()> {
    let pipeline = Pipeline::new("pubsub")?;
    pipeline.create_topics()?;
    Rig { pipeline: Some(pipeline), ..Rig::new(LOG)? }.play("kafka")
}

#[test]
fn rtd_run_publishes_nothing_before_the_first_subscriber() -> Result<()> {
    Rig::new(LOG)?.play("embedded")
}
