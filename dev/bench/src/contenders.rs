//! Sets up the sides of a comparison, all with the same settings.

use std::fmt;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use rtd_e2e::Pipeline;

use crate::options::{Engine, Options};

pub const PARTITIONS: i32 = 6;
const FLINK_CLASS: &str = "kstreams.flink.Peer";
/// The default of `rtd-stream`, and of Kafka Streams under exactly-once.
pub const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

/// With topics of its own.
pub fn pipeline() -> Result<Pipeline> {
    with_topics(Pipeline::new("bench")?, PARTITIONS)
}

/// With the input topic of another.
pub fn reading(input: &Pipeline) -> Result<Pipeline> {
    let mut pipeline = Pipeline::on(input.servers.clone(), "bench")?;
    pipeline.positions.clone_from(&input.positions);
    with_topics(pipeline, input.partitions)
}

pub fn with_topics(mut pipeline: Pipeline, partitions: i32) -> Result<Pipeline> {
    pipeline.partitions = partitions;
    pipeline.create_topics()?;
    Ok(pipeline)
}

/// The real `rtd-stream` binary at its defaults, with the enrichment alone.
pub fn kstreams(pipeline: &Pipeline) -> Result<Command> {
    let mut command = pipeline.command("rtd-stream")?;
    command.env("ANALYTICS", "false");
    Ok(command)
}

/// One of the jobs in `dev/bench/jobs`, or the same on Kafka Streams or Flink.
pub fn job(engine: Engine, pipeline: &Pipeline, job: &str, options: &Options) -> Result<Command> {
    match engine {
        Engine::Kstreams => {
            let mut command = pipeline.command("kstreams-job")?;
            command.arg(job);
            Ok(command)
        }
        Engine::Streams => kafka_streams(pipeline, job, options),
        Engine::Flink => java(pipeline, [&options.flink_classpath, FLINK_CLASS, job], options),
        Engine::Quix | Engine::Floor => bail!("{engine} has only the enrichment"),
    }
}

/// One of the jobs in `dev/bench/peer`.
pub fn kafka_streams(pipeline: &Pipeline, job: &str, options: &Options) -> Result<Command> {
    java(pipeline, [&options.peer_classpath, "kstreams.peer.Peer", job], options)
}

fn java(pipeline: &Pipeline, [path, class, job]: [&str; 3], options: &Options) -> Result<Command> {
    let mut command = Command::new("java");
    // RocksDB and H3 unpack their native libraries there.
    command.arg(format!("-Djava.io.tmpdir={}", pipeline.path("").display()));
    command.args(match (class, job) {
        (_, "enrich") => ["-Xmx256m", "-XX:+UseParallelGC"],
        (FLINK_CLASS, _) | (_, "latency") => ["-Xmx1g", "-XX:+UseParallelGC"],
        // It costs Kafka Streams no more CPU, and a third less memory.
        _ => ["-Xmx1g", "-XX:+UseSerialGC"],
    });
    // So that their time can be told from the job's.
    command.arg("-XX:-UseDynamicNumberOfCompilerThreads");
    command.args(options.java_options.split_whitespace());
    command.args(["-cp", path, class, job]).env("NUM_STREAM_THREADS", "1");
    peer(pipeline, command)
}

/// The enrichment job in `dev/bench/quix`.
pub fn quix_streams(pipeline: &Pipeline, options: &Options) -> Result<Command> {
    let mut command = Command::new(&options.quix_python);
    command.arg(rtd_e2e::root().join("dev/bench/quix/enrich.py"));
    command.env("OUTPUT_SCHEMA", rtd_e2e::root().join("libs/model/schemas/BusPositionSpeed.avsc"));
    peer(pipeline, command)
}

/// This program as [`crate::floor`].
pub fn floor(pipeline: &Pipeline) -> Result<Command> {
    let mut command = pipeline.command("rtd-bench")?;
    command.arg("--floor");
    Ok(command)
}

fn peer(pipeline: &Pipeline, mut command: Command) -> Result<Command> {
    pipeline.configure(&mut command)?;
    command.env("REJECTED_TOPIC", &pipeline.rejected);
    command.env("COMMIT_INTERVAL_MS", COMMIT_INTERVAL.as_millis().to_string());
    Ok(command)
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kstreams => "kstreams",
            Self::Streams => "Kafka Streams",
            Self::Flink => "Flink",
            Self::Quix => "Quix Streams",
            Self::Floor => "The floor",
        })
    }
}
