//! Starts the two sides of a comparison with the same settings.

use std::process::Command;

use anyhow::Result;
use rtd_e2e::Pipeline;

use crate::options::Options;

const STREAM_THREADS: &str = "1";
const COMMIT_INTERVAL_MS: u32 = 100;

/// The real `rtd-stream` binary, with the enrichment alone.
pub fn kstreams(pipeline: &Pipeline) -> Result<Command> {
    let mut command = pipeline.command("rtd-stream")?;
    command.env("NUM_STREAM_THREADS", STREAM_THREADS).env("ANALYTICS", "false");
    command.env("COMMIT_INTERVAL", format!("{COMMIT_INTERVAL_MS}ms"));
    Ok(command)
}

/// One of the jobs in `bench/peer`.
pub fn kafka_streams(pipeline: &Pipeline, job: &str, options: &Options) -> Result<Command> {
    let mut command = Command::new("java");
    // RocksDB and H3 unpack their native libraries there.
    command.arg(format!("-Djava.io.tmpdir={}", pipeline.path("").display()));
    command.args(options.java_options.split_whitespace());
    command.args(["-cp", &options.peer_classpath, "kstreams.peer.Peer", job]);
    pipeline.configure(&mut command)?;
    command.env("REJECTED_TOPIC", &pipeline.rejected).env("NUM_STREAM_THREADS", STREAM_THREADS);
    command.env("COMMIT_INTERVAL_MS", COMMIT_INTERVAL_MS.to_string());
    Ok(command)
}
