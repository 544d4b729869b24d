//! One version of an agency's timetable, which never changes once it is loaded.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use crate::calendar::Calendar;
use crate::trip::Trip;
use crate::{Pattern, Route, Stop, Warnings};

/// Things by their GTFS id, in the order of their file.
pub(crate) type ById<T> = indexmap::IndexMap<Box<str>, T, foldhash::fast::RandomState>;

/// A static GTFS feed. [`Timetable::load`] makes one.
pub struct Timetable {
    pub(crate) version: String,
    pub(crate) warnings: Warnings,
    pub(crate) calendar: Calendar,
    pub(crate) routes: ById<Arc<Route>>,
    pub(crate) stops: ById<Arc<Stop>>,
    pub(crate) trips: ById<Trip>,
    pub(crate) patterns: Vec<Pattern>,
    /// For each route, its patterns.
    pub(crate) route_patterns: Vec<Vec<u32>>,
    /// For each stop or station, the patterns that call there and the place of the call in each.
    pub(crate) stop_calls: Vec<Vec<(u32, u32)>>,
    /// The latest time of any trip, in seconds of its service day.
    pub(crate) latest_seconds: i32,
}

impl Timetable {
    /// What [`version_of`](crate::version_of) gives for its zip.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// What was wrong with the rows that were skipped or mended.
    pub fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    pub fn time_zone(&self) -> &TimeZone {
        &self.calendar.zone
    }

    /// From the first to the last service date of its calendars, if they have any.
    pub fn dates(&self) -> Option<RangeInclusive<Date>> {
        self.calendar.dates()
    }

    /// Whether it has this trip, on whatever date.
    pub fn knows_trip(&self, id: &str) -> bool {
        self.trips.contains_key(id)
    }

    pub fn trip_count(&self) -> usize {
        self.trips.len()
    }

    pub fn routes(&self) -> impl ExactSizeIterator<Item = &Route> {
        self.routes.values().map(Arc::as_ref)
    }

    pub fn route(&self, id: &str) -> Option<&Route> {
        self.routes.get(id).map(Arc::as_ref)
    }

    /// Stops and stations.
    pub fn stops(&self) -> impl ExactSizeIterator<Item = &Stop> {
        self.stops.values().map(Arc::as_ref)
    }

    pub fn stop(&self, id: &str) -> Option<&Stop> {
        self.stops.get(id).map(Arc::as_ref)
    }

    /// The ways in which a route is driven. An unknown route has none.
    pub fn patterns(&self, route_id: &str) -> impl Iterator<Item = &Pattern> + use<'_> {
        let patterns = self.routes.get_index_of(route_id).map(|route| &self.route_patterns[route]);
        patterns.into_iter().flatten().map(|&pattern| &self.patterns[pattern as usize])
    }

    pub fn pattern_of(&self, trip_id: &str) -> Option<&Pattern> {
        self.trips.get(trip_id).map(|trip| &self.patterns[trip.pattern as usize])
    }
}

impl fmt::Debug for Timetable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Timetable").field("version", &self.version).finish_non_exhaustive()
    }
}
