//! The pipeline's stream job, written on the public API of `kstreams` alone.
//!
//! [`topology`] adds speed, an H3 cell and what the timetable tells to each vehicle position, and
//! computes the fleet analytics from them. [`Job`] runs it on Kafka.

mod analytics;
mod counts;
mod enrich;
mod feeds;
mod job;
mod matching;
mod monitoring;
mod refusals;
mod rules;
mod service;
mod settings;
mod stored;
mod timetables;
mod topology;
mod track;

pub use analytics::{AnalyticsSettings, VehicleQueries, serve};
pub use job::Job;
pub use matching::matches;
pub use monitoring::{CHECK_NAME, watch};
pub use refusals::Refusal;
pub use rules::{Limits, Outcome};
pub use service::{Settings, run};
pub use settings::{RuntimeSettings, StreamSettings};
pub use topology::topology;
