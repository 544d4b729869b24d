//! The stages as an operator meets them: their first start, their alerts, and their rest.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use rtd_e2e::{Mosquitto, Pipeline, Process, Search, binary, wait_until};

const RULES: &str = include_str!("../../../../docs/alerts.yml");

const JOB_METRICS: &str = include_str!("../../../../rtd-stream/src/monitoring.rs");

/// A stage that polled one timer ten times a second for each of its topics would exceed this.
const MOST_WAKE_UPS_A_SECOND: f64 = 60.0;

fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|it: char| !(it.is_ascii_alphanumeric() || it == '_'));
    words.filter(|word| ["rtd_", "mec_"].iter().any(|start| word.starts_with(start))).collect()
}

#[test]
fn a_first_start_warns_of_nothing_exports_what_the_alerts_read_and_comes_to_rest() -> Result<()> {
    let mut pipeline = Pipeline::new("unattended")?;
    pipeline.partitions = 2;
    let search = Search::new(&pipeline.servers, &pipeline)?;
    let broker = Mosquitto::with_configuration(|_| crate::pubsub::LOG.into())?;
    let names = [
        "archive-sink",
        "elastic-sink",
        "mec-sink",
        "rtd-live",
        "rtd-pubsub",
        "rtd-feed",
        "rtd-stream",
    ];
    let mut stages = Vec::new();
    for name in names {
        let mut command = search.command(&pipeline, name)?;
        command.envs([("SIMULATE", "true"), ("SIMULATE_VEHICLES", "5"), ("POLL_INTERVAL", "4m")]);
        command.envs([("MQTT_URL", broker.url()), ("PUBSUB_BROKER_URL", broker.url())]);
        command.env("PUBSUB_LISTEN", "0").env("ARCHIVE_DIR", pipeline.path("archive"));
        command.env("METRICS_KAFKA_TOPIC", format!("{}-deposits", pipeline.name));
        stages.push(Process::spawn(&mut command)?);
    }
    // Only without Kafka do sinks have a backlog to lose records from.
    let mut embedded = binary("rtd")?;
    embedded.args(["run", "--simulate", "--simulate-vehicles=1", "--gtfs-url=none"]);
    embedded.env("ARCHIVE_DIR", pipeline.path("embedded")).env("MQTT_URL", broker.url());
    embedded.env("ELASTICSEARCH_URL", &search.url).env("ENRICHED_TOPIC", &pipeline.enriched);
    embedded.env("PUBSUB_BROKER_URL", broker.url()).env("PUBSUB_LISTEN", "0");
    stages.push(Process::spawn(&mut embedded)?);

    for stage in &mut stages {
        wait_until("the stage is healthy", || Ok(stage.get("/health")?.0 == 200))?;
    }
    let expressions = String::from_iter(RULES.lines().filter(|line| line.contains("expr:")));
    let (mut wanted, mut missing) = (metric_names(&expressions), Vec::new());
    // It has a series only while a second instance keeps a standby.
    assert!(wanted.remove("rtd_stream_standby_lag") && JOB_METRICS.contains(r#""standby_lag""#));
    let found = wait_until("every metric of the alerts is exported", || {
        let mut exported = String::new();
        for stage in &mut stages {
            exported += &stage.get("/metrics")?.1;
        }
        missing =
            Vec::from_iter(wanted.iter().filter(|it| !exported.contains(&format!("# TYPE {it} "))));
        Ok(missing.is_empty())
    });
    assert!(found.is_ok() && wanted.len() > 15, "{missing:?}");

    let resting = &stages[..names.len() - 1];
    wait_until("all but the job are at rest", || {
        let count = || resting.iter().map(Process::wake_ups).collect::<Result<Vec<_>>>();
        let (before, since) = (count()?, Instant::now());
        std::thread::sleep(Duration::from_secs(3));
        let most =
            count()?.into_iter().zip(before).map(|(now, then)| now.saturating_sub(then)).max();
        Ok(most.unwrap_or(0) as f64 / since.elapsed().as_secs_f64() < MOST_WAKE_UPS_A_SECOND)
    })?;
    for stage in &mut stages {
        stage.stop()?;
        let log = stage.log()?;
        // A start that is slow because the machine is has waited long enough for a true warning.
        let is_false = |line: &&str| {
            (line.contains("WARN") || line.contains("ERROR")) && !has_waited(&log, line)
        };
        assert_eq!(Vec::from_iter(log.lines().filter(is_false)), [] as [&str; 0]);
    }
    Ok(())
}

/// Whether the log first told what `warning` says as a plain line.
fn has_waited(log: &str, warning: &str) -> bool {
    let text = warning.split_once("WARN").map_or(warning, |(_, text)| text);
    log.contains(&format!("INFO{text}"))
}
