//! The pipeline's records, their Avro schemas, the checks that every stage agrees on, and the
//! default topic names.

mod analytics;
mod checks;
mod progress;
mod records;
pub mod topics;
mod travel;
mod urgency;

pub use analytics::{CellSpeed, EventKind, RouteSpeed, VehicleEvent, VehicleState, VehicleStatus};
pub use checks::{MAX_TEXT_BYTES, SIMULATED_ID_PREFIX, epoch_millis, is_simulated, valid_bearing};
pub use progress::{CLOSING_HEADER, LONGEST_UNBROKEN_STEP, OPENING_HEADER, Progress, ProgressMark};
pub use records::{BusPositionFeed, BusPositionSpeed, Location, TimeSource, miles_per_hour};
pub use travel::Travel;
pub use urgency::urgency_tiers;
