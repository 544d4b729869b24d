//! The suites. Each loads its own input, fails if the outputs disagree, and returns a report.

pub mod calls;
mod elastic;
mod enrich;
mod failover;
mod feeds;
pub mod idle;
pub mod job;
pub mod latency;
mod live;
mod mec;
pub mod nexmark;
mod priority;
mod queries;
mod report;
mod restore;
mod soak;
mod state;
pub mod timetable;

use anyhow::Result;

use crate::journal::Journal;
use crate::options::{Engine, Options, Suite};

/// A suite's result in both output forms.
pub struct Report {
    pub text: String,
    /// Merged into the top level of `--json`.
    pub figures: serde_json::Map<String, serde_json::Value>,
}

impl Suite {
    /// What `./x bench` has to build and start first.
    pub fn needs(self, options: &Options) -> String {
        let is_wanted = |need: &&str| match *need {
            "peer:java" => options.engines.contains(&Engine::Streams),
            "peer:flink" => options.engines.contains(&Engine::Flink),
            "peer:quix" => options.engines.contains(&Engine::Quix),
            _ => true,
        };
        self.all_needs().split(' ').filter(is_wanted).collect::<Vec<_>>().join(" ")
    }

    fn all_needs(self) -> &'static str {
        match self {
            Self::Enrich => "bin:rtd-stream peer:java peer:quix server:kafka server:registry",
            Self::Nexmark => "bin:kstreams-job peer:java peer:flink server:kafka",
            Self::Async => "bin:kstreams-job server:kafka",
            Self::Job => "bin:rtd-feed bin:rtd-stream server:kafka server:registry",
            Self::State | Self::Restore | Self::Failover | Self::Latency => {
                "bin:kstreams-job peer:java server:kafka"
            }
            Self::Idle | Self::Soak => idle::NEEDS,
            Self::Elastic => {
                "bin:rtd-stream bin:elastic-sink server:kafka server:registry server:opensearch"
            }
            Self::Feeds => "bin:rtd",
            Self::Live => "bin:rtd bin:rtd-live server:kafka server:registry",
            Self::Mec => "bin:mec-sink package:mosquitto server:kafka",
            Self::Priority => "bin:mqtt-priority package:mosquitto",
            Self::Timetable => "bin:rtd-bench",
            Self::Report => "bin:rtd",
            Self::Queries => "bin:rtd-stream server:kafka server:registry",
        }
    }

    pub fn run(self, options: &Options, journal: &mut Journal) -> Result<Report> {
        match self {
            Self::Enrich => enrich::run(options, journal),
            Self::Nexmark => nexmark::run(options, journal),
            Self::Async => calls::run(options, journal),
            Self::Job => job::run(options, journal),
            Self::State => state::run(options, journal),
            Self::Restore => restore::run(options, journal),
            Self::Failover => failover::run(options, journal),
            Self::Latency => latency::run(options, journal),
            Self::Idle => idle::run(options),
            Self::Elastic => elastic::run(options),
            Self::Feeds => feeds::run(&options.feeds),
            Self::Live => live::run(options),
            Self::Mec => mec::run(&options.mec),
            Self::Priority => priority::run(),
            Self::Timetable => timetable::run(&options.timetable_sizes),
            Self::Report => report::run(&options.report),
            Self::Queries => queries::run(options),
            Self::Soak => soak::run(options),
        }
    }
}
