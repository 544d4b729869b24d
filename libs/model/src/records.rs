//! The position records. The schemas in `schemas/` document each field.

use geo::{Distance, HaversineMeasure};
use h3o::{CellIndex, LatLng, Resolution};
use kstreams_registry::{AvroRecord, Datum, Direct, avro_datum};
use serde::{Deserialize, Serialize};

use crate::{Match, keyed};

const EARTH_RADIUS_METERS: f64 = 6_371_000.0;
pub const METERS_PER_MILE: f64 = 1609.344;

/// The speed of covering `meters` in `seconds`.
pub fn miles_per_hour(meters: f64, seconds: f64) -> f64 {
    meters / seconds * (3600.0 / METERS_PER_MILE)
}

/// A point in WGS 84 degrees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub lon: f64,
    pub lat: f64,
}

avro_datum!(Location { lon, lat });

impl Location {
    /// Whether this is a place on Earth. Receivers without a fix report 0,0.
    pub fn is_valid(self) -> bool {
        (-90.0..=90.0).contains(&self.lat)
            && (-180.0..=180.0).contains(&self.lon)
            && (self.lat, self.lon) != (0.0, 0.0)
    }

    /// The haversine distance to `other`.
    pub fn meters_to(self, other: Location) -> f64 {
        let point = |at: Location| geo::Point::new(at.lon, at.lat);
        HaversineMeasure::new(EARTH_RADIUS_METERS).distance(point(self), point(other))
    }

    /// A [valid](Self::is_valid) location always has one.
    pub fn cell(self, resolution: Resolution) -> Option<CellIndex> {
        Some(LatLng::new(self.lat, self.lon).ok()?.to_cell(resolution))
    }
}

/// What gave a report its time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeSource {
    #[default]
    Vehicle,
    /// The report had no time of its own, so the position may be older than its timestamp.
    Header,
}

impl Datum for TimeSource {
    fn write(&self, out: &mut Vec<u8>) {
        (*self as i32).write(out);
    }

    fn read(bytes: &mut &[u8]) -> Option<Self> {
        [Self::Vehicle, Self::Header].get(usize::try_from(i32::read(bytes)?).ok()?).copied()
    }
}

/// One report of one vehicle, as the feed gave it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BusPositionFeed {
    pub id: String,
    /// Epoch milliseconds.
    pub timestamp: i64,
    pub location: Location,
    pub bearing: Option<f64>,
    pub label: Option<String>,
    pub route_id: Option<String>,
    pub trip_id: Option<String>,
    pub direction_id: Option<i32>,
    pub stop_id: Option<String>,
    /// Should be metres per second, but some agencies write km/h.
    pub reported_speed: Option<f64>,
    #[serde(default)]
    pub time_source: TimeSource,
    pub feed: Option<String>,
    pub current_status: Option<String>,
    pub current_stop_sequence: Option<i64>,
    pub start_date: Option<String>,
    pub start_time: Option<String>,
    pub schedule_relationship: Option<String>,
    pub occupancy_status: Option<String>,
    pub occupancy_percentage: Option<i64>,
    pub odometer: Option<f64>,
}

impl BusPositionFeed {
    /// Its record key.
    pub fn key(&self) -> String {
        keyed(self.feed.as_deref(), &self.id)
    }

    /// Whether the id or another text field is longer than [`crate::MAX_TEXT_BYTES`].
    pub fn has_oversized_text(&self) -> bool {
        [&self.label, &self.route_id, &self.trip_id, &self.stop_id, &self.start_date]
            .into_iter()
            .chain([
                &self.start_time,
                &self.current_status,
                &self.schedule_relationship,
                &self.occupancy_status,
            ])
            .flatten()
            .chain([&self.id])
            .any(|text| text.len() > crate::MAX_TEXT_BYTES)
    }
}

avro_datum!(BusPositionFeed {
    id,
    timestamp,
    location,
    bearing,
    label,
    route_id,
    trip_id,
    direction_id,
    stop_id,
    reported_speed,
    time_source,
    feed,
    current_status,
    current_stop_sequence,
    start_date,
    start_time,
    schedule_relationship,
    occupancy_status,
    occupancy_percentage,
    odometer
});

