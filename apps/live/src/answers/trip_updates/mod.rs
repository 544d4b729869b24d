//! A feed's predictions as GTFS-Realtime TripUpdates.

pub(super) mod messages;

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use rtd_model::Prediction;
use rtd_timetable::trip_key;

use messages::*;

/// A clock that is this far behind the last header has been set back, and the header follows it.
const SET_BACK_SECONDS: i64 = 600;

/// What one feed last served. Consumers pass over a message whose header has the time of the one
/// before, so that time must rise whenever the content changes, and must never fall.
#[derive(Default)]
pub struct Served {
    entities: Vec<u8>,
    timestamp: i64,
}

impl Served {
    /// `clock` is the time of the feed's newest report.
    pub fn next(&mut self, updates: &[Arc<rtd_model::TripUpdate>], clock: i64) -> Bytes {
        let entity = updates.iter().map(|update| entity(update)).collect();
        let entities = FeedMessage { header: None, entity }.encode_to_vec();
        let newest = seconds(updates.iter().map(|update| update.timestamp).fold(clock, i64::max));
        self.timestamp = match self.timestamp - newest > SET_BACK_SECONDS {
            true => newest,
            false => newest.max(self.timestamp + i64::from(entities != self.entities)),
        };
        self.entities = entities;
        let header = FeedHeader {
            gtfs_realtime_version: "2.0".into(),
            incrementality: FULL_DATASET,
            timestamp: self.timestamp,
        };
        // Protobuf messages that follow one another are read as one.
        let start = FeedMessage { header: Some(header), entity: Vec::new() }.encode_to_vec();
        [start.as_slice(), &self.entities].concat().into()
    }
}

fn entity(update: &rtd_model::TripUpdate) -> FeedEntity {
    let id = trip_key(&update.service_date, &update.trip_id, update.start_time.as_deref());
    let (of_trip, of_stops) = match update.schedule_relationship.as_str() {
        "ADDED" => (TRIP_ADDED, SCHEDULED),
        "UNSCHEDULED" => (TRIP_UNSCHEDULED, STOP_UNSCHEDULED),
        "DUPLICATED" => (TRIP_DUPLICATED, SCHEDULED),
        _ => (SCHEDULED, SCHEDULED),
    };
    let mut trip = TripDescriptor {
        trip_id: update.trip_id.clone(),
        start_time: update.start_time.clone(),
        start_date: Some(update.service_date.replace('-', "")),
        schedule_relationship: of_trip,
        route_id: update.route_id.clone(),
        direction_id: update.direction_id,
    };
    // The descriptor of a copy names the original, and the copy needs an id of its own.
    let trip_properties = (of_trip == TRIP_DUPLICATED).then(|| TripProperties {
        trip_id: id.clone(),
        start_date: trip.start_date.take(),
        start_time: trip.start_time.take(),
    });
    let stop = |call: &Prediction| StopTimeUpdate {
        stop_sequence: call.stop_sequence,
        arrival: StopTimeEvent { time: seconds(call.arrival_time) },
        departure: StopTimeEvent { time: seconds(call.departure_time) },
        stop_id: call.stop_id.clone(),
        schedule_relationship: of_stops,
    };
    let trip_update = TripUpdate {
        trip,
        stop_time_update: update.stops.iter().map(stop).collect(),
        vehicle: VehicleDescriptor { id: update.vehicle_id.clone(), label: update.label.clone() },
        timestamp: seconds(update.timestamp),
        delay: update.delay_seconds.map(|delay| delay.round() as i32),
        trip_properties,
    };
    FeedEntity { id, trip_update }
}

fn seconds(millis: i64) -> i64 {
    millis.div_euclid(1000)
}
