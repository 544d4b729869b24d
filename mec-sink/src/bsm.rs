//! The SAE J2735 Basic Safety Message in UPER, and a bus's report as one.
//!
//! Enumerations and the fixed-size strings are declared as integers of the same range, which UPER
//! encodes identically. Part II and regional extensions are carried undecoded.

use rasn::prelude::*;
use rtd_model::{BusPositionSpeed, miles_per_hour, valid_bearing};

use crate::kind::Kind;

const SPEED_UNAVAILABLE: u16 = 8191;
const HEADING_UNAVAILABLE: u16 = 28_800;

#[derive(AsnType, Decode, Encode)]
#[rasn(automatic_tags)]
#[non_exhaustive]
struct MessageFrame {
    #[rasn(value("0..=32767"))]
    message_id: u16,
    value: OctetString,
}

#[derive(AsnType, Clone, Debug, Decode, Encode, PartialEq)]
#[rasn(automatic_tags)]
#[non_exhaustive]
pub struct Bsm {
    pub core_data: CoreData,
    #[rasn(size("1..=8"))]
    pub part_two: Option<SequenceOf<PartTwo>>,
    #[rasn(size("1..=4"))]
    pub regional: Option<SequenceOf<Regional>>,
}

#[derive(AsnType, Clone, Debug, Decode, Encode, PartialEq)]
#[rasn(automatic_tags)]
pub struct PartTwo {
    #[rasn(value("0..=63"))]
    pub id: u8,
    pub value: OctetString,
}

#[derive(AsnType, Clone, Debug, Decode, Encode, PartialEq)]
#[rasn(automatic_tags)]
pub struct Regional {
    pub region: u8,
    pub value: OctetString,
}

/// `BSMcoreData`. Its nested sequences add no bits, so their fields are listed in place.
#[derive(AsnType, Clone, Debug, Decode, Encode, PartialEq)]
#[rasn(automatic_tags)]
pub struct CoreData {
    #[rasn(value("0..=127"))]
    pub msg_count: u8,
    pub id: u32,
    /// Milliseconds within the minute.
    pub sec_mark: u16,
    #[rasn(value("-900000000..=900000001"))]
    pub lat: i32,
    #[rasn(value("-1799999999..=1800000001"))]
    pub long: i32,
    #[rasn(value("-4096..=61439"))]
    pub elevation: i32,
    pub semi_major: u8,
    pub semi_minor: u8,
    pub orientation: u16,
    #[rasn(value("0..=7"))]
    pub transmission: u8,
    /// In 0.02 m/s.
    #[rasn(value("0..=8191"))]
    pub speed: u16,
    /// In 0.0125°.
    #[rasn(value("0..=28800"))]
    pub heading: u16,
    #[rasn(value("-126..=127"))]
    pub steering_angle: i8,
    #[rasn(value("-2000..=2001"))]
    pub accel_long: i16,
    #[rasn(value("-2000..=2001"))]
    pub accel_lat: i16,
    #[rasn(value("-127..=127"))]
    pub accel_vert: i8,
    #[rasn(value("-32767..=32767"))]
    pub yaw_rate: i16,
    #[rasn(value("0..=31"))]
    pub wheel_brakes: u8,
    #[rasn(value("0..=3"))]
    pub traction: u8,
    #[rasn(value("0..=3"))]
    pub abs: u8,
    #[rasn(value("0..=3"))]
    pub stability_control: u8,
    #[rasn(value("0..=2"))]
    pub brake_boost: u8,
    #[rasn(value("0..=3"))]
    pub aux_brakes: u8,
    #[rasn(value("0..=1023"))]
    pub width: u16,
    #[rasn(value("0..=4095"))]
    pub length: u16,
}

/// The same four bytes for a vehicle in every instance and after every restart.
pub fn temporary_id(vehicle_key: &str) -> u32 {
    uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_OID, vehicle_key.as_bytes()).as_fields().0
}

