//! The pipeline's records, their Avro schemas, the checks that every stage agrees on, and the
//! default topic names.

mod analytics;
mod checks;
mod feeds;
mod message;
mod performance;
mod progress;
mod records;
mod tables;
pub mod topics;
mod travel;
mod urgency;
mod words;

pub use analytics::{CellSpeed, EventKind, RouteSpeed, VehicleEvent, VehicleState, VehicleStatus};
pub use checks::{MAX_TEXT_BYTES, SIMULATED_ID_PREFIX, epoch_millis, is_simulated, valid_bearing};
pub use feeds::{FEED_NAME_RULE, is_feed_name, keyed};
pub use performance::{
    Headway, Prediction, Punctuality, SegmentSpeed, StopVisit, TripPerformed, TripUpdate,
};
pub use progress::{
    CLOSING_HEADER, LONGEST_UNBROKEN_STEP, OPENING_HEADER, Progress, ProgressMark, RESTART_HEADER,
    TIMETABLES_HEADER,
};
pub use records::{
    BusPositionFeed, BusPositionSpeed, Location, METERS_PER_MILE, TimeSource, miles_per_hour,
};
pub use tables::Table;
pub use travel::Travel;
pub use urgency::urgency_tiers;
pub use words::{Adherence, Match, Spacing};
