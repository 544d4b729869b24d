//! Fetches, decodes and checks GTFS-Realtime vehicle positions.
//!
//! The core is pure: [`decode()`] turns bytes into a [`Snapshot`], and a [`Simulator`] makes one
//! for any time. Around it, a [`Source`] reads files and URLs, [`Feeds`] polls on a schedule,
//! and a [`KafkaPublisher`] writes the position topic.

#[cfg(test)]
mod captures;
mod clock;
mod decode;
mod identity;
mod polling;
mod progress;
mod publish;
mod rules;
mod sequence;
mod settings;
mod simulator;
mod snapshot;
mod source;
mod timetable;

pub use decode::{DecodeError, MAX_ENTITIES, decode};
pub use polling::{Feed, Feeds, FeedsHealth};
pub use publish::{KafkaPublisher, PositionEncoder};
pub use sequence::Sequence;
pub use settings::{DEFAULT_FEED_LICENCE, DEFAULT_FEED_URL, FeedSettings, SimulationSettings};
pub use simulator::{Incident, IncidentKind, Simulator, TrueCall, TrueTrip};
pub use snapshot::{EntityCounts, EntityOutcome, Snapshot};
pub use source::{Address, FetchSettings, Input, Inputs, ReadError, Recordings, Replay, Source};
pub use timetable::{FixedTimetable, TimetableSettings};

#[cfg(test)]
fn test_settings(flags: &[&str]) -> FeedSettings {
    #[derive(clap::Parser)]
    struct Settings {
        #[command(flatten)]
        feed: FeedSettings,
    }
    rtd_service::settings::parse_from::<Settings>(flags, &[]).unwrap().feed
}
