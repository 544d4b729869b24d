//! The feed rules: which entities become positions, and under which id and time.

use rtd_model::{BusPositionFeed, Location, TimeSource, epoch_millis, valid_bearing};

use crate::clock::Reading;
use crate::decode::enums::{Enum, Occupancy, Relationship, Status};
use crate::decode::messages::{FeedEntity, VehiclePosition};
use crate::identity;
use crate::snapshot::{EntityCounts, EntityOutcome, Snapshot, count_vehicles};

/// Collects entities. Ids and times are settled last, since they depend on the other entities
/// and on the header, which may come after them.
#[derive(Default)]
pub(crate) struct SnapshotBuilder {
    reports: Vec<Report>,
    /// How many of the reports have met their header.
    dated: usize,
    counts: EntityCounts,
    unknown_word: Option<&'static str>,
}

/// A vehicle entity, whose record may still lack an id, a time or a valid location.
struct Report {
    record: BusPositionFeed,
    entity_id: Option<String>,
    has_position: bool,
}

impl SnapshotBuilder {
    pub fn add(&mut self, entity: FeedEntity) {
        match entity.vehicle {
            _ if entity.is_deleted == Some(true) => self.counts.count(EntityOutcome::Deleted),
            None => self.counts.count(EntityOutcome::NotAVehicle),
            Some(vehicle) => {
                self.reports.push(Report::new(entity.id, vehicle, &mut self.unknown_word))
            }
        }
    }

    pub fn add_malformed(&mut self) {
        self.counts.count(EntityOutcome::Malformed);
    }

    /// Gives the header's time to the undated reports that came since the last call.
    pub fn date_by_header(&mut self, timestamp: Option<u64>) {
        let new = self.reports[self.dated..].iter_mut().map(|report| &mut report.record);
        for record in new.filter(|record| record.timestamp == 0) {
            record.timestamp = millis(timestamp).unwrap_or(0);
            record.time_source = TimeSource::Header;
        }
        self.dated = self.reports.len();
    }

    pub fn finish(mut self, header_timestamp: Option<u64>) -> Snapshot {
        let timestamp = millis(header_timestamp);
        let named = self.reports.iter_mut().map(|it| (&mut it.record, it.entity_id.as_deref()));
        identity::stand_in(&mut named.collect::<Vec<_>>());
        self.date_by_header(header_timestamp);
        let usable = self.reports.iter().filter(|report| report.fault().is_none());
        let clock = Reading::of(timestamp, usable.map(|report| report.record.timestamp));

        let mut counts = self.counts;
        let mut positions = Vec::with_capacity(self.reports.len());
        for report in self.reports {
            let is_ahead = report.record.timestamp > clock.latest_believed;
            let fault = report.fault().or(is_ahead.then_some(EntityOutcome::AheadOfHeader));
            counts.count(fault.unwrap_or(EntityOutcome::Accepted));
            if fault.is_none() {
                positions.push(report.record);
            }
        }

        let vehicles = count_vehicles(&positions);
        if vehicles < positions.len() {
            // The job would refuse a vehicle's older report after its newer one.
            positions.sort_by_key(|position| position.timestamp);
        }
        Snapshot {
            timestamp,
            time: clock.time,
            positions,
            vehicles,
            counts,
            unknown_word: self.unknown_word,
            ..Snapshot::default()
        }
    }
}

impl Report {
    fn new(
        entity_id: Vec<u8>,
        vehicle: VehiclePosition,
        unknown: &mut Option<&'static str>,
    ) -> Self {
        let position = vehicle.position.unwrap_or_default();
        let trip = vehicle.trip.unwrap_or_default();
        // A trip on a detour is named here alone.
        let modified = trip.modified_trip.unwrap_or_default();
        let descriptor = vehicle.vehicle.unwrap_or_default();
        let location = position.longitude.zip(position.latitude);
        let location = location.map(|(lon, lat)| Location { lon: lon.into(), lat: lat.into() });
        let record = BusPositionFeed {
            id: text(descriptor.id).unwrap_or_default(),
            timestamp: millis(vehicle.timestamp).unwrap_or(0),
            location: location.unwrap_or_default(),
            bearing: position.bearing.and_then(|bearing| valid_bearing(bearing.into())),
            label: text(descriptor.label),
            route_id: text(trip.route_id),
            trip_id: text(trip.trip_id).or_else(|| text(modified.affected_trip_id)),
            direction_id: trip.direction_id.and_then(|direction| direction.try_into().ok()),
            stop_id: text(vehicle.stop_id),
            reported_speed: position.speed.filter(|speed| speed.is_finite()).map(f64::from),
            time_source: TimeSource::Vehicle,
            feed: None,
            current_status: Status::word(vehicle.current_status, unknown),
            current_stop_sequence: count(vehicle.current_stop_sequence),
            start_date: text(trip.start_date).or_else(|| text(modified.start_date)),
            start_time: text(trip.start_time).or_else(|| text(modified.start_time)),
            schedule_relationship: Relationship::word(trip.schedule_relationship, unknown),
            occupancy_status: Occupancy::word(vehicle.occupancy_status, unknown),
            occupancy_percentage: count(vehicle.occupancy_percentage),
            odometer: position.odometer.filter(|meters| (0.0..f64::INFINITY).contains(meters)),
        };
        Self { record, entity_id: text(entity_id), has_position: location.is_some() }
    }

