//! The job's behaviour, through the library's test driver.

mod alarms;
mod analytics;
mod enrichment;
mod feeds;
mod operations;
mod replays;
mod speeds;
mod truth;
mod upgrade;

use std::time::Instant;

use clap::Parser;
use kstreams::serdes::{Avro, Registry, Utf8};
use kstreams::testing::TestDriver;
use rtd_model::{BusPositionFeed, BusPositionSpeed, Location, topics};
use rtd_service::TopicSettings;
use rtd_shelf::Shelf;
use rtd_stream::StreamSettings;

/// 2023-11-14 22:15:00 UTC, the start of a five-minute window.
const START: i64 = 1_700_000_100_000;
const METERS_PER_DEGREE: f64 = 111_194.926_644_558_73;

#[derive(Parser)]
struct Settings {
    #[command(flatten)]
    stream: StreamSettings,
    #[command(flatten)]
    topics: TopicSettings,
}

struct Job {
    driver: TestDriver,
    registry: Registry,
    shelf: Shelf,
    started: Instant,
}

impl Job {
    fn new(flags: &[&str]) -> Self {
        let settings = Settings::parse_from(["test"].iter().chain(flags));
        let (registry, shelf) = (Registry::in_memory(), Shelf::default());
        let topology =
            rtd_stream::topology(&settings.stream, &settings.topics, &registry, &shelf).unwrap();
        let driver = TestDriver::new(&topology).unwrap();
        Self { driver, registry, shelf, started: Instant::now() }
    }

    fn restart(self) -> Self {
        Self { driver: self.driver.restart().unwrap(), ..self }
    }

    /// Publishes `report` this many seconds after `START`.
    fn publish(&self, report: BusPositionFeed, second: i64) {
        let mut input =
            self.driver.input(topics::POSITION, Utf8, Avro::<BusPositionFeed>::new(&self.registry));
        input.pipe_at(report.id.clone(), report, START + second * 1000).unwrap();
    }

    fn enriched(&self) -> Vec<BusPositionSpeed> {
        self.driver.output(topics::ENRICHED, Utf8, Avro::new(&self.registry)).values().unwrap()
    }
}

/// A report this many seconds after `START`, this many metres north of a point in Denver.
fn report(id: &str, second: i64, north: f64) -> BusPositionFeed {
    let location = Location {
        lon: -104.989_707_946_777_34,
        lat: 39.697_723_388_671_875 + north / METERS_PER_DEGREE,
    };
    BusPositionFeed {
        id: id.into(),
        timestamp: START + second * 1000,
        location,
        ..Default::default()
    }
}
