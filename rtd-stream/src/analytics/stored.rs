//! The stored form of the analytics' state: a format byte, then postcard.

use std::marker::PhantomData;

use kstreams::Headers;
use kstreams::serdes::{Place, Serde, SerdeError};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A type that is kept in a store or a repartition topic.
pub(super) trait Stored: Clone + Serialize + DeserializeOwned + 'static {
    const FORMAT: u8 = 1;

    /// Reads what an earlier release wrote.
    fn upgrade(_format: u8, _bytes: &[u8]) -> Option<Self> {
        None
    }

    fn to_bytes(&self, out: &mut Vec<u8>) -> Result<(), SerdeError> {
        out.push(Self::FORMAT);
        postcard::to_io(self, out).map(drop).map_err(SerdeError::invalid)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, SerdeError> {
        let later =
            || SerdeError::invalid("the stored analytics are in a format of a later release");
        match bytes.split_first().ok_or_else(later)? {
            (&format, rest) if format == Self::FORMAT => {
                postcard::from_bytes(rest).map_err(SerdeError::invalid)
            }
            (&format, rest) => Self::upgrade(format, rest).ok_or_else(later),
        }
    }
}

#[derive(Clone)]
pub(super) struct Versioned<T>(PhantomData<fn() -> T>);

impl<T> Versioned<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

impl<T: Stored> Serde for Versioned<T> {
    type Item = T;

    fn serialize(&mut self, _: Place<'_>, item: &T, out: &mut Vec<u8>) -> Result<(), SerdeError> {
        item.to_bytes(out)
    }

    fn deserialize(
        &mut self,
        _: Place<'_>,
        bytes: &[u8],
        _: &mut Headers,
    ) -> Result<T, SerdeError> {
        T::from_bytes(bytes)
    }
}

#[cfg(test)]
mod tests {
    use rtd_model::{BusPositionSpeed, EventKind, VehicleStatus};

    use super::super::clock::Clock;
    use super::super::speeds::Totals;
    use super::super::vehicle::Vehicle;
    use super::super::windows::Message;
    use super::*;

    /// Postcard stores no names, so a new field anywhere in these types is a new format.
    #[test]
    fn the_stored_types_keep_their_size() {
        let vehicle = Vehicle::new(BusPositionSpeed::default(), 0);
        assert_eq!(Versioned::new().encode_value("t", &vehicle).unwrap().len(), 73);
        assert_eq!(Versioned::new().encode_value("t", &Clock::default()).unwrap().len(), 14);
        assert_eq!(
            Versioned::new().encode_value("t", &Totals::sample(1e-6, 0.002, true, 3)).unwrap(),
            [1, 2, 4, 2, 2, 6]
        );
    }

    #[test]
    fn a_silent_vehicle_of_format_1_keeps_its_report_and_its_open_alarm() {
        let (place, rest_of_report) =
            (&[0; 16][..], &[0, 0, 0, 0, 1, 1, b'r', 0, 0, 0, 0, 0, 0][..]);
        let bytes = [&[1, 1, b'a', 14], place, rest_of_report, &[2, 20], place, &[14, 0, 0, 0]];
        let mut vehicle = Vehicle::from_bytes(&bytes.concat()).unwrap();
        let state = vehicle.state();
        assert_eq!(
            (&*state.id, state.timestamp, state.route_id.as_deref(), state.status),
            ("a", 7, Some("r"), VehicleStatus::Silent)
        );
        let Defaults { analytics } = clap::Parser::parse_from(["test"]);
        let event = vehicle.report(BusPositionSpeed::default(), 0, &analytics).unwrap();
        assert_eq!((event.kind, event.timestamp), (EventKind::Recovered, 300_011));
    }

    #[test]
    fn a_stuck_vehicle_of_format_2_keeps_its_report_and_its_open_alarm() {
        let (place, rest_of_report) =
            (&[0; 16][..], &[0, 0, 0, 0, 1, 1, b'r', 0, 0, 0, 0, 0, 0, 1][..]);
        let bytes =
            [&[2, 1, b'a', 14], place, rest_of_report, &[1, 20], place, &[14, 0, 0, 0, 1, 1, 40]];
        let mut vehicle = Vehicle::from_bytes(&bytes.concat()).unwrap();
        let state = vehicle.state();
        assert_eq!(
            (state.route_id.as_deref(), state.time_source, state.status),
            (Some("r"), rtd_model::TimeSource::Header, VehicleStatus::Stuck)
        );
        let Defaults { analytics } = clap::Parser::parse_from(["test"]);
        let event = vehicle.report(BusPositionSpeed::default(), 0, &analytics).unwrap();
        assert_eq!((event.kind, event.timestamp), (EventKind::Recovered, 21));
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
}
