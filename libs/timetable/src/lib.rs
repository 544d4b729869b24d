//! Static GTFS, and what it tells of a vehicle's reports.
//!
//! A [`Timetable`] is loaded from a zip. A [`Follower`] places each of a vehicle's reports on its
//! trip. A [`Run`] turns those placements into stop visits, segment speeds and trips, and predicts
//! the stops ahead from what a [`History`] has learnt. A [`Scorecard`] marks the predictions.
//!
//! Nothing here reads a clock or a network, so the same input always gives the same result.

mod calendar;
mod departures;
mod follow;
mod halt;
mod journey;
mod load;
mod mode;
mod network;
mod placement;
mod polyline;
mod predict;
mod run;
mod shape;
mod timetable;
mod trip;

pub use departures::{Departure, ScheduledVisit};
pub use follow::{Followed, Follower, route_type};
pub use load::{LoadError, MAX_UNPACKED_BYTES, Warning, Warnings, pack, version_of};
pub use network::{Pattern, PatternStop, Route, Stop};
pub use placement::{Phase, Placement, TripInstance};
pub use predict::{Accuracy, History, Learnt, Lesson, Score, Scorecard, trip_key};
pub use run::{Findings, Run, Sighting, Visit};
pub use timetable::Timetable;
