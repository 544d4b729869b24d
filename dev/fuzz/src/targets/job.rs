//! Records of the position and progress topics, through the whole job with its analytics.

use std::sync::LazyLock;
use std::time::Duration;

use kstreams::serdes::{Avro, Registry, Serde, Utf8};
use kstreams::testing::TestDriver;
use kstreams::{Headers, RawRecord, Topology};
use rtd_model::{
    BusPositionFeed, BusPositionSpeed, CLOSING_HEADER, OPENING_HEADER, Progress, ProgressMark,
    topics,
};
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
        rtd_stream::topology(&stream, &TopicSettings::default(), &REGISTRY, &Default::default()).unwrap()
    };
}

pub fn run(input: &[u8]) {
    let driver = TOPOLOGY.with(TestDriver::new).unwrap();
    let (mut records, mut headers) = (0, Headers::default());
    for (value, minutes) in messages(input).zip(0..) {
        let now = NOW + minutes * 60_000;
        // The feed's progress, both as a mark and on the next position.
        if let Ok(ProgressMark { progress, .. }) = serde_json::from_slice(value) {
            let mark = RawRecord::new(topics::progress(topics::POSITION), "", value, now);
            driver.pipe_raw(mark).expect("no mark stops the job");
            records += u64::from(progress.format != Progress::FORMAT);
            for name in [OPENING_HEADER, CLOSING_HEADER] {
                headers.add(name, serde_json::to_vec(&progress).unwrap());
            }
            continue;
        }
        let headers = std::mem::take(&mut headers);
        let record = RawRecord { headers, ..RawRecord::new(topics::POSITION, "", value, now) };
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
    let progress =
        Progress { format: Progress::FORMAT, serial: 1, time: NOW, ..Default::default() };
    let mark = serde_json::to_vec(&ProgressMark { feed: None, progress, after: vec![1] }).unwrap();
    vec![[mark, trip(&[30, 0])].join(SEPARATOR), trip(&[250, 200, 200, 220, 150, 100, 50, 0])]
}
