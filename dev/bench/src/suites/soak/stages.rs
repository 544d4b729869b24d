//! What the soak runs: every stage on Kafka, and beside them `rtd run` with every sink and no Kafka.
//!
//! The fleets' time runs fast, so that windows close and vehicles are forgotten many times over.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rtd_e2e::{
    Agency, Depositor, Mosquitto, Pipeline, Process, Relay, Search, Subscriber, binary,
    http_client, v2x, wait_until,
};
use rtd_feed::Simulator;

use crate::contenders;
use crate::suites::idle::SUBSCRIPTION_LOG;
use crate::suites::live::{Clients, Form};

const VEHICLES: usize = 40;
const STEP: Duration = Duration::from_secs(60);
/// A day takes six minutes.
const POLL_INTERVAL: &str = "250ms";
/// In 2023, so that a soak of any length stays in the past.
const START: i64 = 1_700_000_000_000;
/// After this long a vehicle leaves, and one with a new id takes its place.
const SHIFT_MILLIS: i64 = 4 * 3_600_000;
const FEEDS: [&str; 2] = ["north", "south"];
const V2X_INPUTS: [&str; 3] = ["BSM_MQTT", "TIM_MQTT", "MAP_MQTT"];
const BSMS_PER_SECOND: u32 = 50;
/// The maps' clients leave and come again this often, and the fleet is asked for.
const VISIT_SECONDS: u32 = 10;
const EMBEDDED: &str = "rtd run";

/// The fields are dropped in this order: servers and topics outlive what uses them.
pub struct Stages {
    clients: Vec<Clients>,
    /// `rtd subscribe`, which keeps a topic on demand alive.
    askers: Vec<Process>,
    pub processes: Vec<(&'static str, Process)>,
    maps: Vec<String>,
    subscribers: Vec<(Subscriber, usize)>,
    brokers: Vec<Mosquitto>,
    agencies: Vec<Agency>,
    searches: Vec<Search>,
    depositor: Depositor,
    pipelines: Vec<Pipeline>,
}

impl Stages {
    pub fn start() -> Result<Self> {
        let mut stages = Self {
            clients: Vec::new(),
            askers: Vec::new(),
            processes: Vec::new(),
            maps: Vec::new(),
            subscribers: Vec::new(),
            brokers: Vec::new(),
            agencies: Vec::new(),
            searches: Vec::new(),
            depositor: Depositor::new("bench", &V2X_INPUTS)?,
            pipelines: Vec::new(),
        };
        stages.start_pipeline(&[
            ("rtd-stream", "rtd-stream"),
            ("rtd-stream, two threads", "rtd-stream"),
            ("rtd-feed", "rtd-feed"),
            ("elastic-sink", "elastic-sink"),
            ("archive-sink", "archive-sink"),
            ("mec-sink, buses", "mec-sink"),
            ("rtd-live", "rtd-live"),
            ("rtd-pubsub", "rtd-pubsub"),
        ])?;
        stages.start_pipeline(&[(EMBEDDED, "rtd")])?;
        let broker = Mosquitto::start()?;
        let depositor = stages.depositor.add_broker("NMI", &broker).start_healthy()?;
        let relay = Relay::start(&broker.url(), &[])?;
        stages.subscribers.push((Subscriber::at(relay.address.port(), "#")?, 0));
        stages.processes.extend([("mec-sink, V2X", depositor), ("mqtt-priority", relay.process)]);
        stages.brokers.push(broker);
        Ok(stages)
    }

