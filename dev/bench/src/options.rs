//! The command line.

use std::path::PathBuf;

use clap::{ValueEnum, value_parser};

use crate::measurement::Span;
use crate::suites::calls::CallsOptions;
use crate::suites::idle::IdleOptions;
use crate::suites::job::JobOptions;
use crate::suites::latency::LatencyOptions;
use crate::suites::nexmark::NexmarkOptions;

/// Runs the same jobs on kstreams and on its peers, checks that they agree, and compares them.
#[derive(Debug, clap::Parser)]
#[command(name = "./x bench", bin_name = "./x bench")]
pub struct Options {
    /// The suites to run [default: all but the soak]
    suites: Vec<Suite>,

    /// Print one JSON object in place of the tables
    #[arg(long)]
    pub json: bool,

    /// Print the project's targets beside the figures
    #[arg(long)]
    pub targets: bool,

    /// The folder that gets each run and each table as soon as it is measured
    #[arg(long, env = "BENCH_OUT", value_name = "DIR", default_value = "target/bench")]
    pub out: PathBuf,

    /// The engines to run, in the suites that have them
    #[arg(long, value_name = "NAME,NAME", value_delimiter = ',')]
    #[arg(default_value = "kstreams,streams,flink,quix,floor")]
    pub engines: Vec<Engine>,

    /// Times that each figure is measured
    #[arg(long, value_name = "N", default_value = "3", value_parser = value_parser!(u32).range(1..=25))]
    pub rounds: u32,

    /// The first rounds, in which the peers take part [default: all]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=25))]
    peer_rounds: Option<u32>,

    /// Seconds for which a JVM runs a job unmeasured, before it runs it afresh
    #[arg(long, value_name = "N", default_value = "8", value_parser = value_parser!(u64).range(2..))]
    pub warm_up_seconds: u64,

    #[command(flatten)]
    pub nexmark: NexmarkOptions,

    /// Positions that the enrich suite measures kstreams over. They must last until it saves its state
    #[arg(long, value_name = "N", default_value = "8000000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub records: u32,

    /// The most that it measures a peer over
    #[arg(long, value_name = "N", default_value = "2000000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    peer_records: u32,

    /// Positions that it processes first, unmeasured, while the JIT compiles
    #[arg(long, value_name = "N", default_value = "2000000")]
    pub warm_up: u32,

    #[command(flatten)]
    pub enrich: EnrichOptions,

    #[command(flatten)]
    pub calls: CallsOptions,

    #[command(flatten)]
    pub job: JobOptions,

    /// Each engine's memory for state in the state suite, which has ten times as much state
    #[arg(long, value_name = "N", default_value = "32", value_parser = value_parser!(u32).range(2..=1024))]
    pub budget_mib: u32,

    /// Keys in the restore suite
    #[arg(long, value_name = "N", default_value = "10000000", value_parser = value_parser!(u32).range(1..))]
    pub restore_keys: u32,

    /// Keys in the failover suite
    #[arg(long, value_name = "N", default_value = "3000000", value_parser = value_parser!(u32).range(1000..))]
    pub failover_keys: u32,

    /// Records a second in the failover suite
    #[arg(long, value_name = "N", default_value = "5000", value_parser = value_parser!(u32).range(100..))]
    pub failover_rate: u32,

    #[command(flatten)]
    pub latency: LatencyOptions,

    #[command(flatten)]
    pub idle: IdleOptions,

    /// Positions to enrich and index in each round of the elastic suite
    #[arg(long, value_name = "N", default_value = "1000000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub documents: u32,

    #[command(flatten)]
    pub feeds: FeedsOptions,

    /// WebSocket clients in the live suite
    #[arg(long, value_name = "N", default_value = "1000", value_parser = value_parser!(u16).range(1..))]
    pub live_clients: u16,

    /// Polls in each of the live suite's runs with no client
    #[arg(long, value_name = "N", default_value = "40", value_parser = value_parser!(u32).range(1..))]
    pub live_snapshots: u32,

    #[command(flatten)]
    pub mec: MecOptions,

    /// Multiples of RTD's size in the timetable suite
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1,10")]
    #[arg(value_parser = value_parser!(u32).range(1..=20))]
    pub timetable_sizes: Vec<u32>,

    #[command(flatten)]
    pub report: ReportOptions,

    /// Length of the soak
    #[arg(long, value_name = "N", default_value = "30", value_parser = value_parser!(u16).range(1..=1440))]
    pub soak_minutes: u16,

    /// The file with the local broker's process id, which `./x bench` provides
    #[arg(long, env, hide = true)]
    pub broker_pid_file: Option<PathBuf>,

    /// The built Flink peer, which `./x bench` provides
    #[arg(long, env, hide = true, default_value = "")]
    pub flink_classpath: String,

    /// Options for the peers' JVMs, after those that each job has
    #[arg(long, value_name = "OPTIONS", allow_hyphen_values = true)]
    #[arg(default_value = "", hide_default_value = true)]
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

    /// Only loads this timetable, and prints what that took
    #[arg(long, hide = true)]
    pub load_timetable: Option<PathBuf>,

