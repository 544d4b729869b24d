//! Records of the position topic, through the whole job with its analytics.

use std::sync::LazyLock;
use std::time::Duration;

use kstreams::serdes::{Avro, Registry, Serde, Utf8};
use kstreams::testing::TestDriver;
use kstreams::{RawRecord, Topology};
use rtd_model::{BusPositionFeed, BusPositionSpeed, topics};
use rtd_service::TopicSettings;
use rtd_stream::{Outcome, StreamSettings};

use super::{NOW, SEPARATOR, messages, position};

#[derive(clap::Parser)]
struct Settings {
    #[command(flatten)]
    stream: StreamSettings,
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::in_memory);

thread_local! {
    static TOPOLOGY: Topology = {
        // Registers the schema, which a replay would otherwise lack.
        seeds();
        let Settings { stream } = rtd_service::settings::parse_from(&[], &[]).unwrap();
        rtd_stream::topology(&stream, &TopicSettings::default(), &REGISTRY).unwrap()
    };
}

pub fn run(input: &[u8]) {
    let driver = TOPOLOGY.with(TestDriver::new).unwrap();
    let mut records = 0;
    for (value, minutes) in messages(input).zip(0..) {
        let record = RawRecord::new(topics::POSITION, "", value.to_vec(), NOW + minutes * 60_000);
        driver.pipe_raw(record).expect("no record stops the job");
        records += 1;
    }
    driver.advance_wall_clock(Duration::from_secs(3600)).unwrap();

    let tally: Vec<_> = Outcome::tally(&driver.counts()).collect();
    assert_eq!(tally.iter().map(|(_, count)| count).sum::<u64>(), records);
    let emitted = tally.iter().filter(|(outcome, _)| outcome.is_emitted());
    let serde = Avro::<BusPositionSpeed>::new(&REGISTRY);
    let enriched = driver.output(topics::ENRICHED, Utf8, serde).values().unwrap();
    assert_eq!(emitted.map(|(_, count)| count).sum::<u64>(), enriched.len() as u64);
    for bus in enriched {
        assert!(bus.location.is_valid() && bus.h3.len() == 15, "{bus:?}");
        assert!(bus.miles_per_hour.is_none_or(|speed| (0.0..140.0).contains(&speed)), "{bus:?}");
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    let mut serde = Avro::<BusPositionFeed>::new(&REGISTRY);
    let mut trip = |seconds_ago: &[u8]| {
        let value = |ago: &u8| serde.encode_value(topics::POSITION, &position(*ago)).unwrap();
        seconds_ago.iter().map(value).collect::<Vec<_>>().join(SEPARATOR)
    };
    vec![trip(&[30, 0]), trip(&[250, 200, 200, 220, 150, 100, 50, 0])]
}
