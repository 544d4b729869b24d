//! Groups trips into patterns, and gives each pattern its line.

use std::sync::Arc;

use super::archive::short_hash;
use super::faults::quoted;
use super::placing::place;

use super::trips::ListedTrip;
use super::{Known, LoadError, Warnings};
use crate::shape::Shape;
use crate::timetable::ById;
use crate::{Pattern, PatternStop};

/// Summed over patterns. It bounds the work of placing stops on the worst of shapes.
const MAX_STOPS_TIMES_POINTS: u64 = 1_000_000_000;

/// The patterns, and the number of each trip's. Every trip has at least two stops.
pub(super) fn group(
    trips: &ById<ListedTrip>,
    known: &Known,
    warnings: &mut Warnings,
) -> Result<(Vec<Pattern>, Vec<u32>), LoadError> {
    let mut examples = indexmap::IndexMap::<_, _, foldhash::fast::RandomState>::default();
    let numbers = trips.values().map(|trip| {
        let stops: Vec<_> = trip.stop_times.iter().map(|row| row.stop).collect();
        let entry = examples.entry((trip.route, trip.direction_id, trip.shape, stops));
        let number = entry.index() as u32;
        entry.or_insert(trip);
        number
    });
    let numbers = numbers.collect();

    let work = examples.values().filter_map(|trip| {
        let drawn = known.shapes[trip.shape? as usize].as_ref()?;
        Some(trip.stop_times.len() as u64 * drawn.shape.distances().len() as u64)
    });
    LoadError::check_size(work.sum(), MAX_STOPS_TIMES_POINTS, "stops times shape points")?;
    let patterns = examples.values().map(|trip| pattern(trip, known, warnings));
    Ok((patterns.collect(), numbers))
}

fn pattern(trip: &ListedTrip, known: &Known, warnings: &mut Warnings) -> Pattern {
    let rows = &trip.stop_times;
    let stops = rows.iter().map(|row| &known.stops[row.stop as usize]);
    let drawn = trip.shape.and_then(|shape| {
        let (id, drawn) = known.shapes.get_index(shape as usize)?;
        let drawn = drawn.as_ref()?;
        let hinted =
            stops.clone().zip(rows).map(|(at, row)| (at.location, drawn.along_of(row.mark)));
        let places = place(&drawn.shape, &hinted.collect::<Vec<_>>());
        if places.is_none() {
            let problem = "does not pass the stops in order, so straight lines join them";
            warnings.add("trips.txt", trip.line, format_args!("shape {} {problem}", quoted(id)));
        }
        Some((Some(id.to_string()), drawn.shape.clone(), places?))
    });
    let (shape_id, shape, places) = drawn.unwrap_or_else(|| {
        let locations: Vec<_> = stops.clone().map(|stop| stop.location).collect();
        let same_places = locations.chunk_by(|a, b| a == b);
        let corners: Vec<_> = same_places.clone().map(|same| same[0]).collect();
        let shape = Shape::new(&corners).expect("a pattern has stops");
        let places = same_places.zip(shape.distances());
        let places = places.flat_map(|(same, along)| same.iter().map(|_| *along)).collect();
        (None, Arc::new(shape), places)
    });
    let stop_ids = stops.clone().map(|stop| stop.id.as_str());
    Pattern {
        id: short_hash([shape_id.as_deref().unwrap_or_default()].into_iter().chain(stop_ids)),
        route: known.routes[trip.route as usize].clone(),
        direction_id: trip.direction_id,
        shape_id,
        stops: (stops.zip(places))
            .map(|(stop, along_meters)| PatternStop { stop: stop.clone(), along_meters })
            .collect(),
        shape,
        timed_trips: Vec::new(),
        repeated_trips: Vec::new(),
        longest_seconds: 0,
    }
}
