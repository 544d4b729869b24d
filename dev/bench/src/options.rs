//! The command line.

use std::path::PathBuf;

use clap::{ValueEnum, value_parser};

use crate::measurement::Span;
use crate::suites::{EnrichOptions, MecOptions, Suite};

/// Runs the same jobs on kstreams and on its peers, checks that they agree, and compares them.
#[derive(Debug, clap::Parser)]
#[command(name = "./x bench", bin_name = "./x bench")]
pub struct Options {
    /// The suites to run [default: all but the soak]
    suites: Vec<Suite>,

    /// Print one JSON object in place of the tables
    #[arg(long)]
    pub json: bool,

    /// Input records to measure over
    #[arg(long, value_name = "N", default_value = "2000000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub records: u32,

    /// Input records to process first, unmeasured, while the JIT compiles
    #[arg(long, value_name = "N", default_value = "2000000")]
    pub warm_up: u32,

    #[command(flatten)]
    pub enrich: EnrichOptions,

    /// Positions to enrich and index in each round of the elastic suite
    #[arg(long, value_name = "N", default_value = "1000000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub documents: u32,

    /// WebSocket clients in the live suite
    #[arg(long, value_name = "N", default_value = "1000", value_parser = value_parser!(u16).range(1..))]
    pub live_clients: u16,

    #[command(flatten)]
    pub mec: MecOptions,

    /// Length of the soak
    #[arg(long, value_name = "N", default_value = "30", value_parser = value_parser!(u16).range(1..=1440))]
    pub soak_minutes: u16,

    /// Options for the peer's JVM
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    #[arg(default_value = "-Xmx256m -XX:+UseParallelGC")]
    pub java_options: String,

    /// The built Kafka Streams peer, which `./x bench` provides
    #[arg(long, env, hide = true, default_value = "")]
    pub peer_classpath: String,

    /// A Python that has Quix Streams, which `./x bench` provides
    #[arg(long, env, hide = true, default_value = "python3")]
    pub quix_python: PathBuf,

    /// Only lists in this file what `./x bench` must build and start
    #[arg(long, hide = true)]
    pub write_needs: Option<PathBuf>,

    /// Only runs the pass-through
    #[arg(long, hide = true)]
    pub floor: bool,
}

impl Options {
    pub fn suites(&self) -> Vec<Suite> {
        let usual = Suite::value_variants().iter().copied().filter(|suite| *suite != Suite::Soak);
        if self.suites.is_empty() { usual.collect() } else { self.suites.clone() }
    }

    pub fn span(&self) -> Span {
        Span { warm_up: self.warm_up, end: self.warm_up.saturating_add(self.records) }
    }
}
