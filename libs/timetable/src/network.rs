//! Routes, stops, and the patterns in which routes serve stops.

use std::sync::Arc;

use rtd_model::Location;

use crate::shape::Shape;

#[derive(Clone, Debug, PartialEq)]
pub struct Route {
    pub id: String,
    /// Its short name, or else its long one, or else its id.
    pub name: String,
    pub long_name: Option<String>,
    /// Six hexadecimal digits in upper case, without `#`.
    pub color: Option<String>,
    pub text_color: Option<String>,
    /// GTFS `route_type`, basic or extended.
    pub route_type: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub id: String,
    /// Its name, or else its id.
    pub name: String,
    pub location: Location,
    /// The station that it is part of.
    pub parent_id: Option<String>,
}

/// The trips of one route and direction that have the same shape and stops.
#[derive(Debug)]
pub struct Pattern {
    /// A hash of the shape's id and the stops' ids, so it outlasts a version.
    pub id: String,
    pub route: Arc<Route>,
    pub direction_id: Option<i32>,
    /// `None` if straight lines join the stops.
    pub shape_id: Option<String>,
    /// At least two, whose distances never decrease.
    pub stops: Vec<PatternStop>,
    pub(crate) shape: Arc<Shape>,
    /// The trips that run once a day, by their start.
    pub(crate) timed_trips: Vec<u32>,
    /// The trips that `frequencies.txt` repeats.
    pub(crate) repeated_trips: Vec<u32>,
    /// How long its longest trip takes.
    pub(crate) longest_seconds: i32,
}

#[derive(Clone, Debug)]
pub struct PatternStop {
    pub stop: Arc<Stop>,
    /// From the start of the line.
    pub along_meters: f64,
}

impl Pattern {
    /// The points of its shape.
    pub fn line(&self) -> impl ExactSizeIterator<Item = Location> {
        self.shape.locations()
    }

    /// Its shape as an encoded polyline with five decimals.
    pub fn path(&self) -> String {
        crate::polyline::encode(self.line())
    }

    /// How many rows of `trips.txt` follow it.
    pub fn trip_count(&self) -> usize {
        self.timed_trips.len() + self.repeated_trips.len()
    }
}
