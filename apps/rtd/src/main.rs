//! `rtd`, the front door: the one binary that knows every stage.

mod accuracy;
mod enrich;
mod json_lines;
mod report;
mod reset;
mod run;
mod sources;
mod subscribe;
mod tail;
mod totals;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use kstreams::serdes::Registry;
use rtd_service::{Extras, TopicSettings};
use rtd_stream::StreamSettings;
use tracing::level_filters::LevelFilter;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs and inspects the transit pipeline, which reads GTFS-Realtime positions.
/// To see it work with no network and no servers: rtd run --simulate
#[derive(clap::Parser)]
#[command(version, verbatim_doc_comment)]
enum Command {
    /// Run it all in one process; on Kafka if BOOTSTRAP_SERVERS is set
    Run(Box<run::Settings>),
    /// Check all that `rtd run` would use, and say what to mend
    Doctor(Box<run::Settings>),
    /// Turn captures or URLs into JSON lines or tables, with no servers
    Enrich(Box<enrich::Settings>),
    /// Load old captures into the sinks; safe to repeat beside a live job
    Backfill(Box<run::backfill::Settings>),
    /// Turn an archive or a folder of tables into one page to hand over
    Report(Box<report::Settings>),
    /// Print a topic's committed records as JSON lines
    Tail(tail::Settings),
    /// Print a route, vehicle or area from a topic on demand
    Subscribe(subscribe::Settings),
    /// Delete the job's state and offsets, so that it starts again
    Reset(Box<reset::Settings>),
    /// Print the job's topology
    Topology {
        /// As a Mermaid flowchart instead of Kafka Streams' text
        #[arg(long)]
        mermaid: bool,
        #[command(flatten)]
        topics: TopicSettings,
        #[command(flatten)]
        stream: StreamSettings,
    },
}

fn main() -> ExitCode {
    // Its findings say all that the log's plain lines would.
    let log_level = |it: &Command| matches!(it, Command::Doctor(_)).then_some(LevelFilter::WARN);
    rtd_service::main_with(Extras { log_level, ..Extras::default() }, |command| {
        match command {
            Command::Run(settings) => run::run(*settings)?,
            Command::Doctor(settings) => run::doctor::run(&settings)?,
            Command::Enrich(settings) => enrich::run(*settings)?,
            Command::Backfill(settings) => run::backfill::run(*settings)?,
            Command::Report(settings) => report::run(*settings)?,
            Command::Tail(settings) => tail::run(settings)?,
            Command::Subscribe(settings) => subscribe::run(settings)?,
            Command::Reset(settings) => reset::run(*settings)?,
            Command::Topology { mermaid, topics, stream } => {
                print_topology(mermaid, &topics, &stream)?
            }
        }
        Ok(())
    })
}

fn print_topology(
    mermaid: bool,
    topics: &TopicSettings,
    stream: &StreamSettings,
) -> anyhow::Result<()> {
    let topology =
        rtd_stream::topology(stream, topics, &Registry::in_memory(), &Default::default())?;
    let text = if mermaid { topology.mermaid() } else { topology.describe() };
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
