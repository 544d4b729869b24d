//! Static GTFS, and what it tells of a vehicle's reports.
