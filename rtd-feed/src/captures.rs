//! Real agencies' captures, against the counts that the official Python bindings give for them.
//! They are not in the repository: `SHARED_DATA` names the folder that holds `gtfs-rt/`.

use std::collections::HashSet;
use std::path::PathBuf;

use rtd_model::BusPositionFeed;

use crate::EntityOutcome::*;
use crate::{EntityCounts, Snapshot, Source};

fn read(name: &str) -> Vec<Snapshot> {
    let data = PathBuf::from(std::env::var_os("SHARED_DATA").expect("SHARED_DATA is set"));
    let source = Source::local(data.join("gtfs-rt").join(name), &crate::test_settings(&[]).fetch);
    source.unwrap().into_inputs().map(|mut input| input.read().unwrap().unwrap()).collect()
}

fn count(name: &str, wanted: impl Fn(&BusPositionFeed) -> bool) -> usize {
    read(name)
        .iter()
        .flat_map(|snapshot| &snapshot.positions)
        .filter(|report| wanted(report))
        .count()
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn every_capture_gives_its_entities_positions_and_vehicles() {
    let none = &[][..];
    for (name, files, entities, vehicles, skipped) in [
        ("mbta/sequence-30s", 120, 43_752, 479, none),
        ("mbta/sequence-5s", 120, 48_136, 436, none),
        ("mbta/rail-sequence-30s", 120, 11_458, 122, none),
        ("get-bakersfield/sequence-30s", 720, 42_608, 62, none),
        ("metro-transit/sequence-30s", 3, 32, 11, none),
        ("ztm-poznan/sequence-20s", 2, 1640, 549, &[(NotAVehicle, 548)]),
        ("rtd-denver/20251111T173302Z.pb", 1, 402, 402, none),
        ("rtd-denver/20180326T081051Z.pb", 1, 248, 247, &[(InvalidPosition, 1)]),
        ("rtd-denver/20160608T124913Z.pb", 1, 758, 757, &[(InvalidPosition, 1)]),
        ("rtd-denver/20160518T002211Z.pb", 1, 846, 843, &[(InvalidPosition, 3)]),
        ("rtd-denver/20160430T030308Z.pb", 1, 907, 907, none),
        ("mbta/20171218T184604Z.pb", 1, 48, 48, none),
        ("mbta/20220705T123514Z.json", 1, 683, 683, none),
        ("mta-bus", 1, 3018, 3018, none),
        ("mta-subway", 1, 274, 0, &[(NotAVehicle, 137), (NoPosition, 137)]),
        ("tarc-louisville/20130904T180620Z.pb", 1, 149, 149, none),
        ("tarc-louisville/20260401T185606Z.pb", 1, 78, 78, none),
        ("sofia", 1, 564, 561, none),
        ("raba-redding", 1, 22, 22, none),
        ("unitrans-davis", 1, 8, 8, none),
        ("aomori", 1, 37, 37, none),
    ] {
        let snapshots = read(name);
        let mut counts = EntityCounts::default();
        snapshots.iter().for_each(|snapshot| counts += snapshot.counts);
        let ids: HashSet<_> =
            snapshots.iter().flat_map(|s| &s.positions).map(|report| &report.id).collect();
        let skipped: Vec<_> =
            skipped.iter().map(|(outcome, count)| (outcome.name(), *count)).collect();
        assert_eq!(counts.skipped().collect::<Vec<_>>(), skipped, "{name}");
        assert_eq!(
            (snapshots.len(), counts.total(), ids.len()),
            (files, entities, vehicles),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn optional_fields_are_present_where_the_agency_gave_them() {
    let has_speed = |report: &BusPositionFeed| report.reported_speed.is_some();
    assert_eq!(count("mbta/sequence-30s", has_speed), 5219);
    assert_eq!(count("mbta/20220705T123514Z.json", has_speed), 57);
    assert_eq!(count("rtd-denver/20251111T173302Z.pb", has_speed), 0);
    assert_eq!(count("rtd-denver/20251111T173302Z.pb", |report| report.bearing == Some(0.0)), 30);
    assert_eq!(count("rtd-denver/20160430T030308Z.pb", |report| report.bearing.is_none()), 196);
    assert_eq!(count("rtd-denver/20160430T030308Z.pb", |report| report.trip_id.is_none()), 701);
    assert_eq!(count("raba-redding", |report| report.bearing.is_none()), 20);
    assert_eq!(count("mta-bus", |report| report.trip_id.is_none()), 10);
    assert_eq!(count("aomori", |report| report.id.contains('\u{fffd}')), 13);
    assert_eq!(count("aomori", |report| report.trip_id.is_some() && report.route_id.is_none()), 37);
}

#[test]
#[ignore = "needs SHARED_DATA"]
fn sofias_twice_listed_vehicles_go_out_oldest_first() {
    let positions = read("sofia").remove(0).positions;
    let mut gaps = Vec::new();
    for (index, first) in positions.iter().enumerate() {
        let again = positions[index + 1..].iter().filter(|second| second.id == first.id);
        gaps.extend(again.map(|second| (second.timestamp - first.timestamp) / 1000));
    }
    assert!(gaps.len() == 3 && gaps.iter().all(|gap| (70..=85).contains(gap)), "{gaps:?}");
}