impl AvroRecord for BusPositionFeed {
    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
    const SCHEMA: &str = include_str!("../schemas/BusPositionFeed.avsc");
}

/// An accepted report with its speed and H3 cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BusPositionSpeed {
    pub id: String,
    /// Epoch milliseconds.
    pub timestamp: i64,
    pub location: Location,
    pub bearing: Option<f64>,
    /// Over at least the last 15 s. It can be unknown where `meters` and `seconds` are known.
    pub miles_per_hour: Option<f64>,
    pub h3: String,
    pub label: Option<String>,
    pub route_id: Option<String>,
    pub trip_id: Option<String>,
    pub direction_id: Option<i32>,
    pub stop_id: Option<String>,
    pub reported_speed: Option<f64>,
    pub meters: Option<f64>,
    pub seconds: Option<f64>,
    #[serde(default)]
    pub time_source: TimeSource,
    pub feed: Option<String>,
    pub current_status: Option<String>,
    pub current_stop_sequence: Option<i64>,
    pub start_date: Option<String>,
    pub start_time: Option<String>,
    pub schedule_relationship: Option<String>,
    pub occupancy_status: Option<String>,
    pub occupancy_percentage: Option<i64>,
    pub odometer: Option<f64>,
    #[serde(rename = "match")]
    pub matching: Option<Match>,
    pub along_meters: Option<f64>,
    pub delay_seconds: Option<f64>,
    pub next_stop_id: Option<String>,
    pub route_name: Option<String>,
    pub headsign: Option<String>,
    pub service_date: Option<String>,
    pub layover: Option<bool>,
    pub timetable: Option<String>,
    /// The feed's time at the poll that brought the report. Unknown for another producer's.
    pub snapshot_timestamp: Option<i64>,
}

impl BusPositionSpeed {
    /// Its record key.
    pub fn key(&self) -> String {
        keyed(self.feed.as_deref(), &self.id)
    }
}

avro_datum!(BusPositionSpeed {
    id,
    timestamp,
    location,
    bearing,
    miles_per_hour,
    h3,
    label,
    route_id,
    trip_id,
    direction_id,
    stop_id,
    reported_speed,
    meters,
    seconds,
    time_source,
    feed,
    current_status,
    current_stop_sequence,
    start_date,
    start_time,
    schedule_relationship,
    occupancy_status,
    occupancy_percentage,
    odometer,
    matching,
    along_meters,
    delay_seconds,
    next_stop_id,
    route_name,
    headsign,
    service_date,
    layover,
    timetable,
    snapshot_timestamp
});

impl AvroRecord for BusPositionSpeed {
    const DIRECT: Option<Direct<Self>> = Direct::CODEC;
    const SCHEMA: &str = include_str!("../schemas/BusPositionSpeed.avsc");
}

#[cfg(test)]
mod tests {
    use kstreams_core::RawRecord;
    use kstreams_core::serdes::Serde;
    use kstreams_registry::Avro;
    use kstreams_registry::Registry;
    use proptest::prelude::*;

    use super::*;