    /// Only runs the pass-through
    #[arg(long, hide = true)]
    pub floor: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Suite {
    /// Speed and H3 enrichment, beside Kafka Streams, Quix Streams and a bare pass-through
    Enrich,
    /// Nexmark's queries 0 to 8 and a word count, beside Kafka Streams and Flink
    Nexmark,
    /// Async calls to an HTTP service that takes 20 ms
    Async,
    /// The default job beside the enrichment alone, with a timetable, more partitions and more threads
    Job,
    /// State of ten times the memory for it, beside Kafka Streams
    State,
    /// Rebuilding a large store from Kafka, beside Kafka Streams
    Restore,
    /// The pauses when an instance joins, stops or is killed, beside Kafka Streams
    Failover,
    /// The delay through a repartition under steady load, beside Kafka Streams
    Latency,
    /// The CPU time of each stage while nothing arrives
    Idle,
    /// Indexing into OpenSearch, beside a plain bulk load
    Elastic,
    /// Memory and CPU of one process that polls and archives many feeds
    Feeds,
    /// Delivery of a fleet to many WebSocket clients, and the cost of the map with none
    Live,
    /// BSMs from Kafka to two MQTT brokers, beside a bare publisher
    Mec,
    /// Urgent messages to a slow subscriber through the relay, beside Mosquitto alone
    Priority,
    /// Time and memory to load a large timetable, and to refuse one that is too large
    Timetable,
    /// Time and memory of `rtd report` on a month's archive
    Report,
    /// How long a query takes, idle and under load, and the CPU of an idle job
    Queries,
    /// The whole job's memory over half an hour. Runs only when named
    Soak,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    Kstreams,
    /// Kafka Streams
    Streams,
    Flink,
    /// Quix Streams
    Quix,
    /// A bare client that only copies the records
    Floor,
}

#[derive(Debug, clap::Args)]
pub struct EnrichOptions {
    /// The parts of the enrich suite to run
    #[arg(long, value_name = "PART,PART", value_delimiter = ',')]
    #[arg(default_value = "throughput,restart")]
    pub parts: Vec<Part>,

    /// Fleet sizes, each measured separately
    #[arg(long, value_name = "N,N", value_delimiter = ',', default_value = "1000,100000")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub vehicles: Vec<u32>,

    /// Vehicles in the state of a job that is killed
    #[arg(long, value_name = "N", default_value = "1000000", value_parser = value_parser!(u32).range(1..))]
    pub restart_keys: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Part {
    Throughput,
    Restart,
}

#[derive(Debug, clap::Args)]
pub struct FeedsOptions {
    /// Feeds in the feeds suite, of which every tenth hangs
    #[arg(long, value_name = "N", default_value = "500", value_parser = value_parser!(u16).range(1..=5000))]
    pub feed_count: u16,

    /// Polls of each feed that the feeds suite measures over, 30 s apart. Windows are first
    /// written after 30
    #[arg(long, value_name = "N", default_value = "6", value_parser = value_parser!(u16).range(2..))]
    pub feed_polls: u16,
}

#[derive(Debug, clap::Args)]
pub struct MecOptions {
    /// BSMs a second in the mec suite
    #[arg(long, value_name = "N", default_value = "10000", value_parser = value_parser!(u32).range(1..=100_000))]
    pub bsm_rate: u32,

    /// Seconds that the mec suite measures over, after the warm-up
    #[arg(long, value_name = "N", default_value = "20", value_parser = value_parser!(u32).range(1..=600))]
    pub bsm_seconds: u32,
}

#[derive(Debug, clap::Args)]
pub struct ReportOptions {
    /// The fleet in the report suite
    #[arg(long, value_name = "N", default_value = "500", value_parser = value_parser!(u32).range(1..=5000))]
    pub report_vehicles: u32,

    /// The days of its archive
    #[arg(long, value_name = "N", default_value = "30", value_parser = value_parser!(u16).range(1..=366))]
    pub report_days: u16,
}

impl Options {
    pub fn suites(&self) -> Vec<Suite> {
        let usual = Suite::value_variants().iter().copied().filter(|suite| *suite != Suite::Soak);
        if self.suites.is_empty() { usual.collect() } else { self.suites.clone() }
    }

    /// Whether `engine` takes part in this round. The first is 1.
    pub fn runs(&self, engine: Engine, round: u32) -> bool {
        let is_due = engine == Engine::Kstreams || self.peer_rounds.is_none_or(|n| round <= n);
        is_due && self.engines.contains(&engine)
    }

    /// Those of kstreams and Kafka Streams that take part in this round.
    pub fn ours_and_streams(&self, round: u32) -> impl Iterator<Item = Engine> {
        [Engine::Kstreams, Engine::Streams].into_iter().filter(move |it| self.runs(*it, round))
    }

    pub fn span(&self, engine: Engine) -> Span {
        let most = if engine == Engine::Kstreams { u32::MAX } else { self.peer_records };
        Span { warm_up: self.warm_up, end: self.warm_up.saturating_add(self.records.min(most)) }
    }
}
