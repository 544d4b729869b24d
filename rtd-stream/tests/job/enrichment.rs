use kstreams::RawRecord;
use kstreams::processor::DeadLetter;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rtd_model::{BusPositionFeed, Location};
use rtd_stream::Outcome;

use crate::{Job, START, report};

const DAY: i64 = 24 * 60 * 60;

fn rejections(job: &Job) -> Vec<String> {
    let rejected = job.driver.raw_output("rtd-bus-position-rejected");
    rejected.iter().map(|record| DeadLetter::of(record).unwrap().reason).collect()
}

fn seconds(job: &Job) -> Vec<Option<f64>> {
    job.enriched().iter().map(|record| record.seconds).collect()
}

#[test]
fn a_first_sighting_has_a_cell_but_no_speed() {
    let job = Job::new(&[]);
    job.publish(
        BusPositionFeed {
            bearing: Some(65535.0),
            route_id: Some("15".into()),
            ..report("a", 0, 0.0)
        },
        0,
    );
    let [record] = &job.enriched()[..] else { panic!("expected one record") };
    assert_eq!(record.h3, "8c268cd8d171dff");
    assert_eq!((record.miles_per_hour, record.meters, record.bearing), (None, None, None));
    assert_eq!(record.route_id.as_deref(), Some("15"));
}

#[test]
fn speed_is_distance_over_time_also_across_a_restart() {
    let job = Job::new(&[]);
    job.publish(report("a", 0, 0.0), 0);
    job.publish(report("b", 10, 5000.0), 10);
    let job = job.restart();
    job.publish(report("a", 60, 804.672), 60);
    let record = job.enriched().pop().unwrap();
    assert!((record.miles_per_hour.unwrap() - 30.0).abs() < 1e-6, "{record:?}");
    assert_eq!(record.seconds, Some(60.0));
}

#[test]
fn refused_reports_are_neither_emitted_nor_measured_from() {
    let job = Job::new(&[]);
    job.publish(report("a", 0, 0.0), 0);
    job.publish(report("a", 0, 50.0), 30);
    job.publish(report("a", -5, 50.0), 30);
    job.publish(report("a", 331, 50.0), 30);
    job.publish(report("a", 30, 1878.0), 30);
    job.publish(BusPositionFeed { location: Location::default(), ..report("a", 35, 0.0) }, 35);
    job.publish(report("", 35, 0.0), 35);
    job.driver.pipe_raw(RawRecord::new("rtd-bus-position", "a", "<html>", START)).unwrap();
    job.publish(report("a", 40, 100.0), 40);

    let records = job.enriched();
    assert_eq!(records.len(), 2);
    assert_eq!((records[1].seconds, records[1].meters.map(f64::round)), (Some(40.0), Some(100.0)));
    assert_eq!(
        rejections(&job),
        ["older", "future", "too-fast", "invalid", "invalid", "undecodable"]
    );
}

#[test]
fn a_report_is_rejected_once_however_often_the_feed_lists_it() {
    for (second, north, reason) in [(-5, 0.0, "older"), (900, 0.0, "future"), (9, 9e3, "too-fast")]
    {
        let job = Job::new(&[]);
        job.publish(report("a", 0, 0.0), 0);
        (1..5).for_each(|poll| job.publish(report("a", second, north), 30 * poll));
        assert_eq!(rejections(&job), [reason]);
        assert_eq!(job.driver.counts().get("repeat"), 3);
    }
}

#[test]
fn the_limits_are_inclusive_as_documented() {
    let job = Job::new(&[]);
    job.publish(report("a", 0, 0.0), 0);
    job.publish(report("a", 300, 0.0), 0);
    job.publish(report("a", 601, 0.0), 601);
    job.publish(report("a", 631, 1877.0), 631);
    assert_eq!(seconds(&job), [None, Some(300.0), None, Some(30.0)]);
}

#[test]
fn the_limits_are_settings() {
    let job = Job::new(&["--max-gap", "20s", "--max-speed-mph", "10"]);
    job.publish(report("a", 0, 0.0), 0);
    job.publish(report("a", 10, 100.0), 10);
    job.publish(report("a", 21, 0.0), 21);
    assert_eq!(seconds(&job), [None, None]);
    assert_eq!(rejections(&job), ["too-fast"]);
}

#[test]
fn timestamps_in_seconds_are_told_apart() {
    let job = Job::new(&[]);
    job.publish(report("a", 0, 0.0), 0);
    job.publish(BusPositionFeed { timestamp: START / 1000 + 30, ..report("a", 0, 10.0) }, 30);
    let record = job.enriched().pop().unwrap();
    assert_eq!((record.timestamp, record.seconds), (START + 30_000, Some(30.0)));
}

#[test]
fn a_vehicle_is_forgotten_a_day_after_its_last_mention_even_a_repeat() {
    let job = Job::new(&[]);
    for published in [0, DAY, 2 * DAY] {
        job.publish(report("parked", 0, 0.0), published);
    }
    assert_eq!(job.enriched().len(), 1);
    job.publish(report("parked", 0, 0.0), 3 * DAY + 1);
    assert_eq!(job.enriched().len(), 1);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_input_is_counted_once_and_each_vehicles_output_is_plausible(
        reports in prop::collection::vec((0..3u8, -400..900i64, 0.0..9000.0f64), 0..80),
    ) {
        let job = Job::new(&[]);
        for (published, &(id, offset, north)) in (0..).step_by(20).zip(&reports) {
            job.publish(report(&id.to_string(), published + offset / 20 * 20, north), published);
        }
        let (counts, records) = (job.driver.counts(), job.enriched());
        let total = |keep: fn(Outcome) -> bool| Outcome::tally(&counts).filter(|(o, _)| keep(*o)).map(|(_, n)| n as usize).sum::<usize>();
        prop_assert_eq!(total(|_| true), reports.len());
        prop_assert_eq!(total(Outcome::is_emitted), records.len());
        prop_assert_eq!(total(|o| !o.is_emitted() && o != Outcome::Repeat), rejections(&job).len());
        prop_assert_eq!(total(|o| o == Outcome::Measured), records.iter().filter(|record| record.seconds.is_some()).count());
        for (index, record) in records.iter().enumerate() {
            let gap = records[..index].iter().rfind(|earlier| earlier.id == record.id).map(|earlier| (record.timestamp - earlier.timestamp) as f64 / 1000.0);
            prop_assert!(gap.is_none_or(|gap| gap > 0.0));
            prop_assert!(record.seconds.is_none() || record.seconds == gap.filter(|gap| *gap <= 300.0));
            prop_assert!(record.miles_per_hour.is_none_or(|speed| (0.0..140.0).contains(&speed)));
        }
    }
}
