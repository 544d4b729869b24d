//! Speeds from fixes that are wrong, stuck or badly dated.

use rtd_model::{BusPositionFeed, TimeSource, miles_per_hour};

use crate::{Job, report};

/// Metres in a second at one mile an hour.
const MPH: f64 = 0.44704;

/// Runs one vehicle's reports, each a second and metres north.
fn drive(way: impl IntoIterator<Item = (i64, f64)>, time_source: TimeSource) -> Job {
    let job = Job::new(&[]);
    for (second, north) in way {
        job.publish(BusPositionFeed { time_source, ..report("a", second, north) }, second);
    }
    job
}

/// In whole miles an hour, with -1 for none.
fn speeds(way: impl IntoIterator<Item = (i64, f64)>, time_source: TimeSource) -> Vec<i64> {
    let records = drive(way, time_source).enriched().into_iter();
    records.map(|record| record.miles_per_hour.map_or(-1, |mph| mph.round() as i64)).collect()
}

/// A report every 30 s at 20 mph, each this many metres off.
fn with_errors<const N: usize>(errors: [f64; N]) -> impl Iterator<Item = (i64, f64)> {
    let report = |(second, error): (i64, f64)| (second, second as f64 * 20.0 * MPH + error);
    (0..).step_by(30).zip(errors).map(report)
}

#[test]
fn a_wrong_position_is_given_up_once_later_reports_agree() {
    for error in [-2500.0, -5600.0, -90_000.0] {
        let way = with_errors([error, 0.0, 0.0, 0.0, 0.0]);
        assert_eq!(speeds(way, TimeSource::Vehicle), [-1, -1, 20, 20], "{error}");
    }
}

#[test]
fn one_wrong_fix_among_right_ones_costs_only_itself() {
    for error in [1700.0, 90_000.0] {
        let way = with_errors([0.0, 0.0, error, 0.0, 0.0]);
        assert_eq!(speeds(way, TimeSource::Vehicle), [-1, 20, 20, 20], "{error}");
    }
}

#[test]
fn the_jump_after_a_stuck_fix_has_no_speed_but_counts_in_sums() {
    let leg = 30.0 * 20.0 * MPH;
    let errors = [0.0, 0.0, -leg, -2.0 * leg, 0.0, 0.0];
    // Exactly the same place, whatever the rounding above.
    let way = || with_errors(errors).map(|(second, north)| (second, north.round()));
    assert_eq!(speeds(way(), TimeSource::Vehicle), [-1, 20, 0, 0, -1, 20]);
    let records = drive(way(), TimeSource::Vehicle).enriched();
    let legs = records.iter().filter_map(|record| record.meters.zip(record.seconds));
    let (meters, seconds) = legs.fold((0.0, 0.0), |sum, leg| (sum.0 + leg.0, sum.1 + leg.1));
    assert_eq!(miles_per_hour(meters, seconds).round(), 20.0);
}

#[test]
fn a_speed_that_no_vehicle_could_have_gained_is_withheld() {
    let way = with_errors([0.0, 0.0, 1200.0, 1200.0]);
    assert_eq!(speeds(way, TimeSource::Vehicle), [-1, 20, -1, 20]);
}

#[test]
fn a_speed_spans_15_seconds_while_each_leg_stays_its_own() {
    // Every other fix is from a second earlier than it says.
    let way = || (0..60).map(|second| (second, (second - second % 2) as f64 * 20.0 * MPH));
    let speeds = speeds(way(), TimeSource::Vehicle);
    assert!(speeds[..15].iter().all(|mph| *mph == -1), "{speeds:?}");
    assert!(speeds[15..].iter().all(|mph| (18..=22).contains(mph)), "{speeds:?}");
    let records = drive(way(), TimeSource::Vehicle).enriched();
    assert!(records[1..].iter().all(|record| record.seconds == Some(1.0)));
}

#[test]
fn a_train_keeps_its_speed_from_a_stop_to_110_mph() {
    for interval in [5, 30, 120] {
        let north = |second: i64| {
            let (moving, top) = ((second - 240).max(0) as f64, 110.0 * MPH);
            let accelerating = moving.min(top / 0.3);
            0.15 * accelerating * accelerating + top * (moving - accelerating)
        };
        let way = (0..=720).step_by(interval).map(|second| (second, north(second)));
        let speeds = speeds(way, TimeSource::Vehicle);
        let known = &speeds[15usize.div_ceil(interval)..];
        assert!(known.is_sorted() && known[0] == 0 && known.ends_with(&[110]), "{speeds:?}");
    }
}

#[test]
fn a_position_that_only_the_header_dates_is_a_repeat_until_it_has_stood_for_long() {
    let renewed_every_minute =
        (0..=180).step_by(30).map(|at| (at, (at / 60) as f64 * 1800.0 * MPH));
    assert_eq!(speeds(renewed_every_minute, TimeSource::Header), [-1, 30, 30, 30]);
    for interval in [10, 30, 90, 200] {
        let standing = || (0..=1200).step_by(interval).map(|second| (second, 0.0));
        let speeds = speeds(standing(), TimeSource::Header);
        assert!(speeds.len() > 4 && speeds[1..].iter().all(|mph| *mph == 0), "{speeds:?}");
        let records = drive(standing(), TimeSource::Header).enriched();
        assert!(records.iter().all(|record| record.time_source == TimeSource::Header));
    }
}
