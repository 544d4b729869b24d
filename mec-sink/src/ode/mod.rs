//! Reads the ODE's JSON, in the frame layout (schema 9) and the older one (schema 8).

mod tim;

use std::borrow::Cow;

use bytes::Bytes;
use serde::Deserialize;

use crate::cell::Position;
use crate::deposit::{Deposit, Reach, Refusal, check_record_size, check_size};
use crate::intersections::{IntersectionId, Intersections};
use crate::kind::Kind;

const UNITS_PER_DEGREE: f64 = 1e7;

#[derive(Deserialize)]
struct Record<'a, P> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    payload: P,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    asn1: Option<String>,
    #[serde(borrow)]
    ode_received_at: Cow<'a, str>,
}

#[derive(Deserialize)]
struct Payload {
    data: Data,
}

/// `value` in the frame layout, and the other fields in the older one.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    value: Option<Frame>,
    core_data: Option<Positioned>,
    position: Option<Point>,
    intersections: Option<IntersectionList>,
    intersection_state_list: Option<IntersectionList>,
    data_frames: Option<Vec<tim::DataFrame>>,
}

#[derive(Deserialize)]
#[serde(rename_all_fields = "camelCase")]
enum Frame {
    BasicSafetyMessage {
        core_data: Point,
    },
    PersonalSafetyMessage {
        position: Point,
    },
    SensorDataSharingMessage {
        ref_pos: Point,
    },
    MapData {
        intersections: Vec<Intersection>,
    },
    #[serde(rename = "SPAT")]
    Spat {
        intersections: Vec<Intersection>,
    },
    TravelerInformation {
        data_frames: Vec<tim::DataFrame>,
    },
}

#[derive(Deserialize)]
struct Positioned {
    position: Point,
}

#[derive(Deserialize)]
struct IntersectionList {
    #[serde(rename = "intersectionGeometry", alias = "intersectionStatelist")]
    items: Vec<Intersection>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Intersection {
    id: IntersectionId,
    ref_point: Option<Point>,
}

#[derive(Clone, Copy, Deserialize)]
struct Point {
    lat: Option<f64>,
    long: Option<f64>,
    latitude: Option<f64>,
    longitude: Option<f64>,
}

impl Point {
    fn position(self) -> Option<Position> {
        let degrees = |units: Option<f64>| units.map(|units| units / UNITS_PER_DEGREE);
        Position::new(degrees(self.lat).or(self.latitude)?, degrees(self.long).or(self.longitude)?)
    }
}

impl Data {
    fn into_frame(self, kind: Kind) -> Option<Frame> {
        self.value.or_else(|| match kind {
            Kind::BSM => Some(Frame::BasicSafetyMessage { core_data: self.core_data?.position }),
            Kind::PSM => Some(Frame::PersonalSafetyMessage { position: self.position? }),
            Kind::MAP => Some(Frame::MapData { intersections: self.intersections?.items }),
            Kind::SPAT => Some(Frame::Spat { intersections: self.intersection_state_list?.items }),
            Kind::TIM => Some(Frame::TravelerInformation { data_frames: self.data_frames? }),
            _ => None,
        })
    }
}

/// What every record supplies, whatever its type and layout.
#[derive(Debug)]
pub struct Encoded {
    /// As the ODE wrote it.
    pub hex: String,
    pub bytes: Bytes,
    pub received_at: i64,
}

impl Metadata<'_> {
    fn encoded(self, kind: Kind) -> Result<Encoded, Refusal> {
        let hex = self.asn1.filter(|hex| !hex.trim().is_empty()).ok_or_else(|| match kind {
            Kind::TIM => Refusal::NoPayload,
            _ => Refusal::invalid(Refusal::NoPayload),
        })?;
        let bytes = hex::decode(hex.trim())
            .map_err(|error| Refusal::invalid(format_args!("metadata.asn1: {error}")))?;
        let time: jiff::Timestamp = (self.ode_received_at.parse())
            .map_err(|error| Refusal::invalid(format_args!("metadata.odeReceivedAt: {error}")))?;
        Ok(Encoded { hex, bytes: check_size(bytes.into())?, received_at: time.as_millisecond() })
    }
}

fn parse<'a, P: Deserialize<'a>>(json: &'a [u8]) -> Result<Record<'a, P>, Refusal> {
    check_record_size(json)?;
    serde_json::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json))
        .map_err(|error| Refusal::invalid(format_args!("not an ODE record: {error}")))
}

/// A record's bytes alone, for a receiver that decodes them itself.
pub fn read_encoded(kind: Kind, json: &[u8]) -> Result<Encoded, Refusal> {
    parse::<Option<serde::de::IgnoredAny>>(json)?.metadata.encoded(kind)
}