impl Bsm {
    /// A report with a valid location. All that it does not say is "unavailable", or 0 for yaw
    /// rate and size, which have no such value.
    pub fn from_bus(bus: &BusPositionSpeed, msg_count: u8) -> Self {
        let units = |degrees: f64| (degrees * 1e7).round() as i32;
        let speed = bus.miles_per_hour.map(|mph| (mph / miles_per_hour(0.02, 1.0)).round());
        let speed = speed.filter(|speed| (0.0..SPEED_UNAVAILABLE.into()).contains(speed));
        let heading = bus.bearing.and_then(valid_bearing).map(|degrees| (degrees * 80.0).round());
        let core_data = CoreData {
            msg_count: msg_count % 128,
            id: temporary_id(&bus.key()),
            sec_mark: bus.timestamp.rem_euclid(60_000) as u16,
            lat: units(bus.location.lat),
            // The range has 180° east but not 180° west.
            long: units(bus.location.lon).max(-1_799_999_999),
            elevation: -4096,
            semi_major: 255,
            semi_minor: 255,
            orientation: 65_535,
            transmission: 7,
            speed: speed.map_or(SPEED_UNAVAILABLE, |speed| speed as u16),
            heading: heading.map_or(HEADING_UNAVAILABLE, |units| units as u16 % 28_800),
            steering_angle: 127,
            accel_long: 2001,
            accel_lat: 2001,
            accel_vert: -127,
            yaw_rate: 0,
            wheel_brakes: 0b10000,
            traction: 0,
            abs: 0,
            stability_control: 0,
            brake_boost: 0,
            aux_brakes: 0,
            width: 0,
            length: 0,
        };
        Self { core_data, part_two: None, regional: None }
    }

    /// The whole `MessageFrame`.
    pub fn to_frame(&self) -> anyhow::Result<Vec<u8>> {
        let encode_error = |error| anyhow::anyhow!("cannot encode a BSM: {error}");
        let value = rasn::uper::encode(self).map_err(encode_error)?.into();
        let frame = MessageFrame { message_id: Kind::BSM.id.into(), value };
        rasn::uper::encode(&frame).map_err(encode_error)
    }

    pub fn from_frame(bytes: &[u8]) -> anyhow::Result<Self> {
        let decode_error = |error| anyhow::anyhow!("cannot decode a BSM: {error}");
        let MessageFrame { message_id, value } = rasn::uper::decode(bytes).map_err(decode_error)?;
        anyhow::ensure!(message_id == u16::from(Kind::BSM.id), "message id {message_id} is no BSM");
        rasn::uper::decode(&value).map_err(decode_error)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rtd_model::Location;

    use super::*;

    #[test]
    fn due_north_is_not_unavailable_and_an_impossible_speed_is() {
        let bus = BusPositionSpeed {
            location: Location { lat: 90.0, lon: -180.0 },
            bearing: Some(360.0),
            miles_per_hour: Some(400.0),
            ..Default::default()
        };
        let core =
            Bsm::from_frame(&Bsm::from_bus(&bus, 129).to_frame().unwrap()).unwrap().core_data;
        assert_eq!((core.heading, core.speed, core.msg_count), (0, SPEED_UNAVAILABLE, 1));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_report_encodes_to_forty_bytes_and_back(
            lat in -90.0..=90.0, lon in -180.0..=180.0, timestamp: i64,
            bearing: Option<f64>, miles_per_hour: Option<f64>,
        ) {
            let location = Location { lat, lon };
            let bus = BusPositionSpeed { location, timestamp, ..Default::default() };
            let bus = BusPositionSpeed { bearing, miles_per_hour, ..bus };
            let bsm = Bsm::from_bus(&bus, 0);
            let frame = bsm.to_frame().unwrap();
            prop_assert_eq!(frame.len(), 40);
            prop_assert_eq!(Bsm::from_frame(&frame).unwrap(), bsm);
        }
    }
}
