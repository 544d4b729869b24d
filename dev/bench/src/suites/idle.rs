//! The CPU time of each stage while nothing arrives. They run side by side on one pipeline, which
//! has had one poll of a simulated fleet.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::value_parser;
use rtd_e2e::{Depositor, Mosquitto, Pipeline, Process, Relay, Search, binary, wait_until};
use serde_json::json;

use super::Report;
use crate::contenders;
use crate::options::Options;
use crate::statistics::Spread;
use crate::table;
use crate::usage::Usage;

pub const NEEDS: &str = "bin:rtd-feed bin:rtd-stream bin:elastic-sink bin:archive-sink bin:rtd-live \
    bin:rtd-pubsub bin:mec-sink bin:mqtt-priority bin:rtd package:mosquitto server:kafka \
    server:registry server:opensearch";
/// In the order of their start: a sink needs the job's topics.
const STAGES: [&str; 9] = [
    "rtd-stream",
    "elastic-sink",
    "archive-sink",
    "rtd-live",
    "rtd-pubsub",
    "mec-sink",
    "mqtt-priority",
    "rtd-feed",
    "rtd",
];
/// For the poll to pass through, and for the job to save its state.
const SETTLING: Duration = Duration::from_secs(12);
/// `rtd-pubsub` learns of subscribers from it.
pub const SUBSCRIPTION_LOG: &str =
    "log_dest topic\nlog_type subscribe\nlog_type unsubscribe\nlog_type notice\n";
const TARGET_PERCENT: f64 = 0.2;

#[derive(Debug, clap::Args)]
pub struct IdleOptions {
    /// The programs of the idle suite
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',', value_parser = STAGES, default_values = STAGES)]
    stages: Vec<String>,

    /// The length of each of its rounds
    #[arg(long, value_name = "N", default_value = "10", value_parser = value_parser!(u64).range(1..=3600))]
    idle_seconds: u64,
}

pub fn run(options: &Options) -> Result<Report> {
    let pipeline = contenders::pipeline()?;
    let broker = Mosquitto::with_configuration(|_| SUBSCRIPTION_LOG.into())?;
    let mut depositor = Depositor::new("bench", &["BSM_MQTT", "BUS_MQTT"])?;
    // Its indices go when it does, which must be after the sink.
    let mut search = None;
    let mut stages = Vec::new();
    for name in STAGES.into_iter().filter(|name| options.idle.stages.iter().any(|it| it == name)) {
        eprintln!("idle: starting {name}");
        let process = match name {
            "mec-sink" => depositor.add_broker("NMI", &broker).start_healthy()?,
            "mqtt-priority" => Relay::start(&broker.url(), &[])?.process,
            "elastic-sink" => {
                let search = search.insert(Search::new(&pipeline.servers, &pipeline)?);
                healthy(Process::spawn(&mut search.command(&pipeline, name)?)?)?
            }
            _ => healthy(start(name, &pipeline, &broker)?)?,
        };
        stages.push((name, process, Vec::new()));
    }
    std::thread::sleep(SETTLING);
    for _ in 0..options.rounds {
        let before = stages.iter().map(|(_, process, _)| Usage::exact_cpu_seconds(process));
        let (before, started) = (before.collect::<Result<Vec<_>>>()?, Instant::now());
        std::thread::sleep(Duration::from_secs(options.idle.idle_seconds));
        for ((_, process, percents), before) in stages.iter_mut().zip(before) {
            process.ensure_running()?;
            let used = Usage::exact_cpu_seconds(process)? - before;
            percents.push(100.0 * used / started.elapsed().as_secs_f64());
        }
    }
    let mut figures = BTreeMap::new();
    for (name, mut process, percents) in stages.into_iter().rev() {
        figures.insert(name, (Spread::of(percents), Usage::of(&process)?.resident_mib));
        process.stop().context(name)?;
    }
    Ok(report(&figures, options))
}

fn start(name: &str, pipeline: &Pipeline, broker: &Mosquitto) -> Result<Process> {
    let mut command = if name == "rtd" { binary(name)? } else { pipeline.command(name)? };
    match name {
        "rtd-stream" | "rtd-live" => &mut command,
        "archive-sink" => command.env("ARCHIVE_DIR", pipeline.path("archive")),
        "rtd-pubsub" => (command.env("AGEMO_HOME", pipeline.path("agemo")))
            .env("PUBSUB_BROKER_URL", broker.url())
            .env("PUBSUB_LISTEN", "0"),
        "rtd-feed" => command.arg("--simulate"),
        "rtd" => command.args(["run", "--simulate"]),
        _ => bail!("{name} is no stage"),
    };
    Process::spawn(command.env("POLL_INTERVAL", "1h").env("STATE_DIR", pipeline.path(name)))
}

fn healthy(mut process: Process) -> Result<Process> {
    wait_until("the stage is healthy", || {
        process.ensure_running()?;
        Ok(process.get("/health")?.0 == 200)
    })?;
    Ok(process)
}

fn report(stages: &BTreeMap<&str, (Spread, f64)>, options: &Options) -> Report {
    let mut text = "With no input. Medians, with their range.\n\n\
                    | Program | CPU (% of a core) | Memory (MiB) |\n|---|--:|--:|"
        .to_owned();
    for (name, (percent, mib)) in stages {
        let _ = write!(text, "\n| `{name}` | {percent:.3} | {mib:.0} |");
    }
    let highest = stages.values().map(|(percent, _)| percent.median).fold(0.0, f64::max);
    if options.targets {
        let verdict = if highest < TARGET_PERCENT { "met" } else { "**missed**" };
        let _ = write!(text, "\n\nThe target, under {TARGET_PERCENT}% for each, is {verdict}.");
    }
    let each = stages
        .iter()
        .map(|(name, (percent, mib))| (name, json!({ "cpu_percent": percent, "memory_mib": mib })));
    let figures = json!({ "idle_cpu_percent": highest, "idle": each.collect::<BTreeMap<_, _>>() });
    table::report(&text, &[], figures, options)
}
