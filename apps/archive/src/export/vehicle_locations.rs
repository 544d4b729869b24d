//! Positions in the form of TIDES' `vehicle_locations`.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use rtd_model::{Table, keyed};

use crate::rows::{
    Batch, Batches, Field, Fields, Kind, Row, TIMESTAMP, Value, fields_of, place_of,
};

pub(super) const NAME: &str = "vehicle_locations";

const COLUMNS: [(&str, Kind); 17] = [
    ("location_ping_id", Kind::Text),
    ("service_date", Kind::Date),
    ("event_timestamp", Kind::Instant),
    ("trip_id_performed", Kind::Text),
    ("trip_id_scheduled", Kind::Text),
    ("scheduled_stop_sequence", Kind::Long),
    ("vehicle_id", Kind::Text),
    ("pattern_id", Kind::Text),
    ("stop_id", Kind::Text),
    ("current_status", Kind::Text),
    ("latitude", Kind::Real),
    ("longitude", Kind::Real),
    ("heading", Kind::Real),
    ("speed", Kind::Real),
    ("odometer", Kind::Real),
    ("schedule_deviation", Kind::Int),
    ("trip_type", Kind::Text),
];

/// TIDES' columns, and the feed.
pub(super) fn fields() -> Fields {
    COLUMNS
        .into_iter()
        .chain([("feed", Kind::Text)])
        .map(|(name, kind)| Field::new(name, kind))
        .collect()
}

/// Both are in the order of time.
pub(super) fn of(positions: Batches, trips: Batches) -> Batches {
    let (fields, mut trips) = (fields(), Trips::new(trips));
    Box::new(positions.map(move |positions| convert(&positions?, &mut trips, &fields)))
}

fn convert(positions: &Batch, trips: &mut Trips, fields: &Fields) -> Result<Batch> {
    let place = |name| place_of(&positions.fields, name);
    let [feed, id, time, lat, lon] =
        ["feed", "id", TIMESTAMP, "location.lat", "location.lon"].map(place);
    let [date, trip_id, layover, delay] =
        ["serviceDate", "tripId", "layover", "delaySeconds"].map(place);
    let [stop, next_stop, sequence, status] =
        ["stopId", "nextStopId", "currentStopSequence", "currentStatus"].map(place);
    let [bearing, speed, odometer] = ["bearing", "reportedSpeed", "odometer"].map(place);

    let mut out = Batch::new(fields);
    for row in positions.rows() {
        let vehicle = keyed(row.text(feed), row.text(id).unwrap_or_default());
        let millis = row.integer(time).unwrap_or_default();
        let trip = trips.of(&vehicle, millis)?.filter(|trip| {
            trip.service_date == row.integer(date)
                && trip.scheduled_id.as_deref().is_none_or(|it| Some(it) == row.text(trip_id))
        });
        let ping = format!("{vehicle}@{millis}");
        let within = |column, range: RangeInclusive<f64>| match row.real(column) {
            Some(number) if range.contains(&number) => row.get(column),
            _ => Value::Null,
        };
        let values: [_; COLUMNS.len()] = [
            Value::Text(&ping),
            row.get(date),
            row.get(time),
            text(trip.and_then(|trip| trip.id.as_deref())),
            text(trip.and_then(|trip| trip.scheduled_id.as_deref())),
            within(sequence, 0.0..=f64::MAX),
            row.get(id),
            text(trip.and_then(|trip| trip.pattern_id.as_deref())),
            // The status and the sequence are the feed's, so its own stop comes first.
            text(row.text(stop).or(row.text(next_stop))),
            text(row.text(status).and_then(status_in_words)),
            row.get(lat),
            row.get(lon),
            within(bearing, 0.0..=360.0),
            within(speed, 0.0..=f64::MAX),
            within(odometer, 0.0..=f64::MAX),
            row.real(delay).map_or(Value::Null, |seconds| Value::Integer(seconds.round() as i64)),
            text(
                row.flag(layover)
                    .map(|is_layover| if is_layover { "Layover" } else { "In service" }),
            ),
        ];
        let values = values.into_iter().chain([row.get(feed)]);
        out.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
    }
    Ok(out)
}

fn text(text: Option<&str>) -> Value<'_> {
    text.map_or(Value::Null, Value::Text)
}

fn status_in_words(status: &str) -> Option<&'static str> {
    match status {
        "INCOMING_AT" => Some("Incoming at"),
        "STOPPED_AT" => Some("Stopped at"),
        "IN_TRANSIT_TO" => Some("In transit to"),
        _ => None,
    }
}

struct Trip {
    vehicle: String,
    first_seen: i64,
    service_date: Option<i64>,
    id: Option<String>,
    scheduled_id: Option<String>,
    pattern_id: Option<String>,
}

/// Follows `trips_performed` through time, and knows the trip that each vehicle began last.
struct Trips {
    source: Batches,
    ahead: std::collections::VecDeque<Trip>,
    current: HashMap<String, Trip>,
}

impl Trips {
    fn new(source: Batches) -> Self {
        Self { source, ahead: Default::default(), current: HashMap::new() }
    }

    fn of(&mut self, vehicle: &str, time: i64) -> Result<Option<&Trip>> {
        loop {
            while let Some(trip) = self.ahead.pop_front_if(|trip| trip.first_seen <= time) {
                self.current.insert(trip.vehicle.clone(), trip);
            }
            let more = if self.ahead.is_empty() { self.source.next() } else { None };
            let Some(more) = more else { return Ok(self.current.get(vehicle)) };
            self.ahead.extend(more?.rows().map(trip));
        }
    }
}

fn trip(row: Row<'_>) -> Trip {
    let fields = fields_of(Table::TRIPS_PERFORMED);
    let text = |name| row.text(place_of(&fields, name));
    let integer = |name| row.integer(place_of(&fields, name));
    Trip {
        vehicle: keyed(text("feed"), text("vehicle_id").unwrap_or_default()),
        first_seen: integer(TIMESTAMP).unwrap_or_default(),
        service_date: integer("service_date"),
        id: text("trip_id_performed").map(String::from),
        scheduled_id: text("trip_id_scheduled").map(String::from),
        pattern_id: text("pattern_id").map(String::from),
    }
}
