//! Reads `trips.txt` and `frequencies.txt`.

use std::sync::Arc;

use super::LoadError;
use super::faults::quoted;
use super::stop_times::StopTime;
use super::table::Column::{Optional, Required};
use super::table::{Field, Tables};
use super::{Known, Texts};
use crate::timetable::ById;
use crate::trip::Frequency;

const MAX_REPEATS: u64 = 2_000_000;

/// A trip as the tables have it.
pub(super) struct ListedTrip {
    pub line: u32,
    pub route: u32,
    pub service: u32,
    pub direction_id: Option<i32>,
    pub shape: Option<u32>,
    pub headsign: Option<Arc<str>>,
    pub block_id: Option<Arc<str>>,
    pub frequencies: Vec<Frequency>,
    pub stop_times: Vec<StopTime>,
}

pub(super) fn read(
    tables: &mut Tables,
    known: &Known,
    texts: &mut Texts,
) -> Result<ById<ListedTrip>, LoadError> {
    let columns = [
        Required("trip_id"),
        Required("route_id"),
        Required("service_id"),
        Optional("direction_id"),
        Optional("shape_id"),
        Optional("trip_headsign"),
        Optional("block_id"),
    ];
    let mut trips = ById::default();
    let mut lost_shapes = ById::default();
    tables.read(
        "trips.txt",
        columns,
        |line, [id, route, service, direction, shape, sign, block]| {
            let id = id.new_id(&trips)?;
            let drawn = |shape: Field| {
                let (index, _, drawn) = known.shapes.get_full(&*shape.text()?)?;
                drawn.as_ref().map(|_| index as u32)
            };
            let trip = ListedTrip {
                line,
                route: route.index_in(&known.routes)?,
                service: service.index_in(&known.services)?,
                direction_id: direction.number_if_any().filter(|id| matches!(id, 0 | 1)),
                shape: drawn(shape),
                headsign: texts.share(sign),
                block_id: texts.share(block),
                frequencies: Vec::new(),
                stop_times: Vec::new(),
            };
            if let (None, Some(shape)) = (trip.shape, shape.text()) {
                lost_shapes.entry(shape.into()).or_insert(line);
            }
            trips.insert(id.into(), trip);
            Ok(())
        },
    )?;
    for (shape, line) in lost_shapes {
        let shape = quoted(&shape);
        let problem = format_args!("shape {shape} has no line, so straight lines join its stops");
        tables.warnings.add("trips.txt", line, problem);
    }
    if tables.archive.has("frequencies.txt") {
        read_frequencies(tables, &mut trips)?;
    }
    Ok(trips)
}

fn read_frequencies(tables: &mut Tables, trips: &mut ById<ListedTrip>) -> Result<(), LoadError> {
    let columns = [
        Required("trip_id"),
        Required("start_time"),
        Required("end_time"),
        Required("headway_secs"),
        Optional("exact_times"),
    ];
    let mut repeats = 0;
    tables.read("frequencies.txt", columns, |_, [trip, from, until, headway, exact]| {
        let trip = trip.index_in(trips)?;
        let frequency = Frequency {
            from: from.seconds()?,
            until: until.seconds()?,
            headway: headway.number::<std::num::NonZeroU16>()?.get().into(),
            is_exact: exact.is(1),
        };
        if frequency.until <= frequency.from {
            return Err(until.fault("is not after start_time"));
        }
        repeats += ((frequency.until - frequency.from) / frequency.headway) as u64;
        trips[trip as usize].frequencies.push(frequency);
        Ok(())
    })?;
    LoadError::check_size(repeats, MAX_REPEATS, "departures in frequencies.txt")
}