    fn fault(&self) -> Option<EntityOutcome> {
        let record = &self.record;
        if !self.has_position {
            Some(EntityOutcome::NoPosition)
        } else if !record.location.is_valid() {
            Some(EntityOutcome::InvalidPosition)
        } else if record.id.is_empty() {
            Some(EntityOutcome::NoId)
        } else if record.has_oversized_text() {
            Some(EntityOutcome::OversizedText)
        } else if record.timestamp == 0 {
            Some(EntityOutcome::NoTimestamp)
        } else {
            None
        }
    }
}

/// Producers write 0 for "unknown".
fn millis(timestamp: Option<u64>) -> Option<i64> {
    let timestamp = timestamp.filter(|&timestamp| timestamp > 0)?;
    Some(epoch_millis(timestamp.try_into().unwrap_or(i64::MAX)))
}

/// Producers write -1 for "unknown", even where the field has no sign.
fn count(number: Option<i32>) -> Option<i64> {
    number.filter(|&number| number >= 0).map(i64::from)
}

/// Blank text is no text: as an id it would be one key shared by many vehicles.
fn text(bytes: Vec<u8>) -> Option<String> {
    let text = String::from_utf8(bytes)
        .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned());
    (!text.trim().is_empty()).then_some(text)
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub const HEADER: u64 = 1_700_000_000;

    /// A good report with `changes` laid over it.
    pub fn entity(id: &str, changes: Value) -> Value {
        let mut vehicle = json!({
            "vehicle": {"id": format!("bus {id}")},
            "timestamp": HEADER - 10,
            "position": {"latitude": 39.75, "longitude": -105.0},
        });
        vehicle.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        json!({"id": id, "vehicle": vehicle})
    }

    pub fn snapshot(header: Option<u64>, entities: &[Value]) -> Snapshot {
        let message = json!({"header": {"timestamp": header}, "entity": entities});
        crate::decode(message.to_string().as_bytes(), usize::MAX).unwrap()
    }

    #[test]
    fn each_entity_ends_in_one_counter() {
        use EntityOutcome::*;
        let at = |lat: Value, lon: Value| json!({"position": {"latitude": lat, "longitude": lon}});
        let mut deleted = entity("1", json!({}));
        deleted["is_deleted"] = json!(true);
        for (entity, outcome) in [
            (entity("1", json!({"timestamp": HEADER + 300})), Accepted),
            (entity("1", json!({"timestamp": u64::MAX})), AheadOfHeader),
            (entity("1", json!({"position": null})), NoPosition),
            (entity("1", at(json!(39), json!(null))), NoPosition),
            (entity("1", at(json!(0), json!(0))), InvalidPosition),
            (entity("1", at(json!("NaN"), json!(1))), InvalidPosition),
            (entity("1", at(json!(91), json!(1))), InvalidPosition),
            (entity("", json!({"vehicle": {"id": " "}})), NoId),
            (entity("1", json!({"stop_id": "x".repeat(1025)})), OversizedText),
            (json!({"id": "1", "trip_update": {"vehicle": {"id": "1"}}}), NotAVehicle),
            (deleted, Deleted),
        ] {
            let snapshot = snapshot(Some(HEADER), std::slice::from_ref(&entity));
            assert_eq!((snapshot.counts[outcome], snapshot.counts.total()), (1, 1), "{entity}");
            assert_eq!(snapshot.positions.len(), usize::from(outcome == Accepted), "{entity}");
        }
    }

    #[test]
    fn a_clock_is_judged_by_the_fleet_and_not_by_the_header_alone() {
        const HOUR: i64 = 3600;
        // Seconds after the header: of the reports, of those that pass, and of the snapshot.
        for (reports, accepted, time) in [
            (&[0, -20, 300, 301][..], &[0, -20, 300][..], 0),
            (&[0, HOUR], &[0], 0),
            (&[HOUR], &[HOUR], 0),
            (&[HOUR, HOUR + 9, -HOUR, -HOUR, 2 * HOUR], &[HOUR, HOUR + 9, -HOUR, -HOUR], HOUR + 9),
            (&[900 * HOUR, 900 * HOUR], &[900 * HOUR, 900 * HOUR], 900 * HOUR),
            (&[900 * HOUR], &[], 0),
        ] {
            let dated = |(id, second): (usize, &i64)| {
                entity(&id.to_string(), json!({"timestamp": HEADER as i64 + second}))
            };
            let entities: Vec<_> = reports.iter().enumerate().map(dated).collect();
            let snapshot = snapshot(Some(HEADER), &entities);
            let after_header = |millis: i64| millis / 1000 - HEADER as i64;
            let found: Vec<_> =
                snapshot.positions.iter().map(|it| after_header(it.timestamp)).collect();
            assert_eq!((&found[..], snapshot.time.map(after_header)), (accepted, Some(time)));
        }
    }

    #[test]
    fn times_are_milliseconds_and_fall_back_to_the_header() {
        let dated = |id, time: Value| entity(id, json!({"timestamp": time}));
        let entities =
            [dated("1", json!(null)), dated("2", json!(0)), dated("3", json!(HEADER * 1000))];
        for header in [HEADER, HEADER * 1000] {
            let times: Vec<_> =
                snapshot(Some(header), &entities).positions.iter().map(|p| p.timestamp).collect();
            assert_eq!(times, [1_700_000_000_000; 3]);
        }
        let sources =
            snapshot(Some(HEADER), &entities).positions.into_iter().map(|p| p.time_source);
        assert!(sources.eq([TimeSource::Header, TimeSource::Header, TimeSource::Vehicle]));
        let undated = snapshot(None, &entities);
        assert_eq!((undated.counts[EntityOutcome::NoTimestamp], undated.positions.len()), (2, 1));
    }

    #[test]
    fn a_vehicle_listed_twice_goes_out_oldest_first() {
        let entities = [entity("1", json!({})), entity("1", json!({"timestamp": HEADER - 80}))];
        let snapshot = snapshot(Some(HEADER), &entities);
        assert!(snapshot.positions[0].timestamp < snapshot.positions[1].timestamp);
        assert_eq!(snapshot.vehicles, 1);
    }

    #[test]
    fn a_modified_trip_gives_the_trip_and_its_start() {
        let trip = json!({"trip": {"modifiedTrip": {
            "affectedTripId": "t", "startDate": "20231114", "startTime": "25:10:00",
        }}});
        let record = snapshot(Some(HEADER), &[entity("1", trip)]).positions.remove(0);
        let found = [record.trip_id, record.start_date, record.start_time].map(Option::unwrap);
        assert_eq!(found, ["t", "20231114", "25:10:00"]);
    }

    #[test]
    fn a_word_outside_the_standard_is_reported_once() {
        let mut sequence = crate::Sequence::default();
        let warnings = ["STOPPED_AT", "PARKED", "PARKED"].map(|word| {
            let mut next = snapshot(Some(HEADER), &[entity("1", json!({"current_status": word}))]);
            sequence.admit(&mut next);
            next.warnings().filter(|warning| warning.contains("current_status")).count()
        });
        assert_eq!(warnings, [0, 1, 0]);
    }

    #[test]
    fn unknown_values_are_null_and_keep_the_report() {
        let changes = json!({
            "position": {"latitude": 39, "longitude": -105, "bearing": 65535, "speed": "NaN"},
            "trip": {"route_id": "", "direction_id": -1, "schedule_relationship": 4},
            "current_status": "PARKED", "current_stop_sequence": u32::MAX,
            "occupancy_percentage": "n/a",
        });
        let record = snapshot(Some(HEADER), &[entity("1", changes)]).positions.remove(0);
        assert_eq!((record.bearing, record.reported_speed), (None, None));
        assert_eq!((record.route_id, record.direction_id), (None, None));
        assert_eq!((record.current_status, record.schedule_relationship), (None, None));
        assert_eq!((record.current_stop_sequence, record.occupancy_percentage), (None, None));
    }
}
