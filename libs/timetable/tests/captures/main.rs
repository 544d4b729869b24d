//! Real agencies' timetables and positions. They are not in the repository: `SHARED_DATA` names
//! the folder that holds `static-gtfs/` and `scheduled/`.

#[path = "../town/job.rs"]
mod job;
mod replay;

use std::collections::HashMap;
use std::path::PathBuf;

use rtd_model::{BusPositionFeed, Match};
use rtd_timetable::{Score, Timetable};

use crate::replay::{Replay, replay, reports};

fn shared(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SHARED_DATA").expect("SHARED_DATA is set")).join(path)
}

fn load(path: &str) -> Timetable {
    Timetable::load(&std::fs::read(shared(path)).unwrap()).unwrap()
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn timetables_with_ordinary_quirks_load_whole() {
    for (name, trips, warnings) in [
        ("porto-alegre", 387, 0),
        ("mexico-city", 1741, 4),
        ("usf-bullrunner-no-shapes", 15, 0),
        ("redding", 282, 0),
        ("nested-folder", 11, 0),
        ("region-nord", 1098, 1),
        ("septa-rail", 153, 2),
    ] {
        let timetable = load(&format!("static-gtfs/{name}.zip"));
        assert_eq!(
            (timetable.trip_count(), timetable.warnings().total),
            (trips, warnings),
            "{name}"
        );
    }
}

fn share<T>(items: impl IntoIterator<Item = T>, is_good: impl Fn(&T) -> bool) -> f64 {
    let (good, all) = (items.into_iter())
        .fold((0, 0), |(good, all), item| (good + u32::from(is_good(&item)), all + 1));
    assert!(all > 100, "only {all}");
    f64::from(good) / f64::from(all)
}

/// The share of known trips' reports that match, and the predictions' score.
fn marks(agency: &str) -> (f64, Score) {
    let Replay { reports, score, .. } = replay(agency, reports(agency));
    let known = reports.iter().map(|(_, it)| it).filter(|it| it.placement.is_some());
    let matched = share(known, |it| it.matching == Match::Matched);
    let Score { samples, predictions, baseline } = score;
    println!(
        "{agency}: {:.1}% match; {predictions} against {baseline}; {samples}",
        matched * 100.0
    );
    (matched, score)
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn reports_match_and_predictions_beat_the_timetable_plus_current_delay() {
    for (agency, points, error_share) in [
        ("kingston", 0.0, 1.0),
        ("rtd-rail", 0.0, 1.0),
        ("wmata", 5.0, 0.9),
        ("capmetro", 5.0, 0.9),
    ] {
        let (matched, Score { predictions, baseline, .. }) = marks(agency);
        assert!(matched >= 0.96, "{agency}");
        assert!(predictions.percent >= baseline.percent + points, "{agency}");
        assert!(
            predictions.mean_error_seconds <= baseline.mean_error_seconds * error_share,
            "{agency}"
        );
    }
}

/// Kingston's reports as they came, and what positions alone make of them.
fn kingston_blind() -> (Vec<BusPositionFeed>, Replay) {
    let truth = reports("kingston");
    let blind = truth.iter().cloned().map(|report| BusPositionFeed {
        odometer: None,
        current_status: None,
        current_stop_sequence: None,
        stop_id: None,
        ..report
    });
    let replay = replay("kingston", blind.collect());
    (truth, replay)
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn distance_agrees_with_kingstons_odometers() {
    let (truth, replay) = kingston_blind();
    let (mut last, mut ours, mut theirs) = (HashMap::new(), 0.0, 0.0);
    for (report, (_, followed)) in truth.iter().zip(&replay.reports) {
        // Some buses have no odometer, and always report 0.
        let before = last.insert(&report.id, report.odometer.filter(|it| *it > 0.0)).flatten();
        if let (Some(from), Some(to), Some(meters)) = (before, report.odometer, followed.meters) {
            (ours, theirs) = (ours + meters, theirs + to - from);
        }
    }
    println!("{ours:.0} m along the shapes, {theirs:.0} m by the odometers");
    assert!(theirs > 300_000.0 && (ours / theirs - 1.0).abs() <= 0.03);
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn arrivals_agree_with_kingstons_stopped_at() {
    let (truth, replay) = kingston_blind();
    let visits = replay.findings.visits.iter().map(|visit| &visit.record);
    let arrivals = visits.filter_map(|visit| {
        let reports: Vec<_> = truth.iter().filter(|it| it.id == visit.vehicle_id).collect();
        let stopped = reports.iter().position(|it| {
            it.current_status.as_deref() == Some("STOPPED_AT")
                && it.trip_id == visit.trip_id_scheduled
                && it.current_stop_sequence == visit.scheduled_stop_sequence
        })?;
        let (from, to) = (reports[stopped.checked_sub(1)?].timestamp, reports[stopped].timestamp);
        Some((visit.actual_arrival_time?, from - 15_000..=to + 15_000))
    });
    let within = share(arrivals, |(arrival, bracket)| bracket.contains(arrival));
    println!("{:.1}% of arrivals are within 15 s", within * 100.0);
    assert!(within >= 0.95);
}
