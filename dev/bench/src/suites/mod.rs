//! The suites. Each loads its own input, fails if the outputs disagree, and returns a report.

mod elastic;
mod enrich;
mod feeds;
mod live;
mod mec;
mod operators;
mod priority;
mod report;
mod soak;
pub mod timetable;

use anyhow::Result;

use crate::options::{Options, Suite};

/// A suite's result in both output forms.
pub struct Report {
    pub text: String,
    /// Merged into the top level of `--json`.
    pub figures: serde_json::Map<String, serde_json::Value>,
}

impl Suite {
    /// What `./x bench` has to build and start first.
    pub fn needs(self) -> &'static str {
        match self {
            Self::Enrich => "bin:rtd-stream peer:java peer:quix server:kafka server:registry",
            Self::Operators => "bin:kstreams-job peer:java server:kafka",
            Self::State => "bin:kstreams-job server:kafka",
            Self::Elastic => {
                "bin:rtd-stream bin:elastic-sink server:kafka server:registry server:opensearch"
            }
            Self::Feeds => "bin:rtd",
            Self::Live => "bin:rtd bin:rtd-live server:kafka server:registry",
            Self::Mec => "bin:mec-sink package:mosquitto server:kafka",
            Self::Priority => "bin:mqtt-priority package:mosquitto",
            Self::Timetable => "bin:rtd-bench",
            Self::Report => "bin:rtd",
            Self::Soak => "bin:rtd-stream server:kafka server:registry",
        }
    }

    pub fn run(self, options: &Options) -> Result<Report> {
        match self {
            Self::Enrich => enrich::run(options),
            Self::Operators => operators::run(options),
            Self::State => operators::run_large_state(),
            Self::Elastic => elastic::run(options),
            Self::Feeds => feeds::run(&options.feeds),
            Self::Live => live::run(options),
            Self::Mec => mec::run(&options.mec),
            Self::Priority => priority::run(),
            Self::Timetable => timetable::run(&options.timetable_sizes),
            Self::Report => report::run(&options.report),
            Self::Soak => soak::run(options),
        }
    }
}
