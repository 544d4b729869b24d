//! What `busPositionStore` holds for a vehicle, and its stored form.

use kstreams::Headers;
use kstreams::serdes::{Place, Serde, SerdeError};
use rtd_model::Location;

const FORMAT: u8 = 1;
/// The first byte of registry Avro.
const JAVA_JOB_FORMAT: u8 = 0;

/// A vehicle's last accepted report.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LastPosition {
    pub timestamp: i64,
    pub location: Location,
}

/// The format byte, then the timestamp, longitude and latitude, each in 8 big-endian bytes.
#[derive(Clone)]
pub(crate) struct LastPositionSerde;

impl Serde for LastPositionSerde {
    type Item = LastPosition;

    fn serialize(
        &mut self,
        _: Place<'_>,
        last: &LastPosition,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        out.push(FORMAT);
        out.extend(last.timestamp.to_be_bytes());
        out.extend(last.location.lon.to_be_bytes());
        out.extend(last.location.lat.to_be_bytes());
        Ok(())
    }

    fn deserialize(
        &mut self,
        _: Place<'_>,
        bytes: &[u8],
        _: &mut Headers,
    ) -> Result<LastPosition, SerdeError> {
        match bytes.split_first().map(|(format, fields)| (*format, fields.as_chunks())) {
            Some((FORMAT, (&[timestamp, lon, lat], []))) => Ok(LastPosition {
                timestamp: i64::from_be_bytes(timestamp),
                location: Location { lon: f64::from_be_bytes(lon), lat: f64::from_be_bytes(lat) },
            }),
            // Taking over the Java job's application id also takes over its changelog. A position
            // from 1970 makes the vehicle's next report one after a gap.
            Some((JAVA_JOB_FORMAT, _)) => Ok(LastPosition::default()),
            _ => Err(SerdeError::invalid("the stored position is in a format of a later release")),
        }
    }
}

#[cfg(test)]
mod tests {
    use kstreams::RawRecord;

    use super::*;

    #[test]
    fn the_stored_form_is_fixed() {
        let last = LastPosition { timestamp: 258, location: Location { lon: -2.0, lat: 1.0 } };
        let bytes = [
            &[1][..],
            &[0, 0, 0, 0, 0, 0, 1, 2],
            &[0xc0, 0, 0, 0, 0, 0, 0, 0],
            &[0x3f, 0xf0, 0, 0, 0, 0, 0, 0],
        ]
        .concat();
        assert_eq!(LastPositionSerde.encode_value("t", &last).unwrap(), bytes);
        let read =
            |bytes: &[u8]| LastPositionSerde.decode_value(&RawRecord::new("t", "k", bytes, 0));
        assert_eq!(read(&bytes), Ok(last));
        assert_eq!(read(&[0, 0, 0, 0, 7, 2]), Ok(LastPosition::default()));
        assert!(read(&[2]).is_err());
    }
}