    /// Starts each of the programs under its label. All get the same settings.
    fn start_pipeline(&mut self, programs: &[(&'static str, &str)]) -> Result<()> {
        let pipeline = contenders::pipeline()?;
        let search = Search::new(&pipeline.servers, &pipeline)?;
        let broker = Mosquitto::with_configuration(|_| SUBSCRIPTION_LOG.into())?;
        self.subscribers.push((broker.subscribe("#")?, 0));
        let mut entries = String::new();
        for (seed, name) in (1..).zip(FEEDS) {
            self.agencies.push(agency(seed)?);
            entries.extend(self.agencies.last().map(|agency| agency.entry(name)));
        }
        std::fs::write(pipeline.path("feeds.toml"), entries)?;
        for &(label, name) in programs {
            eprintln!("soak: starting {label}");
            let mut command = search.command(&pipeline, name)?;
            configure(&mut command, label, &pipeline, &broker);
            let mut process = Process::spawn(&mut command)?;
            if label == EMBEDDED || name == "rtd-live" {
                self.maps.push(process.address_after("the map is at http://")?);
            }
            if label == EMBEDDED || name == "rtd-pubsub" {
                let mut asker = binary("rtd")?;
                asker.env("PUBSUB_URL", format!("http://{}", process.address_after("gRPC at ")?));
                await_health(label, &mut process)?;
                self.askers.push(Process::spawn(asker.args(["subscribe", "feed/north/route/1"]))?);
            }
            self.processes.push((label, process));
        }
        self.brokers.push(broker);
        self.searches.push(search);
        self.pipelines.push(pipeline);
        Ok(())
    }

    /// Plays the ODE, the subscribers and the visitors.
    pub fn use_for_a_second(&mut self, second: u32) -> Result<()> {
        self.processes.iter_mut().try_for_each(|(_, process)| process.ensure_running())?;
        let bsms = (0..BSMS_PER_SECOND).map(|number| v2x::bsm(number, v2x::FRESH)).collect();
        let messages = [bsms, vec![v2x::tim(second)], vec![v2x::map(second, 1000)]];
        V2X_INPUTS
            .iter()
            .zip(messages)
            .try_for_each(|(input, it)| self.depositor.write(input, it))?;
        for (subscriber, count) in &mut self.subscribers {
            *count += subscriber.take(0)?.len();
        }
        if !second.is_multiple_of(VISIT_SECONDS) {
            return Ok(());
        }
        self.clients.iter().try_for_each(|clients| clients.deliveries().map(drop))?;
        self.clients.clear();
        for map in &self.maps {
            let url = format!("ws://{map}/mirrorcache");
            for form in [Form::Batched, Form::Plain] {
                self.clients.push(Clients::connect(&url, 2, form, Some(FEEDS[0]))?);
            }
            http_client()?.get(format!("http://{map}/api/feeds")).send()?.error_for_status()?;
        }
        for (label, process) in &mut self.processes {
            if *label == EMBEDDED || label.starts_with("rtd-stream") {
                process.get("/vehicles")?;
            }
        }
        Ok(())
    }

    /// Makes sure that each part has been at work, stops them, and says how much they did.
    pub fn finish(mut self) -> Result<String> {
        for clients in &self.clients {
            wait_until("the map's clients get reports", || Ok(clients.deliveries()? > 0))?;
        }
        for asker in &mut self.askers {
            ensure!(!asker.output()?.is_empty(), "a topic on demand stayed empty");
            asker.interrupt()?;
        }
        ensure!(self.subscribers.iter().all(|(_, count)| *count > 0), "a subscriber got nothing");
        self.clients.clear();
        for (label, process) in &mut self.processes {
            await_health(label, process)?;
        }
        for (label, process) in &mut self.processes {
            process.stop().context(*label)?;
        }
        let indexed =
            self.searches.iter().zip(&self.pipelines).map(|(it, of)| it.count(&of.enriched));
        let (indexed, polls) = (indexed.collect::<Result<Vec<_>>>()?, self.agencies[0].polls());
        let days = (STEP * polls as u32).as_secs_f64() / 86_400.0;
        Ok(format!(
            "{days:.1} days, and {} positions indexed through Kafka and {} without",
            indexed[0], indexed[1]
        ))
    }
}

fn agency(seed: u64) -> Result<Agency> {
    Agency::start(Simulator::new(VEHICLES, seed, STEP), |fleet, poll| {
        let time = START + (STEP * poll as u32).as_millis() as i64;
        let mut snapshot = fleet.snapshot_at(time);
        for report in &mut snapshot.positions {
            let stagger =
                report.id.bytes().fold(0, |sum, byte| sum * 31 + i64::from(byte)) * 60_000;
            report.id = format!("{}-{}", report.id, (time + stagger) / SHIFT_MILLIS);
        }
        snapshot
    })
}

fn configure(command: &mut Command, label: &str, pipeline: &Pipeline, broker: &Mosquitto) {
    command.env_remove("FEED_URL").env("FEEDS_FILE", pipeline.path("feeds.toml"));
    command.env("POLL_INTERVAL", POLL_INTERVAL).env("GTFS_REFRESH", "10s");
    command.env("STATE_DIR", pipeline.path(label)).env("AGEMO_HOME", pipeline.path("agemo"));
    command.env("ARCHIVE_DIR", pipeline.path("archive")).env("ARCHIVE_PREDICTIONS", "true");
    command.env("MQTT_URL", broker.url()).env("LIVE_BASEMAP", "none");
    command.env("PUBSUB_BROKER_URL", broker.url()).env("PUBSUB_LISTEN", "0");
    if label.ends_with("two threads") {
        command.env("NUM_STREAM_THREADS", "2");
    } else if label == EMBEDDED {
        command.arg("run").env_remove("BOOTSTRAP_SERVERS").env_remove("SCHEMA_REGISTRY_URL");
    }
}

fn await_health(label: &str, process: &mut Process) -> Result<()> {
    wait_until(&format!("{label} is healthy"), || Ok(process.get("/health")?.0 == 200))
}
