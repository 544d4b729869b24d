//! What the crate's tests share.

use kstreams::RawRecord;
use kstreams::serdes::{Avro, AvroRecord, Registry, Serde};
use rtd_model::{RouteSpeed, Table, topics};

use crate::rows::{Batch, Decoder, place_of};

pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

pub fn record<T: AvroRecord>(table: Table, value: &T, registry: &Registry) -> RawRecord {
    let bytes = Avro::new(registry).encode_value(table.default_topic, value).unwrap();
    RawRecord::new(table.default_topic, "key", bytes, 0)
}

/// A row of `route_speeds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    pub time: i64,
    pub route: u8,
    pub samples: i64,
    /// Tells two versions with the same samples apart.
    pub version: i64,
}

pub const WINDOW_COLUMNS: [&str; 4] = ["timestamp", "routeId", "samples", "vehicles"];

pub fn window_records(windows: &[Window], registry: &Registry) -> Vec<RawRecord> {
    let (mut serde, topic) = (Avro::new(registry), topics::ROUTE_SPEED);
    let record = |window: &Window| {
        let speed = RouteSpeed {
            route_id: window.route.to_string(),
            direction_id: None,
            timestamp: window.time,
            end_timestamp: window.time + 1,
            meters: 1.0,
            seconds: 1.0,
            miles_per_hour: 2.2,
            samples: window.samples,
            vehicles: window.version,
            feed: None,
        };
        RawRecord::new(topic, "key", serde.encode_value(topic, &speed).unwrap(), 0)
    };
    windows.iter().map(record).collect()
}

pub fn windows(windows: &[Window]) -> Batch {
    let registry = Registry::in_memory();
    let mut decoder = Decoder::new(&[Table::ROUTE_SPEEDS], topics::ENRICHED, &registry);
    window_records(windows, &registry).iter().for_each(|record| decoder.add(record).unwrap());
    decoder.take().remove(0).1
}

pub fn windows_in(batches: impl Iterator<Item = anyhow::Result<Batch>>) -> Vec<Window> {
    let mut windows = Vec::new();
    for batch in batches.map(Result::unwrap) {
        let [time, route, samples, version] = WINDOW_COLUMNS.map(|it| place_of(&batch.fields, it));
        windows.extend(batch.rows().map(|row| Window {
            time: row.integer(time).unwrap(),
            route: row.text(route).unwrap().parse().unwrap(),
            samples: row.integer(samples).unwrap(),
            version: row.integer(version).unwrap(),
        }));
    }
    windows
}
