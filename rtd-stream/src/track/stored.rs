//! The form of a [`Track`] in `busPositionStore`. Numbers take 8 big-endian bytes.
//!
//! | Format | After the format byte |
//! |---|---|
//! | 1 | The last fix: timestamp, longitude, latitude |
//! | 2 | Flags; each optional field that they announce; then metres and milliseconds of each stretch |

use kstreams::Headers;
use kstreams::serdes::{Place, Serde, SerdeError};
use rtd_model::Location;

use super::{Fix, Leg, Track};

const FORMAT: u8 = 2;
const LAST_FIX_FORMAT: u8 = 1;
/// The first byte of registry Avro.
const JAVA_JOB_FORMAT: u8 = 0;

const HAS_LAST: u8 = 1;
const HAS_DOUBTED: u8 = 1 << 1;
const HAS_REJECTED: u8 = 1 << 2;
const HAS_REPEATED: u8 = 1 << 3;
const IS_STILL: u8 = 1 << 4;

#[derive(Clone)]
pub(crate) struct TrackSerde;

impl Serde for TrackSerde {
    type Item = Track;

    fn serialize(
        &mut self,
        _: Place<'_>,
        track: &Track,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let flags = flag(HAS_LAST, track.last.is_some())
            | flag(HAS_DOUBTED, track.doubted.is_some())
            | flag(HAS_REJECTED, track.rejected_at.is_some())
            | flag(HAS_REPEATED, track.repeated_at.is_some())
            | flag(IS_STILL, track.is_still);
        out.extend([FORMAT, flags]);
        for fix in track.last.iter().chain(&track.doubted) {
            out.extend(fix.timestamp.to_be_bytes());
            out.extend(fix.location.lon.to_be_bytes());
            out.extend(fix.location.lat.to_be_bytes());
        }
        for time in track.rejected_at.iter().chain(&track.repeated_at) {
            out.extend(time.to_be_bytes());
        }
        for stretch in &track.stretches[..track.stretch_count] {
            out.extend(stretch.meters.to_be_bytes());
            out.extend(stretch.millis.to_be_bytes());
        }
        Ok(())
    }

    fn deserialize(
        &mut self,
        _: Place<'_>,
        bytes: &[u8],
        _: &mut Headers,
    ) -> Result<Track, SerdeError> {
        let track = match bytes {
            [FORMAT, flags, fields @ ..] => Fields(fields).track(*flags),
            [LAST_FIX_FORMAT, fields @ ..] => Fields(fields).track(HAS_LAST),
            // Taking over the Java job's application id also takes over its changelog. A position
            // from 1970 makes the vehicle's next report one after a gap.
            [JAVA_JOB_FORMAT, ..] => Some(Track { last: Some(Fix::default()), ..Track::default() }),
            _ => None,
        };
        track.ok_or_else(|| {
            SerdeError::invalid("the stored position is in a format of a later release")
        })
    }
}

struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn track(mut self, flags: u8) -> Option<Track> {
        let mut track = Track { is_still: flags & IS_STILL != 0, ..Track::default() };
        for (flag, fix) in [(HAS_LAST, &mut track.last), (HAS_DOUBTED, &mut track.doubted)] {
            if flags & flag != 0 {
                let (timestamp, lon, lat) = (self.whole()?, self.real()?, self.real()?);
                *fix = Some(Fix { timestamp, location: Location { lon, lat } });
            }
        }
        for (flag, time) in
            [(HAS_REJECTED, &mut track.rejected_at), (HAS_REPEATED, &mut track.repeated_at)]
        {
            if flags & flag != 0 {
                *time = Some(self.whole()?);
            }
        }
        while !self.0.is_empty() {
            let stretch = Leg { meters: self.real()?, millis: self.whole()? };
            *track.stretches.get_mut(track.stretch_count)? = stretch;
            track.stretch_count += 1;
        }
        Some(track)
    }

    fn whole(&mut self) -> Option<i64> {
        let (number, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(i64::from_be_bytes(*number))
    }

    fn real(&mut self) -> Option<f64> {
        self.whole().map(|bits| f64::from_bits(bits as u64))
    }
}

#[cfg(test)]
mod tests {
    use kstreams::RawRecord;

    use super::*;

    const FIX: Fix = Fix { timestamp: 258, location: Location { lon: -2.0, lat: 1.0 } };
    const FIX_BYTES: &[u8] = b"\0\0\0\0\0\0\x01\x02\xc0\0\0\0\0\0\0\0\x3f\xf0\0\0\0\0\0\0";

    fn read(bytes: &[u8]) -> Result<Track, SerdeError> {
        TrackSerde.decode_value(&RawRecord::new("t", "k", bytes, 0))
    }

    #[test]
    fn the_stored_form_is_fixed() {
        let mut track = Track::default();
        track.move_to(FIX, Leg { meters: 0.0, millis: 7 });
        (track.doubted, track.rejected_at, track.repeated_at) = (Some(FIX), Some(5), Some(6));
        let numbers = [5, 6, 0, 7].map(i64::to_be_bytes).concat();
        let bytes = [&[2, 31], FIX_BYTES, FIX_BYTES, &numbers].concat();
        assert_eq!(TrackSerde.encode_value("t", &track).unwrap(), bytes);
        assert_eq!(read(&bytes), Ok(track));
        assert!(read(&bytes[..bytes.len() - 1]).is_err() && read(&[3]).is_err());
    }

    #[test]
    fn earlier_formats_give_the_last_fix() {
        assert_eq!(read(&[&[1], FIX_BYTES].concat()).unwrap().last, Some(FIX));
        assert_eq!(read(&[0, 0, 0, 0, 7, 2]).unwrap().last, Some(Fix::default()));
    }
}
