//! From a zip to a [`Timetable`]. Tables are read as streams, and a bad row costs only itself and
//! what refers to it.

mod archive;
mod basics;
mod faults;
mod patterns;
mod placing;
mod records;
mod shapes;
mod stop_times;
mod table;
mod trips;

use std::num::NonZeroU32;
use std::sync::Arc;

pub use archive::{MAX_UNPACKED_BYTES, pack, version_of};
pub use faults::{LoadError, Warning, Warnings};
pub(crate) use table::seconds_of;

use self::archive::Archive;
use self::faults::quoted;
use self::shapes::DrawnShape;
use self::stop_times::StopTime;
use self::table::{Field, Tables};
use self::trips::ListedTrip;
use crate::calendar::{Calendar, Service};
use crate::timetable::ById;
use crate::trip::{Call, Headsigns, Trip};
use crate::{Pattern, Route, Stop, Timetable};

/// What trips refer to.
struct Known {
    routes: ById<Arc<Route>>,
    stops: ById<Arc<Stop>>,
    services: ById<Service>,
    shapes: ById<Option<DrawnShape>>,
}

/// Texts that many rows repeat, kept once.
#[derive(Default)]
struct Texts(indexmap::IndexSet<Arc<str>, foldhash::fast::RandomState>);

impl Texts {
    fn number(&mut self, field: Field) -> Option<NonZeroU32> {
        let text = field.text()?;
        let index =
            self.0.get_index_of(&*text).unwrap_or_else(|| self.0.insert_full(text.into()).0);
        NonZeroU32::new(index as u32 + 1)
    }

    fn get(&self, number: NonZeroU32) -> &Arc<str> {
        &self.0[number.get() as usize - 1]
    }

    fn share(&mut self, field: Field) -> Option<Arc<str>> {
        self.number(field).map(|number| self.get(number).clone())
    }
}

impl Timetable {
    /// Reads a GTFS zip. Bad rows are skipped and named in [`warnings`](Self::warnings).
    pub fn load(zip: &[u8]) -> Result<Self, LoadError> {
        let tables = &mut Tables { archive: Archive::open(zip)?, warnings: Warnings::default() };
        // Counting first refuses too many rows before they take any memory.
        let mut shape_rows = 0;
        for table in tables.archive.tables() {
            let rows = tables.rows(table)?;
            if table == "shapes.txt" {
                shape_rows = rows;
            }
        }

        let zone = basics::time_zone(tables)?;
        let known = Known {
            routes: basics::routes(tables)?,
            stops: basics::stops(tables)?,
            services: basics::services(tables)?,
            shapes: shapes::read(tables, shape_rows)?,
        };
        let mut texts = Texts::default();
        let mut listed = trips::read(tables, &known, &mut texts)?;
        stop_times::read(tables, &known, &mut listed, &mut texts)?;

        let mut warnings = std::mem::take(&mut tables.warnings);
        for (id, trip) in listed.extract_if(.., |_, trip| trip.stop_times.len() < 2) {
            let id = quoted(&id);
            warnings.add(
                "trips.txt",
                trip.line,
                format_args!("trip {id} has fewer than two stops"),
            );
        }
        if listed.is_empty() {
            return Err(LoadError::NoTrips(warnings));
        }
        let (patterns, numbers) = patterns::group(&listed, &known, &mut warnings)?;
        let trips = join(listed, &patterns, numbers, &texts);

        let mut timetable = Self {
            version: tables.archive.version(),
            warnings,
            calendar: Calendar { zone, services: known.services.into_values().collect() },
            route_patterns: vec![Vec::new(); known.routes.len()],
            stop_calls: vec![Vec::new(); known.stops.len()],
            routes: known.routes,
            stops: known.stops,
            trips,
            patterns,
            latest_seconds: 0,
        };
        timetable.index();
        Ok(timetable)
    }

    /// Fills in the ways from a pattern to its trips, and from a route or a stop to its patterns.
    fn index(&mut self) {
        for (number, trip) in (0..).zip(self.trips.values()) {
            let pattern = &mut self.patterns[trip.pattern as usize];
            pattern.longest_seconds = pattern.longest_seconds.max(trip.seconds());
            let last_repeat = trip.frequencies.iter().map(|frequency| frequency.until).max();
            let end = last_repeat.unwrap_or(trip.start) + trip.seconds();
            self.latest_seconds = self.latest_seconds.max(end);
            match last_repeat {
                None => pattern.timed_trips.push(number),
                Some(_) => pattern.repeated_trips.push(number),
            }
        }
        for (number, pattern) in (0..).zip(&mut self.patterns) {
            pattern.timed_trips.sort_by_key(|&trip| self.trips[trip as usize].start);
            if let Some(route) = self.routes.get_index_of(&*pattern.route.id) {
                self.route_patterns[route].push(number);
            }
            for (place, at) in (0..).zip(&pattern.stops) {
                let station = at.stop.parent_id.iter().filter(|parent| **parent != at.stop.id);
                let ids = station.chain([&at.stop.id]);
                for stop in ids.filter_map(|id| self.stops.get_index_of(&**id)) {
                    self.stop_calls[stop].push((number, place));
                }
            }
        }
    }
}

/// Makes each trip, given its pattern's number. Its rows are freed as it is made.
fn join(
    listed: ById<ListedTrip>,
    patterns: &[Pattern],
    numbers: Vec<u32>,
    texts: &Texts,
) -> ById<Trip> {
    let mut timings = foldhash::HashSet::<Arc<[Call]>>::default();
    let trips = listed.into_iter().zip(numbers).map(|((id, trip), pattern)| {
        let (start, calls) = stop_times::calls(&trip.stop_times, &patterns[pattern as usize].stops);
        let calls = timings.get(&*calls).cloned().unwrap_or_else(|| calls.into());
        timings.insert(calls.clone());
        let trip = Trip {
            pattern,
            service: trip.service,
            start,
            calls,
            headsigns: headsigns(&trip, texts),
            block_id: trip.block_id,
            frequencies: trip.frequencies.into(),
        };
        (id, trip)
    });
    trips.collect()
}

fn headsigns(trip: &ListedTrip, texts: &Texts) -> Headsigns {
    let rows = &trip.stop_times;
    let changes = (0..).zip(rows).filter(|(place, row): &(u32, _)| {
        *place == 0 || rows[*place as usize - 1].headsign != row.headsign
    });
    let sign =
        |row: &StopTime| row.headsign.map(|it| texts.get(it)).or(trip.headsign.as_ref()).cloned();
    changes.map(|(place, row)| (place, sign(row))).collect()
}