/// Reads a record from the topic for `kind`. A SPaT is placed by `known`, and a MAP adds to it.
pub fn read(kind: Kind, json: &[u8], known: &Intersections, now: i64) -> Result<Deposit, Refusal> {
    let Record { metadata, payload: Payload { data } } = parse(json)?;
    let Encoded { bytes: payload, received_at, .. } = metadata.encoded(kind)?;
    let mut position = None;
    let reach = match (kind, data.into_frame(kind)) {
        (Kind::BSM, Some(Frame::BasicSafetyMessage { core_data: point }))
        | (Kind::PSM, Some(Frame::PersonalSafetyMessage { position: point }))
        | (Kind::SDSM, Some(Frame::SensorDataSharingMessage { ref_pos: point })) => {
            position = point.position();
            Reach::Points(position.into_iter().collect())
        }
        (Kind::MAP, Some(Frame::MapData { intersections })) => {
            let positions = intersections.iter().filter_map(|intersection| {
                let position = intersection.ref_point?.position()?;
                // A MAP from a wrong clock must not outrank all that follow.
                known.learn(intersection.id, position, received_at.min(now));
                Some(position)
            });
            Reach::Points(positions.collect())
        }
        (Kind::SPAT, Some(Frame::Spat { intersections })) => Reach::Intersections(
            intersections.iter().map(|at| (at.id.id, known.find(at.id))).collect(),
        ),
        (Kind::TIM, Some(Frame::TravelerInformation { data_frames })) => {
            Reach::Paths(tim::paths(&data_frames)?)
        }
        _ => return Err(Refusal::Invalid(format!("payload.data holds no {}", kind.name))),
    };
    if matches!(&reach, Reach::Points(points) if points.is_empty()) {
        return Err(Refusal::invalid("the position is missing or unavailable"));
    }
    Ok(Deposit { kind, payload, reach, position, received_at })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn record(data: Value) -> String {
        let metadata = json!({"asn1": "00aB", "odeReceivedAt": "1970-01-01T00:00:01.5000009Z"});
        json!({"metadata": metadata, "payload": {"data": data}}).to_string()
    }

    fn bsm(lat: i64, long: i64) -> String {
        record(json!({"value": {"BasicSafetyMessage": {"coreData": {"lat": lat, "long": long}}}}))
    }

    fn read_bsm(json: &str) -> Result<Deposit, Refusal> {
        read(Kind::BSM, json.as_bytes(), &Intersections::default(), 0)
    }

    #[test]
    fn both_layouts_give_the_same_deposit() {
        let deposit = read_bsm(&bsm(405_000_000, -1_050_000_000)).unwrap();
        assert_eq!((&deposit.payload[..], deposit.received_at), (&[0, 0xAB][..], 1500));
        assert_eq!(deposit.position, Position::new(40.5, -105.0));
        let old = record(json!({"coreData": {"position": {"latitude": 40.5, "longitude": -105}}}));
        assert_eq!(read_bsm(&format!("\u{feff}{old}\r\n")), Ok(deposit));
    }

    #[test]
    fn a_spat_of_the_older_layout_is_placed_by_its_map() {
        let known = Intersections::default();
        let map = json!([{"id": {"id": 5}, "refPoint": {"latitude": 1.0, "longitude": 2.0}}]);
        let map = record(json!({"intersections": {"intersectionGeometry": map}}));
        read(Kind::MAP, map.as_bytes(), &known, 0).unwrap();
        let states = json!([{"id": {"id": 4}}, {"id": {"id": 5}}]);
        let spat = record(json!({"intersectionStateList": {"intersectionStatelist": states}}));
        let reach = read(Kind::SPAT, spat.as_bytes(), &known, 0).unwrap().reach;
        assert_eq!(reach, Reach::Intersections(vec![(4, None), (5, Position::new(1.0, 2.0))]));
    }

    #[test]
    fn bad_records_are_refused_with_the_cause() {
        let good = bsm(1, 2);
        for (json, cause) in [
            (bsm(900_000_001, 1_800_000_001), "unavailable"),
            (good.replace("00aB", "0g"), "metadata.asn1"),
            (good.replace("asn1", "other"), "no metadata.asn1"),
            (good.replace("00aB", &"00".repeat(70_000)), "over 65536 bytes"),
            (good.replace("1970-", "soon"), "odeReceivedAt"),
            (record(json!({"value": {"SPAT": {"intersections": []}}})), "no BSM"),
            ("[".repeat(100_000), "not an ODE record"),
            (good.clone() + &" ".repeat(1 << 20), "the limit is 1 MiB"),
        ] {
            assert!(
                matches!(read_bsm(&json), Err(Refusal::Invalid(text)) if text.contains(cause)),
                "{cause}"
            );
        }
        assert!((0..good.len()).all(|end| read_bsm(&good[..end]).is_err()));
    }
}
