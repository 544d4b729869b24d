//! Many vehicles in one message: a table in JSON, compressed once for every client.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use rtd_model::BusPositionSpeed;
use serde::ser::SerializeSeq;
use serde::{Serialize, Serializer};

use crate::fleet::round;
use crate::wire::Payload;

const PAYLOAD_TYPE: &str = "application/json+gzip";

/// Higher levels take twice the time for a twentieth less.
const LEVEL: u32 = 4;

/// A report as the values of [`FIELDS`].
pub struct Row(pub BusPositionSpeed);

macro_rules! columns {
    ($it:ident: $($name:literal => $value:expr,)*) => {
        pub const FIELDS: &[&str] = &[$($name),*];

        impl Serialize for Row {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let (Self($it), mut row) = (self, serializer.serialize_seq(Some(FIELDS.len()))?);
                $(row.serialize_element(&$value)?;)*
                row.end()
            }
        }
    };
}

columns! { it:
    "id" => it.id,
    "timestamp" => it.timestamp,
    "lon" => round(it.location.lon, 6),
    "lat" => round(it.location.lat, 6),
    "bearing" => it.bearing.map(|degrees| degrees.round() as i64),
    "milesPerHour" => it.miles_per_hour.map(|speed| round(speed, 2)),
    "meters" => it.meters.map(|meters| round(meters, 2)),
    "seconds" => it.seconds.map(|seconds| round(seconds, 2)),
    "label" => it.label,
    "routeId" => it.route_id,
    "routeName" => it.route_name,
    "tripId" => it.trip_id,
    "directionId" => it.direction_id,
    "stopId" => it.stop_id,
    "nextStopId" => it.next_stop_id,
    "headsign" => it.headsign,
    "delaySeconds" => it.delay_seconds.map(|seconds| seconds.round() as i64),
    "match" => it.matching,
    "layover" => it.layover,
    "currentStatus" => it.current_status,
    "occupancyStatus" => it.occupancy_status,
}

#[derive(Serialize)]
pub(super) struct Batch {
    whole: bool,
    deleted: Vec<String>,
    fields: &'static [&'static str],
    rows: Vec<Row>,
}

impl Batch {
    pub fn whole(reports: impl Iterator<Item = BusPositionSpeed>) -> Self {
        Self { whole: true, ..Self::changes(reports, Vec::new()) }
    }

    pub fn changes(reports: impl Iterator<Item = BusPositionSpeed>, deleted: Vec<String>) -> Self {
        Self { whole: false, deleted, fields: FIELDS, rows: reports.map(Row).collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.deleted.is_empty()
    }

    /// No two batches of a channel may share an `id`, or one would replace the other in a queue.
    pub fn into_payload(mut self, id: u64) -> Payload {
        // Neighbours on a route share most of their text, which then compresses better.
        self.rows.sort_by(|Row(a), Row(b)| (&a.route_id, &a.id).cmp(&(&b.route_id, &b.id)));
        let Payload { id, data, .. } = Payload::json(&id.to_string(), &self);
        Payload { id, r#type: PAYLOAD_TYPE.into(), data: gzip(&data) }
    }
}

pub fn gzip(bytes: &[u8]) -> Bytes {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(LEVEL));
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("a vector has room").into()
}
