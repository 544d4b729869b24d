//! Static GTFS, and what it tells of a vehicle's reports.
//!
//! Nothing here reads a clock or a network, so the same input always gives the same result.

mod calendar;
mod departures;
mod load;
mod network;
mod shape;
mod timetable;
mod trip;

pub use departures::{Departure, ScheduledVisit};
pub use load::{LoadError, MAX_UNPACKED_BYTES, Warning, Warnings, pack, version_of};
pub use network::{Pattern, PatternStop, Route, Stop};
pub use timetable::Timetable;
