//! Default topic names, and the names derived from them.

/// Positions as the feed reported them.
pub const POSITION: &str = "rtd-bus-position";

/// Positions with speed and H3 cell.
pub const ENRICHED: &str = "rtd-bus-position-enriched";

/// Where the records that a stage refuses to take from `topic` go.
pub fn rejected(topic: &str) -> String {
    format!("{topic}-rejected")
}

/// Where the [`ProgressMark`](crate::ProgressMark)s of the feed that writes `position_topic` go.
pub fn progress(position_topic: &str) -> String {
    format!("{position_topic}-progress")
}

/// Where the feeds that write `position_topic` keep their timetables.
pub fn timetables(position_topic: &str) -> String {
    format!("{position_topic}-timetables")
}

/// [`CellSpeed`](crate::CellSpeed) records, keyed by cell.
pub const CELL_SPEED: &str = "rtd-cell-speed";

/// [`RouteSpeed`](crate::RouteSpeed) records, keyed by route.
pub const ROUTE_SPEED: &str = "rtd-route-speed";

/// [`VehicleEvent`](crate::VehicleEvent) records, keyed by vehicle id.
pub const VEHICLE_EVENTS: &str = "rtd-vehicle-events";

/// The [`VehicleState`](crate::VehicleState) of each vehicle id: compacted, with tombstones.
pub const VEHICLE_LATEST: &str = "rtd-vehicle-latest";

/// [`StopVisit`](crate::StopVisit) records, keyed by vehicle id.
pub const STOP_VISITS: &str = "rtd-stop-visits";

/// [`TripPerformed`](crate::TripPerformed) records, keyed by vehicle id.
pub const TRIPS_PERFORMED: &str = "rtd-trips-performed";

/// [`SegmentSpeed`](crate::SegmentSpeed) records, keyed by route.
pub const SEGMENT_SPEEDS: &str = "rtd-segment-speeds";

/// [`Headway`](crate::Headway) records, keyed by route.
pub const HEADWAYS: &str = "rtd-headways";

/// [`Punctuality`](crate::Punctuality) records, keyed by route.
pub const PUNCTUALITY: &str = "rtd-punctuality";

/// The [`TripUpdate`](crate::TripUpdate) of each running trip: compacted, with tombstones.
pub const TRIP_UPDATES: &str = "rtd-trip-updates";

/// An analytics topic's name in the pipeline that writes `enriched_topic`. Pipelines that share a
/// cluster differ in that topic, and so get analytics topics of their own.
pub fn beside(default_name: &str, enriched_topic: &str) -> String {
    match enriched_topic {
        ENRICHED => default_name.to_owned(),
        _ => format!("{default_name}.{enriched_topic}"),
    }
}
