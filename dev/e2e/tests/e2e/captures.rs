//! Real captures through `rtd-feed` and `rtd-stream`.

use anyhow::Result;
use rtd_e2e::{Pipeline, Process, capture};
use rtd_model::{BusPositionFeed, BusPositionSpeed};

fn replay(source: &str) -> Result<Pipeline> {
    let pipeline = Pipeline::new("captures")?;
    let mut feed = pipeline.command("rtd-feed")?;
    Process::run(
        feed.env("FEED_URL", capture(&format!("gtfs-rt/{source}"))?).env("POLL_INTERVAL", "0"),
    )?;
    pipeline.run_job()?;
    Ok(pipeline)
}

#[test]
#[ignore = "reads SHARED_DATA"]
fn real_feeds_give_the_known_counts_and_speeds() -> Result<()> {
    for (source, records, with_speed, mean_mph) in [
        ("mbta/sequence-30s", 35_283, 34_674, Some("13.37")),
        ("mbta/sequence-5s", 25_057, 24_197, Some("16.22")),
        ("mbta/rail-sequence-30s", 6_628, 6_458, Some("13.09")),
        ("get-bakersfield/sequence-30s", 40_529, 40_455, Some("11.53")),
        ("rtd-denver/20251111T173302Z.pb", 402, 0, None),
    ] {
        let pipeline = replay(source)?;
        let enriched = pipeline.committed_values::<BusPositionSpeed>(&pipeline.enriched)?;
        let speeds: Vec<_> = enriched.iter().filter_map(|record| record.miles_per_hour).collect();
        let total = speeds.iter().copied().reduce(|sum, speed| sum + speed);
        let mean = total.map(|total| format!("{:.2}", total / speeds.len() as f64));
        let found = (enriched.len(), speeds.len(), mean.as_deref());
        assert_eq!(found, (records, with_speed, mean_mph), "{source}");
    }
    Ok(())
}

/// Retention goes by record timestamps, so a capture's own would have it deleted on arrival.
#[test]
#[ignore = "reads SHARED_DATA"]
fn an_old_capture_is_published_with_fresh_record_timestamps() -> Result<()> {
    const YEAR_2020: i64 = 1_577_836_800_000;
    let started = kstreams::now_millis();
    let pipeline = replay("metro-transit/sequence-30s")?;
    let during_the_test = started..=kstreams::now_millis();

    for topic in [&pipeline.positions, &pipeline.enriched] {
        let records = pipeline.committed_records(topic)?;
        assert!(!records.is_empty(), "{topic} is empty");
        assert!(
            records.iter().all(|record| during_the_test.contains(&record.timestamp)),
            "{topic}"
        );
    }
    let positions = pipeline.committed_values::<BusPositionFeed>(&pipeline.positions)?;
    assert!(positions.iter().all(|position| position.timestamp < YEAR_2020));
    Ok(())
}
