//! The command line.

use clap::value_parser;

use crate::suites::{MecOptions, Suite};

/// Runs the same jobs on kstreams and on its peers, checks that they agree, and compares them.
#[derive(Debug, clap::Parser)]
#[command(name = "./x bench", bin_name = "./x bench")]
pub struct Options {
    /// The suite to run [default: all]
    pub suite: Option<Suite>,

    /// Print one JSON object in place of the tables
    #[arg(long)]
    pub json: bool,

    /// Input records to measure over
    #[arg(long, value_name = "N", default_value = "3000000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub records: u32,

    /// Input records to process first, unmeasured, while the JIT compiles
    #[arg(long, value_name = "N", default_value = "2000000")]
    pub warm_up: u32,

    /// Fleet sizes, each measured separately
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1000,100000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub vehicles: Vec<u32>,

    /// Positions to enrich and index in each round of the elastic suite
    #[arg(long, value_name = "N", default_value = "300000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub documents: u32,

    /// WebSocket clients in the live suite
    #[arg(long, value_name = "N", default_value = "1000", value_parser = value_parser!(u16).range(1..))]
    pub live_clients: u16,

    #[command(flatten)]
    pub mec: MecOptions,

    /// Options for the peer's JVM
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    #[arg(default_value = "-Xmx256m -XX:+UseParallelGC")]
    pub java_options: String,

    /// The built peer, which `./x bench` provides
    #[arg(long, env, hide = true)]
    pub peer_classpath: String,
}
