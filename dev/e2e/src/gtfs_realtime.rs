//! A simulated snapshot as an agency would serve it.

use prost::encoding::{bytes, float, string, uint32, uint64};
use rtd_feed::Snapshot;
use rtd_model::BusPositionFeed;

/// The numbers are the tags of `gtfs-realtime.proto`.
pub fn feed_message(snapshot: &Snapshot) -> Vec<u8> {
    let [mut message, mut header]: [Vec<u8>; 2] = Default::default();
    string::encode(1, &"2.0".to_owned(), &mut header);
    uint64::encode(3, &seconds(snapshot.timestamp.unwrap_or(0)), &mut header);
    bytes::encode(1, &header, &mut message);
    for position in &snapshot.positions {
        let mut entity = Vec::new();
        string::encode(1, &position.id, &mut entity);
        bytes::encode(4, &vehicle_position(position), &mut entity);
        bytes::encode(2, &entity, &mut message);
    }
    message
}

fn vehicle_position(report: &BusPositionFeed) -> Vec<u8> {
    let [mut all, mut trip, mut place, mut vehicle]: [Vec<u8>; 4] = Default::default();
    let text = |tag, value: &Option<String>, into: &mut Vec<u8>| {
        string::encode_repeated(tag, value.as_slice(), into);
    };
    text(1, &report.trip_id, &mut trip);
    text(2, &report.start_time, &mut trip);
    text(3, &report.start_date, &mut trip);
    text(5, &report.route_id, &mut trip);
    uint32::encode_repeated(6, report.direction_id.map(|id| id as u32).as_slice(), &mut trip);
    float::encode(1, &(report.location.lat as f32), &mut place);
    float::encode(2, &(report.location.lon as f32), &mut place);
    float::encode_repeated(3, report.bearing.map(|it| it as f32).as_slice(), &mut place);
    string::encode(1, &report.id, &mut vehicle);
    text(2, &report.label, &mut vehicle);
    for (tag, part) in [(1, trip), (2, place), (8, vehicle)] {
        bytes::encode(tag, &part, &mut all);
    }
    let sequence = report.current_stop_sequence.map(|it| it as u32);
    uint32::encode_repeated(3, sequence.as_slice(), &mut all);
    let status = report.current_status.as_deref().map(|it| if it == "STOPPED_AT" { 1 } else { 2 });
    uint32::encode_repeated(4, status.as_slice(), &mut all);
    uint64::encode(5, &seconds(report.timestamp), &mut all);
    text(7, &report.stop_id, &mut all);
    all
}

fn seconds(millis: i64) -> u64 {
    millis as u64 / 1000
}