    /// The same record through serde alone.
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(transparent)]
    struct Plain<T>(T);

    impl<T: AvroRecord> AvroRecord for Plain<T> {
        const SCHEMA: &str = T::SCHEMA;
    }

    fn assert_same_as_serde<T: AvroRecord + Clone + PartialEq + std::fmt::Debug>(
        record: &T,
        cut: usize,
    ) {
        let registry = Registry::in_memory();
        let (mut direct, mut plain) = (Avro::<T>::new(&registry), Avro::<Plain<T>>::new(&registry));
        let bytes = direct.encode_value("t", record).unwrap();
        assert_eq!(bytes, plain.encode_value("t", &Plain(record.clone())).unwrap());
        let short = RawRecord::new("t", "k", &bytes[..cut % bytes.len()], 0);
        assert!(direct.decode_value(&short).is_err());
        let read =
            T::DIRECT.map(|_| direct.decode_value(&RawRecord::new("t", "k", bytes, 0)).unwrap());
        assert_eq!(read.as_ref(), Some(record));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn the_direct_encoding_follows_the_schemas(
            (id, h3, timestamp, lon, lat) in any::<(String, String, i64, f64, f64)>(),
            [label, route_id, trip_id, stop_id] in any::<[Option<String>; 4]>(),
            [bearing, reported_speed, miles_per_hour, meters, seconds] in any::<[Option<f64>; 5]>(),
            direction_id: Option<i32>,
            time_source in prop::sample::select(vec![TimeSource::Vehicle, TimeSource::Header]),
            cut: usize,
            (words, numbers, [odometer, along_meters, delay_seconds], layover, matching) in (
                any::<[Option<String>; 11]>(),
                any::<[Option<i64>; 3]>(),
                any::<[Option<f64>; 3]>(),
                any::<Option<bool>>(),
                prop::option::of(prop::sample::select(Match::ALL)),
            ),
        ) {
            let [current_stop_sequence, occupancy_percentage, snapshot_timestamp] = numbers;
            let [
                feed, current_status, start_date, start_time, schedule_relationship,
                occupancy_status, next_stop_id, route_name, headsign, service_date, timetable,
            ] = words;
            let location = Location { lon, lat };
            let speed = BusPositionSpeed {
                id, timestamp, location, bearing, miles_per_hour, h3, label, route_id, trip_id,
                direction_id, stop_id, reported_speed, meters, seconds, time_source, feed,
                current_status, current_stop_sequence, start_date, start_time,
                schedule_relationship, occupancy_status, occupancy_percentage, odometer, matching,
                along_meters, delay_seconds, next_stop_id, route_name, headsign, service_date,
                layover, timetable, snapshot_timestamp,
            };
            assert_same_as_serde(&speed, cut);
            let feed = serde_json::from_value(serde_json::json!(speed)).unwrap();
            assert_same_as_serde::<BusPositionFeed>(&feed, cut);
        }
    }

    #[test]
    fn a_position_from_the_java_job_is_read() {
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        struct Java<const IS_ENRICHED: bool>(serde_json::Value);

        impl<const IS_ENRICHED: bool> AvroRecord for Java<IS_ENRICHED> {
            const SCHEMA: &str = match IS_ENRICHED {
                false => include_str!("../../../dev/e2e/java-schemas/BusPositionFeed.avsc"),
                true => include_str!("../../../dev/e2e/java-schemas/BusPositionSpeed.avsc"),
            };
        }

        fn check<T: AvroRecord + PartialEq + std::fmt::Debug, const IS_ENRICHED: bool>(
            json: &serde_json::Value,
        ) {
            let registry = Registry::in_memory();
            let bytes = Avro::new(&registry).encode_value("t", &Java::<IS_ENRICHED>(json.clone()));
            let record = RawRecord::new("t", "k", bytes.unwrap(), 0);
            let mut serde = Avro::<T>::new(&registry);
            for _ in 0..2 {
                assert_eq!(serde.decode_value(&record).unwrap(), T::deserialize(json).unwrap());
            }
            assert_eq!(Avro::any(&registry).decode_value(&record).as_ref(), Ok(json));
        }

        let mut json = serde_json::json!({
            "id": "a", "timestamp": 1, "location": {"lon": -105.0, "lat": 39.5}, "bearing": 90.0});
        check::<BusPositionFeed, false>(&json);
        (json["milesPerHour"], json["h3"]) = (12.5.into(), "8c268cda".into());
        check::<BusPositionSpeed, true>(&json);
    }

    #[test]
    fn a_degree_of_latitude_is_111_km() {
        let meters =
            Location { lon: -105.0, lat: 39.0 }.meters_to(Location { lon: -105.0, lat: 40.0 });
        assert!((meters - 111_194.93).abs() < 0.01, "{meters}");
    }

    #[test]
    fn distance_takes_the_short_way_over_the_antimeridian() {
        let meters =
            Location { lon: 179.5, lat: 60.0 }.meters_to(Location { lon: -179.5, lat: 60.0 });
        assert!((meters - 55_596.93).abs() < 0.01, "{meters}");
    }

    #[test]
    fn null_island_and_impossible_places_are_invalid() {
        assert!(Location { lon: 0.0, lat: 51.5 }.is_valid());
        for (lon, lat) in [(0.0, 0.0), (181.0, 0.0), (0.0, -91.0), (f64::NAN, 1.0)] {
            assert!(!Location { lon, lat }.is_valid());
        }
    }
}
