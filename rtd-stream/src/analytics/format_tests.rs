//! The stored forms stay as they are, and earlier ones are read.

use rtd_model::{BusPositionSpeed, EventKind, VehicleStatus};

use super::clock::Clock;
use super::speeds::Totals;
use super::vehicle::Vehicle;
use super::windows::Message;
use crate::stored::{Stored, Versioned};
use kstreams::serdes::Serde;

/// Postcard stores no names, so a new field anywhere in these types is a new format.
#[test]
fn the_stored_types_keep_their_size() {
    let vehicle = Vehicle::new(BusPositionSpeed::default(), None, 0);
    assert_eq!(Versioned::new().encode_value("t", &vehicle).unwrap().len(), 76);
    assert_eq!(Versioned::new().encode_value("t", &Clock::default()).unwrap().len(), 15);
    assert_eq!(
        Versioned::new().encode_value("t", &Totals::sample(1e-6, 0.002, true, 3)).unwrap(),
        [1, 2, 4, 2, 2, 6]
    );
}

#[test]
fn a_silent_vehicle_of_format_1_keeps_its_report_and_its_open_alarm() {
    let (place, rest_of_report) = (&[0; 16][..], &[0, 0, 0, 0, 1, 1, b'r', 0, 0, 0, 0, 0, 0][..]);
    let bytes = [&[1, 1, b'a', 14], place, rest_of_report, &[2, 20], place, &[14, 0, 0, 0]];
    let mut vehicle = Vehicle::from_bytes(&bytes.concat()).unwrap();
    let state = vehicle.clone().into_state();
    assert_eq!(
        (&*state.id, state.timestamp, state.route_id.as_deref(), state.status),
        ("a", 7, Some("r"), VehicleStatus::Silent)
    );
    let Defaults { analytics } = clap::Parser::parse_from(["test"]);
    let event = vehicle.report(BusPositionSpeed::default(), None, 0, &analytics).unwrap();
    assert_eq!((event.kind, event.timestamp), (EventKind::Recovered, 300_011));
}

#[test]
fn a_stuck_vehicle_of_format_2_keeps_its_report_and_its_open_alarm() {
    let (place, rest_of_report) =
        (&[0; 16][..], &[0, 0, 0, 0, 1, 1, b'r', 0, 0, 0, 0, 0, 0, 1][..]);
    let bytes =
        [&[2, 1, b'a', 14], place, rest_of_report, &[1, 20], place, &[14, 0, 0, 0, 1, 1, 40]];
    let mut vehicle = Vehicle::from_bytes(&bytes.concat()).unwrap();
    let state = vehicle.clone().into_state();
    assert_eq!(
        (state.route_id.as_deref(), state.time_source, state.status),
        (Some("r"), rtd_model::TimeSource::Header, VehicleStatus::Stuck)
    );
    let Defaults { analytics } = clap::Parser::parse_from(["test"]);
    let event = vehicle.report(BusPositionSpeed::default(), None, 0, &analytics).unwrap();
    assert_eq!((event.kind, event.timestamp), (EventKind::Recovered, 21));
}

#[test]
fn a_vehicle_of_format_3_keeps_its_report_and_its_status() {
    let (place, unknown) = (&[0; 16][..], &[0; 29][..]);
    let (matched, timetable) =
        (&[1, 7, b'm', b'a', b't', b'c', b'h', b'e', b'd'][..], [1, 1, b'v']);
    let report = [&[3, 1, b'a', 14], place, &unknown[..21], matched, &unknown[..7], &timetable];
    let rest = [&[1, 20], place, &[14, 0, 0, 0, 1, 1, 40, 0, 0]];
    let vehicle = Vehicle::from_bytes(&[report.concat(), rest.concat()].concat()).unwrap();
    let state = vehicle.clone().into_state();
    assert_eq!(
        (state.matching, state.timetable.as_deref(), state.status, vehicle.heard_at),
        (Some(rtd_model::Match::Matched), Some("v"), VehicleStatus::Stuck, 10)
    );
}

#[test]
fn the_timetables_that_format_1_listed_are_still_listed() {
    let opened = crate::matching::Opened::from_bytes(&[1, 3, b'a', b',', b'b']).unwrap();
    assert_eq!((&*opened.versions, opened.time), ("a,b", 0));
}

#[test]
fn a_sample_of_an_earlier_format_that_waits_in_a_repartition_topic_is_still_a_sample() {
    let message = Message::from_bytes(&[1, 2, 4, 2, 2, 6]).unwrap();
    assert_eq!(Versioned::new().encode_value("t", &message).unwrap(), [3, 0, 0, 2, 4, 2, 2, 6]);
    let message = Message::from_bytes(&[2, 0, 2, 4, 2, 2, 6]).unwrap();
    assert_eq!(Versioned::new().encode_value("t", &message).unwrap(), [3, 0, 0, 2, 4, 2, 2, 6]);
}

#[derive(clap::Parser)]
struct Defaults {
    #[command(flatten)]
    analytics: crate::AnalyticsSettings,
}
